"""Which stored meme a row is about, and whether a file is about the store's memes at all."""

import re
from collections import defaultdict
from collections.abc import Iterator

from ..columns import FILES, IMAGE_HASH, STAMP
from ..errors import HmfsError
from ..snapshot import Snapshot
from .paths import PathIndex, is_absolute, is_image, stem
from .records import Batch, Row

Match = tuple[Row, int | None]
"""A row, and its meme's position, or None for a new meme."""


class Memes:
    """The store's memes as lists, which an ingest edits one file after another."""

    def __init__(self, snapshot: Snapshot) -> None:
        columns = snapshot.memes(["id", "image", IMAGE_HASH, STAMP, "text", "split", FILES])
        lists = columns.to_pydict().values()
        self.id, self.image, self.hash, self.stamp, self.text, self.split, self.files = lists
        self.position = {meme: at for at, meme in enumerate(self.id)}
        self._paths: PathIndex[int] = PathIndex()
        self._captions: dict[str, list[int]] = defaultdict(list)
        self._paths_indexed = self._captions_indexed = 0

    def find_or_add(self, meme: str) -> int:
        if (at := self.position.setdefault(meme, len(self.id))) == len(self.id):
            self.id.append(meme)
            for column in (self.image, self.hash, self.stamp, self.text, self.split, self.files):
                column.append(None)
        return at

    def named(self, name: str, prefix: str) -> list[int]:
        """The memes whose id or image the name could mean."""
        for at in range(self._paths_indexed, len(self.id)):
            if self.id[at].startswith(prefix):
                self._paths.add(self.id[at].removeprefix(prefix), at)
                if self.image[at]:
                    self._paths.add(self.image[at], at)
        self._paths_indexed = len(self.id)
        return self._paths.find(name)

    def captioned(self, text: str, prefix: str) -> list[int]:
        for at in range(self._captions_indexed, len(self.id)):
            if self.id[at].startswith(prefix):
                self._captions[self.text[at]].append(at)
        self._captions_indexed = len(self.id)
        return self._captions.get(text, [])


def match(memes: Memes, batch: Batch, prefix: str) -> list[Match]:
    """By id, else by path or file name. A row that can be neither matched nor added is rejected."""
    matches = list(_matches(memes, batch, prefix))
    if batch.images_missing and not any(at is not None and memes.image[at] for _, at in matches):
        example = next(row.reference for row in batch.rows if row.reference)
        fetch = "Links are not fetched: download them, and pass" if "://" in example else "Pass"
        raise HmfsError(
            f"none of the images that {batch.name} names was found, such as {example!r}. {fetch} "
            "their folder with --images DIR, or read only the captions with --map image="
        )
    kept = []
    for row, at in matches:
        if at is None and batch.images_missing:
            batch.reject(row, f"no meme and no file is named {row.reference or row.id!r}")
        elif at is None and not (row.picture or row.text):
            batch.reject(row, f"no image and no caption, and no stored meme is {row.id!r}")
        else:
            if batch.images_missing or (at is not None and _keeps_its_image(memes, at, row, batch)):
                row.picture = None
            kept.append((row, at))
    return kept


def _matches(memes: Memes, batch: Batch, prefix: str) -> Iterator[Match]:
    by_id = [memes.position.get(prefix + row.id) for row in batch.rows]
    claimed = set(by_id)
    for row, at in zip(batch.rows, by_id, strict=True):
        if at is None and memes.id:
            found = [at for at in _candidates(memes, row, prefix) if at not in claimed]
            if len(found) > 1:
                found = [at for at in found if row.text and memes.text[at] == row.text] or found
            if len(found) > 1:
                ids = " or ".join(repr(memes.id[at]) for at in found[:2])
                batch.reject(row, f"it could be {ids}; give its id or its whole path")
                continue
            claimed.add(at := found[0] if found else None)
        yield row, at


def _candidates(memes: Memes, row: Row, prefix: str) -> list[int]:
    if not (row.has_own_id or row.reference or row.picture):
        return memes.captioned(row.text or "", prefix)
    picture = row.picture if row.picture and row.picture.hash else None

    def could_be(at: int) -> bool:
        same_image = picture and (picture.hash == memes.hash[at] or picture.path == memes.image[at])
        if picture and memes.hash[at] and not same_image:
            return False
        if not (row.has_own_id and (picture or row.text)) or is_image(memes.id[at]):
            return True
        # Both have ids of their own, so they are one meme only if a spreadsheet dropped zeros.
        same_id = memes.id[at].removeprefix(prefix).lstrip("0") == row.id.lstrip("0")
        return same_id and bool(same_image or row.text == memes.text[at])

    return list(filter(could_be, memes.named(row.reference or row.id, prefix)))


def _keeps_its_image(memes: Memes, at: int, row: Row, batch: Batch) -> bool:
    """A stored image gives way neither to a guess nor to its own name in the wrong folder."""
    if not (row.picture and memes.image[at]) or (row.picture.hash and not batch.images_guessed):
        return False
    same_name = stem(row.picture.path) == stem(memes.image[at])
    if row.picture.hash is None:
        return bool(memes.hash[at]) and (same_name or not is_absolute(memes.image[at]))
    return not same_name and row.picture.hash != memes.hash[at]


def require_related(memes: Memes, batch: Batch, matches: list[Match]) -> None:
    """Refuses a file in which most of the ids that the store has are other memes."""
    doubts = [(row, at, _doubt(memes, at, row, batch)) for row, at in matches if at is not None]
    strangers = [(row, at) for row, at, doubt in doubts if doubt]
    new = len(matches) - len(doubts)
    # One or two rewritten captions are edits, unless they come with a crowd of new memes.
    certain = any(doubt > 1 for *_, doubt in doubts) or len(strangers) > 2 or new > 2 * len(doubts)
    if 2 * len(strangers) > len(doubts) and certain:
        row, at = strangers[0]
        raise HmfsError(
            f"{batch.name} looks like another data set: {len(strangers):,} of its ids, such as "
            f"{memes.id[at]!r} (line {row.line}), already belong to other memes. Keep both with "
            "--prefix NAME, or use another store. If they are corrections, pass --overwrite."
        )


def _doubt(memes: Memes, at: int, row: Row, batch: Batch) -> int:
    """0 if the row is the meme or an edit of it; 1 if it may be another meme; 2 if it is."""
    picture, old_text = row.picture, memes.text[at]
    if (picture and picture.hash and picture.hash == memes.hash[at]) or (
        row.text and row.text == old_text
    ):
        return 0
    other_text = bool(row.text and old_text)
    if picture and picture.hash and memes.hash[at] and picture.path != memes.image[at]:
        return 2 if other_text or not row.has_own_id else 1
    if batch.images_missing and row.reference and is_absolute(memes.image[at] or ""):
        return int(stem(row.reference) != stem(memes.image[at]))
    if picture and picture.hash and memes.hash[at] and not other_text:
        return 0  # The file was replaced where it lay.
    return int(other_text and not _alike(row.text or "", old_text))


def _alike(one: str, other: str) -> bool:
    a, b = (set(re.findall(r"\w+", text.casefold())) for text in (one, other))
    return len(a & b) >= 0.6 * len(a | b)
