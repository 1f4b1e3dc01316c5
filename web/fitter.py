"""The process that `Refits` starts. It reports in lines of JSON."""

import json
import os
import sys
from typing import Any

from ..featurestore.errors import message_for
from ..heads import fit
from ..heads.training.refit import refit


def main(store: str, run: str) -> None:
    os.nice(5)
    # What a library prints must not land among the reports.
    reports = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)

    def report(**facts: Any) -> None:
        print(json.dumps(facts), file=reports, flush=True)

    def progress(what: str, done: int, total: int) -> None:
        report(step=what, done=done, total=total)

    try:
        result = refit(store, run, progress=progress) if run else fit(store, progress=progress)
    except Exception as error:
        if (message := message_for(error)) is None:
            raise
        report(state="failed", error=message)
    else:
        report(state="done", run=result.run)


if __name__ == "__main__":
    main(*sys.argv[1:])
