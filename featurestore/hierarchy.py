"""Labels that imply other labels: a meme with `Smears` also has `Ad Hominem` and `Ethos`."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np

if TYPE_CHECKING:
    from .snapshot import Snapshot


def plain(name: str) -> str:
    """Without case, accents or what separates words. `C++` is still not `C`, nor `-1` `1`."""
    bare = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", name)).casefold()
    return re.sub(r"""\.$|[\0\s_/,()'"\u2018\u2019]|(?<=\D)[-\u2010-\u2015]""", "", bare) or name


@dataclass(frozen=True)
class Hierarchy:
    """A graph without cycles, less its root. With no nodes, each label stands alone."""

    parents: dict[str, list[str]] = field(default_factory=dict)
    """Of every node. They come branch by branch, and a node is in the branch of its last parent."""

    @classmethod
    def of(cls, snapshot: "Snapshot") -> Self:
        """That of the column `label`."""
        return cls(snapshot.meta.get("hierarchy") or {})

    def __bool__(self) -> bool:
        return bool(self.parents)

    def find(self, name: str) -> str | None:
        """The node that a label names, however that is spelt."""
        return name if name in self.parents else self._spellings.get(plain(name))

    def extended(self, labels: Iterable[str]) -> set[str]:
        """The labels, as the hierarchy spells them, and all their ancestors."""
        return {node for name in labels for node in self._lineages.get(self.find(name), [name])}

    def ordered(self, labels: Iterable[str]) -> list[str]:
        """Parents before children, and then any that the hierarchy lacks."""
        labels = set(labels)
        return [node for node in self.parents if node in labels] + sorted(labels - {*self.parents})

    def edges(self, labels: Sequence[str]) -> list[tuple[int, int]]:
        """The places of each child and parent among `ordered` labels, from the top down."""
        place = {label: index for index, label in enumerate(labels)}
        pairs = ((child, parent) for child in labels for parent in self.parents.get(child, ()))
        return [(place[child], place[parent]) for child, parent in pairs]

    @cached_property
    def inner(self) -> set[str]:
        """The nodes that have children."""
        return {parent for parents in self.parents.values() for parent in parents}

    @cached_property
    def levels(self) -> dict[str, int]:
        """The longest way from the top to each node."""
        edges, count = self.edges(list(self.parents)), len(self.parents)
        return dict(zip(self.parents, levels_of(edges, count).tolist(), strict=True))

    def depth(self, node: str) -> int:
        """How far an outline indents it."""
        return 1 + self.depth(parents[-1]) if (parents := self.parents.get(node)) else 0

    @cached_property
    def _spellings(self) -> dict[str, str]:
        return {plain(node): node for node in self.parents}

    @cached_property
    def _lineages(self) -> dict[str | None, set[str]]:
        lineages: dict[str | None, set[str]] = {}
        for node, parents in self.parents.items():
            lineages[node] = {node}.union(*(lineages[parent] for parent in parents))
        return lineages


def levels_of(edges: Iterable[Sequence[int]], count: int) -> np.ndarray:
    levels = np.zeros(count, int)
    for child, parent in edges:
        levels[child] = max(levels[child], levels[parent] + 1)
    return levels
