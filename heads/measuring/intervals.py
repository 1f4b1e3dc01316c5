"""95% intervals for any figure between 0 and 1, with reposts counted as one piece of evidence.

A figure's variance comes from each row's influence on it, summed within groups (for AUROC, this is
DeLong's variance). Nothing is resampled, so an interval takes one pass and never varies.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import hypot, sqrt

import numpy as np

Z = 1.959964


@dataclass(frozen=True)
class Estimate:
    """A figure, and how much it leans on each group of rows."""

    value: float
    influence: np.ndarray  # by group: the figure's slope in that group's weight
    step: float  # about how far one more group could move it

    def interval(self) -> tuple[float, float]:
        """Wilson's interval, for as many independent trials as would give this variance."""
        p = self.value
        # One imagined contrary group keeps a small or perfect sample from looking certain.
        # For a share of independent rows it cancels, and `trials` is the number of rows.
        trials = (p * (1 - p) + self.step) / (self.influence @ self.influence + self.step**2)
        pull = Z**2 / trials
        centre = (p + pull / 2) / (1 + pull)
        half = sqrt(pull * p * (1 - p) + pull**2 / 4) / (1 + pull)
        return float(np.clip(centre - half, 0, p)), float(np.clip(centre + half, p, 1))

    def minus(self, other: "Estimate") -> tuple[float, float, float]:
        """The difference from a figure on the same rows, and its interval."""
        value = self.value - other.value
        influence = self.influence - other.influence
        half = Z * sqrt(influence @ influence + self.step * other.step)
        return value, max(value - half, -1.0), min(value + half, 1.0)


@dataclass(frozen=True)
class Average(Estimate):
    """A mean over classes. A rare class is unsure in its own direction, and the rest stay sure."""

    parts: Sequence[Estimate]
    classes: int

    def interval(self) -> tuple[float, float]:
        """The parts' own margins, added as correlated errors are (Zou's MOVER method)."""
        influence = np.array([part.influence for part in self.parts])
        covariance = influence @ influence.T + np.diag([part.step**2 for part in self.parts])
        spread = np.sqrt(covariance.diagonal())
        margins = np.array([np.subtract(part.interval(), part.value) for part in self.parts])
        down, up = (sqrt(side @ covariance @ side) / self.classes for side in margins.T / spread)
        return max(self.value - down, 0.0), min(self.value + up, 1.0)


def number_groups(groups: np.ndarray | None, rows: int) -> np.ndarray:
    """Groups as 0, 1, 2, ... With none given, each row stands alone."""
    return np.arange(rows) if groups is None else np.unique(groups, return_inverse=True)[1]


def typical_share(weights: np.ndarray, groups: np.ndarray) -> float:
    """The share of all the weight that a typical row's group holds: 1/n for n lone rows."""
    shares = np.bincount(groups, weights) / weights.sum()
    return float(shares @ shares)


def ratio(top: np.ndarray, bottom: np.ndarray, groups: np.ndarray) -> Estimate | None:
    """`sum(top) / sum(bottom)`, or None when there is nothing to divide by."""
    total = bottom.sum()
    if not total:
        return None
    value = min(float(top.sum() / total), 1.0)
    influence = np.bincount(groups, top - value * bottom) / total
    return Estimate(value, influence, typical_share(bottom, groups))


def average(estimates: Sequence[Estimate | None]) -> Estimate | None:
    """The mean over classes. An undefined figure counts as zero, as in scikit-learn."""
    known = [estimate for estimate in estimates if estimate]
    count = len(estimates)
    if not known or count == 1:
        return next(iter(known), None)
    return Average(
        sum(estimate.value for estimate in known) / count,
        np.sum([estimate.influence for estimate in known], axis=0) / count,
        hypot(*(estimate.step for estimate in known)) / count,
        known,
        count,
    )
