"""Giving a meme a label by review, and taking that back."""

import uuid
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ..errors import HmfsError, unknown
from ..scheme import Scheme, key
from ..snapshot import Snapshot
from ..store import Store, StoreLike
from .files import SCHEMA
from .reviewed import UNDONE, scheme_of, spellings, to_answer

QUEUES = ("informative", "random")
MAX_NAME_CHARACTERS = 200


@dataclass(frozen=True)
class Review:
    review: str
    """Its own id, by which it can be undone."""
    id: str
    label: Any
    """None for a skip."""
    queue: str | None
    reviewer: str | None
    time: str
    """ISO 8601, in UTC."""


@dataclass(frozen=True)
class LabelChoices:
    kind: str
    """`binary`, `classes` or `lists`."""
    values: list[Any]
    names: list[str]
    """What to show for each value."""


def label_choices(store: StoreLike | Snapshot = None) -> LabelChoices:
    """The labels that a review may give."""
    return _choices(scheme_of(store if isinstance(store, Snapshot) else Store(store).snapshot()))


def review(
    store: StoreLike,
    id: str | int,
    label: Any,
    *,
    queue: str | None = None,
    reviewer: str | None = None,
) -> Review:
    """Makes `label` the meme's label, whatever its file says. It is on disk when this returns.

    A label of None is a skip: the meme leaves the queues, and keeps the label that it has.
    `queue` is the one that offered the meme.
    """
    if queue is not None and queue not in QUEUES:
        raise unknown("queue", str(queue), QUEUES)
    if reviewer is not None and not (
        reviewer.isprintable() and len(reviewer) <= MAX_NAME_CHARACTERS
    ):
        raise HmfsError(
            f"that cannot name a reviewer. Use up to {MAX_NAME_CHARACTERS} printable characters."
        )
    store, id = Store(store), str(id)
    with store.writing():  # So that a delete of the meme comes wholly before or after.
        snapshot = store.snapshot()
        if pc.index(snapshot.ids, id.encode(errors="replace").decode()).as_py() < 0:
            raise HmfsError(
                f"no meme has the id {id[:100]!r}. To see ids, run: hmfs sql 'SELECT id FROM memes'"
            )
        scheme = scheme_of(snapshot)
        label = None if label is None else _valid(label, scheme)
        answer = None if label is None else to_answer(label, scheme)
        row = _append(store, snapshot, id=id, answer=answer, queue=queue, reviewer=reviewer)
    return _as_review(row | {"label": label})


def undo_review(
    store: StoreLike, review: str | None = None, *, reviewer: str | None = None
) -> Review:
    """Takes back a review, or else the reviewer's latest, and returns it.

    The meme has its earlier review's label again, or its file's.
    """
    store = Store(store)
    with store.writing():
        snapshot = store.snapshot()
        standing = snapshot.reviews.filter(pc.field("state") != UNDONE)
        column, wanted = ("reviewer", reviewer) if review is None else ("review", review)
        given = standing[column].to_pylist()
        if wanted not in given:
            by = f" by {reviewer!r}" if reviewer else ""
            raise HmfsError(
                f"there is no review{f' {review[:100]!r}' if review else by} to undo. "
                "To see them, run: hmfs sql 'FROM reviews'"
            )
        [row] = standing.slice(len(given) - 1 - given[::-1].index(wanted), 1).to_pylist()
        _append(store, snapshot, id=row["id"], undoes=row["review"])
    return _as_review(row)


def _choices(scheme: Scheme) -> LabelChoices:
    if scheme.kind == "binary":
        return LabelChoices("binary", [0, 1], scheme.classes or ["0", "1"])
    names = sorted({str(name) for name in scheme.values.values()})
    return LabelChoices(scheme.kind or "binary", names, names)


def _valid(label: Any, scheme: Scheme) -> Any:
    choices, known = _choices(scheme), spellings(scheme)
    known = dict(zip(map(key, choices.names), choices.values, strict=True)) | known

    def one(given: Any) -> Any:
        # A number is the store's own 0 or 1, even where the files' `0` was made the positive class.
        if scheme.kind == "binary" and not isinstance(given, str) and given in (0, 1):
            return int(given)
        if isinstance(given, str | int) and key(str(given)) in known:
            return known[key(str(given))]
        raise unknown("label", str(given)[:100], choices.names)

    given = list(label) if isinstance(label, list | tuple) else [label]
    if scheme.kind == "lists":
        return list(dict.fromkeys(map(one, given)))
    if len(given) != 1:
        raise HmfsError(f"a meme has one label here. Choose from: {', '.join(choices.names)}.")
    return one(given[0])


def _append(store: Store, snapshot: Snapshot, **cells: str | None) -> dict[str, Any]:
    # Later than every review that was seen, even if a clock is wrong.
    seen = snapshot.reviews["time"][-1:].to_pylist()
    now = datetime.now(UTC).replace(tzinfo=None)
    time = max([now, *(last + timedelta(microseconds=1) for last in seen)])
    row = {"review": uuid.uuid4().hex, "time": time, **cells}
    store.reviews.append(pa.Table.from_pylist([row], SCHEMA))
    return row


def _as_review(row: dict[str, Any]) -> Review:
    time = row["time"].replace(tzinfo=UTC).isoformat()
    return Review(row["review"], row["id"], row["label"], row["queue"], row["reviewer"], time)
