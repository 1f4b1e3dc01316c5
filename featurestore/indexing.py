"""Building the vector index of `index.py`, and measuring how much of it a search must read."""

import math
from collections.abc import Iterable
from contextlib import suppress

import numpy as np
from lance import LanceDataset
from lance.commit import CommitConflictError

from .arrays import is_vector, to_matrix
from .features import Feature
from .files import remove_tree
from .fingerprints import digest
from .index import PROBES, USUAL_K, VectorIndex
from .progress import log
from .remote.bucket import BucketPath
from .snapshot import Snapshot
from .store import Store

LEAST_ROWS = 50_000
"""Fewer vectors are read in about a tenth of a second."""
LEAST_LOOSE_ROWS = 25_000
_TRAINING = {"sample_rate": 64, "max_iters": 8}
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
    dataset = store.dataset(snapshot.dataset.version)
    fragments = dataset.get_fragments()
    try:
        segment = dataset.create_index_uncommitted(
            feature.column,
            "IVF_SQ",
            name=feature.column,
            metric="cosine",
            replace=True,
            num_partitions=clusters,
            fragment_ids=[fragments[place].fragment_id for place in chosen],
            **_TRAINING,
        )
    except RuntimeError as error:
        if "cannot train" not in str(error):
            raise
        return  # Nearly all are zero vectors, which have no direction.
    if isinstance(store.table, BucketPath):
        store.table.require_leases()
    # Searches are right without either commit, and the next job tries again.
    with suppress(CommitConflictError):
        dataset.commit_existing_index_segments(feature.column, feature.column, [segment])
        trials = snapshot.values(feature, np.random.default_rng(0).choice(rows, _TRIALS))
        index = VectorIndex(Snapshot(dataset), feature)
        probes = _probes(index, segment.uuid, clusters, to_matrix(trials))
        live = {PROBES + name for name in _segments(dataset)}
        gone = [key for key in dataset.config() if key.startswith(PROBES) and key not in live]
        dataset.update_config({**dict.fromkeys(gone), PROBES + segment.uuid: str(probes)})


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
