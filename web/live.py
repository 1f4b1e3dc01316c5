"""The store as it is now. What was worked out for one commit is kept until the next."""

import threading
import time
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from starlette.exceptions import HTTPException

from ..featurestore import Snapshot, Store
from ..featurestore.arrays import Column
from ..featurestore.columns import IMAGE_HASH
from ..heads import Run
from ..heads.predicting.known_scores import KnownScores
from ..queries import Database, Sandbox

_CAPTION_ON_A_CARD = 2_000


class Memo:
    """The latest answers, by key. `lru_cache` on a method would keep old commits' memory alive."""

    def __init__(self, size: int) -> None:
        self._size, self._lock = size, threading.Lock()
        self._kept: dict[Hashable, Any] = {}

    def get[T](self, key: Hashable, make: Callable[[], T]) -> T:
        value = kept if (kept := self._kept.get(key)) is not None else make()
        with self._lock:
            self._kept.pop(key, None)
            self._kept[key] = value
            if len(self._kept) > self._size:
                del self._kept[next(iter(self._kept))]
        return value


class Commit:
    """What no review can change: ids, pictures, vectors and scores."""

    def __init__(self, db: Database) -> None:
        self.db, self.snapshot = db, db.snapshot
        self.memo, self._scores = Memo(16), Memo(32)

    def row_of(self, id: str) -> np.ndarray:
        """As an array of one."""
        if (row := pc.index(self.snapshot.ids, id).as_py()) < 0:
            raise HTTPException(404, f"no meme has the id {id!r}. It may have been deleted.")
        return np.array([row])

    def scores(self, run: Run) -> KnownScores:
        return self._scores.get((run.name, run.created), lambda: KnownScores(self.snapshot, run))


class View:
    """A commit with the reviews of one moment. Its users' SQL runs in the sandbox."""

    def __init__(self, commit: Commit, snapshot: Snapshot) -> None:
        self.commit, self.snapshot, self.memo = commit, snapshot, Memo(16)
        self.db = commit.db.twin()
        self.db.snapshot = snapshot

    def cards(self, rows: np.ndarray, run: Run | None, **more: Column) -> list[dict[str, Any]]:
        """What the page shows of each meme. `picture` changes when its image does."""
        memes = self.snapshot.take(["id", "text", "label", "split", "image", IMAGE_HASH], rows)
        stamp = pc.fill_null(pc.utf8_slice_codeunits(memes[IMAGE_HASH], 0, 12), "unread")
        columns = {name: memes[name] for name in ("id", "label", "split")} | {
            "text": pc.utf8_slice_codeunits(memes["text"], 0, _CAPTION_ON_A_CARD),
            "picture": pc.if_else(memes["image"].is_valid(), stamp, None),
        }
        if run:
            known = self.commit.scores(run).of(rows)
            columns |= {name: known[name] for name in ("score", "predicted")}
        return pa.table(columns | more).to_pylist()


class Live:
    def __init__(self, store: Store, sandbox: Sandbox) -> None:
        self.store, self._sandbox, self._lock = store, sandbox, threading.Lock()
        self._looked, self._view = time.monotonic(), self._first_of(store.snapshot())

    def view(self, seconds_old: float = 0) -> View:
        """The latest commit and reviews, whichever process made them."""
        wanted = time.monotonic() - seconds_old
        with self._lock:
            if self._looked > wanted:
                return self._view
            began, now, known = time.monotonic(), self.store.snapshot(), self._view
            if now.committed != known.snapshot.committed:
                self._view = self._first_of(now)
            elif now.revision != known.snapshot.revision:
                self._view = View(known.commit, now)
            self._looked = began
            return self._view

    def _first_of(self, snapshot: Snapshot) -> View:
        return View(Commit(self._sandbox.database(snapshot)), snapshot)
