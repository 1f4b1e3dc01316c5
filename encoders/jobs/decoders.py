"""Decoding in other processes. Threads share one interpreter lock, and cannot keep a GPU fed."""

import ctypes
import os
import signal
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager
from queue import SimpleQueue
from typing import Any

import numpy as np

from ...featurestore import HmfsError

Decoded = tuple[list[Any], Any]
"""For each meme an array of bytes, all of one shape, or else its error. Then anything small."""

AVAILABLE = sys.platform == "linux"
_CLOSE_ON_EXEC = 1
_IDLE_SECONDS = 30
"""After these a process ends, so none outlives a job that was killed."""


class Decoders:
    """A pool for `threads` callers. Pixels come back through files in memory, not through a pipe.

    Such files have no name to leave behind, and a container's small /dev/shm does not limit them.
    """

    def __init__(self, processes: int, threads: int) -> None:
        # Unlike the standard pool it neither forks, which hangs Lance, nor runs the user's script.
        from loky import ProcessPoolExecutor

        self._pool = ProcessPoolExecutor(
            processes,
            timeout=_IDLE_SECONDS,
            initializer=_ignore_interrupts,
            env={"OMP_NUM_THREADS": "1"},
        )
        in_memory = ctypes.CDLL(None).memfd_create  # Portable builds of Python have none in `os`.
        self._files = [in_memory(b"hmfs-pixels", _CLOSE_ON_EXEC) for _ in range(threads)]
        self._free: SimpleQueue[str] = SimpleQueue()
        for file in self._files:
            self._free.put(f"/proc/{os.getpid()}/fd/{file}")

    @contextmanager
    def run(self, decode: Callable[[], Decoded]) -> Iterator[Decoded]:
        """What `decode` returns in another process. Its arrays last until the block ends."""
        path = self._free.get()
        try:
            try:
                errors, shape, rest = self._pool.submit(_decode_into, path, decode).result()
            except BrokenExecutor:
                raise HmfsError(
                    "a process that decodes images was killed, perhaps for memory. "
                    "Run the same command again, on fewer cores if this repeats."
                ) from None
            arrays = iter(np.asarray(np.memmap(path, np.uint8, "r", shape=shape)) if shape else ())
            yield [next(arrays) if error is None else error for error in errors], rest
        finally:
            self._free.put(path)

    def close(self) -> None:
        self._pool.shutdown(kill_workers=True)
        while self._files:
            os.close(self._files.pop())


def _ignore_interrupts() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def _decode_into(path: str, decode: Callable[[], Decoded]) -> tuple[list[Any], Any, Any]:
    inputs, rest = decode()
    arrays = [item for item in inputs if isinstance(item, np.ndarray)]
    with open(path, "r+b") as file:  # noqa: PTH123
        file.writelines(np.ascontiguousarray(array).data for array in arrays)
    errors = [None if isinstance(item, np.ndarray) else item for item in inputs]
    return errors, (len(arrays), *arrays[0].shape) if arrays else None, rest
