"""The files of a store, in a folder or in a bucket, written so that nobody sees half of one."""

import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from .remote.bucket import BucketPath
from .remote.s3 import lance_settings

Place = Path | BucketPath
"""A file or folder of a store. Use only what both kinds have, and the functions here."""


@contextmanager
def replacing(path: Place) -> Iterator[Path]:
    """Yields a local path to write to, which becomes `path` if the block ends well."""
    folder = path.parent if isinstance(path, Path) else Path(tempfile.gettempdir())
    unfinished = folder / f".{uuid.uuid4().hex}.tmp"
    try:
        if isinstance(path, BucketPath):
            unfinished.touch(0o600)
        yield unfinished
        if isinstance(path, Path):
            with unfinished.open("rb+") as file:
                os.fsync(file.fileno())
        move(unfinished, path)
    finally:
        unfinished.unlink(missing_ok=True)


def move(file: Path, place: Place) -> None:
    """Puts a finished local file in its place, in one step."""
    if isinstance(place, Path):
        file.replace(place)
    else:
        place.upload(file)


def remove_tree(folder: Place) -> None:
    if isinstance(folder, Path):
        shutil.rmtree(folder, ignore_errors=True)
    else:
        folder.remove_tree()


def size_of(folder: Place) -> int:
    """The bytes of all files under a folder. One that goes meanwhile counts as empty."""
    if isinstance(folder, BucketPath):
        return sum(found.size for found in folder.objects())
    total = 0
    for path in folder.rglob("*"):
        with suppress(FileNotFoundError):
            total += path.stat().st_size if path.is_file() else 0
    return total


def lance_options(place: Place) -> dict[str, str] | None:
    """The `storage_options` with which Lance reaches a table there."""
    return None if isinstance(place, Path) else lance_settings(place.bucket)


def cache_folder() -> Path:
    """Where this machine keeps what can be made again."""
    from platformdirs import user_cache_path

    return Path(os.environ.get("HMFS_CACHE") or user_cache_path("hmfs")).expanduser()
