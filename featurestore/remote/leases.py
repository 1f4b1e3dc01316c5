"""Locks between machines: empty objects that their holders keep fresh.

To take a lock, write a lease and then list the others. S3 lists all that has been written, so of
two rivals at least one sees the other, and withdraws. Only the server's clock tells their age.
"""

import random
import tempfile
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from ..errors import HmfsError
from ..progress import log
from .bucket import GUARDS, BucketPath, Object
from .s3 import Changed

LEASE_SECONDS = 30.0
"""A lease that is not renewed for this long belongs to a dead job."""


@contextmanager
def leased(lock: BucketPath, *, exclusive: bool, waiting_for: str | None) -> Iterator[None]:
    """Holds `STORE/locks/NAME`. Nothing in the store can be changed once the lease is lost."""
    lease = _Lease(lock, exclusive)
    # The local lock ends with the process, so after a kill, jobs on this machine need not wait.
    with FileLock(_sign(lease.path), thread_local=False), ExitStack() as undo:
        undo.callback(lease.release)
        pause = 0.2
        while not lease.take():
            if waiting_for is None:
                raise TimeoutError(f"{lock} is taken")
            if pause == 0.4:  # The first refusal may be two jobs that began together.
                log.info("Waiting for %s to end.", waiting_for)
            time.sleep(random.SystemRandom().uniform(pause / 2, pause))
            pause = min(2 * pause, 2)
        undo.callback((ended := threading.Event()).set)
        threading.Thread(target=lease.keep_until, args=[ended], daemon=True).start()
        GUARDS[lease.confirm] = lock.parent.parent
        undo.callback(GUARDS.pop, lease.confirm)
        yield


class _Lease:
    def __init__(self, lock: BucketPath, exclusive: bool) -> None:
        self.path = lock / f"{uuid.uuid4().hex}.{'alone' if exclusive else 'shared'}"
        self._etag, self._renewed, self._lost = "", 0.0, False
        self._renewing = threading.Lock()

    def take(self) -> bool:
        if self._has_rivals():
            return False
        self._renewed = time.time()  # Unlike the monotonic clock, it runs while a laptop sleeps.
        self._etag = self.path.write_bytes(b"")
        if not self._has_rivals():
            return True
        self.path.unlink()
        return False

    def keep_until(self, ended: threading.Event) -> None:
        while not ended.wait(LEASE_SECONDS / 6):
            with suppress(HmfsError):  # The job meets the same fault, and reports it.
                self._renew()

    def confirm(self) -> None:
        """Raises unless the lease has at least half its time left."""
        if self._is_late():
            self._renew()
        if self._lost:
            raise HmfsError(
                f"this job lost touch with {self.path.parent.parent.parent} for so long that "
                "another took its place. The store is whole. Run the same command again."
            )

    def release(self) -> None:
        with suppress(HmfsError):  # If the server has gone, the lease runs out by itself.
            _remove(self.path)

    def _is_late(self) -> bool:
        return time.time() - self._renewed > LEASE_SECONDS / 2

    def _renew(self) -> None:
        with self._renewing:
            began = time.time()
            try:
                self.path.write_bytes(b"", IfMatch=self._etag)
                # A rival that found it stale may be about to remove it, and has a lease by then.
                self._lost |= self._is_late() and (self._has_rivals() or not self.path.is_file())
            except (Changed, FileNotFoundError):
                self._lost = True
            self._renewed = began

    def _has_rivals(self) -> bool:
        """With a lease of our own in place, it also removes those of dead jobs."""
        leases = list(self.path.parent.objects())
        others = [lease for lease in leases if lease.path != self.path]
        dead = list(filter(_is_dead, others))
        alive = [lease.path for lease in others if lease not in dead]
        if any(".alone" in (self.path.suffix, path.suffix) for path in alive):
            return True
        for lease in dead if len(others) < len(leases) else ():
            if ".alone" in (self.path.suffix, lease.path.suffix) or _sign(lease.path).exists():
                _remove(lease.path)
        return False


def _sign(lease: BucketPath) -> Path:
    return Path(tempfile.gettempdir(), f"hmfs-lease-{lease.name}")


def _remove(lease: BucketPath) -> None:
    lease.unlink()
    with suppress(OSError):
        _sign(lease).unlink()


def _is_dead(lease: Object) -> bool:
    if lease.age.total_seconds() > LEASE_SECONDS:
        return True
    if not _sign(lease.path).exists():
        return False
    try:
        with FileLock(_sign(lease.path), blocking=False):
            return True
    except (Timeout, OSError):
        return False
