"""Kernel logistic regression, in time and memory that grow linearly with the rows."""

import warnings
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from ...featurestore.paged import Paged
from ..settings import Positive, Width
from .base import SearchSpace
from .components import Compressing
from .logistic import Logistic

_CLUSTERED = 30_000


@dataclass(eq=False, kw_only=True)
class Kernel(Logistic, Compressing):
    """Logistic regression on a meme's closeness to cluster centres (the Nystrom method).

    Closeness is a product over the features, so it sees image and caption acting together.
    """

    built_in = "kernel"

    centres: Width = 512
    gamma: Positive = 1.2

    search_space: ClassVar[SearchSpace] = {"gamma": (0.2, 4.0), "components": (16, 256)}

    def _learn_inputs(self, z: Paged) -> tuple[Paged, float]:
        from sklearn.cluster import KMeans

        random = np.random.default_rng(self.random_state)
        points = self._learn_components(z).sample(_CLUSTERED, random)
        count = min(self.centres, max(1, len(points) // 2))
        # Of several starts, the least change to the rows would let another win.
        once: dict[str, Any] = {"init": "random", "n_init": 1, "max_iter": 5}
        clusters = KMeans(count, random_state=self.random_state, **once)
        with warnings.catch_warnings(action="ignore"):  # Copies can leave some clusters empty.
            # In doubles, so that the order in which threads add up a cluster rounds away.
            self.centres_ = clusters.fit(points.astype(float)).cluster_centers_.astype(np.float32)
        strengths, turn = np.linalg.eigh(self._closeness(self.centres_).astype(float))
        self.whitening_ = (turn / np.sqrt(strengths.clip(0) + 1e-3)).astype(np.float32)
        self.offset_ = self._closeness(points).mean(axis=0) @ self.whitening_
        return z.map(self._inputs).kept(), 0.5

    def _inputs(self, z: np.ndarray) -> np.ndarray:
        return self._closeness(self._compress(z)) @ self.whitening_ - self.offset_

    def _probabilities(self, z: np.ndarray) -> np.ndarray:
        return super()._probabilities(self._inputs(z))

    def _closeness(self, points: np.ndarray) -> np.ndarray:
        lengths = np.square(points).sum(axis=1)[:, None] + np.square(self.centres_).sum(axis=1)
        return np.exp(-self.gamma * (lengths - 2 * points @ self.centres_.T).clip(0))
