"""One HTML page that needs no script, no network and no other file."""

import io
import os
from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from PIL import Image

from ...encoders.images import BadImage, decode, read_image
from ...featurestore import Store
from .charts import Curves, curves
from .metrics import LOWER_IS_BETTER, TITLES
from .pages import write_page
from .results import Evaluation
from .scored import Scored

ERRORS_SHOWN = 8  # of each kind
PICTURE_PIXELS = 420
CURVES_SHOWN = 8


@dataclass(frozen=True)
class Mistake:
    id: str
    image: str | None
    text: str
    label: str
    predicted: str
    score: float
    in_train: bool


def write_report(
    store: Store, result: Evaluation, scored: Sequence[Scored], path: str | os.PathLike[str]
) -> None:
    @cache
    def picture(image: str) -> str | None:
        try:
            small = decode(read_image(store.locate(image)), PICTURE_PIXELS)
        except BadImage:
            return None
        small.thumbnail((PICTURE_PIXELS, PICTURE_PIXELS))
        return inline_jpeg(small)

    write_page(
        __package__,
        path,
        result=result,
        sections=[
            (summary, each.run, _mistakes(each))
            for summary, each in zip(result.runs, scored, strict=True)
        ],
        charts=_charts(scored),
        picture=picture,
        titles=TITLES,
        lower_is_better=LOWER_IS_BETTER,
    )


def inline_jpeg(picture: Image.Image) -> str:
    picture.info.clear()  # Or the file's comment would travel with the page.
    picture.save(data := io.BytesIO(), "JPEG", quality=75)
    return "data:image/jpeg;base64," + b64encode(data.getvalue()).decode()


def _charts(scored: Sequence[Scored]) -> list[tuple[str, list[Curves]]]:
    """Binary runs share one row of charts. Other runs get a row each, with a curve a class."""
    rows = []
    for each in scored:
        sizes = np.bincount(each.truth, minlength=len(each.classes))
        commonest = sorted(each.reported_classes(), key=lambda index: -sizes[index])[:CURVES_SHOWN]
        name = each.run.name + " (with rules)" * each.run.rules
        drawn = [
            curves(
                name if each.run.binary else each.classes[index],
                each.truth == index,
                each.probabilities[:, index],
                each.predicted == index,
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
    rightness = scored.probabilities[np.arange(len(scored.truth)), scored.truth]
    wrong = np.flatnonzero(scored.truth != scored.predicted)
    wrong = wrong[np.argsort(rightness[wrong], kind="stable")]
    kinds, shown = {"Worst errors": wrong}, 2 * ERRORS_SHOWN
    if scored.run.binary:
        missed, shown = scored.truth[wrong] == 1, ERRORS_SHOWN
        kinds = {"Worst misses": wrong[missed], "Worst false alarms": wrong[~missed]}
    scores = scored.run.scores(scored.probabilities)

    def mistake(row: int) -> Mistake:
        return Mistake(
            id=scored.ids[row],
            image=scored.rows["image"][row].as_py(),
            text=scored.rows["text"][row].as_py() or "",
            label=scored.classes[scored.truth[row]],
            predicted=scored.classes[scored.predicted[row]],
            score=float(scores[row]),
            in_train=bool(scored.in_train[row]),
        )

    return [
        (title, len(rows), [mistake(row) for row in rows[:shown].tolist()])
        for title, rows in kinds.items()
        if len(rows)
    ]
