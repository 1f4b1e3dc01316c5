"""What a store holds."""

from collections import Counter
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from .arrays import vector_width
from .features import DONE, Feature
from .files import size_of
from .progress import log
from .snapshot import Snapshot
from .splits import SPLITS
from .store import FORMAT, Store, StoreLike


@dataclass(frozen=True)
class FeatureStatus:
    name: str
    version: str
    current: bool
    precision: str | None
    width: int | None
    covered: int
    """Memes that have a value."""
    failed: int
    missing: int
    """Memes that `embed` has yet to do. One with no image lacks no image feature."""
    bytes: int


@dataclass(frozen=True)
class SplitStatus:
    split: str | None
    memes: int
    unlabelled: int
    labels: dict[str, int]


@dataclass(frozen=True)
class Status:
    store: str
    format: int
    memes: int
    bytes: int
    splits: list[SplitStatus]
    features: list[FeatureStatus]
    runs: list[str]


def status(store: StoreLike = None) -> Status:
    """Memes by split and label, and each feature's version, coverage and size."""
    store = Store(store)
    snapshot = store.snapshot()
    if store.erasing.exists():
        log.warning("A delete has not finished, so its bytes may remain. Run: hmfs compact")
    return Status(
        store=str(store.path),
        format=FORMAT,
        memes=snapshot.rows,
        bytes=size_of(store.path),
        splits=_splits(snapshot.memes(["split", "label"])),
        features=describe_features(snapshot),
        runs=store.runs.names(),
    )


def _splits(memes: pa.Table) -> list[SplitStatus]:
    found = pc.unique(memes["split"]).to_pylist()
    splits = []
    for split in sorted(found, key=lambda name: [*SPLITS, name].index(name)):
        labels = memes["label"].filter(pc.is_in(memes["split"], pa.array([split], pa.string())))
        values = pc.list_flatten(labels) if pa.types.is_list(labels.type) else labels
        counts = Counter(values.drop_null().to_pylist())
        by_label = {str(label): counts[label] for label in sorted(counts)}
        splits.append(SplitStatus(split, len(labels), labels.null_count, by_label))
    return splits


def describe_features(snapshot: Snapshot) -> list[FeatureStatus]:
    return [_describe(snapshot, f) for f in snapshot.versions.values() if not f.hidden]


def _describe(snapshot: Snapshot, feature: Feature) -> FeatureStatus:
    state, kind = snapshot.state(feature), snapshot.kind(feature)
    tried = state["outcome"].drop_null()
    covered = len(tried.filter(pc.equal(tried, DONE)))
    waiting = state["key"].filter(state["outcome"].is_null())
    return FeatureStatus(
        name=feature.name,
        version=feature.version,
        current=snapshot.current.get(feature.name) == feature,
        precision=feature.recipe.get("precision"),
        width=vector_width(kind),
        covered=covered,
        failed=len(tried) - covered,
        missing=len(waiting) - (waiting.null_count if feature.reads else 0),
        bytes=snapshot.bytes_of(feature),
    )
