"""One ingest's hold on a store: all that it brings arrives in one commit, or none of it does."""

import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path

from .draft import Draft
from .errors import HmfsError
from .files import move
from .fingerprints import digest
from .memes import Counts, Upsert, put_memes
from .remote.bucket import concurrently
from .remote.s3 import THREADS
from .snapshot import Snapshot
from .store import UNPACKED, Store, StoreLike

_SUFFIXES = {b"\xff\xd8\xff": ".jpg", b"\x89PN": ".png", b"GIF": ".gif", b"RIF": ".webp"}


class Intake:
    def __init__(self, store: Store, staging: Path) -> None:
        self.store = store
        self._staging = staging
        self._staged: dict[str, Path] = {}

    @cached_property
    def _unpacked(self) -> set[str]:
        return {_cell(file.name) for file in self.store.unpacked.glob("*/*")}

    def unpack(self, data: bytes) -> tuple[str, str]:
        """Keeps an image that has no file of its own. Returns its `image` cell and its hash."""
        hashed = digest(data)
        image = _cell(hashed + _SUFFIXES.get(data[:3], ""))
        staged = self._staging / uuid.uuid4().hex
        if image not in self._unpacked and self._staged.setdefault(image, staged) is staged:
            self._staging.mkdir(parents=True, exist_ok=True)
            staged.write_bytes(data)
        return image, hashed

    def put(self, plan: Callable[[Snapshot], Upsert]) -> Counts:
        """Commits what `plan` makes of the table. If another writer comes first, plans again."""

        def edit(draft: Draft) -> Counts:
            upsert = plan(draft.snapshot)
            counts = put_memes(self.store, draft, upsert)
            if self._staged and "image" in upsert.memes.schema.names:
                used = list(self._staged.keys() & set(upsert.memes["image"].to_pylist()))
                concurrently(self._move_in, [used[start::THREADS] for start in range(THREADS)])
            return counts

        return self.store.change(edit)

    def _move_in(self, images: list[str]) -> None:
        for image in images:
            (self.store.path / image).parent.mkdir(parents=True, exist_ok=True)
            move(self._staged.pop(image), self.store.path / image)


def _cell(name: str) -> str:
    return f"{UNPACKED}/{name[:2]}/{name}"


@contextmanager
def intake(store: StoreLike) -> Iterator[Intake]:
    """Makes the store if there is none, and takes it away again if the block fails."""
    store = Store(store)
    had_store, had_folder = store.exists(), isinstance(store.path, Path) and store.path.exists()
    store.create()
    staging = store.scratch / uuid.uuid4().hex
    try:
        with store.writing():
            try:
                yield Intake(store, staging)
            finally:
                shutil.rmtree(staging, ignore_errors=True)
    except BaseException:
        if not had_store:
            _remove_if_unused(store, keep_folder=had_folder)
        raise


def _remove_if_unused(store: Store, *, keep_folder: bool) -> None:
    # The lock times out, which is an OSError, if another ingest has begun meanwhile.
    with suppress(OSError, HmfsError), store.alone(wait=False):
        if store.snapshot().rows == 0:
            store.remove_parts()
            if not keep_folder and isinstance(store.path, Path):
                store.path.rmdir()
