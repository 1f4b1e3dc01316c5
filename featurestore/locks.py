"""Locks between processes. The system lets go of them when their holder dies."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from filelock import ReadWriteLock, Timeout

from .progress import log


@contextmanager
def locked(path: Path, *, exclusive: bool, waiting_for: str | None) -> Iterator[None]:
    """Holds the lock. If it is taken, says so and waits; with no `waiting_for`, times out."""
    path.parent.mkdir(exist_ok=True)
    with closing(ReadWriteLock(path, is_singleton=False)) as lock:
        acquire = lock.acquire_write if exclusive else lock.acquire_read
        if waiting_for is None:
            acquire(blocking=False)
        elif not _soon(acquire):
            log.info("Waiting for %s to end.", waiting_for)
            while not _soon(acquire):
                pass
        yield


def _soon(acquire: Callable[..., object]) -> bool:
    try:
        acquire(timeout=0.5)  # Short, since Ctrl-C is not heard during the wait.
    except Timeout:
        return False
    return True
