"""Which pairs of memes show one picture, and which of those are one meme. The only definition."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...featurestore import Progress, no_progress
from .identities import Identities
from .likeness import SAME_PICTURE, SAME_PIXELS, likeness
from .lookalikes import lookalikes

_READ_AT_ONCE, _COMPARED_AT_ONCE = 2048, 64


@dataclass(frozen=True)
class Links:
    """Pairs of memes, in two rows. Not every pair is listed: follow them to find the rest."""

    reposts: np.ndarray
    uncaptioned: np.ndarray
    """A meme with no caption, and one with a caption that has the same pixels."""
    pictures: np.ndarray
    """The same picture, whatever the captions."""
    captions: np.ndarray
    """The same caption, whatever the pictures."""


def find_links(
    memes: Identities, progress: Progress = no_progress, among: int | None = None
) -> Links:
    """With `among`, pictures are compared only where one is of the first `among` memes."""
    files = _numbered(memes.files)
    captions = _numbered([caption.replace(" ", "") or None for caption in memes.captions])
    known = (files >= 0) | (captions >= 0)
    copies = _chained(np.where(known, (files + 1) * (len(memes) + 1) + captions + 1, -1))
    distinct = np.ones(len(memes), bool)
    distinct[copies[1]] = False

    # A file's first meme stands for it, so a picture that is used 50,000 times is compared once.
    firsts = _firsts(np.where(memes.pictured, files, -1))
    alike = firsts[lookalikes(lambda some: memes.thumbnails(firsts[some]), len(firsts))]
    one_file = _chained(np.where(distinct, files, -1))
    one_caption = _chained(np.where(distinct & memes.pictured, captions, -1))
    pairs = _distinct(np.hstack([one_file, one_caption, alike]), len(memes))
    pairs = pairs if among is None else pairs[:, pairs[0] < among]
    same_file = files[pairs[0]] == files[pairs[1]]
    grades = np.full(len(same_file), SAME_PIXELS)
    grades[~same_file] = _compare(memes, pairs[:, ~same_file], progress)
    pairs, same_file, grades = (
        each[..., grades >= SAME_PICTURE] for each in (pairs, same_file, grades)
    )

    ones, others = captions[pairs]
    same_pixels, captioned = grades == SAME_PIXELS, (ones >= 0) & (others >= 0)
    reposts = (ones == others) & (captioned | same_pixels)
    for pair in np.flatnonzero(captioned & ~reposts):
        # Two files of one meme are often read differently. One file is not: its captions differ.
        misread = same_pixels[pair] and not same_file[pair]
        reposts[pair] = _one_caption(*(memes.captions[m] for m in pairs[:, pair]), misread=misread)
    uncaptioned = same_pixels & ((ones < 0) != (others < 0))
    return Links(
        reposts=np.hstack([copies, pairs[:, reposts], _only_words(files, captions)]),
        uncaptioned=np.where(ones < 0, pairs, pairs[::-1])[:, uncaptioned],
        pictures=pairs[:, np.lexsort([pairs[1], -grades, ~same_file])],
        captions=_chained(captions, to_first=False),
    )


def _one_caption(one: str, other: str, *, misread: bool) -> bool:
    """By runs of three letters: most are shared or, unless `misread`, all but a watermark's."""
    few, many = sorted((_runs(one), _runs(other)), key=len)
    shared = len(few & many)
    if misread:
        return shared >= 0.6 * len(few)
    return shared >= max(0.95 * len(few), 0.75 * len(many))


def _runs(caption: str) -> set[str]:
    letters = caption.replace(" ", "")
    return {letters[start : start + 3] for start in range(max(1, len(letters) - 2))}


def _compare(memes: Identities, pairs: np.ndarray, progress: Progress) -> np.ndarray:
    grades = np.empty(pairs.shape[1], np.int64)
    for start in range(0, len(grades), _READ_AT_ONCE):
        some = pairs[:, start : start + _READ_AT_ONCE]
        needed, places = np.unique(some, return_inverse=True)
        ones, others = memes.thumbnails(needed)[places.reshape(some.shape)]
        for at in range(0, len(ones), _COMPARED_AT_ONCE):
            batch = slice(at, at + _COMPARED_AT_ONCE)
            grades[start:][: len(ones)][batch] = likeness(ones[batch], others[batch])
        if len(grades) > _READ_AT_ONCE:
            progress("comparing pictures", start + len(ones), len(grades))
    return grades


def _only_words(files: np.ndarray, captions: np.ndarray) -> np.ndarray:
    """Links each caption that has no image to the first meme that has both."""
    holders = _firsts(np.where(files >= 0, captions, -1))
    holder = np.full(len(captions) + 1, -1)
    holder[captions[holders]] = holders
    bare = np.flatnonzero((files < 0) & (holder[captions] >= 0))
    return np.stack([holder[captions[bare]], bare])


def _numbered(keys: list[str | None]) -> np.ndarray:
    """A number for each distinct key, and -1 for None."""
    numbers = pa.array(keys, pa.large_string()).dictionary_encode().indices
    return np.array(pc.fill_null(numbers, -1), np.int64)


def _firsts(keys: np.ndarray) -> np.ndarray:
    found, places = np.unique(keys, return_index=True)
    return np.sort(places[found >= 0])


def _chained(keys: np.ndarray, *, to_first: bool = True) -> np.ndarray:
    """Links each meme to the one before it with the same key, and to the first of them."""
    order = np.argsort(keys, kind="stable")
    ordered = keys[order]
    later = np.flatnonzero((ordered[1:] == ordered[:-1]) & (ordered[1:] >= 0)) + 1
    earlier = [later - 1, *([np.searchsorted(ordered, ordered[later])] if to_first else [])]
    return np.hstack([order[np.stack([each, later])] for each in earlier])


def _distinct(pairs: np.ndarray, count: int) -> np.ndarray:
    low, high = np.sort(pairs, axis=0)
    return np.stack(np.divmod(np.unique(low * count + high), max(count, 1)))
