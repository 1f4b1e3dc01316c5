"""Noticing that image files have changed since the store last looked."""

import os

import numpy as np
import pyarrow as pa

from .arrays import Column, differs, positions
from .columns import IMAGE_HASH, STAMP
from .draft import Draft
from .fingerprints import Fingerprint, fingerprint
from .memes import Upsert, put_memes
from .progress import Progress
from .store import Store

_COLUMNS = ["id", "image", IMAGE_HASH, STAMP]


def refresh_images(store: Store, ids: Column, progress: Progress) -> None:
    """Hashes these memes' files again where they were touched, which clears what is stale.

    A file that cannot be read keeps its hash and its vectors: its drive may only be unplugged.
    """
    memes = store.snapshot().memes(_COLUMNS)
    rows = positions(ids, memes["id"])
    memes = memes.take(rows[rows >= 0])
    memes = memes.filter(memes["image"].is_valid())
    _, images, hashes, stamps = (column.to_pylist() for column in memes.columns)
    known = [Fingerprint(h, s) if h and s else None for h, s in zip(hashes, stamps, strict=True)]
    root = str(store.path)  # `Store.locate`, without the cost of a Path for each of a million.
    found = fingerprint([os.path.join(root, image) for image in images], known, progress)  # noqa: PTH118
    touched = [row for row, (old, new) in enumerate(zip(known, found, strict=True)) if old != new]
    if not touched:
        return
    fresh = [found[row] or (hashes[row], None) for row in touched]
    seen = memes.take(touched)
    hashes, stamps = (pa.array(column, pa.string()) for column in zip(*fresh, strict=True))
    updates = pa.table({"id": seen["id"], IMAGE_HASH: hashes, STAMP: stamps})

    def edit(draft: Draft) -> None:
        # An ingest that has changed a meme's image meanwhile knows better.
        now = draft.snapshot.memes(_COLUMNS)
        now = now.take(positions(seen["id"], now["id"]))
        overtaken = np.logical_or.reduce([differs(seen[name], now[name]) for name in _COLUMNS])
        put_memes(store, draft, Upsert(updates.filter(~overtaken)))

    store.change(edit)
