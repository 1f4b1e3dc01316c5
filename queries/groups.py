"""Which memes are reposts of one another, and which share a template.

A *repost* is the same meme again: the same image file, or a like picture with a like caption, or,
where there is no picture, the same caption. A *group* holds memes that share a picture or a
caption, so reposts and templates. Folds and held-out splits never cut through a group.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
import pyarrow as pa

from ..featurestore import Progress, StoreLike, no_progress
from ..featurestore.columns import IMAGE_HASH

REPOST_BITS = 6
TEMPLATE_BITS = 12
_SORTS, _WINDOW = 64, 12
_CAPTIONS_COMPARED = 200
# Listed, since "not a word character" would take emoji and the vowels of Indic scripts too.
_PUNCTUATION = re.compile(r"[!-/:-@\[-`{-~\xa1-\xbf\u2000-\u206f\u3001-\u3011]")


@dataclass(frozen=True)
class Identities:
    """What memes are recognised by. None, or "" for a caption, where a meme has no such thing."""

    files: list[str | None]
    pictures: list[int | None]
    captions: list[str]

    def __len__(self) -> int:
        return len(self.captions)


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
    rows = table.take(pa.array([position.get(id) for id in ids], pa.int64()))
    return Identities(
        files=rows[IMAGE_HASH].to_pylist(),
        pictures=rows[phash.column].to_pylist() if phash else [None] * len(ids),
        captions=[plain_caption(text) for text in rows["text"].to_pylist()],
    )


def plain_caption(text: str | None) -> str:
    """A caption without the case, spacing and punctuation that retyping changes."""
    folded = unicodedata.normalize("NFKC", text or "").casefold()
    return " ".join(_PUNCTUATION.sub(" ", folded).split())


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
    files = set(reference.files) - {None}
    captions: dict[int | None, dict[str, None]] = defaultdict(dict)
    for picture, caption in zip(reference.pictures, reference.captions, strict=True):
        captions[picture][caption] = None
    pictures = memes.pictures + reference.pictures
    near: dict[int | None, list[int | None]] = defaultdict(list)
    for one, other in _alike(pictures, REPOST_BITS):
        near[pictures[one]].append(pictures[other])
        near[pictures[other]].append(pictures[one])
    every_caption = set(reference.captions) - {""}

    def is_repost(file: str | None, picture: int | None, caption: str) -> bool:
        if file in files:
            return True
        if picture is None:
            return caption in every_caption
        return any(_has_like(captions[like], caption) for like in (picture, *near[picture]))

    found = map(is_repost, memes.files, memes.pictures, memes.captions)
    return np.fromiter(found, bool, len(memes))


def _has_like(captions: dict[str, None], caption: str) -> bool:
    """Whether one of `captions` shares most of its words with `caption`, as two OCR passes do."""
    words = set(caption.split())
    others = (set(other.split()) for other in islice(captions, _CAPTIONS_COMPARED))
    return caption in captions or any(len(words & o) > 0.7 * len(words | o) for o in others)


def _equal(keys: Sequence[Hashable]) -> Iterator[tuple[int, int]]:
    """Links each meme to the one before it with the same key."""
    last: dict[Hashable, int] = {}
    for meme, key in enumerate(keys):
        if key is not None and key != "":
            if key in last:
                yield last[key], meme
            last[key] = meme


def _alike(pictures: Sequence[int | None], bits: int) -> Iterator[tuple[int, int]]:
    """Links distinct hashes at most `bits` apart, closest first, each by one meme that has it.

    Comparing all pairs is quadratic. Sorted with their bits shuffled, close hashes often land side
    by side, so many such sorts, each comparing only neighbours, find nearly every pair.
    """
    holder = {picture: meme for meme, picture in enumerate(pictures) if picture is not None}
    hashes, memes = np.array(list(holder), np.uint64), list(holder.values())
    if len(hashes) < 2:
        return
    unpacked = np.unpackbits(hashes.view(np.uint8).reshape(-1, 8), axis=1)
    random, found = np.random.default_rng(0), []
    for _ in range(_SORTS):
        keys = np.packbits(unpacked.take(random.permutation(64), axis=1)).view(np.uint64)
        order = np.argsort(keys)
        keys = keys[order]
        for gap in range(1, _WINDOW + 1):
            close = np.flatnonzero(np.bitwise_count(keys[gap:] ^ keys[:-gap]) <= bits)
            found.append(np.sort([order[close], order[close + gap]], axis=0))
    low, high = np.concatenate(found, axis=1)
    low, high = np.divmod(np.unique(low * len(hashes) + high), len(hashes))
    for pair in np.argsort(np.bitwise_count(hashes[low] ^ hashes[high]), kind="stable"):
        yield memes[low[pair]], memes[high[pair]]
