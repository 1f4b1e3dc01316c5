"""Lines up pairs of thumbnails, and says whether they show one picture, and with one caption.

A hash cannot tell a crop from a new caption: both change a few bits. Once two thumbnails are
lined up, a crop leaves no difference, and a caption leaves a strong one in one place.
"""

from functools import cache

import numpy as np

from ...encoders.thumbnails import SIDE

UNLIKE, SAME_PICTURE, SAME_PIXELS = 0, 1, 2

_SHARED = 0.3
"""The share of the detail on which two captionings of one picture agree, at the least."""
_CROPPED = 0.085
"""The most that a repost loses of a side. A band that holds a caption is wider."""
_STEPS_A_CELL = 32
_EDGE = 0.75  # Cells in which the blur reaches past the picture.


def likeness(ones: np.ndarray, others: np.ndarray) -> np.ndarray:
    """One of the three grades for each pair."""
    ones, others = ones.astype(np.float32), others.astype(np.float32)
    warp = np.zeros((len(ones), 4), np.float32)  # Shift and stretch, down and then across.
    tone = np.zeros((len(ones), 2), np.float32)  # Contrast and brightness.
    one, error = _line_up(ones, others, warp, tone, cells=12, blur=2.2, steps=5)
    # Most pairs are alike only by chance, and this rough look is enough to drop them.
    hopeful = (_detail(error) < 0.3 * _detail(one) + 0.7).mean(axis=(1, 2)) > 0.2
    grades = np.full(len(ones), UNLIKE)
    if hopeful.any():
        grades[hopeful] = _graded(*(each[hopeful] for each in (ones, others, warp, tone)))
    return grades


def _graded(ones: np.ndarray, others: np.ndarray, warp: np.ndarray, tone: np.ndarray) -> np.ndarray:
    _line_up(ones, others, warp, tone, cells=24, blur=1.0, steps=3)
    one, _ = _sampled(ones, 0 * warp[:1], SIDE, 0.55)
    other, inside = _sampled(others, warp, SIDE, 0.55)
    difference = np.abs(other - _toned(one, tone)) * inside
    details = _detail(one), _detail(other)
    most, least = np.maximum(*details), np.minimum(*details)

    # Flat parts are left out, or any two pictures on white would be alike.
    detailed = inside & (most > 1.5)
    agrees = detailed & (_spread(difference) < 0.35 * _spread(least) + 0.5)
    same_picture = agrees.sum(axis=(1, 2)) > _SHARED * (detailed.sum(axis=(1, 2)) + 1)

    # Resizing and compression leave errors in proportion to the detail, and all over the picture.
    errors = difference / (3 + 0.12 * _spread(most))
    change = np.sort(_spread(errors).reshape(len(one), -1))
    usual, worst = change[:, 4 * SIDE**2 // 5], change[:, -1]
    # A crop adds errors of its own, but only along the edges.
    worst_within = _spread(errors * (_spread(inside.astype(np.float32)) > 0.93)).max(axis=(1, 2))
    cropped = (np.abs(warp[:, ::2]) + np.abs(warp[:, 1::2])).max(axis=1) / SIDE
    same_pixels = (worst_within < 0.5 + 2.5 * usual) & (worst < 1.3 + 20 * cropped)
    same_pixels &= cropped < _CROPPED
    return np.select([same_pixels, same_picture], [SAME_PIXELS, SAME_PICTURE], UNLIKE)


def _line_up(
    ones: np.ndarray,
    others: np.ndarray,
    warp: np.ndarray,
    tone: np.ndarray,
    cells: int,
    blur: float,
    steps: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Improves `warp` and `tone` by Gauss-Newton steps (Lucas and Kanade's method).

    Returns `ones` at this scale, and how `others` differed before the last step.
    """
    one, _ = _sampled(ones, 0 * warp[:1], cells, blur)
    down, across = (np.gradient(one, SIDE / cells, axis=axis) for axis in (1, 2))
    reach = _reach(cells)
    effects = [-down, -down * reach[:, None], -across, -across * reach, one - 128, 0 * one + 1]
    effects = np.stack(effects, axis=1).reshape(len(one), 6, -1)
    damping = np.diag(np.array([3, 3, 3, 3, 3000, 0.1], np.float32))
    error = one
    for _ in range(steps):
        other, inside = _sampled(others, warp, cells, blur)
        error = (other - _toned(one, tone)).reshape(len(one), -1)
        # Cells that differ far more than most, as under a new caption, get little say.
        usual = np.exp(np.log(np.abs(error) + 1).mean(axis=1, keepdims=True))
        weights = inside.reshape(error.shape) / (1 + (error / (2 * usual)) ** 2) ** 2
        weighted = effects * weights[:, None]
        normal = weighted @ effects.transpose(0, 2, 1) + damping
        step = np.linalg.solve(normal, weighted @ error[..., None])[..., 0]
        np.clip(warp + step[:, :4], -SIDE / 5, SIDE / 5, out=warp)
        np.clip(tone + step[:, 4:], [-0.25, -25], [0.25, 25], out=tone)
    return one, error.reshape(one.shape)


def _toned(pictures: np.ndarray, tone: np.ndarray) -> np.ndarray:
    return pictures + (pictures - 128) * tone[:, :1, None] + tone[:, 1:, None]


def _sampled(
    pictures: np.ndarray, warp: np.ndarray, cells: int, blur: float
) -> tuple[np.ndarray, np.ndarray]:
    """The pictures on a warped grid, and which of its cells both of a pair show."""
    middle, reach = (SIDE - 1) / 2, _reach(cells)
    places = warp[:, ::2, None] + (SIDE / 2 + warp[:, 1::2, None]) * reach
    inside = np.maximum(np.abs(places), SIDE / 2 * np.abs(reach)) < SIDE / 2 - _EDGE
    steps = ((middle + places).clip(0, SIDE - 1) * _STEPS_A_CELL).round().astype(np.intp)
    weights = _kernels(blur)[steps]
    sampled = weights[:, 0] @ pictures @ weights[:, 1].transpose(0, 2, 1)
    return sampled, inside[:, 0, :, None] & inside[:, 1, None, :]


def _reach(cells: int) -> np.ndarray:
    """The middle of each cell, from -1 at one edge to 1 at the other."""
    return (2 * np.arange(cells, dtype=np.float32) + 1) / cells - 1


@cache
def _kernels(blur: float) -> np.ndarray:
    """For each place along a side, the weights of a Gaussian around it."""
    places = np.arange(SIDE * _STEPS_A_CELL)[:, None] / _STEPS_A_CELL
    weights = np.exp(-0.5 * ((np.arange(SIDE) - places) / blur) ** 2).round(6)
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


def _spread(values: np.ndarray) -> np.ndarray:
    """Each cell's mean with those around it."""
    weights = _kernels(1.0)[::_STEPS_A_CELL]
    return weights @ values @ weights.T


def _detail(pictures: np.ndarray) -> np.ndarray:
    """How steeply the grey changes at each cell."""
    slope = _slope(pictures.shape[1])
    return np.abs(slope @ pictures) + np.abs(pictures @ slope.T)


@cache
def _slope(side: int) -> np.ndarray:
    return np.asarray(np.gradient(np.eye(side, dtype=np.float32), axis=0))
