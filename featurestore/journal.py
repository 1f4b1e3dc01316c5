"""Values that are computed but not yet in the table, in write-once files, by key.

A journal is what a killed job resumes from. It also keeps the values that an edit displaced, so
undoing the edit computes nothing.
"""

import uuid
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from .features import Feature
from .files import Place, replacing
from .store import Store


def entries(keys: object, values: pa.Array | pa.ChunkedArray, errors: object = None) -> pa.Table:
    """Journal rows. Each has a value, or the error that stopped it from having one."""
    errors = pa.nulls(len(values)) if errors is None else errors
    schema = pa.schema({"key": pa.string(), "value": values.type, "error": pa.string()})
    return pa.table([keys, values, errors], schema=schema)


def _succeeded(rows: pa.Table) -> pa.Table:
    return rows.filter(pc.is_null(rows["error"])) if rows["value"].null_count else rows


class Journal:
    def __init__(self, store: Store, feature: Feature) -> None:
        self._folder = store.journals / feature.column
        self._files: dict[Place, pa.Table] = {}

    def __len__(self) -> int:
        return sum(map(len, self._files.values()))

    def load(self, errors: bool = False) -> "Journal":
        """Takes in earlier jobs' values. Their errors may have passed, so a job leaves them out."""
        for path in sorted(self._folder.glob("*.arrow"), key=str):
            with suppress(FileNotFoundError):
                rows = pa.ipc.open_file(path.read_bytes()).read_all()
                self._files[path] = rows if errors else _succeeded(rows)
        return self

    def append(self, rows: pa.Table) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        path = self._folder / f"{uuid.uuid4().hex}.arrow"
        with replacing(path) as unfinished, pa.ipc.new_file(unfinished, rows.schema) as file:
            file.write_table(rows)
        self._files[path] = rows

    def keys(self) -> pa.ChunkedArray:
        chunks = [chunk for rows in self._files.values() for chunk in rows["key"].chunks]
        return pa.chunked_array(chunks, pa.string())

    def read(self, kind: pa.DataType) -> pa.Table:
        return pa.concat_tables([entries([], pa.nulls(0, kind)), *self._files.values()])

    def drop_spent(self, stored_keys: pa.ChunkedArray) -> None:
        """Removes the files that hold no value which the table lacks."""
        stored = set(stored_keys.filter(pc.is_in(stored_keys, self.keys())).to_pylist())
        for path, rows in list(self._files.items()):
            if stored.issuperset(_succeeded(rows)["key"].to_pylist()):
                path.unlink(missing_ok=True)
                del self._files[path]

    def keep_only(self, keys: pa.ChunkedArray) -> None:
        """Erases every other key's value."""
        kept = keys.filter(pc.is_in(keys, self.keys()))
        for path in list(self._folder.glob("*")):  # With whatever a killed job left half written.
            if (rows := self._files.pop(path, None)) is not None:
                wanted = rows.filter(pc.is_in(rows["key"], kept))
                if len(wanted) == len(rows) > 0:
                    self._files[path] = rows
                    continue
                if len(wanted):
                    self.append(wanted)
            path.unlink()
