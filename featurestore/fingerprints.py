"""Hashes of the inputs, by which the store knows that one has changed or was seen before."""

import hashlib
import os
import stat
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from .errors import BadImage
from .progress import Progress, no_progress

MAX_IMAGE_BYTES = 100 * 2**20
TOO_LARGE = "the file has "
"""How the reason starts."""
_CHUNK = 64


class Fingerprint(NamedTuple):
    hash: str
    stamp: str
    """Size and times. While they stay the same, the file is not read again."""


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def require_small(size: int) -> None:
    if size > MAX_IMAGE_BYTES:
        raise BadImage(
            f"{TOO_LARGE}{size / 2**20:,.0f} MB; the limit is {MAX_IMAGE_BYTES >> 20} MB"
        )


def fingerprint(
    paths: Sequence[str | os.PathLike[str]],
    known: Sequence[Fingerprint | None] | None = None,
    progress: Progress = no_progress,
) -> list[Fingerprint | None]:
    """Each file's fingerprint, or None if it cannot be read or is too large for an image."""
    stamps = [_stamp(path) for path in paths]
    found = [
        old if old and stamp and old.stamp == stamp else None
        for old, stamp in zip(known or [None] * len(paths), stamps, strict=True)
    ]
    unread = [(i, stamp) for i, stamp in enumerate(stamps) if stamp and not found[i]]

    def read(start: int) -> int:
        for index, stamp in unread[start : start + _CHUNK]:
            try:
                with open(paths[index], "rb", buffering=0) as file:  # noqa: PTH123
                    found[index] = Fingerprint(digest(file.readall()), stamp)
            except OSError:
                continue
        return min(start + _CHUNK, len(unread))

    with ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:
        for done in pool.map(read, range(0, len(unread), _CHUNK)):
            progress("Reading images", done, len(unread))
    return found


def _stamp(path: str | os.PathLike[str]) -> str | None:
    try:
        status = os.stat(path)  # noqa: PTH116
    except (OSError, ValueError):
        return None
    if not stat.S_ISREG(status.st_mode) or status.st_size > MAX_IMAGE_BYTES:
        return None
    # A program can put the modification time back after an edit, but not the change time.
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"
