"""A vote of the nearest training memes."""

from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Self

import numpy as np

from ..link import indicators, is_lists, priors, softmax, to_probabilities
from ..settings import Positive, whole
from .base import SearchSpace
from .components import Compressing


def vote(
    points: np.ndarray, memory: dict[str, np.ndarray], classes: int, k: int, temperature: float
) -> np.ndarray:
    """Class shares among each point's `k` nearest remembered memes. Nearer ones count more."""
    vectors, labels = memory["vector"], memory["label"]
    k = min(k, len(labels))
    if not k:  # Every one of them has been deleted.
        return np.full((len(points), classes), 1 / classes)
    members = indicators(labels, classes).astype(np.float32)
    undecided = to_probabilities(priors(labels), True) if is_lists(labels) else 1 / classes
    shares, half_lengths = [], np.square(vectors).sum(axis=1) / 2
    for part in np.array_split(points, len(points) * len(labels) // 2**22 + 1):
        closeness = part @ vectors.T - half_lengths  # The cosine, less a constant, at unit length.
        nearest = np.argpartition(closeness, -k, axis=1)[:, -k:]
        votes = softmax(np.take_along_axis(closeness, nearest, axis=1) / np.float64(temperature))
        votes *= memory["weight"][nearest]
        votes /= votes.sum(axis=1, keepdims=True)
        ballots = np.zeros_like(closeness)
        np.put_along_axis(ballots, nearest, votes, axis=1)
        shares.append(ballots @ members)
    # One more voter, undecided, keeps a unanimous vote from meaning certainty.
    return (np.concatenate(shares, dtype=float) * k + undecided) / (k + 1)


@dataclass(eq=False, kw_only=True)
class Knn(Compressing):
    """Similarity-weighted neighbours. `k` of None is the square root of the number of rows."""

    built_in = "knn"

    k: Annotated[int | None, whole(1, 10_000)] = None
    temperature: Positive = 0.3

    search_space: ClassVar[SearchSpace] = {
        "k": (5, 200),
        "temperature": (0.05, 1.0),
        "components": (16, 256),
    }

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        z, y, weight = self._begin(X, y, sample_weight)
        points = np.asarray(self._learn_components(z))
        self.memory_ = {"vector": points, "label": y, "weight": weight}
        return self

    def _probabilities(self, z: np.ndarray) -> np.ndarray:
        k = self.k or round(len(self.memory_["label"]) ** 0.5)
        return vote(self._compress(z), self.memory_, len(self.classes_), k, self.temperature)
