"""Removing things for good. The caller holds the store alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta

import pyarrow as pa
import pyarrow.compute as pc

from .arrays import Column, mask
from .draft import FRAGMENT_ROWS, Draft, data_files
from .features import DONE, Feature
from .files import remove_tree, size_of
from .index import VectorIndex
from .indexing import index_features, sweep_indexes
from .journal import Journal
from .progress import log
from .remote.bucket import BucketPath
from .remote.s3 import Denied
from .store import Store, StoreLike


@dataclass(frozen=True)
class CompactResult:
    bytes_before: int
    bytes_after: int


def compact(store: StoreLike = None) -> CompactResult:
    """Merges small fragments, removes old versions and what no meme uses, and indexes vectors."""
    store = Store(store)
    with store.alone():
        before = size_of(store.path)
        erase(store, pa.array([], pa.string()), features=[], runs=[])
        index_features(store, store.snapshot().features.values(), merge=True)
        _sweep_table(store)
        return CompactResult(before, size_of(store.path))


def finish_erasing(store: Store) -> None:
    """Removes what a `delete` that was cut short has left in old files."""
    if store.erasing.exists():
        log.info("Finishing a delete or compact that was cut short.")
        compact(store)


def erase(store: Store, ids: Column, features: Sequence[Feature], runs: Sequence[str]) -> None:
    """Removes memes, features and runs, and every trace of them.

    Runs and reviews go first, so that if this is cut short, the rest needs no list of ids.
    """
    remove_tree(store.scratch)
    store.erasing.touch()
    for name in runs:
        store.runs.remove(name)
    store.runs.sweep()
    if len(ids):
        store.runs.erase(ids)
    store.reviews.erase(ids)
    _sweep_table(store)  # First too, to make room on a disk that is nearly full.
    store.change(lambda draft: _drop(draft, features))
    snapshot = store.snapshot()
    indexed = [f for f in snapshot.features.values() if VectorIndex(snapshot, f).segments]
    # Rewriting takes every index with it, and so whatever one held of these memes.
    store.change(lambda draft: _rewrite(draft, ids))
    _sweep_table(store)
    _sweep_journals(store)
    _sweep_unpacked(store)
    _sweep_bucket(store)
    store.erasing.unlink()
    index_features(store, indexed, merge=True)


def _drop(draft: Draft, features: Sequence[Feature]) -> None:
    snapshot = draft.snapshot
    for feature in features:
        draft.drop(feature.column)
        draft.drop(feature.outcome)
    for name in {feature.name for feature in features if snapshot.current[feature.name] == feature}:
        del draft.current[name]
        if left := [f for f in snapshot.versions.values() if f.name == name and f not in features]:
            draft.current[name] = max(left, key=lambda f: snapshot.covered(f).sum()).column


def _rewrite(draft: Draft, ids: Column) -> None:
    """Writes afresh each fragment that loses rows or has room for its neighbour's."""
    snapshot = draft.snapshot
    stays = ~mask(pc.is_in(snapshot.ids, ids))
    groups: list[list[int]] = []
    room = 0
    for index, span in enumerate(snapshot.spans):
        if rows := int(stays[span].sum()):
            if rows > room:
                groups.append([])
                room = FRAGMENT_ROWS
            groups[-1].append(index)
            room -= rows

    files = [snapshot.plain_columns, *([f.column, f.outcome] for f in snapshot.versions.values())]
    fragments = snapshot.dataset.get_fragments()
    order = []
    for first, *others in groups:
        span = slice(snapshot.spans[first].start, snapshot.spans[[first, *others][-1]].stop)
        if not others and stays[span].all() and not fragments[first].metadata.deletion_file:
            order.append(first)
            continue
        order.append(draft.append(int(stays[span].sum())))
        for names in files:
            part = snapshot.memes(names, span).filter(stays[span])
            draft.write(order[-1], part.rename_columns([snapshot.stored_name(n) for n in names]))
    if order != list(range(len(fragments))):
        draft.keep(order)


def _sweep_table(store: Store) -> None:
    store.snapshot().dataset.cleanup_old_versions(timedelta(0), delete_unverified=True)
    # Lance's clean-up knows only finished files, and none that are newer than the last commit.
    used = data_files(store.snapshot())
    for path in store.table.glob("data/*"):
        if path.name not in used and path.is_file():
            path.unlink()
    sweep_indexes(store)


def _sweep_journals(store: Store) -> None:
    """Keeps only what a killed job computed for memes that still wait for it."""
    snapshot = store.snapshot()
    for folder in store.journals.glob("*"):
        if feature := snapshot.versions.get(folder.name):
            state = snapshot.state(feature)
            waiting = state["key"].filter(~mask(pc.equal(state["outcome"], DONE)))
            Journal(store, feature).keep_only(waiting)
        else:
            remove_tree(folder)


def _sweep_bucket(store: Store) -> None:
    try:
        for name in ("memes.lance", "journals", "unpacked", "runs", "reviews", "locks"):
            if isinstance(folder := store.path / name, BucketPath):
                folder.purge()
    except Denied:
        log.warning(
            "You may not list or remove the bucket's old versions and unfinished uploads. If it "
            "keeps any, deleted bytes remain there. Run hmfs compact as a user who may."
        )


def _sweep_unpacked(store: Store) -> None:
    if store.unpacked.exists():
        images = store.snapshot().memes(["image"])["image"].drop_null().to_pylist()
        used = {image.rpartition("/")[2] for image in images}
        for path in store.unpacked.glob("*/*"):
            if path.name not in used:
                path.unlink()
