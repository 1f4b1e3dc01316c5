"""The store's folder: its format, its locks, and the one way in which its table changes."""

import json
import os
import random
import shutil
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TypeVar

import lance
from lance.commit import CommitConflictError

from .columns import SCHEMA
from .draft import Draft
from .errors import HmfsError
from .files import replacing
from .review_files import ReviewFiles
from .runs import Runs
from .snapshot import Snapshot

FORMAT = 1
T = TypeVar("T")


class Store:
    """A store's address. Making one reads and writes nothing."""

    def __init__(self, path: "StoreLike" = None) -> None:
        if isinstance(path, Store):
            path = path.path
        path = path or os.environ.get("HMFS_STORE") or "hmfs-store"
        if "://" in str(path):
            raise HmfsError(f"{path} is not a folder on this machine. Give --store a local path.")
        self.path: Path = Path(path).expanduser().resolve()
        self.table = self.path / "memes.lance"
        self.journals = self.path / "journals"
        self.unpacked = self.path / "unpacked"
        self.scratch = self.path / "scratch"
        """Work in progress, which `delete` and `compact` clear."""
        self.runs = Runs(self.path / "runs", self.scratch)
        self.reviews = ReviewFiles(self.path / "reviews")
        self.erasing = self.path / "erasing"
        """Exists from the start of a `delete` until its last trace is gone."""
        self._marker = self.path / "hmfs.json"

    def __repr__(self) -> str:
        return f"Store({str(self.path)!r})"

    def exists(self) -> bool:
        return self._marker.is_file() and any(self.table.glob("_versions/*.manifest"))

    def check(self) -> None:
        """Raises unless this is a store that this release can read."""
        if self._marker.is_file():
            self._check_format()
        if not self.exists():
            raise HmfsError(f"there is no store at {self.path}. To make one, run: hmfs ingest PATH")

    def create(self) -> None:
        """Makes an empty store, unless there is one."""
        if not self._marker.is_file():
            self.path.mkdir(parents=True, exist_ok=True)
            # `compact` and `delete` sweep this folder, so nobody else's files may be in it.
            others = [path for path in self.path.iterdir() if not path.name.startswith(".")]
            if others and not self._marker.is_file():
                raise HmfsError(
                    f"{self.path} has other files in it and is not a store. "
                    "Give --store a new or empty folder."
                )
            with replacing(self._marker) as marker:
                marker.write_text(json.dumps({"format": FORMAT}) + "\n")
        self._check_format()
        if not self.exists():
            with self.lock("create", waiting_for="another ingest"):
                if not self.exists():
                    lance.write_dataset(SCHEMA.empty_table(), self.table)

    def remove_parts(self) -> None:
        """Undoes `create`. The marker goes last, so that a new `create` can follow a crash."""
        for folder in (self.table, self.unpacked, self.scratch, self.path / "locks"):
            shutil.rmtree(folder, ignore_errors=True)
        self._marker.unlink()

    def snapshot(self, *, reviewed: bool = True) -> Snapshot:
        """The latest commit. Edits start from the files' own labels, which are not `reviewed`."""
        self.check()
        return Snapshot(lance.dataset(self.table), self.reviews.read() if reviewed else None)

    def change(self, edit: Callable[[Draft], T]) -> T:
        """Commits an edit, making it again on the newer table if another writer gets in first."""
        while True:
            draft = Draft(self.snapshot(reviewed=False))
            began = time.monotonic()
            try:
                result = edit(draft)
            except BaseException:
                draft.discard()
                raise
            try:
                draft.commit()
            except CommitConflictError:
                draft.discard()
                time.sleep(random.SystemRandom().uniform(0, min(time.monotonic() - began, 1)))
            else:
                return result

    def writing(self) -> AbstractContextManager[None]:
        """Held by every job that writes. Any number may run at once."""
        self.check()
        return self.lock("store", exclusive=False, waiting_for="a delete or compact")

    def alone(self, *, wait: bool = True) -> AbstractContextManager[None]:
        """Held by `delete` and `compact`, which remove files that a writer may be about to use."""
        self.check()
        return self.lock("store", waiting_for="the jobs that write to the store" if wait else None)

    def lock(
        self, name: str, *, exclusive: bool = True, waiting_for: str | None
    ) -> AbstractContextManager[None]:
        from .locks import locked

        return locked(self.path / "locks" / name, exclusive=exclusive, waiting_for=waiting_for)

    def locate(self, image: str) -> Path:
        """An `image` cell as a path to open. Unpacked images are relative, so a store can move."""
        return self.path / image

    def _check_format(self) -> None:
        try:
            found = int(json.loads(self._marker.read_bytes())["format"])
        except (ValueError, KeyError, TypeError):
            raise HmfsError(f"{self._marker} is damaged. Restore it from a backup.") from None
        if found > FORMAT:
            raise HmfsError(
                f"the store at {self.path} has format {found}, and this hmfs reads formats up to "
                f"{FORMAT}. Upgrade hmfs; the store has not been touched."
            )


StoreLike = Store | str | os.PathLike[str] | None
