"""The memes as they will be once the batches are in. A blank cell erases nothing."""

from collections import Counter, defaultdict
from dataclasses import replace

from ..scheme import Scheme
from ..snapshot import Snapshot
from ..splits import SPLITS, split_named
from .collisions import require_related
from .labels import Labeller
from .matching import match
from .options import Options
from .records import Batch, Label, Row
from .roster import Memes


def merge(snapshot: Snapshot, batches: list[Batch], options: Options) -> "Merge":
    """Leaves the batches alone, since it is done again if another writer commits first."""
    merged = Merge(snapshot, batches, options)
    if not (objections := merged.labeller.objections()):
        return merged
    # Which labels are slips shows only among the rows that were accepted.
    cleaned = []
    for batch in batches:
        rows = [row for row in batch.rows if row.label not in objections]
        cleaned.append(replace(batch, rows=rows, rejections=[*batch.rejections]))
        for row in batch.rows:
            if row.label in objections:
                cleaned[-1].reject(row, objections[row.label])
    return Merge(snapshot, cleaned, options)


class Merge:
    def __init__(self, snapshot: Snapshot, batches: list[Batch], options: Options) -> None:
        self.memes = Memes(snapshot, options.prefix)
        self.batches = [replace(batch, rejections=[*batch.rejections]) for batch in batches]
        self.sources: dict[int, list[tuple[Batch, Row]]] = defaultdict(list)
        """For each meme's position, the rows that describe it. Later ones prevail."""
        self._prefix = options.prefix
        self._stems = {batch.stem for batch in batches}
        splits = [*self.memes.split]

        # Label sheets go last, so that their memes are there whatever order the files came in.
        for batch in sorted(self.batches, key=_is_label_sheet):
            matches = match(self.memes, batch, options.prefix)
            if not options.overwrite:
                require_related(self.memes, batch, matches)
            for row, at in matches:
                self._apply(batch, row, at)
        pairs = zip(self.memes.id, splits, self.memes.split, strict=False)
        self.moved = [
            f"{meme!r}, from {old} to {new}" for meme, old, new in pairs if old and old != new
        ]
        self.labeller = self._labeller(Scheme.of(snapshot), options)

    def _apply(self, batch: Batch, row: Row, at: int | None) -> None:
        memes = self.memes
        is_new = at is None
        if at is None:
            at = memes.find_or_add(self._prefix + row.id)
        split = row.split or batch.split
        if split and memes.split[at] not in (None, split) and not self._move(batch, row, at, split):
            return
        memes.split[at] = split or memes.split[at]
        if row.picture:
            memes.image[at], memes.hash[at], memes.stamp[at] = row.picture
        memes.text[at] = row.text or memes.text[at]
        files = memes.files[at] or []
        if batch.stem and batch.stem not in files and (is_new or batch.split):
            memes.files[at] = [*files, batch.stem]
        self.sources[at].append((batch, row))

    def _move(self, batch: Batch, row: Row, at: int, split: str) -> bool:
        """A meme that is listed in two splits stays in the one that is more held out."""
        memes, old = self.memes, self.memes.split[at]
        earlier = [(b, r) for b, r in self.sources.get(at, ()) if r.split or b.split]
        if SPLITS.index(split) < SPLITS.index(old):
            # If the file that held it out has come again without it, the set was split anew.
            absent = [stem for stem in memes.files[at] or () if stem not in self._stems]
            listed = old in map(split_named, absent)
            if earlier or (listed and not (row.split or batch.split_is_chosen)):
                step = "" if earlier else f"; to move it, pass --split {split}"
                batch.reject(row, f"{memes.id[at]!r} is also in {old}, where it stays{step}")
                return False
        for other, other_row in earlier:
            other.reject(other_row, f"{memes.id[at]!r} is also in {split}, where it stays")
        self.sources[at] = [(b, r) for b, r in self.sources[at] if not (r.split or b.split)]
        memes.files[at] = None
        return True

    def _labeller(self, stored: Scheme, options: Options) -> Labeller:
        counts: Counter[Label] = Counter()
        places: dict[Label, str] = {}
        for sources in self.sources.values():
            for batch, row in sources:
                if row.label is not None:
                    counts[row.label] += 1
                    if row.label not in places:
                        places[row.label] = f"{batch.name}, line {row.line}"
        form = next((b.label_form for b in self.batches if b.label_form != "label"), "label")
        return Labeller(counts, places, form, stored, options)


def _is_label_sheet(batch: Batch) -> bool:
    return batch.images_missing or (batch.images_guessed and "text" not in batch.columns)
