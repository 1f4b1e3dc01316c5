"""Which memes a study learns from and is measured on, and how to tell that they have changed."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa

from ...featurestore import Feature, HmfsError
from ...featurestore.arrays import to_matrix
from ...featurestore.columns import IMAGE_HASH, TEXT_HASH
from ...featurestore.hierarchy import Hierarchy
from ...queries import Database
from ..target import find_classes, find_hierarchy, find_target

QUICK_DEV = 600
HELD_OUT = 0.2
_FEWEST_OF_A_CLASS = 10


@dataclass(frozen=True)
class Sample:
    """The labelled memes outside test that meet the user's `where`."""

    where: str | None
    train: int
    dev: int
    has_images: bool
    hierarchy: Hierarchy | None
    """None for one class a meme."""

    @classmethod
    def of(cls, db: Database, where: str | None) -> "Sample":
        find_target(db.snapshot, "label")
        db.select(["id"], where=where)  # So that a mistake is explained in the user's own SQL.
        memes = db.select(["split", "label", "image"], where=labelled(where))
        splits, labels = memes["split"].to_pylist(), memes["label"].to_pylist()
        learning = "train" if "train" in splits else None
        train = [label for split, label in zip(splits, labels, strict=True) if split == learning]
        if not train:
            step = "Loosen --where." if where else "Ingest labels for train."
            raise HmfsError(f"there is no labelled training meme to study. {step}")
        find_classes("label", train, None, hierarchy := find_hierarchy(db.snapshot, "label"))
        dev = {str(label) for split, label in zip(splits, labels, strict=True) if split == "dev"}
        if len(dev) < 2 and len(db.select(["id"], split="dev")):
            step = "Loosen --where." if where else "Ingest more labels for dev."
            raise HmfsError(f"dev needs labelled memes of two classes to measure on. {step}")
        has_images = memes["image"].null_count < len(memes)
        return cls(where, len(train), splits.count("dev"), has_images, hierarchy)

    def require(self, metric: str) -> None:
        """Refuses labels that a study's metric means nothing for."""
        if metric.startswith("hierarchical") and not self.hierarchy:
            raise HmfsError(
                "this study needs lists of labels in a hierarchy, and the store has none. "
                "Run: hmfs ingest PATH --hierarchy persuasion"
            )
        if metric == "accuracy" and self.hierarchy is not None:
            raise HmfsError(
                "this study needs one class a meme, and the store has lists. Choose another study."
            )

    def at_most(self, train: int | None) -> str | None:
        """A condition for that many training memes and `QUICK_DEV` of dev, in the same classes'
        proportions. A smaller sample lies inside a larger one."""
        if train is None or (self.train <= train and self.dev <= QUICK_DEV):
            return self.where
        kind = "label" if self.hierarchy is None else "len(label)"  # Few memes share a whole list.
        return (
            f"id IN (SELECT id FROM memes WHERE {labelled(self.where)} "
            f"QUALIFY row_number() OVER (PARTITION BY split, {kind} ORDER BY md5(id)) <= "
            f"greatest({_FEWEST_OF_A_CLASS}, if(split = 'dev', {QUICK_DEV}, {train}) * "
            f"count(*) OVER (PARTITION BY split, {kind}) / count(*) OVER (PARTITION BY split)))"
        )


def labelled(where: str | None) -> str:
    own = "" if where is None else f" AND (\n{where.strip().rstrip(';')}\n)"
    return f"label IS NOT NULL AND split IS DISTINCT FROM 'test'{own}"


def digest(db: Database, where: str | None, features: Sequence[Feature], with_dev: bool) -> str:
    """Changes whenever training on these memes could give another run."""
    where = labelled(where) + ("" if with_dev else " AND split IS DISTINCT FROM 'dev'")
    columns = ["id", "split", "label", IMAGE_HASH, TEXT_HASH]
    # The inputs and the version fix a computed value. Users' own vectors can change under theirs.
    own = [feature.column for feature in features if not feature.reads]
    columns += dict.fromkeys(name for feature in features for name in feature.text_columns)
    outcomes = [feature.outcome for feature in features if feature.column in db.snapshot.versions]
    memes = db.select([*columns, *outcomes, *own], where=where)
    found = hashlib.sha256(repr(db.snapshot.meta).encode())
    for name, column in zip(memes.column_names, memes.columns, strict=True):
        found.update(name.encode() + _as_bytes(column, name in own))
    return found.hexdigest()


def _as_bytes(column: pa.ChunkedArray, is_vector: bool) -> bytes:
    return to_matrix(column).tobytes() if is_vector else repr(column.to_pylist()).encode()
