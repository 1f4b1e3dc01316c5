"""Runs in a bucket. They are laid out as in a folder, and read through copies on this machine."""

import atexit
import hashlib
import shutil
import tempfile
import threading
from collections.abc import Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path

from ..files import replacing
from .bucket import BucketPath, Object, concurrently
from .s3 import Changed

RECORD = "run.json"
"""A folder is a run only while it has this file."""

_copying = threading.Lock()
_etags: dict[Path, str] = {}


def publish(made: Path, target: BucketPath, aside: BucketPath) -> None:
    """Nothing can be renamed here, so the new run stands in while the old one is overwritten."""
    if (target / RECORD).is_file():
        _upload(made, aside)
    _upload(made, target)
    withdraw(aside)


def withdraw(folder: BucketPath) -> None:
    (folder / RECORD).unlink()
    folder.remove_tree()


def copy_of(folder: BucketPath, patterns: Sequence[str]) -> Path | None:
    """A folder that lasts as long as this process. None if the run was replaced meanwhile."""
    files = {found.path.name: found for found in folder.objects()}
    if not (record := files.pop(RECORD, None)):
        return None
    wanted = [file for name, file in files.items() if any(fnmatchcase(name, p) for p in patterns)]
    with _copying, suppress(Changed, FileNotFoundError):
        copy = copies_of(folder.parent) / hashlib.sha256(record.etag.encode()).hexdigest()[:16]
        copy.mkdir(parents=True, exist_ok=True)
        concurrently(lambda file: _download(file, copy), wanted)
        _download(record, copy)
        return copy
    return None


def copies_of(runs: BucketPath) -> Path:
    return _root() / hashlib.sha256(str(runs).encode()).hexdigest()[:16]


@cache
def _root() -> Path:
    folder = tempfile.mkdtemp(prefix="hmfs-runs-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)


def _upload(made: Path, folder: BucketPath) -> None:
    withdraw(folder)
    others = [file for file in made.iterdir() if file.name != RECORD]
    concurrently(lambda file: (folder / file.name).upload(file), others)
    (folder / RECORD).upload(made / RECORD)


def _download(found: Object, copy: Path) -> None:
    path = copy / found.path.name
    if _etags.get(path) != found.etag or not path.exists():
        with replacing(path) as unfinished, unfinished.open("wb") as file:
            found.path.download(file, IfMatch=found.etag)
        _etags[path] = found.etag
