"""Calibration and blending, both learnt from out-of-fold probabilities."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..link import cross_entropy, indicators, is_lists, to_logits, to_probabilities
from ..measuring.metrics import auroc
from ..minimising import minimise

# The stack's pull towards equal shares, in nats: a few dozen labels barely move it, and
# thousands overrule it.
_PULL = 20
_PULL_OF_A_LABEL = 3  # Towards the weights that all labels share.
_SMALLEST_SHARE = 0.03
_SEARCH_STEPS = 20


@dataclass(frozen=True)
class Blend:
    shares: np.ndarray
    weights: np.ndarray
    """What each member's logits are multiplied by, before `bias` is added. A stack of lists
    has a row for each member, with a weight for each label."""
    bias: np.ndarray
    probabilities: np.ndarray


def blend(y: np.ndarray, members: Sequence[np.ndarray], method: str) -> Blend:
    """Mixes the members' out-of-fold probabilities into calibrated ones.

    Members are calibrated one by one, mixed by their shares, and calibrated again. So one that
    knows nothing says nothing, even in a plain mean.
    """
    lists = is_lists(y)
    logits = np.stack([to_logits(member, lists) for member in members])
    logits -= 0 if lists else logits.mean(axis=2, keepdims=True)
    scales, biases = map(np.array, zip(*(_calibrate(y, own) for own in logits), strict=True))
    calibrated = scales[:, None, None] * logits + biases[:, None, :]
    shares = np.full(len(members), 1 / len(members))
    if len(members) > 1 and method != "mean":
        found = _search(y, calibrated) if method == "search" else _regress(y, calibrated, _PULL)[0]
        found[found < _SMALLEST_SHARE * found.sum()] = 0
        shares = found / found.sum() if found.any() else shares
    mixed = np.tensordot(shares, calibrated, 1)
    scale, bias = _calibrate(y, mixed)
    weights = scale * shares[:, None]
    if lists and method == "stack":
        weights, bias = _for_each_label(y, calibrated, scale * shares)
        shares = weights @ y.var(axis=0)
    added = np.einsum("mk,mnk->nk", weights, calibrated) + bias
    final = weights * scales[:, None]
    return Blend(
        shares / shares.sum(),
        final if final.shape[1] > 1 else final[:, 0],
        (weights * biases).sum(axis=0) + bias,
        to_probabilities(added, lists),
    )


def _for_each_label(
    y: np.ndarray, logits: np.ndarray, shared: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """One label shows in the picture and another in the caption, so each has its own weights."""
    centres = logits.mean(axis=1, keepdims=True)
    found = [
        _regress(y[:, [at]], logits[..., [at]] - centres[..., [at]], _PULL_OF_A_LABEL, shared)
        for at in range(y.shape[1])
    ]
    weights, bias = (np.column_stack(parts) for parts in zip(*found, strict=True))
    return weights, bias[0] - (weights * centres[:, 0]).sum(axis=0)


def _calibrate(y: np.ndarray, logits: np.ndarray) -> tuple[float, np.ndarray]:
    """Platt scaling. The slope stays above zero, so that it never reverses or erases a ranking."""
    centre = logits.mean(axis=0)
    # The floor keeps the rounding noise of a head that learnt nothing from being magnified.
    spread = max(float((logits - centre).std()), 0.02)
    (slope,), bias = _regress(y, (logits - centre)[None] / spread, pull=0)
    scale = slope / spread
    return scale, bias - scale * centre


def _regress(
    y: np.ndarray, logits: np.ndarray, pull: float, towards: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The positive weight of each set of logits, and the bias, with the least cross-entropy."""
    count, rows, classes = logits.shape
    lists, target = is_lists(y), _softened(y, classes)
    start = np.r_[np.full(count, 1 / count) if towards is None else towards, np.zeros(classes)]

    def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
        weights, bias = point[:count], point[count:]
        fitted = to_probabilities(np.einsum("m,mnk->nk", weights, logits) + bias, lists)
        errors, drift = fitted - target, weights - start[:count]
        loss = cross_entropy(fitted, target, lists) + pull * drift @ drift
        slopes = np.einsum("mnk,nk->m", logits, errors) + 2 * pull * drift
        return loss / rows, np.r_[slopes, errors.sum(axis=0)] / rows

    bounds = [(0.01, None)] * count + [(None, None)] * classes
    point = minimise(objective, start, bounds=bounds)
    return point[:count], point[count:]


def _softened(y: np.ndarray, classes: int) -> np.ndarray:
    """Platt's targets: n examples of a class cannot justify more than (n + 1) / (n + 2)."""
    members = indicators(y, classes)
    sizes = members.sum(axis=0)
    if is_lists(y):
        return np.where(members, 1 - 1 / (sizes + 2), 1 / (len(y) - sizes + 2))
    doubt = 1 / (sizes[y, None] + 2)
    return np.where(members, 1 - doubt, doubt / (classes - 1))


def _search(y: np.ndarray, logits: np.ndarray) -> np.ndarray:
    """Greedy selection with replacement (Caruana et al. 2004), for AUROC."""
    picks, total = np.zeros(len(logits)), np.zeros_like(logits[0])
    for step in range(1, _SEARCH_STEPS + 1):
        mixes = (to_probabilities((total + own) / step, is_lists(y)) for own in logits)
        best = np.argmax([auroc(y, mix) for mix in mixes])
        picks[best] += 1
        total += logits[best]
    return picks
