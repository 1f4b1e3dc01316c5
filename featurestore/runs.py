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
from .files import replacing

_NAME = re.compile(r"\w[\w.+=@-]{0,99}")
_ASIDE = ".replaced-"


class Runs:
    def __init__(self, path: Path, scratch: Path) -> None:
        self.path = path
        self._scratch = scratch

    def names(self) -> list[str]:
        return sorted(self._folders())

    def folder(self, name: str) -> Path:
        folders = self._folders()
        if name not in folders:
            step = "" if folders else "To make one, run: hmfs fit"
            raise unknown("run", name, sorted(folders), step)
        return folders[name]

    def describe(self, name: str) -> dict[str, Any]:
        return json.loads((self.folder(name) / "run.json").read_bytes())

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
            self.path.mkdir(exist_ok=True)
            # A folder cannot be replaced in one step, so the old run stands in until then.
            target, aside = self.path / name, self.path / (_ASIDE + name)
            if target.exists():
                shutil.rmtree(aside, ignore_errors=True)
                target.rename(aside)
            unfinished.rename(target)
            shutil.rmtree(aside, ignore_errors=True)
        finally:
            shutil.rmtree(unfinished, ignore_errors=True)

    def workspace(self, key: str) -> Path:
        """A folder in which a search can resume. `delete` and `compact` clear it."""
        folder = self._scratch / f"search-{hashlib.sha256(key.encode()).hexdigest()[:16]}"
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def remove(self, name: str) -> None:
        self._scratch.mkdir(exist_ok=True)
        while name in self._folders():
            shutil.rmtree(self.folder(name).rename(self._scratch / uuid.uuid4().hex))

    def trained_on(self, name: str, ids: pa.Array | pa.ChunkedArray) -> int:
        """How many of these memes the run learnt from."""
        import pyarrow.parquet as pq

        file = self.folder(name) / "training.parquet"
        trained = pq.read_table(file, columns=["id"])["id"] if file.exists() else ids[:0]
        return len(trained.filter(pc.is_in(trained, ids)))

    def erase(self, ids: pa.Array | pa.ChunkedArray) -> None:
        """Removes these memes from every run."""
        import pyarrow.parquet as pq

        for unfinished in self.path.glob("*/.*.tmp"):
            unfinished.unlink()
        for file in self.path.glob("*/*.parquet"):
            if "id" not in pq.read_schema(file).names:
                continue
            rows = pq.read_table(file)
            kept = rows.filter(pc.invert(pc.is_in(rows["id"], ids)))
            if len(kept) < len(rows):
                with replacing(file) as unfinished:
                    pq.write_table(kept, unfinished)

    def _folders(self) -> dict[str, Path]:
        found = [file.parent for file in self.path.glob("*/run.json")]
        found.sort(key=lambda folder: not folder.name.startswith(_ASIDE))
        return {folder.name.removeprefix(_ASIDE): folder for folder in found}
