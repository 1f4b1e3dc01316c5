"""Which memes are reposts of one another, and which share a template.

A *repost* is the same meme again: the same image file, or a like picture with a like caption, or,
where there is no picture, the same caption. A *group* holds memes that share a picture or a
caption, so reposts and templates. Folds and held-out splits never cut through a group.
"""

import re
import unicodedata
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ..featurestore import Progress, StoreLike, no_progress
from ..featurestore.columns import IMAGE_HASH

REPOST_BITS = 6
TEMPLATE_BITS = 10


@dataclass(frozen=True)
class Identities:
    """What memes are recognised by. None, or "" for a caption, where a meme has no such thing."""

    files: list[str | None]
    pictures: list[int | None]
    captions: list[str]

    def __len__(self) -> int:
        return len(self.captions)

    def __add__(self, other: "Identities") -> "Identities":
        return Identities(
            self.files + other.files, self.pictures + other.pictures, self.captions + other.captions
        )


def read_identities(
    store: StoreLike, ids: Sequence[str], progress: Progress = no_progress
) -> Identities:
    """The identities of `ids`, in that order. An id that the store lacks matches nothing."""
    from ..encoders import hash_images
    from .database import Database

    phash = hash_images(store, progress)
    columns = ["id", IMAGE_HASH, "text", *([phash.column] if phash else [])]
    table = Database(store).select(columns)
    position = {id: row for row, id in enumerate(table["id"].to_pylist())}
    import pyarrow as pa

    rows = table.take(pa.array([position.get(id) for id in ids], pa.int64()))
    return Identities(
        files=rows[IMAGE_HASH].to_pylist(),
        pictures=rows[phash.column].to_pylist() if phash else [None] * len(ids),
        captions=[plain_caption(text) for text in rows["text"].to_pylist()],
    )


def plain_caption(text: str | None) -> str:
    """A caption without the case, spacing and punctuation that retyping changes."""
    return " ".join(re.findall(r"\w+", unicodedata.normalize("NFKC", text or "").casefold()))


def find_groups(memes: Identities) -> np.ndarray:
    """A group number for each meme.

    Links are followed strongest first, and never past a tenth of the memes: a chain of shared
    captions and templates would otherwise swallow the set, and leave nothing to make folds of.
    Only exact copies are joined whatever the size.
    """
    parent, size = list(range(len(memes))), [1] * len(memes)

    def root(meme: int) -> int:
        while parent[meme] != meme:
            parent[meme] = meme = parent[parent[meme]]
        return meme

    def join(links: Iterable[tuple[int, int]], limit: int) -> None:
        for one, other in links:
            one, other = root(one), root(other)
            if one != other and size[one] + size[other] <= limit:
                parent[other] = one
                size[one] += size[other]

    copies = [key if any(key) else None for key in zip(memes.files, memes.captions, strict=True)]
    join(_equal(copies), len(memes))
    limit = max(10, len(memes) // 10)
    for keys in (memes.files, memes.pictures, memes.captions):
        join(_equal(keys), limit)
    join(_alike(memes.pictures, TEMPLATE_BITS), limit)
    return np.unique([root(meme) for meme in range(len(memes))], return_inverse=True)[1]


def occurs_in(memes: Identities, reference: Identities) -> np.ndarray:
    """For each of `memes`, whether it is a repost of one in `reference`."""
    raise NotImplementedError
