"""Paired differences between runs: a hard meme is hard for both, so it cancels."""

from collections.abc import Iterator

import numpy as np

from ..measuring.metrics import LOWER_IS_BETTER
from .results import Difference
from .scored import Scored


def compare(one: Scored, other: Scored) -> Iterator[Difference]:
    """Each metric that is defined for both runs, on the memes that both scored."""
    ids, mine, theirs = np.intersect1d(one.ids, other.ids, assume_unique=True, return_indices=True)
    if not len(ids):
        return
    groups = one.groups[mine]
    ours, against = one.estimate(mine, groups), other.estimate(theirs, groups)
    for metric in ours:
        first, second = ours[metric], against[metric]
        if first and second:
            value, low, high = first.minus(second)
            winner = (one if (value > 0) != (metric in LOWER_IS_BETTER) else other).run
            better = None if low <= 0 <= high else winner.name
            verdict = f"{better} is better" if better else "no clear difference"
            if one.run.rules or other.run.rules:
                verdict += " (with the pair and triple rules)"
            yield Difference(
                one.run.name, other.run.name, metric, len(ids), value, low, high, better, verdict
            )
