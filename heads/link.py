"""Where one class a meme differs from a list of labels, in arrays.

`y` holds a class index for each meme or, for lists, a row with a true value for each label.
Either way, logits and probabilities have a column for each class. Classes compete; labels do not.
"""

from collections.abc import Sequence

import numpy as np

Edges = Sequence[Sequence[int]]
"""The columns of each child and parent, from the top of a hierarchy down."""


def is_lists(y: np.ndarray) -> bool:
    return y.ndim == 2


def count_classes(y: np.ndarray) -> int:
    return y.shape[1] if is_lists(y) else int(y.max()) + 1


def indicators(y: np.ndarray, classes: int | None = None) -> np.ndarray:
    """Which classes each meme is in, as (memes, classes)."""
    return y > 0 if is_lists(y) else y[:, None] == np.arange(classes or count_classes(y))


def varies(y: np.ndarray) -> bool:
    return bool((y != y[:1]).any())


def priors(y: np.ndarray) -> np.ndarray:
    """Each label's log-odds, which are finite even if no meme has it."""
    return to_logits((y.sum(axis=0) + 0.5) / (len(y) + 1), True).astype(np.float32)


def targets(y: np.ndarray, classes: int, prior: np.ndarray | None) -> dict[str, np.ndarray]:
    """What a network's loss reads. For lists, it learns how a meme departs from the `prior`."""
    arrays = {"target": indicators(y, classes).astype(np.float32)}
    return arrays if prior is None else arrays | {"prior": np.tile(prior, (len(y), 1))}


def softmax(logits: np.ndarray, axis: int = -1) -> np.ndarray:
    odds = np.exp(logits - logits.max(axis, keepdims=True))
    return odds / odds.sum(axis, keepdims=True)


def to_probabilities(logits: np.ndarray, lists: bool) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(logits / 2) if lists else softmax(logits)


def to_logits(probabilities: np.ndarray, lists: bool) -> np.ndarray:
    if not lists:
        return np.log(probabilities.clip(1e-12))
    inside = probabilities.clip(1e-6, 1 - 1e-6)
    return np.log(inside / (1 - inside))


def cross_entropy(probabilities: np.ndarray, target: np.ndarray, lists: bool) -> float:
    """Summed over the memes, against each one's share of each class."""
    loss = -float((target * np.log(probabilities + 1e-300)).sum())
    return loss + cross_entropy(1 - probabilities, 1 - target, False) if lists else loss


def lifted(values: np.ndarray, edges: Edges) -> np.ndarray:
    """Probabilities or decisions, with each parent raised to the highest of its children."""
    values = values.copy()
    for child, parent in reversed(edges):
        np.maximum(values[:, parent], values[:, child], out=values[:, parent])
    return values
