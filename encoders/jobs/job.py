"""Filling one feature's column: what is left to do, how far it has got, and when to commit."""

import time
from contextlib import closing

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...featurestore import Progress, Store
from ...featurestore.arrays import Column, mask, positions
from ...featurestore.columns import STAMP
from ...featurestore.errors import PASSING
from ...featurestore.features import DONE
from ...featurestore.journal import Journal
from ...featurestore.values import fill
from ..encoder import Encoder
from .stored import StoredMemes
from .worker import SAMPLE, Machines, Recorder, Task

COMMIT_SECONDS = 60.0
_WORK_A_COMMIT = 10
"""A commit reads every meme's key, so a larger table gets fewer: this many times its time apart."""


def passing(outcomes: Column) -> np.ndarray:
    """Which memes failed only because their image could not be fetched at the time."""
    return mask(pc.starts_with(outcomes, PASSING))


class Job:
    """What is left to do for one encoder on some memes, as the store stands now."""

    def __init__(self, store: Store, encoder: Encoder, ids: Column, retry_failed: bool) -> None:
        self.store, self.encoder, self.feature = store, encoder, encoder.feature
        # The journal comes first: a file that goes meanwhile has been committed to the table.
        self._journal = Journal(store, self.feature).load()
        self.snapshot = store.snapshot()
        self._memes = StoredMemes(store, self.snapshot, encoder)
        self._state = state = self.snapshot.state(self.feature)
        keys, self._done = state["key"], mask(pc.equal(state["outcome"], DONE))
        untried = mask(state["outcome"].is_null()) | passing(state["outcome"])
        self._chosen = mask(pc.is_in(state["id"], ids)) & mask(keys.is_valid())
        self.pending = self._chosen & (~self._done if retry_failed else untried)
        rows = np.flatnonzero(self.pending)
        wanted = keys.take(rows)
        first = positions(wanted, wanted) == np.arange(len(rows))
        unknown = (positions(wanted, keys.filter(self._done)) < 0) & (
            positions(wanted, self._journal.keys()) < 0
        )
        self.todo = rows[first & unknown]
        """One row for each distinct input that has no value anywhere."""

    def fastest(self, machines: Machines) -> Encoder:
        """The encoder on the path that the parity gate picks, from some of the chosen memes."""
        return machines.fastest(self._memes, self._sample(self._chosen))

    def run(self, machines: Machines, rider: Encoder | None, progress: Progress) -> int:
        """Returns how many values it encoded. The model is loaded only if there are any."""
        if not len(self.todo):
            self._declare([self.encoder])
            self._commit([self.encoder], Recorder([self._journal]), slice(None))
            return 0
        task = Task(self._memes, rider, self._sample(self._done), len(self.todo))
        riders = [Journal(self.store, encoder.feature).load() for encoder in task.encoders[1:]]
        recorder = Recorder([self._journal, *riders])
        with closing(machines.encode(task, self._places(self.todo), recorder)) as batches:
            first = next(batches)  # A model that does not load leaves no empty column behind.
            self._declare(task.encoders)
            waiting = np.zeros(self.snapshot.rows, dtype=bool)
            waiting[self.todo], waiting[first] = True, False
            seen, committed, due = len(first), 0, time.monotonic() + COMMIT_SECONDS
            try:
                progress(self.encoder.name, seen, len(self.todo))
                for rows in batches:
                    waiting[rows], seen = False, seen + len(rows)
                    progress(self.encoder.name, seen, len(self.todo))
                    began = time.monotonic()
                    if began > due and (end := self._finished(waiting, committed)) > committed:
                        self._commit(task.encoders, recorder, slice(committed, end))
                        committed, now = end, time.monotonic()
                        due = now + max(COMMIT_SECONDS, _WORK_A_COMMIT * (now - began))
            finally:
                batches.close()
                self._commit(task.encoders, recorder, slice(committed, None))
        return recorder.computed

    def _finished(self, waiting: np.ndarray, start: int) -> int:
        """Where the first unfinished fragment starts. Each is then written only once."""
        later = (span for span in self.snapshot.spans if span.start >= start)
        return next((span.start for span in later if waiting[span].any()), start)

    def _declare(self, encoders: list[Encoder]) -> None:
        self.store.change(
            lambda draft: [draft.declare_feature(e.feature, e.value_type()) for e in encoders]
        )

    def _commit(self, encoders: list[Encoder], recorder: Recorder, rows: slice) -> None:
        recorder.flush()
        ids = self._state["id"][rows].filter(self.pending[rows])
        for encoder, journal in zip(encoders, recorder.journals, strict=True):
            fill(self.store, encoder.feature, journal, ids)

    def _sample(self, among: np.ndarray) -> pa.Table:
        rows = np.random.default_rng(0).permutation(np.flatnonzero(among))
        return self._places(rows[: 20 * SAMPLE])

    def _places(self, rows: np.ndarray) -> pa.Table:
        keys, files = self._state["key"], rows
        wanted = keys.take(rows)
        if self.encoder.reads == "image" and len(rows):
            # Of several memes with the same picture, read one whose file is still there.
            readable = self.snapshot.memes([STAMP])[STAMP].is_valid()
            twins = positions(wanted, pc.if_else(readable, keys, None))
            files = np.where(twins >= 0, twins, rows)
        return pa.table({"row": rows, "file": files, "key": wanted})
