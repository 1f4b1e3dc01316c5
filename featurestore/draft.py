"""Changes to one snapshot, which are committed whole or not at all.

Every change becomes a Lance `Merge` of the schema and all fragments. Lance refuses that if any
other writer has committed since the snapshot, so no update is lost and no value lands on an input
that has changed. Only the columns that are written cost anything: the rest keep their files.
"""

import itertools
import json
from collections.abc import Iterator
from typing import Any

import lance
import pyarrow as pa
from lance.fragment import FragmentMetadata, LanceFragment
from lance.schema import LanceSchema

from .errors import HmfsError
from .features import Feature
from .files import Place, lance_options
from .remote.bucket import BucketPath
from .snapshot import CURRENT, META, Snapshot

FRAGMENT_ROWS = 8192
_FIELD_ID = b"lance:field_id"
_REPLACED = -2  # Lance's mark for a column of a data file that a later file supersedes.


class Draft:
    def __init__(self, snapshot: Snapshot, table: Place) -> None:
        self.snapshot = snapshot
        self._table, self._options = table, lance_options(table)
        self.meta = dict(snapshot.meta)
        self.current = {name: feature.column for name, feature in snapshot.current.items()}
        dataset = snapshot.dataset
        self._fragments: list[FragmentMetadata] = [f.metadata for f in dataset.get_fragments()]
        self._new_ids = itertools.count(dataset.max_field_id + 1)
        self._fields = {
            field.name: _numbered(field, iter(_ids(stored)))
            for field, stored in zip(snapshot.schema, dataset.lance_schema.fields(), strict=True)
        }
        self._written: list[str] = []
        self._overwrite = False
        self._before = self._summary()

    def declare(self, field: pa.Field) -> None:
        """Adds a column, or empties one and gives it another type. Unwritten rows are null."""
        if field.name in self._fields:
            self._forget([field.name], self._fragments)
        self._fields[field.name] = _numbered(field, self._new_ids)

    def declare_feature(self, feature: Feature, kind: pa.DataType) -> None:
        if feature.column not in self._fields:
            for field in feature.fields(kind):
                self.declare(field)
            self.current.setdefault(feature.name, feature.column)

    def drop(self, name: str) -> None:
        self._forget([name], self._fragments)
        del self._fields[name]

    def write(self, index: int, columns: pa.Table) -> None:
        """Replaces some columns, given by their stored names, in one fragment."""
        self.write_stream(index, columns.column_names, iter([columns]))

    def write_stream(self, index: int, names: list[str], parts: Iterator[pa.Table]) -> None:
        """As `write`, from parts that are made only as they are needed."""
        fragment = self._fragments[index]
        if fragment.deletion_file:
            raise HmfsError("another program has deleted rows of the table. Run: hmfs compact")
        schema, faults = pa.schema([self._fields[name] for name in names]), []

        def batches(first: pa.Table) -> Iterator[pa.RecordBatch]:
            try:
                for part in itertools.chain([first], parts):
                    yield from pa.table(part.columns, schema=schema).to_batches()
            except Exception as fault:  # Lance would keep only its text.
                faults.append(fault)

        reader = pa.RecordBatchReader.from_batches(schema, batches(next(parts)))
        [file] = LanceFragment.create(
            str(self._table), reader, mode="create", storage_options=self._options
        ).files
        self._written.append(file.path)
        if faults:
            raise faults[0]
        self._forget(names, [fragment])
        fragment.files.append(file)

    def append(self, rows: int) -> int:
        """Adds an empty fragment for `write` to fill, and returns its index."""
        number = max((fragment.id for fragment in self._fragments), default=-1) + 1
        self._fragments.append(FragmentMetadata(number, [], rows))
        return len(self._fragments) - 1

    def keep(self, indices: list[int]) -> None:
        """Leaves only these fragments, in this order. The store must be held exclusively."""
        self._fragments = [self._fragments[index] for index in indices]
        self._overwrite = True

    def commit(self) -> None:
        """Raises `lance.commit.CommitConflictError` if another writer came first."""
        if not (self._written or self._overwrite or self._summary() != self._before):
            return
        metadata = {META: json.dumps(self.meta), CURRENT: json.dumps(self.current)}
        schema = LanceSchema.from_pyarrow(pa.schema(self._fields.values(), metadata))
        operation = (
            lance.LanceOperation.Overwrite(schema, self._fragments)
            if self._overwrite
            else lance.LanceOperation.Merge(self._fragments, schema)
        )
        if isinstance(self._table, BucketPath):
            self._table.require_leases()
        version = self.snapshot.dataset.version
        lance.LanceDataset.commit(
            str(self._table), operation, read_version=version, storage_options=self._options
        )

    def discard(self, latest: Snapshot | None = None) -> None:
        """Removes its files, but none that `latest` uses.

        A commit whose answer was lost on the network looks like a conflict, though it went through.
        """
        for name in set(self._written).difference(data_files(latest) if latest else ()):
            (self._table / "data" / name).unlink(missing_ok=True)

    def _summary(self) -> str:
        ids = [_numbers(field) for field in self._fields.values()]
        return json.dumps([self.meta, self.current, ids], sort_keys=True)

    def _forget(self, names: list[str], fragments: list[FragmentMetadata]) -> None:
        ids = {number for name in names for number in _numbers(self._fields[name])}
        for fragment in fragments:
            for file in fragment.files:
                file.fields = [_REPLACED if number in ids else number for number in file.fields]
            fragment.files = [file for file in fragment.files if set(file.fields) != {_REPLACED}]


def data_files(snapshot: Snapshot) -> set[str]:
    return {file.path for part in snapshot.dataset.get_fragments() for file in part.data_files()}


def _children(kind: pa.DataType) -> list[pa.Field]:
    """The nested fields that Lance numbers. A vector's element is not one."""
    if pa.types.is_fixed_size_list(kind) and not pa.types.is_struct(kind.value_type):
        return []
    return [kind.field(index) for index in range(kind.num_fields)]


def _ids(stored: Any) -> list[int]:
    return [stored.id(), *(number for child in stored.children() for number in _ids(child))]


def _numbers(field: pa.Field) -> list[int]:
    nested = (number for child in _children(field.type) for number in _numbers(child))
    return [int(field.metadata[_FIELD_ID]), *nested]


def _numbered(field: pa.Field, ids: Iterator[int]) -> pa.Field:
    """The field with Lance's ids pinned, which is how a new data file joins an old fragment."""
    field = field.with_metadata({**(field.metadata or {}), _FIELD_ID: str(next(ids))})
    kind = field.type
    if not (children := [_numbered(child, ids) for child in _children(kind)]):
        return field
    if pa.types.is_struct(kind):
        return field.with_type(pa.struct(children))
    if pa.types.is_list(kind):
        return field.with_type(pa.list_(children[0]))
    raise HmfsError(f"the column {field.name!r} has the type {kind}, which cannot be stored.")
