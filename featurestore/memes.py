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
from .store import Store
from .values import promote, write_values


@dataclass(frozen=True)
class Upsert:
    memes: pa.Table
    """Unique ids, and the final value of each other column. Absent columns are left alone."""
    vectors: dict[str, tuple[Sequence[str], np.ndarray]] = field(default_factory=dict)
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
        updated |= _put_vectors(draft, name, at, matrix, spans)[: len(stored)]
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
    for index, span in enumerate(snapshot.spans):
        if not len(rows := np.flatnonzero(cleared[span])):
            continue
        if len(displaced := span.start + rows[done[span][rows]]):
            values = snapshot.values(feature, displaced)
            Journal(store, feature).append(entries(keys.take(displaced), values))
        nothing = pa.nulls(len(rows), snapshot.kind(feature))
        write_values(draft, feature, index, span, rows, nothing, pa.nulls(len(rows)))


def _put_vectors(
    draft: Draft, name: str, rows: np.ndarray, matrix: np.ndarray, spans: list[slice]
) -> np.ndarray:
    """Stores a user's own vectors, and returns which rows of the table that changed."""
    if (rows < 0).any():
        raise HmfsError(f"some vectors of {name!r} belong to no meme. Ingest the memes first.")
    snapshot = draft.snapshot
    feature = Feature(name, {"source": "ingest", "width": matrix.shape[1]})
    draft.declare_feature(feature, pa.list_(pa.float32(), matrix.shape[1]))
    changed = np.zeros(spans[-1].stop if spans else 0, dtype=bool)
    for index, span in enumerate(spans):
        inside = np.flatnonzero((rows >= span.start) & (rows < span.stop))
        at, vectors = rows[inside], matrix[inside].astype(np.float32, copy=False)
        if feature.column in snapshot.versions and span.start < snapshot.rows:
            new = (to_matrix(snapshot.values(feature, at)) != vectors).any(axis=1)
            at, vectors = at[new], vectors[new]
        if len(at):
            changed[at] = True
            outcomes = pa.repeat(DONE, len(at))
            write_values(
                draft, feature, index, span, at - span.start, to_vectors(vectors), outcomes
            )
    promote(draft, feature, changed[: snapshot.rows])
    return changed
