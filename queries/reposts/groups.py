"""Memes numbered by repost, by picture, and by group.

A *repost* is the same meme again. Memes that show one picture with other captions use one
*template*. A *group* holds memes that share a picture or a caption, so reposts and templates.
Folds and held-out splits never cut through a group.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ...featurestore import Progress, no_progress
from .identities import Identities, read_identities

if TYPE_CHECKING:
    from .kinship import Links

__all__ = ["Identities", "Kin", "find_groups", "occurs_in", "read_identities"]


class Kin:
    """Each property has a number for each meme, from 0. Memes with one number belong together."""

    def __init__(
        self, memes: Identities, progress: Progress = no_progress, among: int | None = None
    ) -> None:
        from .kinship import find_links

        self._links: Links = find_links(memes, progress, among)
        sets = _Sets(np.arange(len(memes)))
        sets.join(self._links.reposts)
        # A copy with no caption joins one meme, or it would make a repost of a whole template.
        taken = set()
        for bare, captioned in sets.roots()[self._links.uncaptioned].T.tolist():
            if bare not in taken:
                taken.add(bare)
                sets.link(bare, captioned)
        self._roots = sets.roots()

    @property
    def reposts(self) -> np.ndarray:
        return _from_zero(self._roots)

    @property
    def pictures(self) -> np.ndarray:
        sets = _Sets(self._roots)
        sets.join(self._links.pictures)
        return _from_zero(sets.roots())

    @property
    def groups(self) -> np.ndarray:
        """Only reposts are joined past a tenth of the memes.

        A chain of shared captions and templates would otherwise swallow the set, and leave
        nothing to make folds of.
        """
        sets = _Sets(self._roots)
        for pairs in (self._links.pictures, self._links.captions):
            sets.join(pairs, limit=max(10, len(self._roots) // 10))
        return _from_zero(sets.roots())


def find_groups(memes: Identities) -> np.ndarray:
    return Kin(memes).groups


def occurs_in(memes: Identities, reference: Identities) -> np.ndarray:
    """For each of `memes`, whether it is a repost of one in `reference`."""
    reposts = Kin(memes + reference, among=len(memes)).reposts
    return np.isin(reposts[: len(memes)], reposts[len(memes) :])


class _Sets:
    """Union-find, in which a set's root is its first meme."""

    def __init__(self, roots: np.ndarray) -> None:
        self._parent = roots.tolist()
        self._size = np.bincount(roots, minlength=len(roots)).tolist()

    def join(self, pairs: np.ndarray, limit: float = np.inf) -> None:
        for one, other in zip(*pairs.tolist(), strict=True):
            self.link(one, other, limit)

    def link(self, one: int, other: int, limit: float = np.inf) -> None:
        one, other = sorted((self._root(one), self._root(other)))
        if one != other and self._size[one] + self._size[other] <= limit:
            self._parent[other] = one
            self._size[one] += self._size[other]

    def roots(self) -> np.ndarray:
        roots = np.array(self._parent, np.int64)
        while (roots != roots[roots]).any():
            roots = roots[roots]
        return roots

    def _root(self, meme: int) -> int:
        parent = self._parent
        while parent[meme] != meme:
            parent[meme] = meme = parent[parent[meme]]
        return meme


def _from_zero(roots: np.ndarray) -> np.ndarray:
    return np.unique(roots, return_inverse=True)[1]
