"""The random queue, and what its reviews say of all the memes.

A seed puts the memes in one order, by a hash of their ids, and the queue works down it. The sample
is the start of that order, with the memes in it that were reviewed some other way: leaving those
out would leave out the hard ones.
"""

from dataclasses import dataclass
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...featurestore import StoreLike, label_choices
from ...featurestore.arrays import mask, positions
from ...featurestore.reviews.reviewed import CURRENT, REPLACED, SKIPPED, in_state
from ...featurestore.views import ROW
from ...queries import Database
from ..measuring.intervals import ratio
from ..predicting.scoring import RunLike
from ..saved.run import Run
from .queues import check_limit, honest_probabilities, run_of_label


@dataclass(frozen=True)
class Share:
    """With its 95% interval, which holds whatever the unanswered memes would have said."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class SampleEstimate:
    population: int
    reviewed: int
    unanswered: int
    """Memes of the sample that were skipped, or came in after their turn."""
    shares: dict[str, Share]
    """Of the population, by class."""
    wrong_file_labels: Share | None
    """Of the memes that have a label in their file."""
    run_accuracy: Share | None


def random_queue(
    store: StoreLike | Database,
    limit: int = 20,
    *,
    where: str | None = None,
    split: str | None = None,
    seed: int = 0,
) -> pa.Table:
    """The `id` of the next memes of a random sample. Review them with `queue="random"`."""
    check_limit(limit)
    db = store if isinstance(store, Database) else Database(store)
    ids = _shuffled(db, where, split, seed)["id"]
    answered = in_state(db.snapshot.reviews, CURRENT, SKIPPED)["id"]
    return pa.table({"id": ids.filter(pc.invert(pc.is_in(ids, answered)))[:limit]})


def estimate(
    store: StoreLike | Database,
    run: RunLike | None = None,
    *,
    where: str | None = None,
    split: str | None = None,
    seed: int = 0,
) -> SampleEstimate:
    """Each class's share, and how often the files and a run are right, from the random queue."""
    db = store if isinstance(store, Database) else Database(store)
    judged = None if run is None else run_of_label(db, run)
    memes, reviews = _shuffled(db, where, split, seed), db.snapshot.reviews
    sample = memes[: _sample_size(memes["id"], reviews)]
    current = in_state(reviews, CURRENT)
    found = positions(sample["id"], current["id"])
    said = current["label"].take(pa.array(found, mask=found < 0)).to_pylist()

    choices, shares = label_choices(db.snapshot), {}
    for name, value in zip(choices.names, choices.values, strict=True):
        if share := _share([None if s is None else value in _as_set(s) for s in said]):
            shares[name] = share
    wrong = [None if s is None else not s for s in _agreement(said, sample["label"].to_pylist())]
    unanswered, accuracy = said.count(None), None
    if judged:
        answers = [label for label in said if label is not None]
        right = _right(db, judged, sample.filter(found >= 0), answers)
        accuracy = _share([*right, *[None] * unanswered])
    return SampleEstimate(
        len(memes), len(said) - unanswered, unanswered, shares, _share(wrong), accuracy
    )


def _shuffled(db: Database, where: str | None, split: str | None, seed: int) -> pa.Table:
    """`where` sees the files' labels, or reviewing a meme could take it out of its own sample."""
    filed = db.twin()
    filed.snapshot = db.snapshot.unreviewed
    memes = filed.select([ROW, "id", "label"], where=where, split=split)
    with duckdb.connect() as connection:
        key = f"md5_number_lower('{int(seed)} ' || id)"
        keys = connection.from_arrow(memes.select(["id"])).select(key).to_arrow_table()
    return memes.take(pc.sort_indices(keys.column(0)))


def _sample_size(ids: pa.ChunkedArray, reviews: pa.Table) -> int:
    """The order up to one of the random queue's memes: that which gives the narrowest interval.

    It is the last of them, unless some were drawn under another filter or seed, and lie far apart.
    """
    standing = in_state(reviews, CURRENT, REPLACED, SKIPPED)
    drawn = standing["id"].filter(pc.equal(standing["queue"], "random"))
    if not len(sizes := np.flatnonzero(mask(pc.is_in(ids, drawn))) + 1):
        return 0
    unseen = np.cumsum(~mask(pc.is_in(ids, standing["id"])))[sizes - 1]
    return int(sizes[np.argmin(unseen / sizes + 2 / np.sqrt(sizes - unseen))])


def _right(db: Database, run: Run, memes: pa.Table, labels: list[Any]) -> list[bool]:
    """For each meme that the run can score, whether it gives the label; of a list, all of it."""
    probabilities = honest_probabilities(db.snapshot, run, memes, len(memes))
    scored = np.isfinite(probabilities[:, 0])
    right = run.decide(probabilities[scored]) == run.class_indices(labels)[scored]
    return (right.all(axis=1) if run.lists else right).tolist()


def _as_set(label: Any) -> set[Any]:
    return set(label) if isinstance(label, list) else {label}


def _agreement(said: list[Any], filed: list[Any]) -> list[bool | None]:
    pairs = ((s, f) for s, f in zip(said, filed, strict=True) if f is not None)
    return [None if s is None else _as_set(s) == _as_set(f) for s, f in pairs]


def _share(answers: list[bool | None]) -> Share | None:
    """The interval runs from every None being false to every one being true."""
    if not (known := [answer for answer in answers if answer is not None]):
        return None

    def interval(unknown: bool) -> tuple[float, float]:
        filled = np.array([unknown if answer is None else answer for answer in answers], float)
        share = ratio(filled, np.ones(len(filled)), np.arange(len(filled)))
        return share.interval() if share else (0.0, 1.0)

    return Share(float(np.mean(known)), interval(False)[0], interval(True)[1])
