"""Noticing that image files have changed since the store last looked."""

import os
import shutil
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .arrays import Column, differs, mask, positions
from .columns import IMAGE_HASH, STAMP
from .draft import Draft
from .errors import PASSING
from .fingerprints import Fingerprint, fingerprint
from .images import Located
from .memes import Upsert, put_memes
from .progress import Progress
from .remote.addresses import ADDRESS
from .remote.changes import fingerprint_remote
from .remote.fetching import Remote, fetching_once
from .store import UNPACKED, Store

MOST_KEPT_BYTES = 32 * 2**30
_MOST_KEPT_IMAGES = 200_000  # Each takes some memory too.
_UNKNOWN_BYTES = 2**20
_COLUMNS = ["id", "image", IMAGE_HASH, STAMP]
_Prints = list[Fingerprint | None]


def in_portions(
    store: Store,
    memes: pa.Table,
    read: Column,
    work: Callable[[pa.Table], None],
    progress: Progress,
    *,
    refreshing: bool = True,
) -> None:
    """Calls `work` on the memes, once the images of those whose ids are in `read` are refreshed.

    An image at an address is fetched once, however often `work` reads it. So the memes come in
    portions whose downloads fit on the disk. With local images there is one portion.
    """
    for portion in _portions(store, memes, read):
        ids = read if portion is memes else portion["id"].filter(pc.is_in(portion["id"], read))
        with fetching_once(store.scratch) as fetcher:
            if refreshing:
                refresh_images(store, ids, progress)
            work(portion)
            # Where a server does not tell of changes, they show only when the bytes arrive.
            if _record_fetched(store, ids, fetcher.fingerprints()):
                work(portion)


def refresh_images(store: Store, ids: Column, progress: Progress) -> None:
    """Hashes these memes' files again where they were touched, which clears what is stale.

    A file that cannot be read keeps its hash and its vectors: its drive may only be unplugged.
    """
    if not len(ids):
        return
    memes = _with_images(store, ids)
    remote = are_remote(store, memes["image"])
    if remote.any():
        memes, distant = memes.filter(~remote), memes.filter(remote)
        _record(store, distant, _known(distant), _look_afar(store, distant, progress))
    root = str(store.path)  # `Store.locate`, without the cost of a Path for each of a million.
    paths = [os.path.join(root, image) for image in memes["image"].to_pylist()]  # noqa: PTH118
    known = _known(memes)
    _record(store, memes, known, fingerprint(paths, known, progress))


def _with_images(store: Store, ids: Column) -> pa.Table:
    memes = store.snapshot().memes(_COLUMNS)
    rows = positions(ids, memes["id"])
    memes = memes.take(rows[rows >= 0])
    return memes.filter(memes["image"].is_valid())


def are_remote(store: Store, images: Column) -> np.ndarray:
    unpacked = "" if isinstance(store.path, Path) else f"|^{UNPACKED}/"
    return mask(pc.match_substring_regex(images, f"(?i)^{ADDRESS}{unpacked}"))


def _known(memes: pa.Table) -> _Prints:
    pairs = zip(memes[IMAGE_HASH].to_pylist(), memes[STAMP].to_pylist(), strict=True)
    return [Fingerprint(hashed, stamp) if hashed and stamp else None for hashed, stamp in pairs]


def _portions(store: Store, memes: pa.Table, read: Column) -> list[pa.Table]:
    if not len(read) or not are_remote(store, memes["image"]).any():
        return [memes]
    distant = _with_images(store, read)
    distant = distant.filter(are_remote(store, distant["image"]))
    sizes = np.zeros(len(memes), dtype=np.int64)
    sizes[positions(distant["id"], memes["id"])] = [
        int(stamp.partition(":")[0]) if stamp else _UNKNOWN_BYTES
        for stamp in distant[STAMP].to_pylist()
    ]
    store.scratch.mkdir(parents=True, exist_ok=True)
    room = max(1, min(MOST_KEPT_BYTES, shutil.disk_usage(store.scratch).free // 2))
    sizes[sizes > 0] = sizes[sizes > 0].clip(room // _MOST_KEPT_IMAGES)
    starts = [0, *(np.flatnonzero(np.diff((sizes.cumsum() - sizes) // room)) + 1), len(memes)]
    return [memes[start:end] for start, end in pairwise(map(int, starts))]


def _look_afar(store: Store, memes: pa.Table, progress: Progress) -> _Prints:
    """What cannot be reached now is taken to be as it was."""
    cells, known = memes["image"].to_pylist(), _known(memes)
    distinct = dict(zip(cells, known, strict=True))
    with fetching_once(store.scratch) as fetcher:
        images = [image for image in map(store.locate, distinct) if isinstance(image, Remote)]
        found = fingerprint_remote(
            images, [*distinct.values()], fetcher, fetcher.fingerprint, progress, doubting=False
        )
    now = dict(zip(distinct, found, strict=True))
    return [
        new if isinstance(new, Fingerprint) else old if str(new).startswith(PASSING) else None
        for new, old in zip(map(now.get, cells), known, strict=True)
    ]


def _record_fetched(store: Store, ids: Column, fetched: dict[Remote, Fingerprint]) -> bool:
    if not fetched:
        return False
    memes = _with_images(store, ids)
    cells, known = memes["image"].to_pylist(), _known(memes)
    by_image: dict[Located, Fingerprint] = {**fetched}
    found = [by_image.get(store.locate(cell), old) for cell, old in zip(cells, known, strict=True)]
    return _record(store, memes, known, found)


def _record(store: Store, memes: pa.Table, known: _Prints, found: _Prints) -> bool:
    """Commits the fingerprints that differ, and returns whether any do."""
    touched = [row for row, (old, new) in enumerate(zip(known, found, strict=True)) if old != new]
    if not touched:
        return False
    seen = memes.take(touched)
    before = zip(touched, seen[IMAGE_HASH].to_pylist(), strict=True)
    fresh = [found[row] or (hashed, None) for row, hashed in before]
    hashes, stamps = (pa.array(column, pa.string()) for column in zip(*fresh, strict=True))
    updates = pa.table({"id": seen["id"], IMAGE_HASH: hashes, STAMP: stamps})

    def edit(draft: Draft) -> None:
        # An ingest that has changed a meme's image meanwhile knows better.
        now = draft.snapshot.memes(_COLUMNS)
        now = now.take(positions(seen["id"], now["id"]))
        overtaken = np.logical_or.reduce([differs(seen[name], now[name]) for name in _COLUMNS])
        put_memes(store, draft, Upsert(updates.filter(~overtaken)))

    store.change(edit)
    return True
