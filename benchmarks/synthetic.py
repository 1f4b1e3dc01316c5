"""A large store of made-up memes, for the benchmarks that need more than any data set has.

    python benchmarks/synthetic.py STORE [--memes 1000000] [--width 768] [--name vectors]

Memes `m0`, `m1`... have a caption, a binary label, a split (80, 10 and 10%), a `topic` and one
feature, but no image. Vectors gather in topics. One meme in fifty reposts an earlier one, with its
caption and nearly its vector. A linear head can learn the label, though not perfectly.
"""

import argparse
from pathlib import Path

import numpy as np
import pyarrow as pa

from hmfs.featurestore import Store, StoreLike
from hmfs.featurestore.intake import intake
from hmfs.featurestore.memes import Upsert
from hmfs.featurestore.paged import Paged

_TRAITS = 96
_MEMES_A_TOPIC = 500
_WORDS = "cat dog boss monday coffee exam vote rain pizza gym wifi mum alarm bus tax goal".split()  # noqa: SIM905


class Synthetic:
    """The memes as a table. Their vectors are made when asked for, so none is held."""

    def __init__(self, count: int, width: int = 768) -> None:
        random = np.random.default_rng(0)
        self.vectors = Paged(self._vectors, np.arange(count), width)
        centres = random.standard_normal((1 + count // _MEMES_A_TOPIC, _TRAITS), np.float32)
        rows = np.arange(count)
        reposts = random.random(count) < 0.02
        self._original = np.where(reposts, random.integers(rows + 1), rows)
        topics = random.integers(len(centres), size=count)
        self._traits = random.standard_normal((count, _TRAITS), np.float32)
        self._traits *= 0.7
        self._traits += centres[topics]
        # As in real embeddings, a few directions hold most of the variance.
        weights = np.arange(1, _TRAITS + 1, dtype=np.float32)[:, None] ** -0.3
        self._basis = weights * random.standard_normal((_TRAITS, width), np.float32) / width**0.5

        leaning = self._traits[:, :8].sum(axis=1)[self._original] + random.normal(0, 2, count)
        words = np.array(_WORDS)[random.integers(len(_WORDS), size=(count, 3))].tolist()
        self.memes = pa.table(
            {
                "id": [f"m{row}" for row in range(count)],
                "text": [f"{' '.join(words[row])} number {row}" for row in self._original.tolist()],
                "label": (leaning > 1.5).astype(np.int64),
                "split": random.choice(["train", "dev", "test"], count, p=[0.8, 0.1, 0.1]),
                "topic": topics[self._original],
            }
        )

    def _vectors(self, rows: np.ndarray) -> np.ndarray:
        noise = np.random.default_rng(rows[:1]).random((len(rows), self.vectors.width), np.float32)
        return self._traits[self._original[rows]] @ self._basis + 0.04 * (noise - 0.5)


def build(store: StoreLike, count: int, width: int = 768, name: str = "vectors") -> Store:
    made = Synthetic(count, width)
    vectors = {name: (made.memes["id"].to_pylist(), made.vectors)}
    with intake(store) as job:
        job.put(lambda snapshot: Upsert(made.memes, vectors))
    return Store(store)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store", type=Path)
    parser.add_argument("--memes", type=int, default=1_000_000)
    parser.add_argument("--width", type=int, default=768)
    parser.add_argument("--name", default="vectors", help="The feature's name.")
    options = parser.parse_args()
    build(options.store, options.memes, options.width, options.name)


if __name__ == "__main__":
    main()
