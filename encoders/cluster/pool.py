"""A job's workers as a Ray Data actor pool. Ray places, feeds and restarts them."""

import json
import logging
import warnings
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from types import ModuleType
from typing import Any

import numpy as np
import pyarrow as pa

from ...featurestore import HmfsError
from ...featurestore.progress import log
from ...featurestore.refresh import are_remote
from ...featurestore.remote.fetching import Fetcher, Remote, fetching_once
from ..encoder import Encoder
from ..hardware import Hardware
from ..jobs.stored import StoredMemes
from ..jobs.worker import Recorder, Task
from ..ocr import OCR
from ..runtimes.paths import CPU_ONLY
from .actors import Actor, Piece, Reply, choose_path, readable
from .keepers import start_keepers
from .starting import RETRIES, Shape, check_address, connected, import_ray, shape_for

_PIECE_A_CORE = {"image": 32, "text": 256}
_PIECE_A_GPU = 4096
"""A few seconds of work, which is what a dead worker costs."""
_PIECES_A_WORKER = 8
"""At least, so that workers end together."""
_REPORTED = pa.schema({"key": pa.string(), "error": pa.string()})


class RayCluster(ExitStack):
    """`Machines` for the length of a `with` block. Ray starts only if there is work.

    A connection that the caller's program has made already is used, and left open.
    """

    def __init__(self, address: str, device: str) -> None:
        super().__init__()
        if Hardware(device).wanted not in ("auto", "cpu", "cuda"):
            raise HmfsError(f"Ray chooses each worker's GPU. Use --device cuda, not {device}.")
        check_address(address)
        self._address, self._device = address, device
        self._said: set[str] = set()
        self._keepers: list[Any] = []
        self._kept_for: Fetcher | None = None

    def fastest(self, memes: StoredMemes, sample: pa.Table) -> Encoder:
        with self._ray() as ray:
            shape, hardware = self._workers(ray, memes.encoder)
            choose = ray.remote(num_cpus=shape.cores, num_gpus=shape.gpus, max_calls=1)(choose_path)
            reply = ray.get(choose.remote(memes, sample, hardware, self._keepers_for(memes)))
        encoder, unread = self._value(reply)
        _require_unreadable(memes, unread, reply.host)
        return encoder

    def encode(self, task: Task, places: pa.Table, recorder: Recorder) -> Generator[np.ndarray]:
        with self._ray() as ray:
            with warnings.catch_warnings(action="ignore"):  # Of `max_task_retries` in a later Ray.
                dataset = self._dataset(ray, task, places)
            batches = dataset.iter_batches(
                batch_size=None, batch_format="pyarrow", prefetch_batches=0
            )
            try:
                with closing(iter(batches)) as replies:
                    for text in (t for batch in replies for t in batch["reply"].to_pylist()):
                        reply = Reply(**json.loads(text))
                        yield _take_in(Piece(**self._value(reply)), reply.host, task, recorder)
            finally:
                with suppress(HmfsError):  # What workers wrote, but did not live to report.
                    for journal in recorder.journals:
                        journal.load()

    def _dataset(self, ray: ModuleType, task: Task, places: pa.Table) -> Any:
        from ray import data

        logging.getLogger("ray.data").setLevel(logging.CRITICAL)
        encoder = task.memes.encoder
        shape, hardware = self._workers(ray, encoder)
        most = _PIECE_A_GPU if shape.gpus else _PIECE_A_CORE[encoder.reads] * shape.cores
        size = min(most, -(-len(places) // (shape.count * _PIECES_A_WORKER)))
        # The first is a single meme, to hear at once that the model loads.
        parts = np.split(np.arange(len(places)), range(1, len(places), size))
        dataset = data.from_blocks([places.take(part) for part in parts])
        dataset.context.enable_progress_bars = dataset.context.print_on_execution_start = False
        count = min(shape.count, len(parts))
        each = f"{shape.cores} CPU{'s' * (shape.cores > 1)}{' and a GPU' * shape.gpus}"
        log.info(f"{encoder.name}: {count:,} Ray worker{'s' * (count > 1)}, each with {each}.")
        pool = data.ActorPoolStrategy(
            min_size=1,  # Others may be using some of the cluster.
            initial_size=count,
            max_size=count,
            # The next piece is being decoded while one ends.
            max_concurrent_calls_per_actor=2,
            max_tasks_in_flight_per_actor=2,
            enable_true_multi_threading=True,
        )
        return dataset.map_batches(
            Actor,
            fn_constructor_args=(
                task,
                encoder.feature.column,
                hardware,
                self._keepers_for(task.memes),
            ),
            batch_size=None,
            batch_format="pyarrow",
            compute=pool,
            num_cpus=shape.cores,
            num_gpus=shape.gpus,
            max_task_retries=RETRIES,
        )

    def _keepers_for(self, memes: StoredMemes) -> list[Any]:
        """They last as long as the driver's own downloads: for one portion of the job."""
        with fetching_once() as fetcher:
            if fetcher is not self._kept_for and memes.encoder.reads == "image":
                self._kept_for = fetcher
                if are_remote(memes.store, memes.snapshot.memes(["image"])["image"]).any():
                    self._dismiss_keepers()
                    self._keepers = start_keepers(fetcher, memes.store.scratch)
                    self.callback(self._dismiss_keepers)
        return [*self._keepers]

    def _dismiss_keepers(self) -> None:
        while self._keepers:
            import_ray().kill(self._keepers.pop())

    def _workers(self, ray: ModuleType, encoder: Encoder) -> tuple[Shape, Hardware]:
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        on_cpus = encoder.feature.recipe.get("precision") in CPU_ONLY or type(encoder) is type(OCR)
        if self._device == "cuda" or (self._device == "auto" and not on_cpus):
            if shape := shape_for(nodes, gpus=True):
                return shape, Hardware(self._device, share=shape.cores)
            if self._device == "cuda":
                raise HmfsError(
                    "the Ray cluster has no GPU with a CPU to feed it. Use --device cpu."
                )
        if not (shape := shape_for(nodes, gpus=False)):
            raise HmfsError("the Ray cluster has no CPUs. Start its worker nodes first.")
        return shape, Hardware("cpu", share=shape.cores)

    @contextmanager
    def _ray(self) -> Iterator[ModuleType]:
        ray = import_ray()
        if not ray.is_initialized():
            self.enter_context(connected(self._address))
        try:
            yield ray
        except ray.exceptions.RayError as error:
            lines = [line.strip() for line in str(error).splitlines() if line.strip()]
            raise HmfsError(
                f"a Ray worker failed: {lines[-1].rstrip('.')}. What was done is kept. Check that "
                "every node has this hmfs and its plug-ins, then run the same command again."
            ) from error

    def _value(self, reply: Reply) -> Any:
        for level, note in reply.notes:
            if note not in self._said:  # Every worker has the same to say.
                self._said.add(note)
                log.log(level, "%s", note)
        if reply.error:
            raise HmfsError(f"on the Ray node {reply.host}: {reply.error}")
        return reply.value


def _take_in(piece: Piece, host: str, task: Task, recorder: Recorder) -> np.ndarray:
    """Adds a worker's files to the driver's journals, unless they hold faults of the worker's."""
    if piece.unread["row"]:
        _require_unreadable(task.memes, pa.table(piece.unread), host)
    if not recorder.journals[0].has_file(next(iter(piece.files[0]))):
        raise HmfsError(
            f"the Ray node {host} has a copy of {task.memes.store.path}, and not the store itself. "
            "Put the store in a shared folder, or at s3://."
        )
    for journal, files in zip(recorder.journals, piece.files, strict=True):
        for name, rows in files.items():
            journal.adopt(name, pa.table(rows, schema=_REPORTED))
    recorder.computed += piece.computed
    return np.array(piece.rows)


def _require_unreadable(memes: StoredMemes, unread: pa.Table, host: str) -> None:
    """A file that the driver can read, and a worker cannot, is no failure of its meme's."""
    for at, here in enumerate(readable(memes, unread)):
        if here:
            [meme] = memes.memes(unread[at : at + 1])
            if isinstance(meme.image, Remote):
                raise HmfsError(
                    f"the driver can fetch {meme.image}, and a Ray node cannot. "
                    "Give every node the same network and credentials."
                )
            raise HmfsError(
                f"the Ray node {host} cannot read {meme.image}, or has another file there. Put "
                "the images where every node has them at one path: in a shared folder, or at s3://."
            )
