"""What `study` returns, and the measuring of its runs."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from math import sqrt
from typing import Any

import numpy as np

from ...featurestore import HmfsError
from ..evaluation.scored import Scored
from ..measuring.intervals import Estimate
from ..measuring.metrics import Metric


@dataclass(frozen=True)
class Gain:
    """A paired difference, with its 95% interval."""

    against: str
    value: float
    low: float
    high: float

    @property
    def clear(self) -> bool:
        return not self.low <= 0 <= self.high

    @property
    def verdict(self) -> str:
        if not self.clear:
            return "no clear difference"
        return "better" if self.value > 0 else "worse"

    def __str__(self) -> str:
        return f"{self.value:+.3f} ({self.low:+.3f} to {self.high:+.3f})"


@dataclass(frozen=True)
class ArmResult:
    experiment: int
    question: str
    arm: str
    runs: dict[str, Metric]
    """By name, one for each seed."""
    score: Metric
    """The mean over the seeds."""
    train: int
    dev: int
    gain: Gain | None
    optimism: Gain | None
    """What tuning on dev added to the score there."""
    published: float | None


@dataclass(frozen=True)
class StudyResult:
    study: str
    title: str
    source: str
    """The data set that the published figures come from."""
    metric: str
    seeds: int
    arms: list[ArmResult]
    notes: list[str]
    """What a reader must know before trusting the figures."""
    failures: list[str]
    """Why some arms could not be trained. The same call tries them again."""

    def experiments(self) -> list[list[ArmResult]]:
        return [list(arms) for _, arms in groupby(self.arms, lambda arm: arm.experiment)]

    def rows(self) -> list[dict[str, Any]]:
        """One for each arm and seed, as `evaluate` measures that run."""
        return [
            {"experiment": arm.experiment, "arm": arm.arm, "run": run}
            | {self.metric: score.value, "low": score.low, "high": score.high}
            for arm in self.arms
            for run, score in arm.runs.items()
        ]


def mean_score(seeds: Sequence[Scored], metric: str) -> Metric:
    mean = _mean(seeds, metric, _shared(seeds))
    if mean is None:
        raise HmfsError(f"the dev memes that {seeds[0].run.name!r} can score are of one class.")
    score = seeds[0].measure()[metric]
    return score if len(seeds) == 1 else Metric.of(mean, score.constant)


def gain(
    ours: Sequence[Scored], theirs: Sequence[Scored], against: str, metric: str
) -> Gain | None:
    """On the memes that every run scored."""
    ids = _shared([*ours, *theirs])
    first, second = (_mean(seeds, metric, ids, ours[0]) for seeds in (ours, theirs))
    return Gain(against, *first.minus(second)) if first and second else None


def _shared(runs: Sequence[Scored]) -> list[str]:
    return sorted(set.intersection(*(set(each.ids.tolist()) for each in runs)))


def _mean(
    seeds: Sequence[Scored], metric: str, ids: list[str], grouping: Scored | None = None
) -> Estimate | None:
    """The mean over seeds. Its variance is that of the memes plus that of the seeds."""
    if not ids:
        return None

    def rows(scored: Scored) -> np.ndarray:
        places = {id: row for row, id in enumerate(scored.ids.tolist())}
        return np.array([places[id] for id in ids])

    grouping = grouping or seeds[0]
    groups = grouping.groups[rows(grouping)]
    found = [own for each in seeds if (own := each.estimate(rows(each), groups)[metric])]
    if not found:
        return None
    values, count = np.array([each.value for each in found]), len(found)
    of_memes = np.mean([each.influence for each in found], axis=0)
    of_seeds = (values - values.mean()) / sqrt(max(count * (count - 1), 1))
    return Estimate(float(values.mean()), np.r_[of_memes, of_seeds], found[0].step)
