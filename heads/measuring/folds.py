"""Folds that keep each group of memes whole and each class spread evenly."""

import numpy as np

from ..link import indicators, varies

_DEALT_ONE_BY_ONE = 20_000
# A fold of this many memes, with this many of the rarer class, puts AUROC within about 0.01.
_MEMES_TO_JUDGE, _RARER_TO_JUDGE = 20_000, 500
_MEMES_FOR_THREE, _RARER_FOR_THREE = 50_000, 10_000


def make_folds(y: np.ndarray, groups: np.ndarray, count: int, seed: int) -> np.ndarray:
    """A fold number for each row, from 0. There are fewer than `count` only if groups run out.

    Groups are dealt largest first, each to the fold that has least of the group's rarest class.
    scikit-learn's StratifiedGroupKFold does much the same, but takes longer than a logistic fit.
    """
    _, groups = np.unique(groups, return_inverse=True)
    members = indicators(y)
    # Having no label at all is spread as one more class.
    columns = [*members.T, ~members.any(axis=1)]
    tally = np.stack([np.bincount(groups[own], minlength=groups.max() + 1) for own in columns], 1)
    rarest = np.where(tally > 0, tally.sum(axis=0), np.inf).argmin(axis=1)
    shuffled = np.random.default_rng(seed).permutation(len(tally))
    filled = np.zeros((count, tally.shape[1]), np.int64)
    sizes, fold_of = np.zeros(count, np.int64), np.empty(len(tally), np.int64)
    group_sizes = np.bincount(groups)
    order = np.argsort(-group_sizes[shuffled], kind="stable")
    for group in shuffled[order[:_DEALT_ONE_BY_ONE]].tolist():
        fold = fold_of[group] = (filled[:, rarest[group]] * len(y) + sizes).argmin()
        filled[fold] += tally[group]
        sizes[fold] += group_sizes[group]
    # The rest are small and many, so each class's are cut into runs that even the folds out.
    rest = shuffled[np.sort(order[_DEALT_ONE_BY_ONE:])]
    for column in np.argsort(tally.sum(axis=0), kind="stable"):
        if len(own := rest[rarest[rest] == column]):
            dealt = tally[own, column].cumsum()
            room = (filled[:, column].mean() + dealt[-1] / count - filled[:, column]).clip(0)
            fold_of[own] = np.searchsorted(room.cumsum() / room.sum(), (dealt - 0.5) / dealt[-1])
            filled += [tally[own[fold_of[own] == fold]].sum(axis=0) for fold in range(count)]
    return fold_of[groups]


def usual_fold_count(y: np.ndarray) -> int:
    """Three take half the time of five. Two thirds of a large set teach nearly all that it can."""
    return 3 if len(y) >= _MEMES_FOR_THREE and _rarer(y) >= _RARER_FOR_THREE else 5


def lone_fold(y: np.ndarray, groups: np.ndarray) -> np.ndarray | None:
    """0 for the memes of one fold and -1 for the rest, if a fifth or less is enough to judge by.

    It is the same for every seed, so that runs can be blended on it.
    """
    if (count := min(len(y) // _MEMES_TO_JUDGE, _rarer(y) // _RARER_TO_JUDGE, 20)) < 5:
        return None
    members, folds = indicators(y), make_folds(y, groups, count, seed=0)
    # One template can fill a fold, so the fold with the most groups is taken.
    held = folds == np.bincount(folds[np.unique(groups, return_index=True)[1]]).argmax()
    # No other fold would learn a class that lay wholly in this one.
    unlearnt = members[:, ~members[~held].any(axis=0)].any(axis=1)
    held &= ~np.isin(groups, groups[unlearnt])
    enough = held.sum() >= _MEMES_TO_JUDGE / 2 and varies(y[held])
    return np.where(held, 0, -1) if enough else None


def _rarer(y: np.ndarray) -> int:
    """How many memes are on the smaller side of the best balanced class."""
    sizes = indicators(y).sum(axis=0)
    return int(np.minimum(sizes, len(y) - sizes).max())
