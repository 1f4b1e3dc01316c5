"""The table of reviews, as write-once files. A row is a review, a skip, or the undoing of one."""

import os
import uuid
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from ..arrays import Column
from ..files import Place, replacing

SCHEMA = pa.schema(
    {
        "review": pa.string(),
        "id": pa.string(),
        "answer": pa.string(),  # JSON: the kind of label, and its names. Null for a skip.
        "queue": pa.string(),
        "reviewer": pa.string(),
        "time": pa.timestamp("us"),
        "undoes": pa.string(),
    }
)
_MOST_FILES = 32


class ReviewFiles:
    def __init__(self, folder: Place) -> None:
        self._folder = folder

    def read(self) -> pa.Table:
        """Every row, oldest first."""
        return self._listed()[1]

    def append(self, rows: pa.Table) -> None:
        """The rows are on disk when this returns. The caller holds the store as a writer."""
        self._write(rows)
        if len(self._paths()) > _MOST_FILES:
            self._replace(*self._listed())

    def erase(self, ids: Column) -> None:
        """Leaves one file, without these memes. The caller holds the store alone."""
        for unfinished in self._folder.glob(".*.tmp"):
            unfinished.unlink()
        paths, rows = self._listed()
        kept = rows.filter(pc.invert(pc.is_in(rows["id"], ids)))
        if len(paths) > 1 or len(kept) < len(rows):
            self._replace(paths, kept)

    def _paths(self) -> tuple[Place, ...]:
        return tuple(sorted(self._folder.glob("*.arrow"), key=str))

    def _listed(self) -> tuple[tuple[Place, ...], pa.Table]:
        while True:
            # A file goes only once its rows are in a newer one, which the next listing has.
            with suppress(FileNotFoundError):
                paths = self._paths()
                return paths, _rows_in(paths)

    def _replace(self, paths: tuple[Place, ...], rows: pa.Table) -> None:
        if len(rows):
            self._write(rows)
        for path in paths:
            path.unlink(missing_ok=True)

    def _write(self, rows: pa.Table) -> None:
        self._folder.mkdir(exist_ok=True)
        path = self._folder / f"{uuid.uuid4().hex}.arrow"
        with replacing(path) as unfinished, pa.ipc.new_file(unfinished, SCHEMA) as file:
            file.write_table(rows.combine_chunks())
        if isinstance(self._folder, Path):
            folder = os.open(self._folder, os.O_RDONLY)
            try:
                os.fsync(folder)  # Or a power cut could lose the file's name.
            finally:
                os.close(folder)


@lru_cache(maxsize=1)
def _rows_in(paths: tuple[Place, ...]) -> pa.Table:
    rows = pa.concat_tables([SCHEMA.empty_table(), *map(_file, paths)])
    # A row stands in two files while they are being merged.
    first = pc.index_in(pc.unique(rows["review"]), rows["review"])
    return rows.take(first).sort_by([("time", "ascending"), ("review", "ascending")])


@lru_cache(maxsize=_MOST_FILES + 8)
def _file(path: Place) -> pa.Table:
    return pa.ipc.open_file(path.read_bytes()).read_all()
