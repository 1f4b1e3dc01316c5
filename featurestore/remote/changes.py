"""Hashing images at addresses, without downloading those that have not changed."""

import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress

from ..errors import BadImage, NotAllowed, NotReached
from ..fingerprints import Fingerprint
from ..progress import Progress
from .bucket import BucketPath, concurrently, in_bucket
from .fetching import Fetcher, Remote
from .s3 import Denied

_AT_A_TIME = 2048
_WORTH_A_LISTING = 20
"""A page of a listing costs about as much as asking after this many objects."""
_ABSENT = "absent"


def fingerprint_remote(
    images: Sequence[Remote],
    known: Sequence[Fingerprint | None],
    fetcher: Fetcher,
    download: Callable[[Remote], Fingerprint],
    progress: Progress,
    *,
    doubting: bool,
) -> list[Fingerprint | BadImage]:
    """If a server cannot say whether an image has changed, only a `doubting` call downloads it."""
    listed = _listed(images)

    def is_unchanged(image: Remote, version: str) -> bool:
        if image in listed:
            return listed[image] == version
        try:
            with fetcher.watching(image):
                now = version and image.version()
        except (NotReached, NotAllowed):
            raise
        except BadImage:  # Some servers refuse HEAD.
            now = ""
        return now == version if now else not doubting

    def look(at: int) -> Fingerprint | BadImage:
        image, old = images[at], known[at]
        try:
            if listed.get(image) == _ABSENT:
                raise BadImage("no such file")
            unchanged = old and is_unchanged(image, old.stamp.partition(":")[2])
            return old if old and unchanged else download(image)
        except BadImage as fault:
            fault.__context__ = None  # Its frames, like ours, may hold a download.
            return fault.with_traceback(None)

    found: list[Fingerprint | BadImage] = []
    for start in range(0, len(images), _AT_A_TIME):
        progress("Fetching images", start, len(images))
        found += concurrently(look, range(start, min(start + _AT_A_TIME, len(images))))
        progress("Fetching images", len(found), len(images))
    return found


def _listed(images: Sequence[Remote]) -> dict[Remote, str]:
    """The ETags of objects that lie close enough together to be listed, a thousand a request."""
    buckets: dict[str, dict[str, Remote]] = defaultdict(dict)
    for image in images:
        if in_bucket(image.address):
            with suppress(BadImage), image.in_s3() as path:
                buckets[path.bucket][path.key] = image
    versions: dict[Remote, str] = {}
    for bucket, wanted in buckets.items():
        with suppress(Denied):  # Some may read a bucket and not list it.
            etags = _etags(BucketPath(bucket), sorted(wanted))
            versions |= {wanted[key]: etag for key, etag in etags.items()}
    return versions


def _etags(bucket: BucketPath, keys: list[str]) -> dict[str, str]:
    etags: dict[str, str] = {}
    if len(keys) < _WORTH_A_LISTING:
        return etags
    wanted = set(keys)
    start = os.path.commonprefix(keys)  # noqa: RUF071 (S3 knows no folders)
    for count, page in enumerate(bucket.pages(Prefix=start), 1):
        etags |= {i["Key"]: i["ETag"] for i in page.get("Contents", ()) if i["Key"] in wanted}
        if not page.get("IsTruncated"):
            return dict.fromkeys(keys, _ABSENT) | etags
        if len(etags) == len(keys) or count * _WORTH_A_LISTING > len(keys):
            break
    return etags
