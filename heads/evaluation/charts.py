"""The report's curves, as points in the unit square."""

from dataclasses import dataclass

import numpy as np

from ..measuring.intervals import ratio

_GRID = 400  # finer than a chart's pixels


@dataclass(frozen=True)
class Curves:
    """How one column of probabilities ranks its class, and how far it means what it says."""

    name: str
    share: float  # of the memes that are in the class
    roc: list[tuple[float, float]]
    precision_recall: list[tuple[float, float]]
    calibration: list[tuple[float, float, float, float]]  # mean score, share, low, high
    recall: float  # these three are where the run's own decisions fall
    false_alarms: float
    precision: float | None


def curves(
    name: str, actual: np.ndarray, scores: np.ndarray, flagged: np.ndarray, groups: np.ndarray
) -> Curves:
    """Needs memes both inside and outside the class."""
    ranks = np.unique(-scores, return_inverse=True)[1]
    hits, alarms = np.bincount(ranks, actual).cumsum(), np.bincount(ranks, ~actual).cumsum()
    recall, precision = hits / hits[-1], hits / (hits + alarms)
    # Drawn as steps, so that the area under it is the average precision.
    steps = np.r_[0, recall].repeat(2)[1:-1], precision.repeat(2)
    return Curves(
        name=name,
        share=float(actual.mean()),
        roc=_thinned(np.r_[0, alarms / alarms[-1]], np.r_[0, recall]),
        precision_recall=_thinned(*steps),
        calibration=_calibration(actual, scores, groups),
        recall=float(flagged[actual].mean()),
        false_alarms=float(flagged[~actual].mean()),
        precision=float(actual[flagged].mean()) if flagged.any() else None,
    )


def _thinned(x: np.ndarray, y: np.ndarray) -> list[tuple[float, float]]:
    points = np.round(np.c_[x, y] * _GRID) / _GRID
    moved = np.r_[True, np.diff(points, axis=0).any(axis=1)]
    return [(x, y) for x, y in points[moved].tolist()]


def _calibration(
    actual: np.ndarray, scores: np.ndarray, groups: np.ndarray
) -> list[tuple[float, float, float, float]]:
    count = 10 if len(scores) >= 1000 else 5
    bins = np.minimum((scores * count).astype(int), count - 1)
    return [
        (float(scores[rows].mean()), share.value, *share.interval())
        for rows in (bins == index for index in range(count))
        if (share := ratio(actual & rows, rows, groups))
    ]
