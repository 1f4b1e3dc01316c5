"""Telling edits of the stored memes from another data set that has the same ids."""

import re
from enum import Enum
from pathlib import Path

from ..errors import HmfsError
from ..remote.addresses import is_address
from .matching import Match
from .paths import is_absolute, stem
from .records import Batch, Row
from .roster import Memes

_MANY = 10


class _Likeness(Enum):
    SAME = "the meme, or an edit of it"
    DOUBTFUL = "the one thing that can be compared differs"
    OTHER = "another image in another place, and no caption in common"


def require_related(memes: Memes, batch: Batch, matches: list[Match]) -> None:
    known = [(row, at, _likeness(memes, at, row, batch)) for row, at in matches if at is not None]
    strangers = [(row, at) for row, at, likeness in known if likeness is not _Likeness.SAME]
    others = [(row, at) for row, at, likeness in known if likeness is _Likeness.OTHER]
    # One or two rewritten captions are edits, unless they come with a crowd of new memes.
    telling = others or len(strangers) > 2 or len(matches) > 3 * len(known)
    if (
        (telling and 2 * len(strangers) > len(known))
        or len(others) >= _MANY
        or any(not row.has_own_id and _exists(memes.image[at]) for row, at in others)
    ):
        _, at = (others or strangers)[0]
        raise HmfsError(
            f"{batch.name} looks like another data set: {len(strangers):,} of its ids, such as "
            f"{memes.id[at]!r}, already belong to other memes. Keep both with --prefix NAME, or "
            "use another store. If these are corrections, pass --overwrite."
        )


def _exists(image: str) -> bool:
    return is_address(image) or (is_absolute(image) and Path(image).exists())


def _likeness(memes: Memes, at: int, row: Row, batch: Batch) -> _Likeness:
    image, text = memes.image[at], memes.text[at]
    hashed = row.picture and memes.hash[at] and row.picture.hash
    if (hashed and hashed == memes.hash[at]) or (text and text == row.text):
        return _Likeness.SAME
    if hashed and row.picture and row.picture.path != image:
        sure = (row.text and text) or not row.has_own_id
        return _Likeness.OTHER if sure else _Likeness.DOUBTFUL
    if row.text and text:
        return _Likeness.SAME if _alike(row.text, text) else _Likeness.DOUBTFUL
    # A sheet may number its rows in its own way, while its file names tell who is who.
    named = batch.images_missing and row.reference and is_absolute(image or "")
    return _Likeness.OTHER if named and stem(row.reference or "") != stem(image) else _Likeness.SAME


def _alike(one: str, other: str) -> bool:
    a, b = (set(re.findall(r"\w+", text.casefold())) for text in (one, other))
    return len(a & b) >= 0.6 * len(a | b)
