"""A study's page: one plot of every arm, then the figures."""

import os
from math import ceil, floor

from ..measuring.metrics import TITLES
from ..pages import write_page
from .results import StudyResult


def write_report(result: StudyResult, path: str | os.PathLike[str]) -> None:
    arms = result.arms
    shown = [x for a in arms for x in (a.score.low, a.score.high, a.score.constant, a.published)]
    tenths = [10 * value for value in shown if value is not None]
    gains = [gain for arm in arms for gain in (arm.gain, arm.optimism) if gain]
    write_page(
        __package__,
        path,
        result=result,
        metric=TITLES[result.metric],
        ticks=[tenth / 10 for tenth in range(floor(min(tenths)), ceil(max(tenths)) + 1)],
        reach=ceil(20 * max((max(-gain.low, gain.high) for gain in gains), default=0)) / 20,
    )
