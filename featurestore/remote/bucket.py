"""A name in an S3 bucket, with those calls of `pathlib.Path` that mean the same there."""

import io
import posixpath
import re
import shutil
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from fnmatch import fnmatchcase
from pathlib import Path
from typing import IO, Any, NamedTuple

from ..errors import HmfsError
from .s3 import ATTEMPTS, THREADS, Changed, Unsupported, calling, unreachable

GUARDS: "dict[Callable[[], None], BucketPath]" = {}
"""Checks that must pass before anything under a folder is changed: the leases that we hold."""


class Object(NamedTuple):
    path: "BucketPath"
    size: int
    etag: str
    age: timedelta
    """By the server's clock alone."""


def in_bucket(path: object) -> bool:
    return str(path)[:5].lower() == "s3://"


def concurrently[T, R](work: Callable[[T], R], items: Iterable[T]) -> list[R]:
    pool = ThreadPoolExecutor(THREADS)
    try:
        return list(pool.map(work, items))
    finally:
        pool.shutdown(cancel_futures=True)


@dataclass(frozen=True, order=True)
class BucketPath:
    bucket: str
    key: str = ""

    @classmethod
    def parse(cls, address: str) -> "BucketPath":
        """Keys are literal, as in the AWS tools: `%20` and `?` are characters like any other."""
        bucket, _, key = address[len("s3://") :].partition("/")
        if not re.fullmatch(r"[A-Za-z0-9][\w.-]*", bucket, re.ASCII):
            # Not quoted, since some tools take keys in this place.
            raise HmfsError(
                "an s3:// address has no valid bucket name. Give s3://BUCKET/PREFIX, and put "
                "credentials and the server in the AWS variables or files."
            )
        return cls(bucket, key.rstrip("/"))

    def __str__(self) -> str:
        return f"s3://{self.bucket}/{self.key}".removesuffix("/")

    def __truediv__(self, name: str) -> "BucketPath":
        return BucketPath(self.bucket, self.prefix + name)

    @property
    def prefix(self) -> str:
        """How the keys under this folder start."""
        return f"{self.key}/" if self.key else ""

    @property
    def name(self) -> str:
        return posixpath.basename(self.key)

    @property
    def stem(self) -> str:
        return posixpath.splitext(self.name)[0]

    @property
    def suffix(self) -> str:
        return posixpath.splitext(self.name)[1]

    @property
    def parent(self) -> "BucketPath":
        return BucketPath(self.bucket, posixpath.dirname(self.key))

    def is_relative_to(self, folder: "BucketPath") -> bool:
        return self.bucket == folder.bucket and self.prefix.startswith(folder.prefix)

    def exists(self) -> bool:
        # By listing first, which says what is wrong where a HEAD gives a bare 403 or 404.
        return self.is_dir() or self.is_file()

    def is_file(self) -> bool:
        return bool(self.key) and self.stat() is not None

    def is_dir(self) -> bool:
        return next(self.pages(MaxKeys=1)).get("KeyCount", 0) > 0

    def stat(self) -> Object | None:
        with suppress(FileNotFoundError):
            found = self._call("head_object")
            age = _date(found) - found["LastModified"]
            return Object(self, found["ContentLength"], found["ETag"], age)
        return None

    def pages(self, **options: Any) -> Iterator[dict[str, Any]]:
        """What S3 answers when asked to list this folder."""
        options = {"Bucket": self.bucket, "Prefix": self.prefix} | options
        while True:
            with calling(str(self)) as client:
                page = client.list_objects_v2(**options)
            yield page
            if not page.get("IsTruncated"):
                return
            options["ContinuationToken"] = page["NextContinuationToken"]

    def objects(self, **options: Any) -> Iterator[Object]:
        """The files at any depth under this folder, in the order of their keys."""
        for page in self.pages(**options):
            now = _date(page)
            for item in page.get("Contents", ()):
                if not item["Key"].endswith("/"):  # What some tools leave to stand for a folder.
                    path = BucketPath(self.bucket, item["Key"])
                    yield Object(path, item["Size"], item["ETag"], now - item["LastModified"])

    def glob(self, pattern: str) -> Iterator["BucketPath"]:
        first, _, rest = pattern.partition("/")
        if rest and not re.search(r"[*?[]", first):
            yield from (self / first).glob(rest)
            return
        wanted, seen = pattern.split("/"), set()
        for found in self.objects():
            parts = found.path.key.removeprefix(self.prefix).split("/")[: len(wanted)]
            matches = len(parts) == len(wanted) and all(map(fnmatchcase, parts, wanted))
            if matches and (name := "/".join(parts)) not in seen:
                seen.add(name)
                yield self / name

    def read_bytes(self) -> bytes:
        self.download(data := io.BytesIO())
        return data.getvalue()

    def download(
        self, file: IO[bytes], check_size: Callable[[int], None] | None = None, **conditions: str
    ) -> str:
        """Fills the file, and returns the ETag."""
        from botocore.exceptions import BotoCoreError
        from urllib3.exceptions import HTTPError

        for _ in range(ATTEMPTS):  # botocore tries a request again, but not a body that breaks off.
            found = self._call("get_object", **conditions)
            with closing(found["Body"]) as body, suppress(BotoCoreError, HTTPError):
                if check_size:
                    check_size(found["ContentLength"])
                file.truncate(file.seek(0))
                shutil.copyfileobj(body, file, 2**20)
                return found["ETag"]
        raise unreachable(str(self), "keeps breaking off")

    def write_bytes(self, data: bytes | IO[bytes], **conditions: str) -> str:
        """Readers see all of it or none. Returns its ETag."""
        self.require_leases()
        return self._call("put_object", Body=data, **conditions)["ETag"]

    def upload(self, file: Path) -> None:
        with file.open("rb") as data:
            self.write_bytes(data)

    def touch(self) -> None:
        self.write_bytes(b"")

    def mkdir(self, parents: bool = False, exist_ok: bool = False) -> None:
        """A folder is there as long as it has a file."""

    def unlink(self, missing_ok: bool = False) -> None:
        self.require_leases()
        with suppress(FileNotFoundError):
            self._call("delete_object")

    def remove_tree(self) -> None:
        concurrently(BucketPath.unlink, [found.path for found in self.objects()])

    def purge(self) -> None:
        """Removes what S3 keeps out of sight: uploads that were cut short, and old versions."""
        scope = {"Bucket": self.bucket, "Prefix": self.prefix}
        with suppress(Unsupported), calling(str(self)) as client:
            for page in client.get_paginator("list_multipart_uploads").paginate(**scope):
                for upload in page.get("Uploads", ()):
                    self.require_leases()
                    path = BucketPath(self.bucket, upload["Key"])
                    path._call("abort_multipart_upload", UploadId=upload["UploadId"])
        with suppress(Unsupported), calling(str(self)) as client:
            pages = list(client.get_paginator("list_object_versions").paginate(**scope))
            # Markers go last: without its marker, a deleted file's old version would be back.
            old = [v for page in pages for v in page.get("Versions", ()) if not v["IsLatest"]]
            for versions in (old, [m for page in pages for m in page.get("DeleteMarkers", ())]):
                concurrently(self._remove_version, versions)

    def require_conditional_writes(self) -> None:
        """Tries to write over this file where there must be none, which is how Lance commits."""
        with suppress(Changed):
            with suppress(Unsupported):
                self.write_bytes(self.read_bytes(), IfNoneMatch="*")
            self.unlink()
            raise HmfsError(
                f"the S3 server of {self.parent} has no conditional writes, so two jobs could "
                "undo each other's commits. Upgrade it, or give --store a folder."
            )

    def require_leases(self) -> None:
        for confirm, folder in list(GUARDS.items()):
            if self.is_relative_to(folder) and not self.is_relative_to(folder / "locks"):
                confirm()

    def _remove_version(self, version: dict[str, Any]) -> None:
        path = BucketPath(self.bucket, version["Key"])
        with suppress(FileNotFoundError):
            path._call("delete_object", VersionId=version["VersionId"])

    def _call(self, operation: str, **options: Any) -> Any:
        with calling(str(self)) as client:
            return getattr(client, operation)(Bucket=self.bucket, Key=self.key, **options)


def _date(response: dict[str, Any]) -> datetime:
    from email.utils import parsedate_to_datetime

    return parsedate_to_datetime(response["ResponseMetadata"]["HTTPHeaders"]["date"])
