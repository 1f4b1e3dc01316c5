"""Where a binary or multi-label run draws the line, chosen on out-of-fold scores."""

import numpy as np

from ..featurestore import HmfsError
from .link import is_lists


def choose_threshold(
    truth: np.ndarray,
    scores: np.ndarray,
    precision: float | None = None,
    recall: float | None = None,
) -> float:
    """The threshold that finds most at a wanted precision, or flags least at a wanted recall.

    With neither, it is the one with the best macro F1, which serves a rare class where 0.5 would
    flag nothing. That is computed from the calibrated scores, since with the labels it is jagged.

    Lists pool their labels, and go by the F1 of that pool. For calibrated scores the best
    threshold is then the same for every label (Lipton et al. 2014), so there is little to overfit.
    """
    pooled, truth, scores = is_lists(truth), truth.ravel(), scores.ravel()
    if precision is not None and recall is not None:
        raise HmfsError("one threshold cannot fix both precision and recall. Ask for one of them.")
    wanted = recall if precision is None else precision
    if wanted is not None and not 0 < wanted <= 1:
        raise HmfsError(f"a precision or recall cannot be {wanted}. Give a share, such as 0.9.")
    if not (truth == 1).any():
        raise HmfsError("no positive training meme is left to set a threshold on. Fit a new run.")
    levels, level = np.unique(-scores, return_inverse=True)
    flagged = np.bincount(level).cumsum()
    hits = np.bincount(level, scores if wanted is None else truth == 1).cumsum()
    if precision is not None:
        (reached,) = np.nonzero(hits / flagged >= precision)
        if not len(reached):
            raise HmfsError(
                f"no threshold reaches a precision of {precision:g} on the folds of train; "
                f"the best is {np.floor(1000 * (hits / flagged).max()) / 1000:g}. Ask for less."
            )
        cut = reached[hits[reached].argmax()]
    elif recall is not None:
        cut = np.argmax(hits / hits[-1] >= recall)
    elif pooled:
        cut = np.argmax(hits / (flagged + hits[-1]))
    else:
        mistakes = flagged + hits[-1] - 2 * hits
        rejected = len(scores) - hits - mistakes
        cut = np.argmax(hits / (2 * hits + mistakes) + rejected / (2 * rejected + mistakes))
    # Halfway to the next score, so that a new meme on either side goes with the nearer one.
    return float(-levels[cut : cut + 2].mean())
