"""Adding and editing memes. The commit that changes an input also clears what was made from it."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .arrays import Column, differs, joined, mask, positions, scatter, to_matrix, to_vectors
from .columns import STAMP, TEXT_HASH, escape
from .draft import FRAGMENT_ROWS, Draft
from .errors import HmfsError
from .features import DONE, Feature
from .fingerprints import digest
from .journal import Journal, entries
from .paged import Paged
from .store import Store
from .values import promote, window_rows, write_values


@dataclass(frozen=True)
class Upsert:
    memes: pa.Table
    """Unique ids, and the final value of each other column. Absent columns are left alone."""
    vectors: dict[str, tuple[Sequence[str], np.ndarray | Paged]] = field(default_factory=dict)
    """Users' own features: for each name, ids and a row of values for each."""
    meta: dict[str, Any] = field(default_factory=dict)


class Counts(NamedTuple):
    added: int
    updated: int
    unchanged: int


def put_memes(store: Store, draft: Draft, upsert: Upsert) -> Counts:
    snapshot = draft.snapshot
    stored = snapshot.memes(snapshot.plain_columns)
    rows = positions(upsert.memes["id"], stored["id"])
    added = int((rows < 0).sum())
    rows[rows < 0] = len(stored) + np.arange(added)
    before, after = _merge(stored, upsert.memes, rows, added)

    changes = {
        name: differs(before[name], after[name][: len(before)]) for name in before.schema.names
    }
    retyped = [f for f in after.schema if f.name not in stored.schema.names or _retyped(stored, f)]
    for column in retyped:
        draft.declare(column.with_name(escape(column.name)))
    rewritten = np.logical_or.reduce(list(changes.values())) | bool(retyped)

    starts = range(len(stored), len(after), FRAGMENT_ROWS)
    spans = [*snapshot.spans, *(slice(i, min(i + FRAGMENT_ROWS, len(after))) for i in starts)]
    escaped = after.rename_columns([escape(name) for name in after.schema.names])
    for index, span in enumerate(spans):
        if span.start >= len(stored):
            draft.write(draft.append(span.stop - span.start), escaped[span])
        elif rewritten[span].any():
            draft.write(index, escaped[span])

    moved = changes["image"] | changes[STAMP]
    for feature in snapshot.versions.values():
        if feature.reads and rewritten.any():
            _invalidate(store, draft, feature, stored, after[: len(stored)], moved)

    # A new stamp alone means that a file was touched, which changes no meme.
    updated = np.logical_or.reduce([rows for name, rows in changes.items() if name != STAMP])
    touched = np.zeros(len(after), dtype=bool)
    touched[rows] = True
    for name, (ids, matrix) in upsert.vectors.items():
        at = positions(pa.array(ids, pa.string()), after["id"])
        updated |= _put_vectors(draft, name, at, Paged.of(matrix), spans)[: len(stored)]
        touched[at] = True
    draft.meta |= upsert.meta
    return Counts(added, int(updated.sum()), int((touched[: len(stored)] & ~updated).sum()))


def _retyped(stored: pa.Table, column: pa.Field) -> bool:
    return stored.schema.field(column.name).type != column.type


def _merge(
    stored: pa.Table, incoming: pa.Table, rows: np.ndarray, added: int
) -> tuple[pa.Table, pa.Table]:
    """The table before and after, both with every column, in types that hold old and new."""
    before = dict(zip(stored.schema.names, stored.columns, strict=True))
    # SQL does not tell `Source` from `source`, so they are one column.
    spelling = {name.lower(): name for name in before}
    given = {}
    for name, values in zip(incoming.schema.names, incoming.columns, strict=True):
        name = spelling.setdefault(name.lower(), name)
        old = before.get(name, pa.nulls(len(stored)))
        values = values.cast(_storable(values.type))
        if not _replaces(old, values, rows):
            before[name], given[name] = _same_type(name, old, values)
        else:
            before[name], given[name] = pa.nulls(len(old), values.type), values

    after = {}
    for name, old in before.items():
        after[name] = joined(old, pa.nulls(added, old.type))
        if name in given:
            after[name] = scatter(after[name], rows, given[name])
    after["text"] = pc.fill_null(after["text"], "")
    edited = np.flatnonzero(differs(before["text"], after["text"][: len(stored)]))
    edited = np.concatenate([edited, len(stored) + np.arange(added)])
    hashes = [digest(text.encode()) for text in after["text"].take(edited).to_pylist()]
    after[TEXT_HASH] = scatter(after[TEXT_HASH], edited, pa.array(hashes, pa.string()))
    return pa.table(before), pa.table(after)


def _replaces(old: Column, new: Column, rows: np.ndarray) -> bool:
    """Whether values of another type take the place of all that a column holds."""
    retyped = old.type != new.type and new.null_count < len(new)
    return retyped and np.isin(np.flatnonzero(mask(old.is_valid())), rows).all().item()


def _storable(kind: pa.DataType) -> pa.DataType:
    """The plainest type with the same values, which both Lance and DuckDB can read."""
    if pa.types.is_dictionary(kind):
        return _storable(kind.value_type)
    if pa.types.is_struct(kind):
        return pa.struct({child.name: _storable(child.type) for child in kind})
    if pa.types.is_nested(kind):
        return pa.list_(_storable(kind.field(0).type))
    plainer = {
        pa.large_string(): pa.string(),
        pa.string_view(): pa.string(),
        pa.binary_view(): pa.binary(),
        pa.float16(): pa.float32(),
        pa.null(): pa.string(),
    }
    return plainer.get(kind, kind)


def _same_type(name: str, old: Column, new: Column) -> tuple[Column, Column]:
    if old.type == new.type:
        return old, new
    if new.null_count == len(new) and old.type != pa.null():
        return old, pa.nulls(len(new), old.type)
    if old.null_count == len(old):
        return pa.nulls(len(old), new.type), new
    schemas = [pa.schema({name: old.type}), pa.schema({name: new.type})]
    with suppress(pa.ArrowException):
        kind = pa.unify_schemas(schemas, promote_options="permissive").field(0).type
        return old.cast(kind), new.cast(kind)
    if name != "label":
        with suppress(pa.ArrowException):
            text = pa.list_(pa.string()) if pa.types.is_list(old.type) else pa.string()
            return old.cast(text), new.cast(text)
    raise HmfsError(
        f"the column {name!r} holds {old.type} in the store and {new.type} in the new data. "
        "Rename the column, or use another store."
    )


def _invalidate(
    store: Store,
    draft: Draft,
    feature: Feature,
    before: pa.Table,
    after: pa.Table,
    moved: np.ndarray,
) -> None:
    """Clears values whose input changed, and failures whose file may have been put right."""
    snapshot = draft.snapshot
    keys = feature.keys(before)
    stale = differs(keys, feature.keys(after))
    outcomes = snapshot.memes([feature.outcome])[feature.outcome]
    done = mask(pc.equal(outcomes, DONE))
    failed = mask(pc.not_equal(outcomes, DONE))
    reads_image = "image" in feature.reads or feature.fallback is not None
    cleared = (done & stale) | (failed & (stale | (moved & reads_image)))
    kind, displaced = snapshot.kind(feature), np.flatnonzero(cleared & done)
    for start in range(0, len(displaced), step := window_rows(kind)):
        rows = displaced[start : start + step]
        Journal(store, feature).append(entries(keys.take(rows), snapshot.values(feature, rows)))

    def nothing(places: np.ndarray) -> tuple[Column, Column]:
        return pa.nulls(len(places), kind), pa.nulls(len(places), pa.string())

    write_values(draft, feature, kind, snapshot.spans, np.flatnonzero(cleared), nothing)


def _put_vectors(
    draft: Draft, name: str, rows: np.ndarray, matrix: Paged, spans: list[slice]
) -> np.ndarray:
    """Stores a user's own vectors, and returns which rows of the table that changed."""
    if (rows < 0).any():
        raise HmfsError(f"some vectors of {name!r} belong to no meme. Ingest the memes first.")
    snapshot, kind = draft.snapshot, pa.list_(pa.float32(), matrix.width)
    feature = Feature(name, {"source": "ingest", "width": matrix.width})
    draft.declare_feature(feature, kind)
    order = np.argsort(rows)
    rows, matrix, new = rows[order], matrix[order], np.ones(len(rows), dtype=bool)
    stored = np.searchsorted(rows, snapshot.rows) if feature.column in snapshot.versions else 0
    for start in range(0, stored, step := window_rows(kind)):
        some = slice(start, min(start + step, stored))
        old = to_matrix(snapshot.values(feature, rows[some]))
        new[some] = (old != np.asarray(matrix[some])).any(axis=1)
    rows, matrix = rows[new], matrix[new]

    def fresh(places: np.ndarray) -> tuple[Column, Column]:
        return to_vectors(np.asarray(matrix[places])), pa.repeat(DONE, len(places))

    write_values(draft, feature, kind, spans, rows, fresh)
    changed = np.zeros(spans[-1].stop if spans else 0, dtype=bool)
    changed[rows] = True
    promote(draft, feature, changed[: snapshot.rows])
    return changed
