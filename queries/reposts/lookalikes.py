"""Which pairs of thumbnails are worth lining up: a few for each, however many there are."""

from collections.abc import Iterator

import numpy as np

from ...encoders.thumbnails import SIDE
from ...featurestore.arrays import unit
from .identities import Reader

_LEAF, _TREES = 512, 16
_CLOSE, _FAINT = 0.75, 0.45
_READ_AT_ONCE = 4096


def lookalikes(read: Reader, count: int) -> np.ndarray:
    """Pairs of numbers below `count`, in two rows.

    The whole picture finds a meme's reposts among the other uses of its template. Its middle,
    where captions seldom are, finds those other uses.
    """
    whole, middle = np.empty((count, 102), np.float32), np.empty((count, 66), np.float32)
    for start in range(0, count, _READ_AT_ONCE):
        some = np.arange(start, min(start + _READ_AT_ONCE, count))
        pictures = read(some).astype(np.float32)
        whole[some] = _outline(pictures, 10, 10)
        middle[some] = _outline(pictures[:, SIDE // 5 : -(SIDE // 5)], 4, 16)
    found = [_nearest(whole, 3, hubs=False), _nearest(middle, 1, hubs=True)]
    others, cosines = (np.hstack(part) for part in zip(*found, strict=True))
    ones, places = np.nonzero(cosines > _FAINT)
    pairs, cosines = np.stack([ones, others[ones, places]]), cosines[ones, places]
    # Among many pictures every one has a faint lookalike by chance, so only the best are tried.
    tried = (cosines > _CLOSE).sum() + 2000 + count // 3
    return pairs[:, np.argsort(-cosines, kind="stable")[:tried]]


def _outline(pictures: np.ndarray, down: int, across: int) -> np.ndarray:
    """Unit vectors of the slowest cosine waves, evened out so that no few of them decide."""
    height = pictures.shape[1]
    strengths = _waves(down, height) @ pictures @ _waves(across, SIDE).T
    speeds = np.hypot(np.arange(down)[:, None] * SIDE / height, np.arange(across))
    strengths = (strengths * speeds.astype(np.float32)).reshape(len(pictures), -1)
    # The grey itself counts a little, for pictures that have nothing else.
    grey = pictures.mean(axis=(1, 2)) * (np.pi / 255)
    evened = strengths / np.sqrt(np.abs(strengths) + 100)
    return unit(np.column_stack([evened, 20 * np.cos(grey), 20 * np.sin(grey)]))


def _waves(count: int, length: int) -> np.ndarray:
    angles = np.pi / length * np.arange(count)[:, None] * (np.arange(length) + 0.5)
    return np.cos(angles).astype(np.float32)


def _nearest(vectors: np.ndarray, k: int, *, hubs: bool) -> tuple[np.ndarray, np.ndarray]:
    """Each vector's `k` nearest and their cosines, which are -1 where there are too few.

    With `hubs`, also the first one that is close, which ties a template's many uses together.
    """
    count = len(vectors)
    best, cosines = np.zeros((count, k), np.int64), np.full((count, k), -1, np.float32)
    first = np.arange(count)
    for leaves in _forest(vectors):
        found, scores = np.empty_like(best), np.empty_like(cosines)
        for leaf in leaves:
            members = vectors[leaf]
            for start in range(0, len(leaf), _LEAF):
                rows = leaf[start : start + _LEAF]
                each, block = np.arange(len(rows)), vectors[rows] @ members.T
                if hubs:
                    first[rows] = np.minimum(first[rows], leaf[(block > _CLOSE).argmax(axis=1)])
                block[each, start + each] = -1
                for rank in range(k):
                    top = block.argmax(axis=1)
                    found[rows, rank], scores[rows, rank] = leaf[top], block[each, top]
                    block[each, top] = -1
        for rank in range(k):
            scores[(found == best[:, rank, None]) & (cosines[:, rank, None] > -1)] = -1
        best, cosines = np.hstack([best, found]), np.hstack([cosines, scores])
        kept = np.argsort(-cosines, axis=1, kind="stable")[:, :k]
        best, cosines = np.take_along_axis(best, kept, 1), np.take_along_axis(cosines, kept, 1)
    if hubs:
        return np.c_[best, first], np.c_[cosines, np.where(first < np.arange(count), 1, -1)]
    return best, cosines


def _forest(vectors: np.ndarray) -> Iterator[list[np.ndarray]]:
    """Ways to sort the vectors into small leaves, in one of which close vectors likely meet.

    Each halves them again and again along random directions, so even a crowd is split evenly.
    """
    count, random = len(vectors), np.random.default_rng(0)
    if count <= _LEAF * _TREES:
        yield [np.arange(count)]
        return
    for _ in range(_TREES):
        parts = [np.arange(count)]
        directions = random.standard_normal(((count // _LEAF).bit_length(), vectors.shape[1]))
        for along in directions.astype(np.float32) @ vectors.T:
            parts = [half for part in parts for half in _halves(part, along[part])]
        yield [np.sort(part) for part in parts]


def _halves(part: np.ndarray, along: np.ndarray) -> list[np.ndarray]:
    if len(part) <= _LEAF:
        return [part]
    middle = -(-len(part) // _LEAF) // 2 * _LEAF
    return np.split(part[np.argpartition(along, middle)], [middle])
