"""Stopping a job at a chosen point. As a program, this is `hmfs` with toy encoders.

python crashing.py [--die-at STEP] [--file-limit BYTES] [--slow SECONDS] COMMAND...
"""

import argparse
import itertools
import os
import resource
import signal
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

import lance
from toys import Toy

from hmfs.cli import main
from hmfs.encoders.catalogue import BUILT_IN
from hmfs.encoders.jobs import worker

WORDS = Toy(width=64)
PIXELS = Toy(name="pixels", reads="image", width=64)
WRITES = [
    (os, "replace"),
    (os, "rename"),
    (os, "unlink"),
    (lance, "write_dataset"),
    (lance.LanceFragment, "create"),
    (lance.LanceDataset, "commit"),
    (lance.LanceDataset, "cleanup_old_versions"),
]


@contextmanager
def dying_at(step, die):
    """Calls `die` in place of the store's `step`th change to the disk, and of all later ones."""
    steps = itertools.count()

    def guarded(write):
        def call(*arguments, **options):
            if next(steps) >= step:
                die()
            return write(*arguments, **options)

        return call

    with ExitStack() as patches:
        for owner, name in WRITES:
            patches.enter_context(patch.object(owner, name, guarded(getattr(owner, name))))
        yield


if __name__ == "__main__":
    from dataclasses import replace

    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("--die-at", type=float, default=float("inf"))
    parser.add_argument("--file-limit", type=int)
    parser.add_argument("--slow", type=float)
    options, command = parser.parse_known_args()
    BUILT_IN.update({toy.name: replace(toy, seconds=options.slow) for toy in (WORDS, PIXELS)})
    worker.JOURNAL_SECONDS = 0.1 if options.slow else worker.JOURNAL_SECONDS
    if options.file_limit:
        resource.setrlimit(resource.RLIMIT_FSIZE, (options.file_limit, options.file_limit))
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background shell ignores it.
    with dying_at(options.die_at, lambda: os.kill(os.getpid(), signal.SIGKILL)):
        main(command)
