"""Building the vector index of `index.py`, and measuring how much of it a search must read."""

import json
import math
from collections.abc import Iterable
from contextlib import suppress

import numpy as np
from lance import LanceDataset
from lance.commit import CommitConflictError

from .arrays import is_vector, to_matrix, unit
from .features import Feature
from .files import remove_tree
from .fingerprints import digest
from .index import NOTES, USUAL_K, VectorIndex
from .progress import log
from .remote.bucket import BucketPath
from .snapshot import Snapshot
from .store import Store

LEAST_ROWS = 50_000
"""Fewer vectors are read in about a tenth of a second."""
LEAST_LOOSE_ROWS = 25_000
_SAMPLE, _ROUNDS = 64, 10
_TRIALS, _RECALL, _LEAST_PROBES = 100, 0.98, 3


def index_features(store: Store, features: Iterable[Feature], *, merge: bool = False) -> None:
    """Indexes loose fragments once they hold enough vectors. The caller holds a writer's lock.

    With `merge`, an index of several segments is built again as one, which is quicker to search.
    """
    for feature in features if store.dataset().count_rows() >= LEAST_ROWS else ():
        name = f"index-{digest(feature.column.encode())[:16]}"
        with store.lock(name, waiting_for=f"another indexing of {feature.name!r}"):
            snapshot = store.snapshot(reviewed=False)
            if feature in snapshot.features.values() and is_vector(snapshot.kind(feature)):
                _add_segment(store, snapshot, feature, merge)


def sweep_indexes(store: Store) -> None:
    """Removes segments that are out of use, and those of killed jobs. The store is held alone."""
    used = _segments(store.dataset())
    for folder in store.table.glob("_indices/*"):
        if folder.name not in used:
            remove_tree(folder)


def _add_segment(store: Store, snapshot: Snapshot, feature: Feature, merge: bool) -> None:
    index, covered = VectorIndex(snapshot, feature), snapshot.covered(feature)
    counts = np.array([covered[span].sum() for span in snapshot.spans])
    chosen, due = index.loose, counts[index.loose].sum() >= LEAST_LOOSE_ROWS
    if merge and len(index.segments) + due > 1:
        chosen, due = list(range(len(counts))), True
    if not due or counts.sum() < LEAST_ROWS:
        return
    rows = np.concatenate([np.r_[snapshot.spans[place]] for place in chosen])
    rows = rows[covered[rows]]
    log.info(f"Indexing {len(rows):,} vectors of {feature.name!r}.")
    # Building costs rows times clusters, so past the square root they grow slowly.
    clusters = min(math.isqrt(len(rows)), max(256, len(rows) // 8192))
    random = np.random.default_rng(0)
    sampled = np.sort(random.choice(rows, min(len(rows), _SAMPLE * clusters), replace=False))
    sample = _directions(to_matrix(snapshot.values(feature, sampled)))
    if len(sample) < clusters:
        return
    centres, dataset = _centres(sample, clusters), store.dataset(snapshot.dataset.version)
    fragments = dataset.get_fragments()
    segment = dataset.create_index_uncommitted(
        feature.column,
        "IVF_SQ",
        name=feature.column,
        metric="cosine",
        replace=True,
        ivf_centroids=centres,
        fragment_ids=[fragments[place].fragment_id for place in chosen],
    )
    if isinstance(store.table, BucketPath):
        store.table.require_leases()
    # Searches are right without either commit, and the next job tries again.
    with suppress(CommitConflictError):
        dataset.commit_existing_index_segments(feature.column, feature.column, [segment])
        trials = snapshot.values(feature, random.choice(rows, _TRIALS))
        index = VectorIndex(Snapshot(dataset), feature)
        probes = _probes(index, segment.uuid, len(centres), to_matrix(trials))
        outcomes = snapshot.memes([feature.outcome]).column(0)
        complete = not any(outcomes[snapshot.spans[place]].null_count for place in chosen)
        notes = {"probes": probes, "complete": complete}
        live = {NOTES + name for name in _segments(dataset)}
        gone = [key for key in dataset.config() if key.startswith(NOTES) and key not in live]
        dataset.update_config({**dict.fromkeys(gone), NOTES + segment.uuid: json.dumps(notes)})


def _centres(sample: np.ndarray, clusters: int) -> np.ndarray:
    """Spherical k-means. Lance's own leaves huge clusters near the origin, close to every query."""
    from scipy.sparse import csr_array

    centres = sample[np.random.default_rng(0).choice(len(sample), clusters, replace=False)]
    for _ in range(_ROUNDS):
        owners = np.argmax(sample @ centres.T, axis=1)
        members = csr_array((np.ones(len(sample), np.float32), (owners, np.arange(len(sample)))))
        centres = _directions(members @ sample)  # An empty cluster drops out.
    return centres


def _directions(vectors: np.ndarray) -> np.ndarray:
    """Those that have one, at unit length."""
    return unit(vectors[vectors.any(axis=1)])


def _probes(index: VectorIndex, segment: str, clusters: int, queries: np.ndarray) -> int:
    """How many clusters hold nearly all that a wide search finds, or 0 if it takes many."""

    def search(probes: int) -> tuple[np.ndarray, np.ndarray]:
        found = index.search(queries, USUAL_K, [segment], {"nprobes": probes})
        return found["query_index"].to_numpy(), found["_distance"].to_numpy()

    # By distance, since any of several equal vectors will do.
    owners, distances = search(clusters // 4 + 1)
    furthest, wanted, probes = np.zeros(len(queries)), _RECALL * len(owners), _LEAST_PROBES
    np.fmax.at(furthest, owners, distances)
    while probes <= clusters / 8:
        owners, distances = search(probes)
        if (distances <= furthest[owners] + 1e-6).sum() >= wanted:
            return 2 * probes  # The trials are few, so this leaves a margin.
        probes *= 2
    return 0


def _segments(dataset: LanceDataset) -> set[str]:
    return {segment.uuid for index in dataset.describe_indices() for segment in index.segments}
