"""The queue of the memes whose review would teach a run most."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...featurestore import HmfsError, Snapshot, StoreLike
from ...featurestore.arrays import mask, positions
from ...featurestore.reviews.reviewed import CURRENT, SKIPPED, in_state
from ...featurestore.views import ROW
from ...queries import Database
from ...queries.auditing.mislabels import require_run_of_label
from ...queries.reposts.groups import find_groups, occurs_in, read_identities
from ..link import indicators
from ..predicting.inputs import recorded_inputs, stored_part
from ..predicting.scoring import RunLike, find_run, is_exported
from ..saved.run import Run
from ..saved.saving import from_column

MAX_QUEUE = 1000
_MOST_SCORED = 10_000
_RECENT_REVIEWS = 1000


def informative_queue(
    store: StoreLike | Database,
    run: RunLike,
    limit: int = 20,
    *,
    where: str | None = None,
    split: str | None = None,
) -> pa.Table:
    """The `id` and `reason` of the next memes to review, one from each group of reposts.

    Unlabelled memes that the run is `unsure` of alternate with those whose label it `disputes`.
    Dev and test are left out unless `split` names one: mending only the labels that a run
    disputes would flatter its score.
    """
    check_limit(limit)
    db = store if isinstance(store, Database) else Database(store)
    run = run_of_label(db, run)
    answered = in_state(db.snapshot.reviews, CURRENT, SKIPPED)["id"]
    memes = db.select([ROW, "id", "label", "split"], where=where, split=split)
    left_out = mask(pc.is_in(memes["id"], answered))
    if split is None:
        left_out |= mask(pc.is_in(memes["split"], pa.array(["dev", "test"])))
        left_out |= mask(pc.is_in(memes["id"], pa.array(run.held_out(), pa.string())))
    memes = memes.filter(~left_out)
    ranked = _ranked(run, memes, honest_probabilities(db.snapshot, run, memes, _MOST_SCORED))

    recent = read_identities(db.store, answered[-_RECENT_REVIEWS:].to_pylist())
    looked_at = 5 * limit
    while True:
        first = read_identities(db.store, ranked["id"][:looked_at].to_pylist())
        fresh = np.flatnonzero(~occurs_in(first, recent))
        chosen = np.sort(fresh[np.unique(find_groups(first)[fresh], return_index=True)[1]])
        if len(chosen) >= limit or looked_at >= len(ranked):
            return ranked.take(chosen[:limit])
        looked_at *= 4


def check_limit(limit: int) -> None:
    if not 1 <= limit <= MAX_QUEUE:
        raise HmfsError(f"the limit is {limit:,}. Ask for 1 to {MAX_QUEUE:,} memes.")


def run_of_label(db: Database, run: RunLike) -> Run:
    run = find_run(db.store, run)
    if is_exported(run):
        raise HmfsError("an exported run has no out-of-fold scores. Name one of the store's runs.")
    require_run_of_label(db.store, db.snapshot, run.name)
    if gone := [f.name for f in stored_part(run)[0] if f.column not in db.snapshot.versions]:
        raise HmfsError(f"{run.name!r} reads {gone[0]!r}, which was deleted. Run: hmfs fit")
    return run


def honest_probabilities(snapshot: Snapshot, run: Run, memes: pa.Table, most: int) -> np.ndarray:
    """Out of fold for training memes, and computed for up to `most` others. The rest are NaN."""
    training = run.training()
    trained = positions(memes["id"], training["id"])
    probabilities = np.full((len(memes), len(run.classes)), np.nan)
    probabilities[trained >= 0] = from_column(training["probabilities"])[trained[trained >= 0]]
    others = np.sort(np.random.default_rng(0).permutation(np.flatnonzero(trained < 0))[:most])
    if len(others):
        x = recorded_inputs(snapshot, run, memes[ROW].to_numpy()[others])
        probabilities[others] = run.probabilities(x)
    return probabilities


def _ranked(run: Run, memes: pa.Table, probabilities: np.ndarray) -> pa.Table:
    """By how far the run is from a meme's label or, if it has none, from being sure."""
    scored = np.isfinite(probabilities[:, 0])
    memes, probabilities = memes.filter(scored), probabilities[scored]
    labelled, answers = mask(memes["label"].is_valid()), probabilities > 0.5
    if labelled.any():
        y = run.class_indices(memes["label"].drop_null().to_pylist())
        answers[labelled] = indicators(y, len(run.classes))
    doubts = np.abs(answers - probabilities)
    order = np.argsort(-doubts.sum(axis=1), kind="stable")
    kinds = np.where(labelled, 1 + (doubts.max(axis=1) <= 0.5), 0)[order]
    turns = np.empty(len(order), np.int64)
    for kind, start in enumerate([0, 0, len(order)]):
        turns[kinds == kind] = start + np.arange((kinds == kind).sum())
    taken = np.argsort(turns, kind="stable")
    reasons = pa.array(["unsure", "disputes", "unsure"]).take(kinds[taken])
    return pa.table({"id": memes["id"].take(order[taken]), "reason": reasons})
