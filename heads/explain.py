"""Why a meme got its score: what each input did to it, and the training memes most like it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ..featurestore import Feature, StoreLike
from ..featurestore.arrays import mask
from ..featurestore.progress import log
from .endtoend.outputs import Attention
from .inputs import stored_part
from .run import Run
from .scoring import among, is_exported
from .target import find_hierarchy

if TYPE_CHECKING:
    from ..queries import Matrix

PRECEDENTS = 3  # of each class, or twice as many in all for lists
_CHUNK = 4096


@dataclass(frozen=True)
class Precedent:
    """A training meme. `similarity` is the cosine, averaged over the run's features."""

    id: str
    label: Any
    similarity: float
    text: str


@dataclass(frozen=True)
class Account:
    """`baseline` plus the `effects` is a label's probability."""

    baseline: float
    effects: dict[str, float]


@dataclass(frozen=True)
class Explanation:
    """`baseline` plus the `effects` is the score, before any pair and triple rules."""

    baseline: float  # the score of the average training meme
    effects: dict[str, float]  # by input: image, caption, or the name of a user's own vectors
    precedents: list[Precedent]  # class by class, nearest first
    attention: Attention | None = None
    labels: dict[str, Account] = field(default_factory=dict)  # each one of a predicted list


def explain(
    store: StoreLike,
    run: Run,
    ids: Sequence[str],
    x: np.ndarray,
    attention: Iterable[Attention | None],
) -> list[Explanation | None]:
    """An explanation for each row of `x` that can be scored. An export has no precedents."""
    # What a network gives is its verdict, which says nothing of how alike two memes are.
    features, widths = stored_part(run)
    compared = replace(run, features=features, widths=widths)
    candidates = [] if is_exported(run) or not features else _candidates(store, compared)
    baseline = run.probabilities(run.model.means[None])[0]
    result: list[Explanation | None] = [None] * len(ids)
    whole = np.flatnonzero(np.isfinite(x).all(axis=1))
    for start in range(0, len(whole), _CHUNK):
        rows = whole[start : start + _CHUNK]
        final = run.probabilities(x[rows])
        effects, decided = _effects(run, x[rows], baseline, final), run.decide(final)
        shown = final.argmax(axis=1) if run.lists else decided | run.binary
        some = [ids[int(row)] for row in rows]
        precedents = _precedents(compared, candidates, some, x[rows, : sum(widths)])
        for position, row in enumerate(rows):
            own = {name: effect[position] for name, effect in effects.items()}
            listed = np.flatnonzero(decided[position]) if run.lists else ()
            result[row] = Explanation(
                **vars(_account(baseline, own, shown[position])),
                precedents=precedents[position],
                labels={run.classes[at]: _account(baseline, own, at) for at in listed},
            )
    for row, looked in enumerate(attention):
        if explanation := result[row]:
            result[row] = replace(explanation, attention=looked)
    return result


def _account(baseline: np.ndarray, effects: dict[str, np.ndarray], at: int) -> Account:
    return Account(float(baseline[at]), {name: float(each[at]) for name, each in effects.items()})


def _input_of(feature: Feature) -> str:
    words = {"image": "image", "text": "caption"}
    named = [words[name] for name in feature.reads if name in words] + feature.text_columns
    return " and ".join(named) or feature.name


def _effects(
    run: Run, x: np.ndarray, baseline: np.ndarray, final: np.ndarray
) -> dict[str, np.ndarray]:
    """How far each input moves each probability.

    Starting from the average meme, the inputs are put back one at a time, forwards and then
    backwards. For an image and a caption, the mean of the two passes is the Shapley value.
    """
    inputs = [_input_of(feature) for feature in run.features]
    names, column_input = list(dict.fromkeys(inputs)), np.repeat(inputs, run.widths)
    effects, average = {name: np.zeros_like(final) for name in names}, run.model.means
    for order in (names, names[::-1]):
        before = baseline
        for count, name in enumerate(order, 1):
            restored = np.isin(column_input, order[:count])
            after = final if restored.all() else run.probabilities(np.where(restored, x, average))
            effects[name] += (after - before) / 2
            before = after
    return effects


def _make_comparable(x: np.ndarray, widths: Sequence[int]) -> None:
    """Scales each feature to length one, in place, so that each has an equal say in a cosine."""
    for block in np.split(x, np.cumsum(widths)[:-1], axis=1):
        block /= np.sqrt(np.einsum("ij,ij->i", block, block)).clip(1e-12)[:, None]


def _candidates(store: StoreLike, run: Run) -> list[Matrix]:
    """The run's training memes that the store still has, by the class that they have now."""
    from ..featurestore.views import identifier
    from ..queries import Database, read_matrix

    db = Database(store)
    if any(feature.column not in db.snapshot.versions for feature in run.features):
        log.warning(f"the store has lost features of {run.name!r}, so there are no precedents.")
        return []
    where = among(db, run.training()["id"].to_pylist())
    label = {"y": identifier(run.target)}
    memes = read_matrix(db, run.features, ["id", "text"], where=where, expressions=label)
    _make_comparable(memes.x, run.widths)
    if run.lists != (find_hierarchy(db.snapshot, run.target) is not None):
        return []
    if run.lists:
        return [memes.take(memes.present & mask(memes.rows["y"].is_valid()))]
    classes = np.where(memes.present, run.class_indices(memes.rows["y"].to_pylist()), -1)
    return [memes.take(classes == index) for index in range(len(run.classes))]


def _precedents(
    run: Run, candidates: Sequence[Matrix], ids: Sequence[str], x: np.ndarray
) -> list[list[Precedent]]:
    found: list[list[Precedent]] = [[] for _ in ids]
    _make_comparable(x, run.widths)
    count = PRECEDENTS * (1 + run.lists)
    for memes in candidates:
        from ..queries import top_k

        known, texts, labels = (memes.rows[name].to_pylist() for name in ("id", "text", "y"))
        # One spare, since a training meme is no precedent for itself.
        nearest, cosines = (part.tolist() for part in top_k(x, memes.x, count + 1))
        for position, id in enumerate(ids):
            found[position] += [
                Precedent(known[row], labels[row], cosine, texts[row] or "")
                for row, cosine in zip(nearest[position], cosines[position], strict=True)
                if known[row] != id
            ][:count]
    return found
