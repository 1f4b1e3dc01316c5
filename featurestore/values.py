"""Putting a feature's values into the table.

A value goes to whichever memes have its key at the moment of the commit, never to an id. So an
edit that races a job cannot leave the old vector on the new caption.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .arrays import Column, is_vector, joined, mask, positions, scatter
from .draft import FRAGMENT_ROWS, Draft
from .features import DONE, Feature
from .journal import Gone, Journal
from .store import Store

_WINDOW_BYTES = 64 * 2**20
_UNSIZED_WINDOW = 128
"""Rows of a type that does not say its size: a meme's regions can take half a megabyte."""

Fresh = Callable[[np.ndarray], tuple[Column, Column]]
"""The values and outcomes of some of the rows that are being set, given their places among them."""


def fill(store: Store, feature: Feature, journal: Journal, ids: Column) -> None:
    """Gives these memes what the journal, or another meme, already has for their key."""
    while True:
        with suppress(Gone):
            journal.drop_spent(store.change(lambda draft: _fill(draft, feature, journal, ids)))
            return


def _fill(draft: Draft, feature: Feature, journal: Journal, ids: Column) -> pa.ChunkedArray:
    """Returns the keys whose values the table now holds."""
    snapshot, kind = draft.snapshot, draft.snapshot.kind(feature)
    state = snapshot.state(feature)
    keys, done = state["key"], mask(pc.equal(state["outcome"], DONE))
    rows = np.flatnonzero(~done & mask(pc.is_in(state["id"], ids)))
    wanted = keys.take(rows)
    twins = positions(wanted, pc.if_else(done, keys, None))
    logged = np.where(twins < 0, positions(wanted, journal.keys()), -1)
    valued = (twins >= 0) | (logged >= 0)
    outcomes = pc.if_else(valued, DONE, journal.errors(wanted))
    known = np.flatnonzero(mask(outcomes.is_valid()))

    def fresh(places: np.ndarray) -> tuple[Column, Column]:
        at = known[places]
        copied, read = np.flatnonzero(twins[at] >= 0), np.flatnonzero(logged[at] >= 0)
        found = joined(
            snapshot.values(feature, twins[at[copied]]), journal.values(logged[at[read]], kind)
        )
        if len(read) < len(at):
            found = scatter(pa.nulls(len(at), kind), np.concatenate([copied, read]), found)
        return found, outcomes.take(at)

    write_values(draft, feature, kind, snapshot.spans, rows[known], fresh)
    gained = np.zeros(len(state), dtype=bool)
    gained[rows[valued]] = True
    promote(draft, feature, gained)
    return keys.filter(done | gained)


def write_values(
    draft: Draft,
    feature: Feature,
    kind: pa.DataType,
    spans: list[slice],
    rows: np.ndarray,
    fresh: Fresh,
) -> None:
    """Sets these rows, which ascend. Only this feature's files in their fragments are rewritten."""
    snapshot, names = draft.snapshot, [feature.column, feature.outcome]
    step = window_rows(kind)

    def windows(span: slice) -> Iterator[pa.Table]:
        for start in range(span.start, span.stop, step):
            window = slice(start, min(start + step, span.stop))
            places = np.arange(*np.searchsorted(rows, [window.start, window.stop]))
            count = window.stop - start
            if len(places) == count:
                yield pa.table(list(fresh(places)), names)
                continue
            if feature.column in snapshot.versions and start < snapshot.rows:
                columns = snapshot.memes(names, window).columns
            else:
                columns = [pa.nulls(count, kind), pa.nulls(count, pa.string())]
            if len(places):
                pairs = zip(columns, fresh(places), strict=True)
                columns = [scatter(old, rows[places] - start, new) for old, new in pairs]
            yield pa.table(columns, names)

    for index, span in enumerate(spans):
        if np.searchsorted(rows, span.start) < np.searchsorted(rows, span.stop):
            draft.write_stream(index, names, windows(span))


def window_rows(kind: pa.DataType) -> int:
    """How many values of this type to hold in memory at once."""
    if is_vector(kind):
        return min(_WINDOW_BYTES // (4 * kind.list_size) or 1, FRAGMENT_ROWS)
    return _UNSIZED_WINDOW if pa.types.is_nested(kind) else FRAGMENT_ROWS


def promote(draft: Draft, feature: Feature, gained: np.ndarray) -> None:
    """Makes a version current once it covers every meme that the current one does."""
    snapshot = draft.snapshot
    current = snapshot.current.get(feature.name)
    if current is None or current == feature:
        return
    covered = gained | snapshot.covered(feature) if feature.column in snapshot.versions else gained
    if not (snapshot.covered(current) & ~covered).any():
        draft.current[feature.name] = feature.column
