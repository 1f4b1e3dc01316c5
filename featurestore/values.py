"""Putting a feature's values into the table.

A value goes to whichever memes have its key at the moment of the commit, never to an id. So an
edit that races a job cannot leave the old vector on the new caption.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .arrays import Column, joined, mask, positions, scatter
from .draft import Draft
from .features import DONE, Feature
from .journal import Journal
from .store import Store


def fill(store: Store, feature: Feature, journal: Journal, ids: Column) -> None:
    """Gives these memes what the journal, or another meme, already has for their key."""
    journal.drop_spent(store.change(lambda draft: _fill(draft, feature, journal, ids)))


def _fill(draft: Draft, feature: Feature, journal: Journal, ids: Column) -> pa.ChunkedArray:
    """Returns the keys whose values the table now holds."""
    snapshot = draft.snapshot
    state, known = snapshot.state(feature), journal.read(snapshot.kind(feature))
    keys, done = state["key"], mask(pc.equal(state["outcome"], DONE))
    waiting = np.flatnonzero(~done & mask(pc.is_in(state["id"], ids)))
    twins = positions(keys.take(waiting), pc.if_else(done, keys, None))
    logged = positions(keys.take(waiting), known["key"])

    gained = np.zeros(len(state), dtype=bool)
    for index, span in enumerate(snapshot.spans):
        inside = (waiting >= span.start) & (waiting < span.stop)
        copied, fresh = inside & (twins >= 0), inside & (twins < 0) & (logged >= 0)
        if not len(rows := np.concatenate([waiting[copied], waiting[fresh]])):
            continue
        found = known.take(logged[fresh])
        values = joined(snapshot.values(feature, twins[copied]), found["value"])
        outcomes = [DONE] * int(copied.sum()) + pc.fill_null(found["error"], DONE).to_pylist()
        write_values(draft, feature, index, span, rows - span.start, values, pa.array(outcomes))
        gained[rows] = [outcome == DONE for outcome in outcomes]
    promote(draft, feature, gained)
    return keys.filter(done | gained)


def write_values(
    draft: Draft,
    feature: Feature,
    index: int,
    span: slice,
    rows: np.ndarray,
    values: Column,
    outcomes: Column,
) -> None:
    """Sets some rows of one fragment, which rewrites only this feature's file."""
    snapshot, names = draft.snapshot, [feature.column, feature.outcome]
    if feature.column in snapshot.versions and span.start < snapshot.rows:
        old = snapshot.memes(names, span).columns
    else:
        old = [pa.nulls(span.stop - span.start, kind) for kind in (values.type, pa.string())]
    draft.write(
        index, pa.table([scatter(old[0], rows, values), scatter(old[1], rows, outcomes)], names)
    )


def promote(draft: Draft, feature: Feature, gained: np.ndarray) -> None:
    """Makes a version current once it covers every meme that the current one does."""
    snapshot = draft.snapshot
    current = snapshot.current.get(feature.name)
    if current is None or current == feature:
        return
    covered = gained | snapshot.covered(feature) if feature.column in snapshot.versions else gained
    if not (snapshot.covered(current) & ~covered).any():
        draft.current[feature.name] = feature.column
