"""A fit in another process, which takes neither the server's time nor its memory."""

import json
import subprocess
import sys
import threading
from typing import Any

from starlette.exceptions import HTTPException

from ..featurestore import Store


class Refits:
    """One at a time. `status` has the `state`, and the `step`, the `run` or the `error`."""

    def __init__(self) -> None:
        self.status: dict[str, Any] = {"state": "idle"}
        self._process: subprocess.Popen[str] | None = None

    def start(self, store: Store, run: str | None) -> None:
        """Fits `run` again or, with none, does as a plain `hmfs fit`."""
        if self.status["state"] == "running":
            raise HTTPException(409, "a fit is under way. Wait for it to end.")
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", f"{__package__}.fitter", str(store.path), run or ""],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,  # Ctrl-C is the server's to hear.
        )
        self.status = {"state": "running", "step": "Starting", "source": run}
        threading.Thread(target=self._follow, args=[self._process], daemon=True).start()

    def stop(self) -> None:
        """A fit that is killed leaves the store whole."""
        if self._process:
            self._process.kill()

    def _follow(self, process: subprocess.Popen[str]) -> None:
        outcome = {"state": "failed", "error": "the fit crashed. See the server's log."}
        with process:
            for report in map(json.loads, process.stdout or ()):
                if "state" in report:
                    outcome = report
                else:
                    self.status = self.status | report
        self.status = {"source": self.status["source"], **outcome}
