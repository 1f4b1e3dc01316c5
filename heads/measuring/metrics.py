"""Metrics for classes and for lists of labels, each with its interval and the constant guess."""

from dataclasses import dataclass
from math import hypot

import numpy as np

from ..link import Edges, is_lists
from . import lists
from .intervals import Estimate, average, number_groups, ratio, typical_share

TITLES = {
    "auroc": "AUROC",
    "average_precision": "Average precision",
    "accuracy": "Accuracy",
    "precision": "Precision",
    "recall": "Recall",
    "f1": "F1",
    "brier": "Brier score",
    "hierarchical_f1": "Hierarchical F1",
    "hierarchical_precision": "Hierarchical precision",
    "hierarchical_recall": "Hierarchical recall",
    "micro_f1": "Micro F1",
    "micro_precision": "Micro precision",
    "micro_recall": "Micro recall",
    "macro_f1": "Macro F1",
}
LOWER_IS_BETTER = {"brier"}

Estimates = dict[str, Estimate | None]


@dataclass(frozen=True)
class Metric:
    """A figure with its 95% interval. None where it is undefined, as AUROC is for one class."""

    value: float | None
    low: float | None
    high: float | None
    constant: float | None  # the best that one answer for every meme can do

    @classmethod
    def of(cls, estimate: Estimate | None, constant: float | None) -> "Metric":
        if estimate is None:
            return cls(None, None, None, constant)
        return cls(estimate.value, *estimate.interval(), constant)

    def __str__(self) -> str:
        if self.value is None:
            return "undefined"
        return f"{self.value:.3f} ({self.low:.3f} to {self.high:.3f})"


def measure(
    truth: np.ndarray,
    probabilities: np.ndarray,
    predicted: np.ndarray,
    groups: np.ndarray | None = None,
    edges: Edges = (),
) -> dict[str, Metric]:
    """Every metric of at least one row, the chief one first. Several classes give macro averages.

    `truth` and `predicted` hold class indices, and `probabilities` has a column for each class.
    For lists they hold a row of true and false, ancestors included, and `edges` is the hierarchy.
    Rows with the same value in `groups` are reposts of each other.
    """
    if is_lists(truth):
        constant = lists.constant_guess(truth, predicted, edges)
    else:
        constant = _constant_guess(truth, predicted, probabilities.shape[1])
    estimates = estimate(truth, probabilities, predicted, groups, edges)
    return {name: Metric.of(each, constant[name]) for name, each in estimates.items()}


def estimate(
    truth: np.ndarray,
    probabilities: np.ndarray,
    predicted: np.ndarray,
    groups: np.ndarray | None = None,
    edges: Edges = (),
) -> Estimates:
    """What `measure` reports, in the form that two runs are compared in."""
    groups = number_groups(groups, len(truth))
    if is_lists(truth):
        ranking = _auroc_of_labels(truth, probabilities, groups)
        return lists.estimate(truth, predicted, groups, edges) | {"auroc": ranking}
    classes = probabilities.shape[1]
    each = [
        _of_class(truth == index, probabilities[:, index], predicted == index, groups)
        for index in _averaged_classes(truth, predicted, classes)
    ]
    everyone = np.ones(len(truth))
    misses = probabilities - (truth[:, None] == np.arange(classes))
    return {
        "auroc": average([one["auroc"] for one in each if one["auroc"]]),
        "average_precision": average([one["average_precision"] for one in each if one["recall"]]),
        "accuracy": ratio(truth == predicted, everyone, groups),
        **{name: average([one[name] for one in each]) for name in ("precision", "recall", "f1")},
        "brier": ratio((misses**2).sum(axis=1) / 2, everyone, groups),
    }


def auroc(truth: np.ndarray, scores: np.ndarray) -> float:
    """AUROC alone, from probabilities or from the positive class's scores. NaN for one class."""
    if is_lists(truth):
        mean = _auroc_of_labels(truth, scores, np.zeros(len(truth), int))
        return mean.value if mean else np.nan
    columns = np.c_[-scores, scores] if scores.ndim == 1 else scores
    each = [
        _auroc(truth == index, _ranks(columns[:, index]), np.zeros(len(truth), int))
        for index in _averaged_classes(truth, truth, columns.shape[1])
    ]
    mean = average([one for one in each if one])
    return mean.value if mean else np.nan


def _auroc_of_labels(truth: np.ndarray, scores: np.ndarray, groups: np.ndarray) -> Estimate | None:
    """Over all pairs of memes that differ in a label, so a label of two memes cannot sway it."""
    members = truth.T > 0
    pairs = members.sum(axis=1) * (~members).sum(axis=1)
    value, influence, steps = 0.0, 0, []
    for actual, own, share in zip(members, scores.T, pairs / max(pairs.sum(), 1), strict=True):
        if one := _auroc(actual, _ranks(own), groups):
            value, influence = value + share * one.value, influence + share * one.influence
            steps.append(share * one.step)
    return Estimate(min(float(value), 1.0), np.asarray(influence), hypot(*steps)) if steps else None


def _ranks(scores: np.ndarray) -> np.ndarray:
    return np.unique(scores, return_inverse=True)[1]


def _averaged_classes(truth: np.ndarray, predicted: np.ndarray, classes: int) -> list[int]:
    return [1] if classes == 2 else np.union1d(truth, predicted).tolist()


def _of_class(
    actual: np.ndarray, scores: np.ndarray, flagged: np.ndarray, groups: np.ndarray
) -> Estimates:
    ranks = _ranks(scores)
    return {
        "auroc": _auroc(actual, ranks, groups),
        "average_precision": _average_precision(actual, ranks, groups),
        **lists.pooled(actual[:, None], flagged[:, None], groups),
    }


def _auroc(actual: np.ndarray, ranks: np.ndarray, groups: np.ndarray) -> Estimate | None:
    if actual.all() or not actual.any():
        return None

    def share_below(rows: np.ndarray) -> np.ndarray:
        counts = np.bincount(ranks, rows)
        return ((counts.cumsum() - counts / 2) / counts.sum())[ranks]

    # For each row, the share of the other class that it is rightly ordered against.
    right = np.where(actual, share_below(~actual), 1 - share_below(actual))
    value = float(right[actual].mean())
    influence = (right - value) / np.where(actual, actual.sum(), (~actual).sum())
    step = hypot(typical_share(actual, groups), typical_share(~actual, groups)) / 2
    return Estimate(value, np.bincount(groups, influence), step)


def _average_precision(
    actual: np.ndarray, ranks: np.ndarray, groups: np.ndarray
) -> Estimate | None:
    if not actual.any():
        return None
    found = np.bincount(ranks, actual)
    flagged = np.bincount(ranks)[::-1].cumsum()[::-1]
    precision = found[::-1].cumsum()[::-1] / flagged
    value = float(precision[ranks][actual].mean())
    # A row also moves the precision at every positive that scores no higher than it does.
    gain, loss = (found / flagged).cumsum(), (found * precision / flagged).cumsum()
    influence = (actual * (precision + gain - value)[ranks] - loss[ranks]) / actual.sum()
    return Estimate(value, np.bincount(groups, influence), typical_share(actual, groups))


def _constant_guess(truth: np.ndarray, predicted: np.ndarray, classes: int) -> dict[str, float]:
    shares = np.bincount(truth, minlength=classes) / len(truth)
    averaged = shares[_averaged_classes(truth, predicted, classes)]
    best, count = float(averaged.max()), len(averaged)
    return {
        "auroc": 0.5,
        "average_precision": best if classes == 2 else 1 / int(np.count_nonzero(shares)),
        "accuracy": float(shares.max()),
        "precision": best / count,
        "recall": 1 / count,
        "f1": 2 * best / (1 + best) / count,
        "brier": float(1 - shares @ shares) / 2,
    }
