"""What reviews mean under the store's present labels, and which of them count.

A review keeps the names of its classes, not their numbers. So when a later ingest swaps the
positive class or turns classes into 0 and 1, it still says what the reviewer said.
"""

import json
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..arrays import Column, mask, positions
from ..errors import HmfsError
from ..scheme import BINARY, TYPES, Scheme, key
from ..snapshot import Snapshot

CURRENT, REPLACED, UNDONE, SKIPPED = "current", "replaced", "undone", "skipped"
SET_ASIDE = "set aside"
"""A meme's latest review, which no label of the present scheme stands for."""


def scheme_of(snapshot: Snapshot) -> Scheme:
    """The store's scheme. With no labels yet, its kind is that of the empty column."""
    scheme, stored = Scheme.of(snapshot), snapshot.schema.field("label").type
    scheme.kind = scheme.kind or next(kind for kind in TYPES if TYPES[kind] == stored)
    return scheme


def spellings(scheme: Scheme) -> dict[str, int | str]:
    """Each name that has a meaning, by `key`."""
    flipped = any(BINARY.get(name, value) != value for name, value in scheme.values.items())
    return scheme.values if scheme.kind != "binary" or flipped else BINARY | scheme.values


def to_answer(label: Any, scheme: Scheme) -> str:
    if scheme.kind == "binary":
        names = [name for name, value in scheme.values.items() if value == label] or [str(label)]
    else:
        names = label if scheme.kind == "lists" else [label]
    return json.dumps({"kind": scheme.kind, "names": names})


def to_label(answer: str, scheme: Scheme) -> Any:
    """None where the scheme has no one label for what was said."""
    said, known = json.loads(answer), spellings(scheme)
    kind, names = said["kind"], said["names"]
    if kind == scheme.kind != "binary":
        spelt = [known.get(key(name), name) for name in names]
        return spelt if kind == "lists" else spelt[0]
    values = {known.get(key(name)) for name in names}
    if None in values or scheme.kind == "lists":
        return None
    if kind == "lists":
        return int(1 in values) if scheme.kind == "binary" else None
    return values.pop() if len(values) == 1 else None


def history(rows: pa.Table, scheme: Scheme) -> pa.Table:
    """Each review, oldest first, with its `label` under this scheme and its `state`."""
    undone = pc.unique(rows["undoes"]).drop_null()
    rows = rows.filter(rows["undoes"].is_null())
    answers = pc.unique(rows["answer"]).drop_null()
    meanings = [to_label(answer, scheme) for answer in answers.to_pylist()]
    labels = pa.array(meanings, TYPES[scheme.kind or "binary"])
    labels = labels.take(pc.index_in(rows["answer"], answers))

    state = np.full(len(rows), REPLACED, object)
    state[mask(rows["answer"].is_null())] = SKIPPED
    state[mask(pc.is_in(rows["review"], undone))] = UNDONE
    latest = _last_of_each(rows["id"], np.flatnonzero(state == REPLACED))
    state[latest] = np.where(mask(labels.is_valid())[latest], CURRENT, SET_ASIDE)
    rows = rows.drop_columns(["undoes"]).append_column("label", labels)
    return rows.append_column("state", pa.array(state, pa.string()))


def _last_of_each(ids: Column, rows: np.ndarray) -> np.ndarray:
    backwards = ids.take(rows[::-1])
    return rows[::-1][positions(pc.unique(backwards), backwards)]


def in_state(reviews: pa.Table, *states: str) -> pa.Table:
    return reviews.filter(pc.is_in(reviews["state"], pa.array(states)))


def require_reviews_kept(snapshot: Snapshot, scheme: Scheme) -> None:
    """Refuses labels under which some reviews would no longer mean anything."""
    if not (scheme.kind and snapshot.revision[1]):
        return
    answers = in_state(snapshot.reviews, CURRENT)["answer"].value_counts().to_pylist()
    if lost := sum(each["counts"] for each in answers if to_label(each["values"], scheme) is None):
        raise HmfsError(
            f"{lost:,} reviews have no counterpart among these labels. To set those reviews "
            "aside, pass --overwrite; to read no labels, --map label="
        )
