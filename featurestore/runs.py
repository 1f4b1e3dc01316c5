"""Where runs are kept: one flat folder each, with a `run.json`.

Whatever a run knows of single memes is in Parquet files with an `id` column. That lets `delete`
erase a meme from every run without knowing any head.
"""

import hashlib
import json
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from .errors import HmfsError, unknown
from .files import Place, remove_tree, replacing
from .remote import runs as in_bucket
from .remote.bucket import BucketPath

_NAME = re.compile(r"\w[\w.+=@-]{0,99}")
_ASIDE = ".replaced-"


class Runs:
    def __init__(self, path: Place, scratch: Path) -> None:
        self.path = path
        self._scratch = scratch

    def names(self) -> list[str]:
        return sorted(self._folders())

    def place(self, name: str) -> Place:
        """Where the run is kept."""
        folders = self._folders()
        if name not in folders:
            step = "" if folders else "To make one, run: hmfs fit"
            raise unknown("run", name, sorted(folders), step)
        return folders[name]

    def folder(self, name: str, *only: str) -> Path:
        """A local folder to read the run from. Given some files' names, it may lack the others."""
        while isinstance(place := self.place(name), BucketPath):
            if copy := in_bucket.copy_of(place, only or ["*"]):
                return copy
        return place

    def holds(self, folder: Path) -> bool:
        """Whether `folder` gave this path."""
        path = self.path
        return folder.parent == (path if isinstance(path, Path) else in_bucket.copies_of(path))

    def describe(self, name: str) -> dict[str, Any]:
        return json.loads((self.folder(name, "run.json") / "run.json").read_bytes())

    def add(self, name: str, file: str, data: bytes) -> None:
        """Adds a file to a run that is saved already."""
        with replacing(self.place(name) / file) as unfinished:
            unfinished.write_bytes(data)

    def check_name(self, name: str) -> None:
        if not _NAME.fullmatch(name):
            raise HmfsError(
                f"{name!r} cannot name a run. Use up to 100 letters, digits, '_', '-' and '.'."
            )

    @contextmanager
    def saving(self, name: str) -> Iterator[Path]:
        """Yields an empty folder, which becomes the run if the block ends well."""
        self.check_name(name)
        unfinished = self._scratch / uuid.uuid4().hex
        unfinished.mkdir(parents=True)
        try:
            yield unfinished
            if isinstance(self.path, Path):
                _swap(unfinished, self.path / name, self.path / (_ASIDE + name))
            else:
                in_bucket.publish(unfinished, self.path / name, self.path / (_ASIDE + name))
        finally:
            shutil.rmtree(unfinished, ignore_errors=True)

    def workspace(self, key: str) -> Path:
        """A folder in which a search can resume. `delete` and `compact` clear it."""
        folder = self._scratch / f"search-{hashlib.sha256(key.encode()).hexdigest()[:16]}"
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def remove(self, name: str) -> None:
        for folder in (self.path / (_ASIDE + name), self.path / name):
            (folder / "run.json").unlink(missing_ok=True)
            remove_tree(folder)

    def sweep(self) -> None:
        """Removes what a cut-short `saving` or `remove` has left. The store is held alone."""
        for folder in set(self.path.glob("*")).difference(self._folders().values()):
            remove_tree(folder)

    def trained_on(self, name: str, ids: pa.Array | pa.ChunkedArray) -> int:
        """How many of these memes the run learnt from."""
        import pyarrow.parquet as pq

        file = self.folder(name, "training.parquet") / "training.parquet"
        trained = pq.read_table(file, columns=["id"])["id"] if file.exists() else ids[:0]
        return len(trained.filter(pc.is_in(trained, ids)))

    def erase(self, ids: pa.Array | pa.ChunkedArray) -> None:
        """Removes these memes from every run."""
        import pyarrow.parquet as pq

        if isinstance(self.path, BucketPath):
            for copy in in_bucket.copies_of(self.path).glob("*/*.parquet"):
                copy.unlink()
        for unfinished in self.path.glob("*/.*.tmp"):
            unfinished.unlink()
        for file in self.path.glob("*/*.parquet"):
            parquet = pq.ParquetFile(pa.BufferReader(file.read_bytes()))
            if "id" not in parquet.schema_arrow.names:
                continue
            rows = parquet.read()
            kept = rows.filter(pc.invert(pc.is_in(rows["id"], ids)))
            if len(kept) < len(rows):
                with replacing(file) as unfinished:
                    pq.write_table(kept, unfinished)

    def _folders(self) -> dict[str, Place]:
        found = [file.parent for file in self.path.glob("*/run.json")]
        found.sort(key=lambda folder: not folder.name.startswith(_ASIDE))
        return {folder.name.removeprefix(_ASIDE): folder for folder in found}


def _swap(made: Path, target: Path, aside: Path) -> None:
    """A folder cannot be replaced in one step, so the old run stands in until then."""
    target.parent.mkdir(exist_ok=True)
    if (target / "run.json").exists():
        remove_tree(aside)
        target.rename(aside)
    remove_tree(target)
    made.rename(target)
    remove_tree(aside)
