"""Filling one feature's column. Batching, journalling, progress and failures live here, once."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..featurestore import Progress, Snapshot, Store
from ..featurestore.arrays import Column, mask, positions
from ..featurestore.columns import IMAGE_HASH, STAMP
from ..featurestore.features import DONE
from ..featurestore.journal import Journal, entries
from ..featurestore.texts import as_text
from ..featurestore.values import fill
from .encoder import BadInput, Encoder, Model
from .running import Meme, Running, Values, input_for, source_for

JOURNAL_SECONDS = 2.0
COMMIT_SECONDS = 60.0
_COMMIT_ROWS = 30_000
_SAMPLE = 24


class Job:
    """What is left to do for one encoder on some memes, as the store stands now."""

    def __init__(self, store: Store, encoder: Encoder, ids: Column, retry_failed: bool) -> None:
        self.store, self.encoder, self.feature = store, encoder, encoder.feature
        # The journal comes first: a file that goes meanwhile has been committed to the table.
        self._journal = Journal(store, self.feature).load()
        self.snapshot = store.snapshot()
        self._state = state = self.snapshot.state(self.feature)
        keys, self._done = state["key"], mask(pc.equal(state["outcome"], DONE))
        untried = mask(state["outcome"].is_null())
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

    def sample(self) -> Iterator[Any]:
        """Inputs of some of the chosen memes, for the parity gate to take as many as it needs."""
        return (item for _, item in self._inputs(self._chosen))

    def stored_sample(self) -> tuple[list[Any], pa.ChunkedArray]:
        """Inputs of a few memes that have values, and those values."""
        found = list(islice(self._inputs(self._done), _SAMPLE))
        rows = np.array([row for row, _ in found], dtype=np.int64)
        return [item for _, item in found], self.snapshot.values(self.feature, rows)

    def run(self, load: Callable[[], Model], rider: Encoder | None, progress: Progress) -> int:
        """Returns how many values it encoded. The model is loaded only if there are any."""
        running = Running(self.encoder, load(), rider) if len(self.todo) else None
        encoders = [self.encoder, *([rider] if rider and running else [])]
        self.store.change(
            lambda draft: [draft.declare_feature(e.feature, e.value_type()) for e in encoders]
        )
        journals = [self._journal, *(Journal(self.store, e.feature).load() for e in encoders[1:])]
        recorder = _Recorder(journals)
        committed, last_commit = 0, time.monotonic()

        def commit(end: int) -> None:
            nonlocal committed, last_commit
            recorder.flush()
            ids = self._state["id"][committed:end].filter(self.pending[committed:end])
            for encoder, journal in zip(encoders, journals, strict=True):
                fill(self.store, encoder.feature, journal, ids)
            committed, last_commit = end, time.monotonic()

        try:
            for span in self.snapshot.spans:
                rows = self.todo[(self.todo >= span.start) & (self.todo < span.stop)]
                if running and len(rows):
                    self._encode(running, rows, recorder, progress)
                # Only whole fragments are committed, so that each is written once.
                due = time.monotonic() - last_commit > COMMIT_SECONDS
                if due or recorder.held() > _COMMIT_ROWS:
                    commit(span.stop)
        finally:
            commit(self.snapshot.rows)
        return recorder.computed

    def _encode(
        self, running: Running, rows: np.ndarray, recorder: "_Recorder", progress: Progress
    ) -> None:
        keys, memes = self._state["key"].take(rows).to_pylist(), self._memes(rows)
        progress(self.encoder.name, recorder.seen, len(self.todo))
        with closing(running.run(memes)) as batches:
            for places, results in batches:
                recorder.add([keys[place] for place in places], results)
                progress(self.encoder.name, recorder.seen, len(self.todo))

    def _memes(self, rows: np.ndarray) -> list[Meme]:
        files = rows
        if self.encoder.reads == "image":
            # Of several memes with the same picture, read one whose file is still there.
            keys = self._state["key"]
            readable = self.snapshot.memes([STAMP])[STAMP].is_valid()
            twins = positions(keys.take(rows), pc.if_else(readable, keys, None))
            files = np.where(twins >= 0, twins, rows)
        [column] = self.feature.text_columns or ["text"]
        stored = self.snapshot.take(["image", column, IMAGE_HASH], files)
        memes = [
            Meme(None if image is None else self.store.locate(image), as_text(text), image_hash)
            for image, text, image_hash in zip(*stored.to_pydict().values(), strict=True)
        ]
        needy = [place for place, meme in enumerate(memes) if source_for(self.encoder, meme)]
        if needy and (source := source_for(self.encoder, memes[needy[0]])):
            for place, value in zip(needy, _read(self.snapshot, source, rows[needy]), strict=True):
                memes[place] = replace(memes[place], source=value)
        return memes

    def _inputs(self, among: np.ndarray) -> Iterator[tuple[int, Any]]:
        rows = np.random.default_rng(0).permutation(np.flatnonzero(among))[: 20 * _SAMPLE]
        for row, meme in zip(rows, self._memes(rows), strict=True):
            with suppress(BadInput):
                yield int(row), input_for(self.encoder, meme)


def _read(snapshot: Snapshot, source: Encoder, rows: np.ndarray) -> list[Any]:
    feature = source.feature
    absent = BadInput(f"it has no {source.name!r} yet; run embed with --retry-failed")
    if feature.column not in snapshot.versions:
        return [absent] * len(rows)
    values, outcomes = snapshot.take([feature.column, feature.outcome], rows).to_pydict().values()
    return [
        value if outcome == DONE else BadInput(outcome) if outcome else absent
        for value, outcome in zip(values, outcomes, strict=True)
    ]


class _Recorder:
    """Gathers batches, and writes them to the journals every few seconds."""

    def __init__(self, journals: Sequence[Journal]) -> None:
        self._journals = journals
        self._waiting: list[list[pa.Table]] = []
        self._flushed = time.monotonic()
        self.seen = self.computed = 0

    def add(self, keys: list[str], results: list[Values]) -> None:
        self._waiting.append([entries(keys, result.values, result.errors) for result in results])
        self.seen += len(keys)
        self.computed += results[0].errors.count(None)
        if time.monotonic() - self._flushed > JOURNAL_SECONDS:
            self.flush()

    def held(self) -> int:
        """How many values are in memory, journalled or not."""
        return len(self._journals[0]) + sum(len(tables[0]) for tables in self._waiting)

    def flush(self) -> None:
        for journal, tables in zip(self._journals, zip(*self._waiting, strict=True), strict=False):
            journal.append(pa.concat_tables(tables).combine_chunks())
        self._waiting, self._flushed = [], time.monotonic()
