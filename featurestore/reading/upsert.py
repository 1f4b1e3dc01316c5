"""From merged memes to the columns that the store commits."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import pyarrow as pa

from ..columns import FILES, IMAGE_HASH, STAMP
from ..errors import HmfsError
from ..hierarchy import Hierarchy
from ..memes import Upsert
from ..scheme import TYPES, Scheme
from ..snapshot import Snapshot
from .merge import Merge
from .options import Options
from .others import from_text, to_column
from .paths import is_image
from .roles import fold
from .spilled import stacked

_KINDS = {"binary": "0 and 1", "classes": "class names", "lists": "lists of classes"}


@dataclass
class Labels:
    final: list[Any]  # For every meme.
    disputed: list[str] = field(default_factory=list)  # Ids that two files label differently.
    undecided: int = 0  # Memes with tied votes, or only ignored values.


def final_labels(snapshot: Snapshot, merged: Merge, options: Options) -> Labels:
    stored = snapshot.memes(["label"])["label"].to_pylist()
    labels = Labels(stored + [None] * (len(merged.memes.id) - len(stored)))
    meaning = cache(merged.labeller.label)
    blanks = (None,) if merged.labeller.form == "labels" else (None, ())
    given = {}
    for at, sources in merged.sources.items():
        if values := [meaning(row.label) for _, row in sources if row.label not in blanks]:
            given[at] = values[-1]
            labels.undecided += values[-1] is None
            if values.count(values[-1]) < len(values):
                labels.disputed.append(merged.memes.id[at])

    if merged.labeller.changes_meaning:
        left = sum(label is not None and at not in given for at, label in enumerate(stored))
        asked = options.positive or options.label_column or options.hierarchy
        if not options.overwrite and (left or not asked):
            raise _clash(Scheme.of(snapshot), merged.labeller.scheme, left)
        labels.final = [None] * len(labels.final)
    for at, label in given.items():
        labels.final[at] = label
    if options.hierarchy:
        _require_inside(options.hierarchy, merged.memes.id, labels.final)
    return labels


def _require_inside(hierarchy: Hierarchy, ids: list[str], labels: list[Any]) -> None:
    holders = {name: id for id, own in zip(ids, labels, strict=True) for name in own or ()}
    for name, id in holders.items():
        if not hierarchy.find(name):
            raise HmfsError(
                f"the stored meme {id!r} has the label {name!r}, which is not in this hierarchy. "
                "Add it to the hierarchy, or relabel its memes in the same command."
            )


def _clash(old: Scheme, new: Scheme, left: int) -> HmfsError:
    fact = (
        f"the store's labels are {_KINDS[old.kind or '']}, and these are {_KINDS[new.kind or '']}"
    )
    if old.kind == new.kind:
        name = next(name for name, value in old.values.items() if new.values.get(name) != value)
        fact = f"the store has {name!r} as {old.values[name]}, and this would change its meaning"
    rest = f"Ingest the files of the other {left:,} labelled memes in the same command, or d"
    return HmfsError(
        f"{fact}. {rest if left else 'D'}rop the stored labels with --overwrite. "
        "To read no labels, pass --map label="
    )


def to_upsert(snapshot: Snapshot, merged: Merge, labels: Labels, options: Options) -> Upsert:
    memes, scheme = merged.memes, merged.labeller.scheme
    rows = sorted(merged.sources)
    if merged.labeller.changes_meaning:
        rows = list(range(len(memes.id)))

    def column(cells: list[Any], kind: pa.DataType) -> pa.Array:
        return pa.array([cells[at] for at in rows], kind)

    texts = {"id": memes.id, "image": memes.image, "text": memes.text, "split": memes.split}
    texts |= {IMAGE_HASH: memes.hash, STAMP: memes.stamp}
    columns = {name: column(cells, pa.string()) for name, cells in texts.items()}
    columns[FILES] = column(memes.files, pa.list_(pa.string()))
    if scheme.kind:
        columns["label"] = column(labels.final, TYPES[scheme.kind])
    columns |= _others(snapshot, merged, rows)
    mapping = options.recalling(snapshot.meta.get("columns") or {}).mapping
    meta = {"columns": {role: name for role, name in mapping.items() if name}, **scheme.meta()}
    if options.hierarchy is not None:
        meta["hierarchy"] = options.hierarchy.parents
    return Upsert(pa.table(columns), _vectors(merged), meta)


def _gather(merged: Merge, part: str) -> dict[str, dict[int, Any]]:
    """The filled cells of each of the batches' `others` or `vectors`, by the meme's position."""
    places: dict[int, list[tuple[int, int]]] = defaultdict(list)
    if any(getattr(batch, part) for batch in merged.batches):
        for at, sources in merged.sources.items():
            for batch, row in sources:
                places[id(batch)].append((at, row.position))
    spellings: dict[str, str] = {}
    gathered: dict[str, dict[int, Any]] = defaultdict(dict)
    for batch in merged.batches:
        columns = getattr(batch, part)
        for name, cells in columns.items():
            if (first := spellings.setdefault(fold(name), name)) in columns:
                first = name
            gathered[first] |= {at: cells[i] for at, i in places[id(batch)] if cells[i] is not None}
    return gathered


def _others(snapshot: Snapshot, merged: Merge, rows: list[int]) -> dict[str, pa.Array]:
    marks = {fold(n): b.decimal_mark for b in merged.batches if b.decimal_mark for n in b.others}
    columns = {}
    for name, given in (_gather(merged, "others") | _displaced_ids(merged)).items():
        old = snapshot.memes([name])[name] if name in snapshot.columns else pa.nulls(0)
        as_text = old.type == pa.string() and old.null_count < len(old)
        if (mark := marks.get(fold(name))) and not as_text:
            values = from_text(name, list(given.values()), decimal_comma=mark == ",")
            given = dict(zip(given, values, strict=True))
        blanks = [at for at in rows if at < len(old) and given.get(at) is None]
        given |= zip(blanks, old.take(pa.array(blanks, pa.int64())).to_pylist(), strict=True)
        columns[name] = to_column([given.get(at) for at in rows], as_text)
    return columns


def _displaced_ids(merged: Merge) -> dict[str, dict[int, Any]]:
    """A bare image keeps its id, so the one that a table gives it later becomes a column."""
    ids = {
        at: row.id
        for at, sources in merged.sources.items()
        if is_image(meme := merged.memes.id[at])
        for _, row in sources
        if row.has_own_id and row.reference and not meme.endswith(row.id)
    }
    return {"id_file": ids} if ids else {}


def _vectors(merged: Merge) -> dict[str, Any]:
    vectors = {}
    for name, given in _gather(merged, "vectors").items():
        if len(widths := {len(vector) for vector in given.values()}) > 1:
            raise HmfsError(
                f"{name!r} has {min(widths):,} values a row in one file and {max(widths):,} in "
                "another. Give the two features different names."
            )
        if given:
            vectors[name] = [merged.memes.id[at] for at in given], stacked(list(given.values()))
    return vectors
