"""One HTML page that needs no script, no network and no other file."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...featurestore import Store
from ...queries.pages import pictures_of
from ..measuring.metrics import LOWER_IS_BETTER, TITLES
from ..pages import write_page
from .charts import Curves, curves
from .results import Evaluation
from .scored import Scored
from .tree import draw_tree

ERRORS_SHOWN = 8  # of each kind
CURVES_SHOWN = 8


@dataclass(frozen=True)
class Mistake:
    id: str
    image: str | None
    text: str
    label: str
    predicted: str
    score: float | None
    in_train: bool


def write_report(
    store: Store, result: Evaluation, scored: Sequence[Scored], path: str | os.PathLike[str]
) -> None:
    write_page(
        __package__,
        path,
        result=result,
        sections=[
            (summary, each.run, draw_tree(summary), _mistakes(each))
            for summary, each in zip(result.runs, scored, strict=True)
        ],
        charts=_charts(scored),
        picture=pictures_of(store),
        titles=TITLES,
        lower_is_better=LOWER_IS_BETTER,
    )


def _charts(scored: Sequence[Scored]) -> list[tuple[str, list[Curves]]]:
    """Binary runs share one row of charts. Other runs get a row each, with a curve a class."""
    rows = []
    for each in scored:
        sizes, inner = each.sizes(), {parent for _, parent in each.edges}
        leaves = [index for index in each.reported_classes() if index not in inner]
        commonest = sorted(leaves, key=lambda index: -sizes[index])[:CURVES_SHOWN]
        name = each.run.name + " (with rules)" * each.run.rules
        drawn = [
            curves(
                name if each.run.binary else each.classes[index],
                each.of_class(index)[0],
                each.probabilities[:, index],
                each.of_class(index)[1],
                each.groups,
            )
            for index in commonest
            if 0 < sizes[index] < len(each.truth)
        ]
        rows.append((f"{name}: each class against the rest", drawn))
    if scored[0].run.binary:
        rows = [("", [curve for _, drawn in rows for curve in drawn])]
    return [(title, drawn) for title, drawn in rows if drawn]


def _mistakes(scored: Scored) -> list[tuple[str, int, list[Mistake]]]:
    """Each kind of error, how many there are, and the most confident of them."""
    if lists := scored.run.lists:
        rightness = -np.abs(scored.probabilities - scored.truth).sum(axis=1)
        wrong = np.flatnonzero((scored.truth != scored.predicted).any(axis=1))
    else:
        rightness = scored.probabilities[np.arange(len(scored.truth)), scored.truth]
        wrong = np.flatnonzero(scored.truth != scored.predicted)
    wrong = wrong[np.argsort(rightness[wrong], kind="stable")]
    kinds, shown = {"Worst errors": wrong}, 2 * ERRORS_SHOWN
    if scored.run.binary:
        missed, shown = scored.truth[wrong] == 1, ERRORS_SHOWN
        kinds = {"Worst misses": wrong[missed], "Worst false alarms": wrong[~missed]}
    scores = scored.run.scores(scored.probabilities)

    def spelt(y: np.ndarray) -> str:
        """A class, or those labels of a list that no other implies."""
        if not lists:
            return scored.classes[int(y)]
        implied = {parent for child, parent in scored.edges if y[child]}
        return "; ".join(scored.classes[at] for at in y.nonzero()[0] if at not in implied) or "none"

    def mistake(row: int) -> Mistake:
        return Mistake(
            id=scored.ids[row],
            image=scored.rows["image"][row].as_py(),
            text=scored.rows["text"][row].as_py() or "",
            label=spelt(scored.truth[row]),
            predicted=spelt(scored.predicted[row]),
            score=None if lists else float(scores[row]),
            in_train=bool(scored.in_train[row]),
        )

    return [
        (title, len(rows), [mistake(row) for row in rows[:shown].tolist()])
        for title, rows in kinds.items()
        if len(rows)
    ]
