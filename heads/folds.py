"""Folds that keep each group of memes whole and each class spread evenly."""

import numpy as np

from .link import indicators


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
    rarest = np.where(tally > 0, tally.sum(axis=0), np.inf).argmin(axis=1).tolist()
    shuffled = np.random.default_rng(seed).permutation(len(tally))
    filled = np.zeros((count, tally.shape[1]), np.int64)
    sizes, fold_of = np.zeros(count, np.int64), np.empty(len(tally), np.int64)
    group_sizes = np.bincount(groups)
    for group in shuffled[np.argsort(-group_sizes[shuffled], kind="stable")].tolist():
        fold = fold_of[group] = (filled[:, rarest[group]] * len(y) + sizes).argmin()
        filled[fold] += tally[group]
        sizes[fold] += group_sizes[group]
    return fold_of[groups]
