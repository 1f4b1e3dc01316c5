"""SQL from people who may not touch this machine, such as the visitors of a page.

It runs in a child process (`sealed.py`), which is killed at a limit. DuckDB's own limits are not
enough: they count neither the memory nor the time of one call, such as `repeat('x', 1e9::int)`.
"""

import json
import multiprocessing
import subprocess
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Self

import pyarrow as pa

from ..featurestore import HmfsError, Snapshot, Store, StoreLike
from ..featurestore.selecting import Parameters, Selector
from .database import Database

ROWS, REFUSAL = b"r", b"e"
"""The first byte of the child's answer."""
_WATCH_SECONDS = 0.01


@dataclass(frozen=True)
class Limits:
    seconds: float = 5
    """For a query to run, and before that for it to wait behind others."""
    megabytes: int = 2000
    """For the whole child process."""
    rows: int = 10_000
    result_megabytes: int = 100
    characters: int = 100_000


class Sandbox:
    """Runs one SELECT at a time, which reaches no file, network, setting or extension."""

    def __init__(self, store: StoreLike = None, limits: Limits | None = None) -> None:
        self.store, self.limits = Store(store), limits or Limits()
        self._turn = threading.Lock()
        self._child: _Child | None = None

    def database(self, snapshot: Snapshot | None = None) -> Database:
        """A commit whose `query` and `select` run in the sandbox. Threads may share it."""
        return _Sandboxed(self, snapshot)

    def close(self) -> None:
        if child := self._child:
            self._child = None
            child.kill()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def ask(self, snapshot: Snapshot, call: str, **arguments: Any) -> pa.Table:
        version, reviews = snapshot.revision
        request = {
            "version": version,
            "reviewed": reviews > 0,
            "call": call,
            "arguments": arguments,
        }
        if len(message := json.dumps(request, ensure_ascii=False)) > self.limits.characters:
            raise HmfsError(f"the SQL has over {self.limits.characters:,} characters. Shorten it.")
        if not self._turn.acquire(timeout=self.limits.seconds):
            raise HmfsError("other queries are still running. Try again in a moment.")
        try:
            if not (self._child and self._child.is_fit()):
                self.close()
                self._child = _Child(self.store, self.limits)
            answer = self._child.ask(message.encode(errors="replace"))
        except BaseException:
            self.close()
            raise
        finally:
            self._turn.release()
        if answer[:1] == REFUSAL:
            raise HmfsError(answer[1:].decode())
        return pa.ipc.open_stream(answer[1:]).read_all()


class _Child:
    def __init__(self, store: Store, limits: Limits) -> None:
        import psutil

        self._limits = limits
        self._pipe, theirs = multiprocessing.Pipe()
        start = json.dumps([theirs.fileno(), str(store.path), asdict(limits)])
        with theirs:
            self._process = psutil.Popen(
                [sys.executable, "-P", "-m", f"{__package__}.sealed", start],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # Ctrl-C is the parent's to hear.
            )
        self._pipe.recv_bytes()  # Its imports do not count against the first query.

    def is_fit(self) -> bool:
        """Whether it lives, and has not kept memory that the next query would be blamed for."""
        return self._process.poll() is None and self._megabytes() < self._limits.megabytes / 2

    def ask(self, message: bytes) -> bytes:
        limits, began = self._limits, time.monotonic()
        try:
            self._pipe.send_bytes(message)
            while not self._pipe.poll(_WATCH_SECONDS):
                if time.monotonic() - began > limits.seconds:
                    raise HmfsError(
                        f"the query was stopped after {limits.seconds:g} seconds. "
                        "Make it simpler, or run it with hmfs sql."
                    )
                if self._megabytes() > limits.megabytes:
                    raise too_large(limits)
            return self._pipe.recv_bytes()
        except (EOFError, OSError):
            raise HmfsError("the query crashed the database. Make it simpler.") from None

    def kill(self) -> None:
        if self._process.poll() is None:
            self._process.kill()
        self._process.wait()
        self._pipe.close()

    def _megabytes(self) -> float:
        return self._process.memory_info().rss / 1e6


def too_large(limits: Limits) -> HmfsError:
    return HmfsError(
        f"the query needs over {limits.megabytes:,} MB of memory. "
        "Make it simpler, or run it with hmfs sql."
    )


class _Sandboxed(Database):
    def __init__(self, sandbox: Sandbox, snapshot: Snapshot | None) -> None:
        super().__init__(sandbox.store, snapshot)
        self._sandbox = sandbox

    def stream(self, text: str, parameters: Parameters = None) -> pa.RecordBatchReader:
        given = dict(parameters or {})
        return self._sandbox.ask(self.snapshot, "query", text=text, parameters=given).to_reader()

    def select(
        self,
        columns: Sequence[str],
        *,
        where: str | None = None,
        split: str | None = None,
        expressions: Mapping[str, str] | None = None,
    ) -> pa.Table:
        if where is None and not expressions:  # No SQL of a user's, so no need to queue.
            return Selector(self.store, self.snapshot).select(columns, split=split)
        chosen = {"where": where, "split": split, "expressions": dict(expressions or {})}
        return self._sandbox.ask(self.snapshot, "select", columns=list(columns), **chosen)
