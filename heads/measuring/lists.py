"""Precision, recall and F1 of lists of labels, whose rows include each label's ancestors.

Pooled over every node, they are the hierarchical figures (Kiritchenko et al. 2006) of
SemEval-2024 Task 4. Micro and macro F1 count only the leaves.
"""

import numpy as np

from ..link import Edges
from .intervals import Estimate, average, ratio


def pooled(
    truth: np.ndarray, predicted: np.ndarray, groups: np.ndarray
) -> dict[str, Estimate | None]:
    hits, actual, flagged = (each.sum(axis=1) for each in (truth & predicted, truth, predicted))
    return {
        "precision": ratio(hits, flagged, groups),
        "recall": ratio(hits, actual, groups),
        "f1": ratio(2.0 * hits, actual + flagged, groups),
    }


def estimate(
    truth: np.ndarray, predicted: np.ndarray, groups: np.ndarray, edges: Edges
) -> dict[str, Estimate | None]:
    leaves = _leaves(truth, predicted, edges)
    micro = pooled(truth[:, leaves], predicted[:, leaves], groups)
    macro = average([pooled(truth[:, [at]], predicted[:, [at]], groups)["f1"] for at in leaves])
    return _named(pooled(truth, predicted, groups) if edges else None, micro, macro)


def constant_guess(truth: np.ndarray, predicted: np.ndarray, edges: Edges) -> dict[str, float]:
    """Precision and recall are those of the guess with the best F1."""
    shares = truth.mean(axis=0)
    of_leaves = shares[_leaves(truth, predicted, edges)]
    macro = float((2 * of_leaves / (1 + of_leaves)).sum() / max(len(of_leaves), 1))
    whole = _commonest(shares) if edges else None
    return _named(whole, _commonest(of_leaves), macro) | {"auroc": 0.5}


def _commonest(shares: np.ndarray) -> dict[str, float]:
    """The best constant list is the few commonest labels, which brings their parents with it."""
    if not (total := shares.sum()):
        return dict.fromkeys(("precision", "recall", "f1"), 0.0)
    hits, sizes = np.sort(shares)[::-1].cumsum(), np.arange(1, len(shares) + 1)
    figures = {"precision": hits / sizes, "recall": hits / total, "f1": 2 * hits / (sizes + total)}
    return {name: float(each[figures["f1"].argmax()]) for name, each in figures.items()}


def _leaves(truth: np.ndarray, predicted: np.ndarray, edges: Edges) -> np.ndarray:
    """Those that some meme has or was given."""
    return np.setdiff1d(np.flatnonzero((truth | predicted).any(axis=0)), [p for _, p in edges])


def _named(whole: dict | None, micro: dict, macro: object) -> dict:
    chief, word = (whole, "hierarchical") if whole else (micro, "micro")
    figures = {f"{word}_{name}": chief[name] for name in ("f1", "precision", "recall")}
    return figures | {"micro_f1": micro["f1"], "macro_f1": macro}
