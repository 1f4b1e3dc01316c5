"""The store, in a folder or a bucket: its format, its locks, and the one way to change it."""

import json
import os
import random
import re
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import lance
from lance.commit import CommitConflictError

from .columns import SCHEMA
from .draft import Draft
from .errors import HmfsError, s3_fault
from .files import Place, cache_folder, lance_options, remove_tree, replacing
from .fingerprints import digest
from .images import Located, read_image
from .remote.addresses import Allowed, is_address, without_secrets
from .remote.allowed import allowed_for, forget
from .remote.bucket import BucketPath, in_bucket
from .remote.fetching import Remote
from .reviews.files import ReviewFiles
from .runs import Runs
from .snapshot import Snapshot

FORMAT = 1
UNPACKED = "unpacked"


class Store:
    """A store's address. Making one reads and writes nothing."""

    def __init__(self, path: "StoreLike" = None) -> None:
        self.path: Place = path.path if isinstance(path, Store) else _place(path)
        self.table = self.path / "memes.lance"
        self.journals = self.path / "journals"
        self.unpacked = self.path / UNPACKED
        self.scratch = _scratch(self.path)
        """A folder on this machine for work in progress, which `delete` and `compact` clear."""
        self.runs = Runs(self.path / "runs", self.scratch)
        self.reviews = ReviewFiles(self.path / "reviews")
        self.erasing = self.path / "erasing"
        """Exists from the start of a `delete` until its last trace is gone."""
        self._marker = self.path / "hmfs.json"
        self._checked = False

    def __repr__(self) -> str:
        return f"Store({str(self.path)!r})"

    def __getstate__(self) -> dict[str, Any]:
        """What the user allows here goes with it to a worker on another machine."""
        return vars(self) | {"allowed": self.allowed}

    def exists(self) -> bool:
        return self._has_table() and self._marker.is_file()

    def check(self) -> None:
        """Raises unless this is a store that this release can read."""
        if not (self._checked or (self._is_marked() and self._has_table())):
            raise HmfsError(f"there is no store at {self.path}. To make one, run: hmfs ingest PATH")
        self._checked = isinstance(self.path, BucketPath)  # There, looking again takes requests.

    def create(self) -> None:
        """Makes an empty store, unless there is one."""
        if not self._is_marked():
            self.path.mkdir(parents=True, exist_ok=True)
            # `compact` and `delete` sweep this folder, so nobody else's files may be in it.
            others = any(self.path.glob("[!.]*"))
            if others and not self._marker.is_file():
                raise HmfsError(
                    f"{self.path} has other files in it and is not a store. "
                    "Give --store a new or empty folder."
                )
            with replacing(self._marker) as marker:
                marker.write_text(json.dumps({"format": FORMAT}) + "\n")
            if isinstance(self._marker, BucketPath):
                self._marker.require_conditional_writes()
        if not self.exists():
            with self.lock("create", waiting_for="another ingest"), _explained():
                if not self.exists():
                    forget(self.path)  # What was allowed for an earlier store in this place.
                    options = lance_options(self.table)
                    lance.write_dataset(
                        SCHEMA.empty_table(), str(self.table), storage_options=options
                    )

    def remove_parts(self) -> None:
        """Undoes `create`. The marker goes last, so that a new `create` can follow a crash."""
        for folder in (self.table, self.unpacked, self.scratch, self.path / "locks"):
            remove_tree(folder)
        self._marker.unlink()
        self._checked = False

    def snapshot(self, *, reviewed: bool = True) -> Snapshot:
        """The latest commit. Edits start from the files' own labels, which are not `reviewed`."""
        self.check()
        return Snapshot(self.dataset(), self.reviews.read() if reviewed else None)

    def dataset(self, version: int | None = None) -> lance.LanceDataset:
        """The table as Lance has it, at a commit or else the latest."""
        options = lance_options(self.table)
        with _explained():
            return lance.dataset(str(self.table), version, storage_options=options)

    def change[T](self, edit: Callable[[Draft], T]) -> T:
        """Commits an edit, making it again on the newer table if another writer gets in first."""
        while True:
            draft = Draft(self.snapshot(reviewed=False), self.table)
            began = time.monotonic()
            try:
                with _explained():
                    result = edit(draft)
            except BaseException:
                with suppress(HmfsError):  # `compact` removes what cannot be reached now.
                    draft.discard()
                raise
            try:
                with _explained():
                    draft.commit()
            except CommitConflictError:
                draft.discard(self.snapshot(reviewed=False))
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
        from .remote.leases import leased

        if isinstance(path := self.path / "locks" / name, Path):
            return locked(path, exclusive=exclusive, waiting_for=waiting_for)
        return leased(path, exclusive=exclusive, waiting_for=waiting_for)

    @cached_property
    def allowed(self) -> Allowed:
        """The buckets and private hosts that its images may be fetched from."""
        return allowed_for(self.path)

    def locate(self, image: str) -> Located:
        """An `image` cell, for `read_image`. Unpacked images are relative, so a store can move."""
        if is_address(image):
            return Remote(image, self.allowed)
        if isinstance(self.path, Path):
            return self.path / image
        inside = image.startswith(f"{UNPACKED}/")
        return Remote(str(self.path / image), self.allowed) if inside else Path(image)

    def read_image(self, image: str) -> bytes:
        """The bytes that an `image` cell stands for. Raises `BadImage`."""
        return read_image(self.locate(image))

    def _has_table(self) -> bool:
        versions = self.table / "_versions"
        return any(versions.glob("*.manifest")) if isinstance(versions, Path) else versions.is_dir()

    def _is_marked(self) -> bool:
        """Whether the format is noted. Raises if it is one that this release cannot read."""
        try:
            found = int(json.loads(self._marker.read_bytes())["format"])
        except (FileNotFoundError, NotADirectoryError):
            return False
        except (ValueError, KeyError, TypeError):
            raise HmfsError(f"{self._marker} is damaged. Restore it from a backup.") from None
        if found > FORMAT:
            raise HmfsError(
                f"the store at {self.path} has format {found}, and this hmfs reads formats up to "
                f"{FORMAT}. Upgrade hmfs; the store has not been touched."
            )
        return True


StoreLike = Store | BucketPath | str | os.PathLike[str] | None


def _place(path: BucketPath | str | os.PathLike[str] | None) -> Place:
    path = path or os.environ.get("HMFS_STORE") or "hmfs-store"
    if isinstance(path, BucketPath) or in_bucket(path):
        place = BucketPath.parse(str(path))
        # Lance reads the address as a URL, and would put such a table somewhere else.
        parts = place.key.split("/") if place.key else []
        if not all(re.fullmatch(r"(?!\.\.?$)[\w.=+@ -]+", part) for part in parts):
            raise HmfsError(
                "a store's prefix may have only letters, digits, spaces and . _ - = + @ between "
                "single slashes. Give --store another, such as s3://BUCKET/memes/store."
            )
        return place
    if re.match(r"s3:/|\w+://", str(path)):
        raise HmfsError(
            f"{without_secrets(str(path))} is not a place for a store. "
            "Give --store a folder, or s3://BUCKET/PREFIX as text."
        )
    return Path(path).expanduser().resolve()


def _scratch(store: Place) -> Path:
    if isinstance(store, Path):
        return store / "scratch"
    return cache_folder() / "scratch" / digest(str(store).encode())[:16]


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, RuntimeError) as error:
        if fault := s3_fault(error):
            raise fault from None
        raise
