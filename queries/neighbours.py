"""Exact nearest neighbours by cosine."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..featurestore import Feature, HmfsError
from ..featurestore.arrays import mask, positions, to_matrix, vector_width
from ..featurestore.features import DONE
from ..featurestore.progress import log
from ..featurestore.selecting import Selector
from ..featurestore.views import ROW
from .absence import NOT_EMBEDDED, embed_step, reason_absent

SHOWN = ["text", "label", "split"]
_CELLS_AT_ONCE = 2**23


def top_k(queries: np.ndarray, candidates: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """For each query, the indices and cosines of its `k` nearest candidates, best first."""
    k = min(k, len(candidates))
    indices = np.empty((len(queries), k), dtype=np.int64)
    cosines = np.empty((len(queries), k), dtype=np.float32)
    if k:
        lengths, step = _lengths(candidates), max(1, _CELLS_AT_ONCE // len(candidates))
        for start in range(0, len(queries), step):
            block = queries[start : start + step]
            scores = (block / _lengths(block)[:, None]) @ candidates.T
            scores /= lengths
            indices[start : start + step], cosines[start : start + step] = _best(scores, k)
    return indices, cosines.clip(-1, 1)


def _lengths(vectors: np.ndarray) -> np.ndarray:
    return np.maximum(np.sqrt(np.einsum("ij,ij->i", vectors, vectors)), 1e-30)


def _best(scores: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    top = np.sort(np.argpartition(scores, -k, axis=1)[:, -k:], axis=1)
    order = np.argsort(-np.take_along_axis(scores, top, 1), axis=1, kind="stable")
    top = np.take_along_axis(top, order, 1)
    return top, np.take_along_axis(scores, top, 1)


def vector_feature(db: Selector, name: str) -> Feature:
    feature = db.feature(name)
    if not vector_width(db.snapshot.kind(feature)):
        raise HmfsError(f"{name!r} does not hold vectors. To see the features, run: hmfs status")
    return feature


def stored_vectors(db: Selector, feature: Feature, ids: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """These memes' row numbers and vectors, or an error about the first that has none."""
    state = db.snapshot.state(feature)
    rows = positions(pa.array(ids, pa.string()), state["id"])
    if (rows < 0).any():
        id = ids[int(np.argmin(rows))]
        raise HmfsError(
            f"no meme has the id {id!r}. To see ids, run: hmfs sql 'SELECT id FROM memes'"
        )
    for meme in state.take(rows).to_pylist():
        if meme["outcome"] != DONE:
            why = reason_absent(feature, meme["key"], meme["outcome"])
            step = (
                embed_step(db.snapshot, feature)
                if why == NOT_EMBEDDED
                else "Choose another feature."
            )
            raise HmfsError(f"meme {meme['id']!r} has no {feature.name!r} vector: {why}. {step}")
    return rows, to_matrix(db.snapshot.values(feature, rows))


def search(
    db: Selector,
    feature: Feature,
    queries: np.ndarray,
    k: int,
    where: str | None = None,
    themselves: np.ndarray | None = None,
) -> list[pa.Table]:
    """Each query's neighbours among the memes that meet `where`, one fragment at a time.

    `themselves` gives the row that each query came from, which is left out of its result.
    """
    if k < 1:
        raise HmfsError(f"k is {k}. Ask for at least 1 neighbour.")
    snapshot = db.snapshot
    allowed = np.full(snapshot.rows, where is None)
    if where is not None:
        allowed[db.select([ROW], where=where)[ROW].to_numpy()] = True
    covered = _warn_of_gaps(db, feature, allowed)

    rows = np.empty((len(queries), 0), dtype=np.int64)
    cosines = np.empty((len(queries), 0), dtype=np.float32)
    for span in snapshot.spans:
        if not len(inside := np.flatnonzero((allowed & covered)[span])):
            continue
        vectors = to_matrix(snapshot.memes([feature.column], span)[feature.column])
        found, scores = top_k(
            queries, vectors[inside] if len(inside) < len(vectors) else vectors, k + 1
        )
        rows, cosines = np.hstack([rows, span.start + inside[found]]), np.hstack([cosines, scores])
        best, cosines = _best(cosines, min(k + 1, rows.shape[1]))
        rows = np.take_along_axis(rows, best, 1)

    kept = rows != (-1 if themselves is None else themselves[:, None])
    kept &= kept.cumsum(axis=1) <= k
    memes = snapshot.take(["id", *SHOWN], rows[kept])
    memes = memes.add_column(1, "similarity", pa.array(cosines[kept], pa.float64()))
    ends = kept.sum(axis=1).cumsum().tolist()
    return [memes[start:end] for start, end in zip([0, *ends], ends, strict=False)]


def _warn_of_gaps(db: Selector, feature: Feature, allowed: np.ndarray) -> np.ndarray:
    """Returns which memes have a vector."""
    state = db.snapshot.state(feature)
    waiting = mask(state["outcome"].is_null()) & (
        mask(state["key"].is_valid()) | (not feature.reads)
    )
    if count := int((waiting & allowed).sum()):
        log.warning(
            f"{count:,} memes have no {feature.name!r} vector yet, and were not searched. "
            + embed_step(db.snapshot, feature)
        )
    return mask(pc.equal(state["outcome"], DONE))
