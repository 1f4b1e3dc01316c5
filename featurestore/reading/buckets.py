"""A prefix of a bucket, behind the calls of a folder."""

import posixpath
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import IO

from ..errors import PASSING
from ..fingerprints import TOO_LARGE
from ..remote.bucket import BucketPath
from .limits import MAX_TABLE_BYTES, require_at_most
from .links import Links
from .paths import is_litter
from .records import Picture


class Bucket:
    def __init__(self, path: BucketPath, links: Links, scratch: Path) -> None:
        self.shown = path
        self._links, self._scratch = links, scratch

    def path(self, name: str) -> str:
        """Always in this bucket: a table there cannot name a file on this machine."""
        key = posixpath.normpath(f"/{self.shown.prefix}{name}").lstrip("/")
        return str(BucketPath(self.shown.bucket, key))

    def has_folder(self, name: str) -> bool:
        return not name or (self.shown / name).is_dir()

    def files(self, folder: str = "") -> list[str]:
        """All files at or below `folder`, but none in a store."""
        found = (self.shown / folder if folder else self.shown).objects()
        names = [each.path.key.removeprefix(self.shown.prefix) for each in found]
        stores = {name.partition("memes.lance/")[0] for name in names if "memes.lance/" in name}
        inside = tuple(stores)
        return [n for n in names if not (n.startswith(inside) or any(map(is_litter, n.split("/"))))]

    def top_files(self) -> list[str]:
        names = (found.path.name for found in self.shown.objects(Delimiter="/"))
        return [name for name in names if not is_litter(name)]

    def size(self, name: str) -> int:
        found = (self.shown / name).stat()
        return found.size if found else 0

    def open(self, name: str) -> IO[bytes]:
        """A copy with no name, since the readers of Parquet and zips jump about."""
        if not name.lower().endswith((".parquet", ".zip")):
            require_at_most(str(self.shown / name), self.size(name), MAX_TABLE_BYTES, "bytes")
        self._scratch.mkdir(parents=True, exist_ok=True)
        file = tempfile.TemporaryFile(dir=self._scratch)  # noqa: SIM115
        (self.shown / name).download(file)
        file.seek(0)
        return file

    def pictures(self, names: Sequence[str]) -> list[Picture | None]:
        """None where there is no such file."""
        paths = list(map(self.path, names))
        return [
            found
            if isinstance(found, Picture)
            else (Picture(path) if str(found).startswith((PASSING, TOO_LARGE)) else None)
            for path, found in zip(paths, self._links.pictures(paths), strict=True)
        ]
