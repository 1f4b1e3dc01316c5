"""Values that are computed but not yet in the table, in write-once files, by key.

A journal is what a killed job resumes from. It also keeps the values that an edit displaced, so
undoing the edit computes nothing. Only keys are held in memory.
"""

import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .arrays import Column, mask, positions
from .features import Feature
from .files import Place, replacing
from .store import Store

_REQUESTS = 8
"""Files that are read or removed at once, since in a bucket each is a request."""


class Gone(Exception):
    """Another job has committed a file's values and removed it. The journal now knows."""


def entries(keys: object, values: pa.Array | pa.ChunkedArray, errors: object = None) -> pa.Table:
    """Journal rows. Each has a value, or the error that stopped it from having one."""
    errors = pa.nulls(len(values)) if errors is None else errors
    schema = pa.schema({"key": pa.string(), "value": values.type, "error": pa.string()})
    return pa.table([keys, values, errors], schema=schema)


class Journal:
    def __init__(self, store: Store, feature: Feature) -> None:
        self._folder = store.journals / feature.column
        self._files: dict[str, tuple[pa.Array, np.ndarray]] = {}
        """By name, the keys that have values, and their rows in the file."""
        self._failures = [entries([], pa.nulls(0)).select(["key", "error"])]
        """They outlast their files, since a later meme may have the same input."""

    def __len__(self) -> int:
        return sum(len(keys) for keys, _ in self._files.values())

    def load(self) -> "Journal":
        """Takes in other jobs' values. Their errors may have passed, and are left out."""
        for path in sorted(self._folder.glob("*.arrow"), key=str):
            if path.name not in self._files:
                with suppress(FileNotFoundError):
                    self._index(path.name, _read(path))
        return self

    def append(self, rows: pa.Table) -> str:
        """Returns the new file's name."""
        self._folder.mkdir(parents=True, exist_ok=True)
        path = self._folder / f"{uuid.uuid4().hex}.arrow"
        with replacing(path) as unfinished, pa.ipc.new_file(unfinished, rows.schema) as file:
            file.write_table(rows)
        self.adopt(path.name, rows)
        return path.name

    def adopt(self, name: str, rows: pa.Table) -> None:
        """Takes in a file of this job, given its `key` and `error` columns."""
        self._index(name, rows)
        if rows["error"].null_count < len(rows):
            self._failures.append(rows.select(["key", "error"]).drop_null())

    def has_file(self, name: str) -> bool:
        return (self._folder / name).is_file()

    def keys(self) -> pa.ChunkedArray:
        """Those that have a value."""
        return pa.chunked_array([keys for keys, _ in self._files.values()], pa.string())

    def errors(self, keys: Column) -> pa.ChunkedArray:
        """For each key, what this job failed with, or null."""
        failures = pa.concat_tables(self._failures)
        return failures["error"].take(pc.index_in(keys, failures["key"], skip_nulls=True))

    def values(self, places: np.ndarray, kind: pa.DataType) -> pa.Array:
        """The values at these places among `keys`. Raises `Gone`."""
        files = list(self._files.items())
        starts = np.cumsum([0, *(len(rows) for _, (_, rows) in files)])
        order = np.argsort(places, kind="stable")
        ascending = places[order]
        numbers = np.searchsorted(starts, ascending, side="right") - 1

        def read(number: int) -> pa.Array:
            name, (_, rows) = files[number]
            try:
                values = _read(self._folder / name)["value"]
            except FileNotFoundError:
                del self._files[name]
                raise Gone from None
            wanted = rows[ascending[numbers == number] - starts[number]]
            return values.take(wanted).combine_chunks().cast(kind)

        with ThreadPoolExecutor(_REQUESTS) as pool:
            found = pa.concat_arrays([pa.nulls(0, kind), *pool.map(read, np.unique(numbers))])
        return found if (ascending == places).all() else found.take(np.argsort(order))

    def drop_spent(self, stored_keys: pa.ChunkedArray) -> None:
        """Removes the files that hold no value which the table lacks."""
        lacking = positions(self.keys(), stored_keys) < 0
        ends = np.cumsum([len(keys) for keys, _ in self._files.values()], dtype=np.int64)
        parts = zip(self._files, np.split(lacking, ends), strict=False)
        spent = [name for name, part in parts if not part.any()]
        with ThreadPoolExecutor(_REQUESTS) as pool:
            list(pool.map(lambda name: (self._folder / name).unlink(missing_ok=True), spent))
        for name in spent:
            del self._files[name]

    def keep_only(self, keys: pa.ChunkedArray) -> None:
        """Erases all but these keys' values."""
        kept = keys.filter(pc.is_in(keys, self.load().keys()))
        for path in list(self._folder.glob("*")):  # With whatever a killed job left half written.
            if self._files.pop(path.name, None):
                rows = _read(path)
                wanted = rows.filter(pc.and_(pc.is_in(rows["key"], kept), rows["error"].is_null()))
                if len(wanted) == len(rows) > 0:
                    continue
                if len(wanted):
                    self.append(wanted)
            path.unlink()

    def _index(self, name: str, rows: pa.Table) -> None:
        good = np.flatnonzero(mask(rows["error"].is_null()))
        # `take` copies the keys, which would otherwise keep the whole file in memory.
        self._files[name] = rows["key"].take(good).combine_chunks(), good


def _read(path: Place) -> pa.Table:
    """A local file is mapped, so only the parts that are used are read."""
    if not isinstance(path, Path):
        return pa.ipc.open_file(path.read_bytes()).read_all()
    with pa.memory_map(str(path)) as file:
        return pa.ipc.open_file(file).read_all()
