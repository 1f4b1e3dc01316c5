"""A folder, a zip or a bucket, behind the same few calls. Names are relative, with slashes."""

import os
import posixpath
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path
from typing import IO
from zipfile import ZipFile

from ..fingerprints import MAX_IMAGE_BYTES, Fingerprint, fingerprint
from ..progress import Progress, log
from ..remote.bucket import BucketPath
from .buckets import Bucket
from .limits import require_sane_zip
from .paths import is_litter
from .records import Picture, Unpack


class Folder:
    def __init__(self, path: Path, known: Mapping[str, Fingerprint], progress: Progress) -> None:
        self.shown = path
        self.root = os.path.abspath(path)  # noqa: PTH100 (`resolve` would follow links)
        self._known, self._progress = known, progress

    def path(self, name: str) -> str:
        return os.path.normpath(name if name.startswith("/") else f"{self.root}/{name}")

    def has_folder(self, name: str) -> bool:
        return Path(self.root, name).is_dir()

    def files(self, folder: str = "") -> list[str]:
        """All files at or below `folder`, but none in a store."""
        names, seen = [], set()
        for path, folders, files in os.walk(self.path(folder), onerror=_raise, followlinks=True):
            if "memes.lance" in folders or (real := os.path.realpath(path)) in seen:
                folders.clear()
                continue
            seen.add(real)
            folders[:] = sorted(name for name in folders if not is_litter(name))
            inside = Path(os.path.relpath(path, self.root)).as_posix()
            inside = "" if inside == "." else f"{inside}/"
            names += sorted(inside + name for name in files if not is_litter(name))
        return names

    def top_files(self) -> list[str]:
        with os.scandir(self.root) as entries:
            return sorted(e.name for e in entries if e.is_file() and not is_litter(e.name))

    def size(self, name: str) -> int:
        return Path(self.root, name).stat().st_size

    def open(self, name: str) -> IO[bytes]:
        return Path(self.root, name).open("rb")

    def pictures(self, names: Sequence[str]) -> list[Picture | None]:
        """None where there is no such file."""
        paths = list(map(self.path, names))
        prints = fingerprint(paths, list(map(self._known.get, paths)), self._progress)
        return [
            Picture(path, *found) if found else Picture(path) if os.path.isfile(path) else None  # noqa: PTH113
            for path, found in zip(paths, prints, strict=True)
        ]


def _raise(error: OSError) -> None:
    raise error


class Archive:
    """Members are read into memory and stored by hash, so their names never reach the disk."""

    def __init__(
        self,
        path: Path | BucketPath,
        archive: ZipFile,
        size: int,
        unpack: Unpack,
        progress: Progress,
    ) -> None:
        require_sane_zip(str(path), archive, size)
        self.shown = path
        self._zip, self._unpack, self._progress = archive, unpack, progress
        self._members = {
            posixpath.normpath(member.filename.replace("\\", "/")).lstrip("/"): member
            for member in archive.infolist()
            if not member.is_dir()
        }
        if climbing := [name for name in self._members if name.startswith("../")]:
            log.warning("%s: skipped files that point outside it, such as %s", path, climbing[0])

    @cached_property
    def _names(self) -> list[str]:
        return sorted(name for name in self._members if not any(map(is_litter, name.split("/"))))

    def path(self, name: str) -> str:
        """Where a missing image would be. Nothing can be opened by this name."""
        whole = self.shown.absolute() if isinstance(self.shown, Path) else self.shown
        return f"{whole}/{name.replace('..', '__')}"

    def has_folder(self, name: str) -> bool:
        return bool(self.files(name))

    def files(self, folder: str = "") -> list[str]:
        start = f"{folder}/" if folder else ""
        return [name for name in self._names if name.startswith(start)]

    def top_files(self) -> list[str]:
        return [name for name in self._names if "/" not in name]

    def size(self, name: str) -> int:
        return self._members[name].file_size

    def open(self, name: str) -> IO[bytes]:
        return self._zip.open(self._members[name])

    def pictures(self, names: Sequence[str]) -> list[Picture | None]:
        pictures = []
        with ThreadPoolExecutor(4) as pool:
            for start in range(0, len(names), 256):  # In pieces, so that Ctrl-C is prompt.
                pictures += pool.map(self._picture, names[start : start + 256])
                self._progress("Unpacking images", len(pictures), len(names))
        return pictures

    def _picture(self, name: str) -> Picture | None:
        name = posixpath.normpath(name)
        if name not in self._members:
            return None
        if (size := self.size(name)) > MAX_IMAGE_BYTES:
            return Picture(self.path(name))
        with self.open(name) as file:
            return Picture(*self._unpack(file.read(size)))


Tree = Folder | Archive | Bucket
