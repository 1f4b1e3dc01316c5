"""The store's memes as plain lists, which an ingest searches and edits one file after another."""

from collections import Counter, defaultdict

from ..columns import FILES, IMAGE_HASH, STAMP
from ..snapshot import Snapshot
from .paths import PathIndex, is_image


class Memes:
    def __init__(self, snapshot: Snapshot, prefix: str) -> None:
        columns = snapshot.memes(["id", "image", IMAGE_HASH, STAMP, "text", "split", FILES])
        lists = columns.to_pydict().values()
        self.id, self.image, self.hash, self.stamp, self.text, self.split, self.files = lists
        self.position = {meme: at for at, meme in enumerate(self.id)}
        self._prefix = prefix
        self._paths: dict[bool, PathIndex[int]] = defaultdict(PathIndex)
        self._values: dict[tuple[str, str | None], list[int]] = defaultdict(list)
        self._indexed: Counter[str] = Counter()

    def find_or_add(self, meme: str) -> int:
        if (at := self.position.setdefault(meme, len(self.id))) == len(self.id):
            self.id.append(meme)
            for column in (self.image, self.hash, self.stamp, self.text, self.split, self.files):
                column.append(None)
        return at

    def named(self, name: str, loose_ids_only: bool) -> list[int]:
        """The memes whose id or image the name could mean.

        A loose id is one that a file may spell otherwise: a path, or a number with leading zeros.
        """
        index = self._paths[loose_ids_only]
        for at in self._unindexed(f"paths {loose_ids_only}"):
            meme = self.id[at].removeprefix(self._prefix)
            if not loose_ids_only or meme.startswith("0") or is_image(meme):
                index.add(meme, at)
                if self.image[at]:
                    index.add(self.image[at], at)
        return index.find(name)

    def having(self, column: str, value: str | None) -> list[int]:
        cells = getattr(self, column)
        for at in self._unindexed(column):
            self._values[column, cells[at]].append(at)
        return self._values.get((column, value), [])

    def _unindexed(self, index: str) -> range:
        """Indexes are filled when first asked, since most rows are found by their id."""
        start, self._indexed[index] = self._indexed[index], len(self.id)
        return range(start, len(self.id))
