"""The training memes that are most like a meme, read a fragment at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow.parquet as pq

from ...featurestore import Snapshot
from ...featurestore.arrays import lengths, mask, to_matrix, unit
from ...featurestore.progress import log
from ..saved.run import TRAINING, Run
from ..target import find_hierarchy
from .inputs import stored_part

PRECEDENTS = 3  # of each class, or twice as many in all for lists


@dataclass(frozen=True)
class Precedent:
    """A training meme. `similarity` is the cosine, averaged over the run's features."""

    id: str
    label: Any
    similarity: float
    text: str


class Precedents:
    """A run's training memes that the store still has, by the class that they have now."""

    def __init__(self, snapshot: Snapshot, run: Run) -> None:
        self._snapshot, self._run = snapshot, run
        # What a network gives is its verdict, which says nothing of how alike two memes are.
        self._features, self._widths = stored_part(run)
        self._classes = np.full(snapshot.rows, -1)
        if any(feature.column not in snapshot.versions for feature in self._features):
            log.warning(f"the store has lost features of {run.name!r}, so there are no precedents.")
        elif self._features and run.lists == (find_hierarchy(snapshot, run.target) is not None):
            memes = snapshot.memes([run.target])
            rows = snapshot.rows_of(pq.read_table(run.folder / TRAINING, columns=["id"])["id"])
            labels = memes[run.target].take(rows := rows[rows >= 0])
            self._classes[rows] = (
                mask(labels.is_valid()) - 1 if run.lists else run.class_indices(labels.to_pylist())
            )

    def of(self, ids: Sequence[str], x: np.ndarray) -> list[list[Precedent]]:
        """For each row of `x`, class by class and nearest first. None is its own precedent."""
        count, found = PRECEDENTS * (1 + self._run.lists), [[] for _ in ids]
        for rows, cosines in self._nearest(x, count + 1):
            distinct, places = np.unique(rows, return_inverse=True)
            memes = self._snapshot.take(["id", self._run.target, "text"], distinct)
            known, labels, texts = (column.to_pylist() for column in memes.columns)
            for own, id, near, alike in zip(found, ids, places, cosines.tolist(), strict=True):
                own += [
                    Precedent(known[at], labels[at], cosine, texts[at] or "")
                    for at, cosine in zip(near, alike, strict=True)
                    if known[at] != id
                ][:count]
        return found

    def _nearest(self, x: np.ndarray, k: int) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each class, the rows and cosines of each meme's `k` nearest."""
        parts = np.split(x, np.cumsum(self._widths), axis=1)[:-1]
        best: dict[int, tuple[np.ndarray, np.ndarray]] = {}
        for span in self._snapshot.spans:
            if (self._classes[span] < 0).all():
                continue
            cosines = np.zeros((len(x), span.stop - span.start), np.float32)
            for feature, part in zip(self._features, parts, strict=True):
                vectors = to_matrix(self._snapshot.memes([feature.column], span).column(0))
                cosines += unit(part) @ vectors.T / (len(parts) * lengths(vectors))
            classes = np.where(np.isnan(cosines[0]), -1, self._classes[span])
            for index in np.unique(classes[classes >= 0]).tolist():
                members = np.flatnonzero(classes == index)
                top = np.argpartition(-cosines[:, members], min(k, len(members)) - 1)[:, :k]
                found = span.start + members[top], np.take_along_axis(cosines, members[top], 1)
                if index in best:
                    found = [np.hstack(pair) for pair in zip(best[index], found, strict=True)]
                order = np.lexsort((found[0], -found[1]))[:, :k]
                rows, scores = (np.take_along_axis(each, order, 1) for each in found)
                best[index] = rows, scores.clip(-1, 1)
        return [best[index] for index in sorted(best)]
