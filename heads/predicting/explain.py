"""Why a meme got its score: what each input did to it, and the training memes most like it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ...featurestore import Feature, Store, StoreLike
from ...featurestore.paged import Paged
from ..saved.outputs import Attention
from ..saved.run import Run
from .precedents import Precedent, Precedents
from .scoring import is_exported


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
    x: np.ndarray | Paged,
    attention: Iterable[Attention | None],
) -> list[Explanation | None]:
    """An explanation for each row of `x` that can be scored. An export has no precedents."""
    known = None if is_exported(run) else Precedents(Store(store).snapshot(), run)
    baseline = run.probabilities(run.model.means[None])[0]
    result: list[Explanation | None] = [None] * len(ids)
    whole = np.flatnonzero((x := Paged.of(x)).finite())
    for span, page in x[whole].pages():
        rows, final = whole[span], run.probabilities(page)
        effects, decided = _effects(run, page, baseline, final), run.decide(final)
        shown = final.argmax(axis=1) if run.lists else decided | run.binary
        some = [ids[int(row)] for row in rows]
        precedents = known.of(some, page) if known else [[] for _ in rows]
        for position, row in enumerate(rows):
            own = {name: effect[position] for name, effect in effects.items()}
            listed = np.flatnonzero(decided[position]).tolist() if run.lists else ()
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
