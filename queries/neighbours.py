"""Nearest neighbours by cosine."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ..featurestore import Feature, HmfsError, Snapshot
from ..featurestore.arrays import Column, lengths, mask, to_matrix, unit, vector_width
from ..featurestore.index import VectorIndex
from ..featurestore.progress import log
from .absence import NOT_EMBEDDED, embed_step, reason_absent

SHOWN = ["text", "label", "split"]
_CELLS_AT_ONCE = 2**23
_BYTES_KEPT = 400e6
_FEW = 0.1
"""Up to this share of a fragment, its rows are fetched one by one."""
# Rough costs, in vectors read: of multiplying by queries, and of what the index finds.
_QUERIES_A_READ, _READS_A_RESULT, _FIRST_RESULTS = 150, 400, 40


def top_k(
    queries: np.ndarray, candidates: np.ndarray, k: int, sizes: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """For each query, the indices and cosines of its `k` nearest candidates, best first."""
    k = min(k, len(candidates))
    indices = np.empty((len(queries), k), dtype=np.int64)
    cosines = np.empty((len(queries), k), dtype=np.float32)
    if k:
        sizes = lengths(candidates) if sizes is None else sizes
        step = max(1, _CELLS_AT_ONCE // len(candidates))
        for start in range(0, len(queries), step):
            scores = unit(queries[start : start + step]) @ candidates.T
            scores /= sizes
            indices[start : start + step], cosines[start : start + step] = _best(scores, k)
    return indices, cosines.clip(-1, 1)


def _best(scores: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    top = np.sort(np.argpartition(scores, -k, axis=1)[:, -k:], axis=1)
    order = np.argsort(-np.take_along_axis(scores, top, 1), axis=1, kind="stable")
    top = np.take_along_axis(top, order, 1)
    return top, np.take_along_axis(scores, top, 1)


def _merged(parts: list[tuple[np.ndarray, np.ndarray]], k: int) -> tuple[np.ndarray, np.ndarray]:
    """The best `k` of several sets of rows and cosines."""
    rows, cosines = map(np.hstack, zip(*parts, strict=True))
    best, cosines = _best(cosines, min(k, rows.shape[1]))
    return np.take_along_axis(rows, best, 1), cosines.clip(-1, 1)


@dataclass(frozen=True)
class Found:
    """The neighbours of several queries, one query after another and best first."""

    rows: np.ndarray
    cosines: np.ndarray
    counts: np.ndarray
    """How many belong to each query."""

    def table(self, snapshot: Snapshot) -> pa.Table:
        rows, places = np.unique(self.rows, return_inverse=True)
        memes = snapshot.take(["id", *SHOWN], rows).take(places)
        return memes.add_column(1, "similarity", pa.array(self.cosines, pa.float64()))


class Space:
    """One feature's vectors in one snapshot. Keep it, and later searches read less."""

    def __init__(self, snapshot: Snapshot, feature: Feature) -> None:
        if not (width := vector_width(snapshot.kind(feature))):
            raise HmfsError(
                f"{feature.name!r} does not hold vectors. To see the features, run: hmfs status"
            )
        self.snapshot, self.feature = snapshot, feature
        self._small = 4 * width * snapshot.rows <= _BYTES_KEPT
        self._kept: dict[int, _Block] = {}
        self._scanned: set[int] = set()

    def neighbours_of(self, ids: Column, k: int, allowed: np.ndarray | None, exact: bool) -> Found:
        rows, vectors = self._stored(ids)
        if len(lacking := rows[np.isnan(vectors[:, 0])]):
            raise self.absence(lacking[0])
        return self.search(vectors, k, allowed, rows, exact)

    def _stored(self, ids: Column) -> tuple[np.ndarray, np.ndarray]:
        """These memes' row numbers and vectors, with NaN for those that have none."""
        if ((rows := self.snapshot.rows_of(ids)) < 0).any():
            raise HmfsError(
                f"no meme has the id {ids[int(np.argmin(rows))].as_py()!r}. "
                "To see ids, run: hmfs sql 'SELECT id FROM memes'"
            )
        among, places = np.unique(rows, return_inverse=True)
        return rows, to_matrix(self.snapshot.values(self.feature, among))[places]

    def absence(self, row: int) -> HmfsError:
        """Why this meme has no vector to search by."""
        [meme] = self.snapshot.state(self.feature).take([row]).to_pylist()
        why = reason_absent(self.feature, meme["key"], meme["outcome"])
        embeddable = why == NOT_EMBEDDED
        step = embed_step(self.snapshot, self.feature) if embeddable else "Choose another feature."
        return HmfsError(f"meme {meme['id']!r} has no {self.feature.name!r} vector: {why}. {step}")

    def warn_of_gaps(self, allowed: np.ndarray | None) -> int:
        """Returns how many of the allowed memes could not be searched."""
        if count := int((self._waiting if allowed is None else self._waiting & allowed).sum()):
            log.warning(
                f"{count:,} memes have no {self.feature.name!r} vector yet, and were not searched. "
                + embed_step(self.snapshot, self.feature)
            )
        return count

    def search(
        self,
        queries: np.ndarray,
        k: int,
        allowed: np.ndarray | None = None,
        themselves: np.ndarray | None = None,
        exact: bool = False,
    ) -> Found:
        """Each query's neighbours among the `allowed` rows.

        `themselves` gives the row that each query came from, which is left out of its result.
        """
        if k < 1:
            raise HmfsError(f"k is {k}. Ask for at least 1 neighbour.")
        k = min(k, self.snapshot.rows)
        rows = np.empty((len(queries), 0), dtype=np.int64)
        cosines = np.empty((len(queries), 0), dtype=np.float32)
        fragments = range(len(self.snapshot.spans)) if len(queries) else []
        stored = themselves is not None
        if not exact and (indexed := self._from_index(queries, k + 1, allowed, stored)):
            (rows, cosines), fragments = _merged([indexed], k + 1), self._index.loose
        for block in self._blocks(fragments, allowed):
            found, scores = top_k(queries, block.vectors, k + 1, block.lengths)
            rows, cosines = _merged([(rows, cosines), (block.rows[found], scores)], k + 1)
        kept = rows != (-1 if themselves is None else themselves[:, None])
        kept &= kept.cumsum(axis=1) <= k
        return Found(rows[kept], cosines[kept], kept.sum(axis=1))

    def _from_index(
        self, queries: np.ndarray, k: int, allowed: np.ndarray | None, stored: bool
    ) -> tuple[np.ndarray, np.ndarray] | None:
        """None where there is no index, or reading every allowed vector would be as quick."""
        candidates = self.snapshot.rows if allowed is None else int(allowed.sum())
        reading = candidates * (1 + len(queries) / _QUERIES_A_READ)
        if not len(queries) or reading < _READS_A_RESULT * (k * len(queries) + _FIRST_RESULTS):
            return None
        return self._index.nearest(queries, k, allowed, stored) if self._index.segments else None

    @cached_property
    def _index(self) -> VectorIndex:
        return VectorIndex(self.snapshot, self.feature)

    @cached_property
    def _waiting(self) -> np.ndarray:
        """Which memes `embed` has yet to give a vector."""
        snapshot, index = self.snapshot, self._index
        untried = np.zeros(snapshot.rows, dtype=bool)
        for span in [snapshot.spans[i] for i in index.loose] if index.complete else [None]:
            outcomes = snapshot.memes([self.feature.outcome], span).column(0)
            untried[span or slice(None)] = mask(outcomes.is_null())
        if not self.feature.reads or not untried.any():
            return untried
        return untried & mask(self.snapshot.state(self.feature)["key"].is_valid())

    def _blocks(self, fragments: Iterable[int], allowed: np.ndarray | None) -> Iterator["_Block"]:
        """The allowed vectors of these fragments, one fragment at a time."""
        for index in fragments:
            span = self.snapshot.spans[index]
            if allowed is None:
                block = self._block(index)
            elif index in self._kept or allowed[span].mean() > _FEW:
                block = self._block(index)
                block = block.only(allowed[block.rows])
            else:
                rows = span.start + np.flatnonzero(allowed[span])
                block = _Block.of(rows, self.snapshot.values(self.feature, rows))
            if len(block.rows):
                yield block

    def _block(self, index: int) -> "_Block":
        if index in self._kept:
            return self._kept[index]
        span = self.snapshot.spans[index]
        values = self.snapshot.memes([self.feature.column], span).column(0)
        block = _Block.of(np.arange(span.start, span.stop), values)
        # A command searches once, so only a second search is a sign that memory will pay.
        if self._small and index in self._scanned:
            self._kept[index] = block
        self._scanned.add(index)
        return block


class _Block(NamedTuple):
    rows: np.ndarray
    vectors: np.ndarray
    lengths: np.ndarray

    @classmethod
    def of(cls, rows: np.ndarray, values: pa.ChunkedArray) -> "_Block":
        if values.null_count:
            rows, values = rows[mask(values.is_valid())], values.drop_null()
        vectors = to_matrix(values)
        return cls(rows, vectors, lengths(vectors))

    def only(self, wanted: np.ndarray) -> "_Block":
        return self if wanted.all() else _Block(*(part[wanted] for part in self))
