"""A 2-D map of memes, on which those with like vectors lie together."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..featurestore import Feature, Snapshot
from ..featurestore.arrays import to_matrix, unit
from .neighbours import top_k

MAX_POINTS = 10_000
_COMPONENTS, _NEIGHBOURS, _STRANGERS, _STEPS = 64, 10, 8, 400


@dataclass(frozen=True)
class Projection:
    rows: np.ndarray
    """The memes on the map: all that were asked for and have a vector, or a random sample."""
    points: np.ndarray
    """Their x and y, from 0 to 1."""
    total: int


def project(
    snapshot: Snapshot, feature: Feature, rows: np.ndarray, most: int = MAX_POINTS
) -> Projection:
    """The same vectors always give the same map."""
    rows = rows[snapshot.covered(feature)[rows]]
    if not (total := len(rows)):
        return Projection(rows, np.empty((0, 2)), 0)
    rows = np.sort(np.random.default_rng(0).choice(rows, min(most, total), replace=False))
    return Projection(rows, lay_out(to_matrix(snapshot.values(feature, rows))), total)


def lay_out(vectors: np.ndarray) -> np.ndarray:
    """Neighbours attract and random strangers repel, as in UMAP, from the first two components."""
    from sklearn.utils.extmath import randomized_svd

    count, random = len(vectors), np.random.default_rng(0)
    x = unit(vectors)
    x -= x.mean(axis=0)
    u, s, _ = randomized_svd(x, min(_COMPONENTS, *x.shape), n_iter=2, random_state=0)  # pyright: ignore[reportArgumentType]
    x = np.pad(u * s, [(0, 0), (0, 1)]).astype(np.float32)
    near = top_k(x, x, min(_NEIGHBOURS, count // 3) + 1)[0]
    targets, weights = near.ravel(), (1 / np.arange(1, near.shape[1] + 1) ** 0.5).astype(np.float32)

    # A point is a complex number. The jitter parts memes that have the same vector.
    z = (x[:, 0] + 1j * x[:, 1]) * 5 / max(float(x[:, 0].std()), 1e-6)
    z = (z + 0.01 * np.exp(2j * np.pi * random.random(count))).astype(np.complex64)
    for rate in np.linspace(1, 0.02, _STEPS, dtype=np.float32):
        gaps = z[near] - z[:, None]
        pulls = gaps * (weights / (1 + _squared(gaps)))
        back = [np.bincount(targets, part.ravel(), count) for part in _xy(pulls)]
        gaps = z[:, None] - z[random.integers(count, size=(count, _STRANGERS))]
        pushes = gaps * (16 / ((0.3 + (squared := _squared(gaps))) * (1 + squared)))
        z += rate / 2 * (pulls.sum(axis=1) - back[0] - 1j * back[1] + pushes.sum(axis=1))
    points = np.column_stack(_xy(z)).astype(float)
    points -= (points.min(axis=0) + points.max(axis=0)) / 2
    return 0.5 + points / max(np.ptp(points, axis=0).max(), 1e-9)


def _squared(gaps: np.ndarray) -> np.ndarray:
    x, y = _xy(gaps)
    return x * x + y * y


def _xy(z: Any) -> tuple[np.ndarray, np.ndarray]:
    return z.real, z.imag
