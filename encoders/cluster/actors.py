"""What runs on a Ray node: the same worker as on a laptop, and its replies to the driver."""

import json
import logging
import socket
import threading
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from logging.handlers import BufferingHandler
from typing import Any

import pyarrow as pa

from ...featurestore import HmfsError
from ...featurestore.errors import BadImage, message_for
from ...featurestore.journal import Journal
from ...featurestore.progress import log
from ...featurestore.remote.fetching import fetching_with
from ..hardware import Hardware
from ..jobs.running import bytes_of
from ..jobs.stored import StoredMemes
from ..jobs.worker import Recorder, Task, ThisMachine, Worker
from .keepers import Relay


@dataclass(frozen=True)
class Reply:
    host: str
    notes: list[tuple[int, str]]
    """What hmfs logged there, with its level."""
    value: Any = None
    error: str | None = None
    """For the user. As an exception, Ray would wrap it in tracebacks."""


@dataclass(frozen=True)
class Piece:
    """Some memes that a worker has finished. It travels as JSON, in a Ray Data block."""

    rows: list[int]
    computed: int
    files: list[dict[str, dict[str, list[Any]]]]
    """For each of the task's encoders, the new journal files' keys and errors, by name."""
    unread: dict[str, list[Any]]
    """The memes whose files it could not read, which may be the worker's fault and not theirs."""


def choose_path(
    memes: StoredMemes, sample: pa.Table, hardware: Hardware, keepers: list[Any]
) -> Reply:
    """The encoder on its path, and then the sample if this node can read none of its files."""

    def choose() -> Any:
        _require_store(memes)
        with fetching_with(Relay(keepers)):
            unread = sample[:0] if any(readable(memes, sample)) else sample
            return ThisMachine(hardware).fastest(memes, sample), unread

    return _reply(choose, _Notes())


class Actor:
    """Ray Data calls it with one piece of the job at a time on each of two threads."""

    def __init__(self, task: Task, column: str, hardware: Hardware, keepers: list[Any]) -> None:
        self._task, self._column, self._hardware = task, column, hardware
        self._keepers, self._loading, self._notes = keepers, threading.Lock(), _Notes()
        self._worker: Worker | None = None

    def __call__(self, places: pa.Table) -> pa.Table:
        reply = _reply(lambda: self._encode(places), self._notes)
        return pa.table({"reply": [json.dumps(asdict(reply))]})

    def _loaded(self) -> Worker:
        """Not in the constructor, where an error would only kill the actor."""
        with self._loading:
            if self._worker is None:
                _require_store(self._task.memes)
                if (column := self._task.memes.encoder.feature.column) != self._column:
                    raise HmfsError(
                        f"the encoder gives {column} here, and {self._column} on the driver. "
                        "Install the same hmfs and plug-ins on every node."
                    )
                self._worker = Worker(self._task, self._hardware)
            return self._worker

    def _encode(self, places: pa.Table) -> Piece:
        memes = self._task.memes
        journals = [_Reported(memes.store, encoder.feature) for encoder in self._task.encoders]
        recorder = Recorder(journals)
        with fetching_with(Relay(self._keepers)):
            try:
                deque(self._loaded().encode(places, recorder), maxlen=0)
            finally:
                recorder.flush()
            failed = places.filter(journals[0].errors(places["key"]).is_valid())
            unread = pa.array([not here for here in readable(memes, failed)], pa.bool_())
        files = [journal.files for journal in journals]
        rows = places["row"].to_pylist()
        return Piece(rows, recorder.computed, files, failed.filter(unread).to_pydict())


def readable(memes: StoredMemes, places: pa.Table) -> Iterator[bool]:
    """Whether this machine has all the files that the encoder needs for each meme."""
    for meme in memes.memes(places):
        try:
            if memes.encoder.reads == "image":
                bytes_of(meme)
        except BadImage:
            yield False
        else:
            yield True


class _Reported(Journal):
    """Remembers what it wrote, so that the driver need not read the files to learn it."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.files: dict[str, dict[str, list[Any]]] = {}

    def append(self, rows: pa.Table) -> str:
        name = super().append(rows)
        self.files[name] = rows.select(["key", "error"]).to_pydict()
        return name


class _Notes(BufferingHandler):
    def __init__(self) -> None:
        super().__init__(capacity=1000)
        log.addHandler(self)
        log.setLevel(logging.INFO)


def _reply(work: Callable[[], Any], notes: _Notes) -> Reply:
    value = message = None
    try:
        value = work()
    except Exception as error:
        if (message := message_for(error)) is None:
            raise
    records, notes.buffer = notes.buffer, []
    said = [(record.levelno, record.getMessage()) for record in records]
    return Reply(socket.gethostname(), said, value, message)


def _require_store(memes: StoredMemes) -> None:
    if not memes.store.exists():
        raise HmfsError(
            f"there is no store at {memes.store.path}. Put the store where every node has it at "
            "one path: in a shared folder, or at s3://."
        )
