"""The part of a job that encodes and writes journals. Ray runs many of these, and a laptop one."""

import time
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from typing import Protocol

import numpy as np
import pyarrow as pa

from ...featurestore import HmfsError
from ...featurestore.arrays import is_vector, to_matrix
from ...featurestore.draft import FRAGMENT_ROWS
from ...featurestore.journal import Journal, entries
from ...featurestore.progress import log
from ..encoder import Encoder, Model, encode_all
from ..hardware import Hardware
from .running import Running, Values
from .stored import StoredMemes

JOURNAL_SECONDS = 2.0
_JOURNAL_BYTES = 32 * 2**20
SAMPLE = 24
_WORTH_PROCESSES = 4096
"""The memes that repay the seconds which decoding processes take to start."""


@dataclass(frozen=True)
class Task:
    """What a worker must know of a job."""

    memes: StoredMemes
    rider: Encoder | None
    witnesses: pa.Table
    """Some memes that have their values, to try another numeric path against."""
    count: int

    @property
    def encoders(self) -> list[Encoder]:
        return [self.memes.encoder, *filter(None, [self.rider])]


class Recorder:
    """Gathers batches, and writes them to the journals every few seconds."""

    def __init__(self, journals: Sequence[Journal]) -> None:
        self.journals = journals
        self._waiting: list[list[pa.Table]] = []
        self._flushed, self._bytes = time.monotonic(), 0
        self.computed = 0

    def add(self, keys: list[str], results: list[Values]) -> None:
        self._waiting.append([entries(keys, result.values, result.errors) for result in results])
        self._bytes += results[0].values.nbytes
        self.computed += results[0].errors.count(None)
        if self._bytes > _JOURNAL_BYTES or time.monotonic() - self._flushed > JOURNAL_SECONDS:
            self.flush()

    def flush(self) -> None:
        for journal, tables in zip(self.journals, zip(*self._waiting, strict=True), strict=False):
            journal.append(pa.concat_tables(tables).combine_chunks())
        self._waiting, self._flushed, self._bytes = [], time.monotonic(), 0


class Worker:
    def __init__(self, task: Task, hardware: Hardware) -> None:
        self._memes = task.memes
        processes = hardware.cores if task.count >= _WORTH_PROCESSES else 0
        self._running = Running(task.memes.encoder, _load(task, hardware), task.rider, processes)

    def encode(self, places: pa.Table, recorder: Recorder) -> Generator[np.ndarray]:
        """Records a value or an error for each `key`. Yields the rows of each batch that ends."""
        rows, keys = places["row"].to_numpy(), places["key"].combine_chunks()
        groups = (places[at : at + FRAGMENT_ROWS] for at in range(0, len(places), FRAGMENT_ROWS))
        with closing(self._running.stream(map(self._memes.memes, groups))) as batches:
            for batch, results in batches:
                recorder.add(keys.take(batch).to_pylist(), results)
                yield rows[batch]

    def close(self) -> None:
        self._running.close()


class Machines(Protocol):
    """Where a job's workers are: `ThisMachine`, or a Ray cluster."""

    def fastest(self, memes: StoredMemes, sample: pa.Table) -> Encoder:
        """The encoder on the path that the parity gate picks there."""
        ...

    def encode(self, task: Task, places: pa.Table, recorder: Recorder) -> Generator[np.ndarray]:
        """As `Worker.encode`. It yields as soon as the model is known to load."""
        ...


@dataclass(frozen=True)
class ThisMachine:
    hardware: Hardware

    def fastest(self, memes: StoredMemes, sample: pa.Table) -> Encoder:
        inputs = (item for _, item in memes.inputs(sample))
        return memes.encoder.fastest(inputs, memes.snapshot.rows, self.hardware)

    def encode(self, task: Task, places: pa.Table, recorder: Recorder) -> Generator[np.ndarray]:
        with closing(Worker(task, self.hardware)) as worker:
            yield np.arange(0)
            yield from worker.encode(places, recorder)


def _load(task: Task, hardware: Hardware) -> Model:
    """The column's own path, or fp32 where that cannot run and fp32 matches what is stored."""
    encoder = task.memes.encoder
    if encoder.runs_on(hardware):
        return encoder.load(hardware)
    from ..runtimes.gate import STAND_IN, cosines

    model, feature = encoder.paths()[0].load(hardware), encoder.feature
    found = dict(islice(task.memes.inputs(task.witnesses), SAMPLE))
    precision, close = feature.recipe.get("precision"), 0.0
    if found and is_vector(encoder.value_type()):
        stored = task.memes.snapshot.values(feature, np.array(list(found)))
        close = cosines(encode_all(model, list(found.values())), to_matrix(stored)).min()
    if close < STAND_IN:
        raise HmfsError(
            f"{feature.column} is computed in {precision}, which cannot run on this "
            "device, and fp32 is not known to be close enough to stand in. It needs a new version. "
            f"Run: hmfs embed --encoder {encoder.name} --exact"
        )
    log.info(f"{encoder.name}: fp32 matches the stored {precision} vectors, and stands in.")
    return model
