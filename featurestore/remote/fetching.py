"""Images at addresses. A job fetches them many at a time, and each only once."""

import io
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, NamedTuple

from ..errors import PASSING, BadImage, HmfsError, NotAllowed, NotReached, Unreachable
from ..fingerprints import Fingerprint, digest, require_small
from .addresses import Allowed, without_secrets
from .bucket import BucketPath, in_bucket
from .s3 import THREADS, Denied

GIVE_UP_AFTER = 16
"""Images in a row that a server fails to send. The rest are not asked for, for a while."""
_REST_SECONDS = 60

_job: "ContextVar[Fetcher | None]" = ContextVar("fetcher", default=None)


@dataclass(frozen=True)
class Remote:
    """An image's address, with what the user allows and the job that wants it."""

    address: str = field(repr=False)
    allowed: Allowed
    fetcher: "Fetcher | None" = field(default_factory=_job.get, compare=False, repr=False)

    def __str__(self) -> str:
        return without_secrets(self.address)

    def __reduce__(self) -> tuple[Any, ...]:
        return Remote, (self.address, self.allowed)  # In another process it joins the job there.

    @property
    def server(self) -> str:
        return "/".join(str(self).partition("?")[0].split("/")[:3]).lower()

    def read(self) -> bytes:
        """Raises `BadImage`."""
        return self.fetcher.read(self) if self.fetcher else self.download()[0]

    def download(self) -> tuple[bytes, str]:
        """The bytes, and their version as the server names it, if it does."""
        if not in_bucket(self.address):
            from .web import fetch

            return fetch(self.address, self.allowed)
        with self.in_s3() as path:
            etag = path.download(data := io.BytesIO(), require_small)
        return data.getvalue(), etag

    def version(self) -> str:
        """The same version, without the bytes."""
        if not in_bucket(self.address):
            from .web import fetch

            return fetch(self.address, self.allowed, "HEAD")[1]
        with self.in_s3() as path:
            if not (found := path.stat()):
                raise FileNotFoundError
            return found.etag

    @contextmanager
    def in_s3(self) -> Iterator[BucketPath]:
        """Yields the object's path, if it is allowed. What S3 then refuses is a `BadImage`."""
        try:
            path = BucketPath.parse(self.address)
        except HmfsError:
            path = None
        # A server that resolves `..` would let a key lead to another bucket.
        if not path or not path.key or ".." in path.key.replace("\\", "/").split("/"):
            raise BadImage("not a valid s3:// address")
        if not self.allowed.bucket(path.bucket):
            bucket = f"s3://{path.bucket}"
            raise NotAllowed(f"{bucket} is a bucket that you have not named", bucket)
        try:
            yield path
        except FileNotFoundError:
            raise BadImage("no such file") from None
        except Unreachable:
            raise NotReached("the S3 server does not answer") from None
        except Denied:
            raise BadImage(f"{PASSING}S3 refuses it, or its bucket is gone") from None


@dataclass(frozen=True)
class InHand(Remote):
    """An image with its bytes, for another process, which cannot see the job's downloads."""

    data: bytes = field(default=b"", repr=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return InHand, (str(self), self.allowed, None, self.data)

    def read(self) -> bytes:
        return self.data


class _Kept(NamedTuple):
    print: Fingerprint
    start: int
    size: int


class Fetcher:
    """One job's downloads. They lie in a file with no name, which not even a kill leaves behind."""

    def __init__(self, folder: Path | None, *, patient: bool = False) -> None:
        """A `patient` job goes on without a web server that has gone away."""
        self._folder, self._patient = folder, patient
        self._pool = ThreadPoolExecutor(THREADS)
        self._lock = threading.Lock()
        self._file: IO[bytes] | None = None
        self._started: dict[Remote, Future[_Kept | str]] = {}
        self._served: set[str] = set()
        self._faults: Counter[str] = Counter()
        self._last_fault: dict[str, tuple[float, str]] = {}

    def start(self, image: Remote) -> "Future[_Kept | str]":
        with self._lock:
            if image not in self._started:
                self._started[image] = self._pool.submit(self._keep, image)
            return self._started[image]

    def read(self, image: Remote) -> bytes:
        kept = self._awaited(image)
        with self._lock:
            assert self._file
            self._file.seek(kept.start)
            return self._file.read(kept.size)

    def fingerprint(self, image: Remote) -> Fingerprint:
        return self._awaited(image).print

    def fingerprints(self) -> dict[Remote, Fingerprint]:
        """Of all that has arrived."""
        ended = ((image, f) for image, f in list(self._started.items()) if f.done())
        results = ((image, f.result()) for image, f in ended if not f.exception())
        return {image: kept.print for image, kept in results if isinstance(kept, _Kept)}

    def download(self, image: Remote) -> tuple[bytes, Fingerprint]:
        """Keeps nothing."""
        with self.watching(image):
            data, version = image.download()
        self._served.add(image.server)
        return data, Fingerprint(digest(data), f"{len(data)}:{version}")

    @contextmanager
    def watching(self, image: Remote) -> Iterator[None]:
        """Around a request, so that a dead server costs one wait, and not one for each image."""
        server = image.server
        if self._faults[server] >= GIVE_UP_AFTER:
            when, reason = self._last_fault[server]
            if in_bucket(server) or (server in self._served and not self._patient):
                raise Unreachable(
                    f"the images at {server} can no longer be fetched: {reason}. "
                    "Nothing is lost. Run the same command again when it is back."
                )
            if time.monotonic() - when < _REST_SECONDS:
                raise NotReached(reason)
        try:
            yield
        except NotReached as fault:
            self._last_fault[server] = time.monotonic(), str(fault).removeprefix(PASSING)
            self._faults[server] += 1
            raise
        self._faults.pop(server, None)

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)
        if self._file:
            self._file.close()

    def _awaited(self, image: Remote) -> _Kept:
        if isinstance(kept := self.start(image).result(), str):
            raise BadImage(kept)
        return kept

    def _keep(self, image: Remote) -> _Kept | str:
        """Or just the reason, since an exception would hold on to all that was read."""
        try:
            data, fingerprint = self.download(image)
        except BadImage as fault:
            return str(fault)
        with self._lock:
            if not self._file:
                if self._folder:
                    self._folder.mkdir(parents=True, exist_ok=True)
                self._file = tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115
            start = self._file.seek(0, 2)
            self._file.write(data)
        return _Kept(fingerprint, start, len(data))


def fetching_once(folder: Path | None = None) -> AbstractContextManager[Fetcher]:
    """Images that are located within the block are kept until its end, on `folder`'s disk."""
    return nullcontext(outer) if (outer := _job.get()) else fetching_with(Fetcher(folder))


@contextmanager
def fetching_with(fetcher: Fetcher) -> Iterator[Fetcher]:
    with closing(fetcher):
        token = _job.set(fetcher)
        try:
            yield fetcher
        finally:
            _job.reset(token)


def fetch_ahead(images: Iterable[object]) -> None:
    """Starts on those of these located images that are remote, in order."""
    for image in images:
        if isinstance(image, Remote) and image.fetcher:
            image.fetcher.start(image)
