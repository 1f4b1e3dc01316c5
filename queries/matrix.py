"""Features side by side in one matrix, row for row with the memes that they belong to."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa

from ..featurestore import Feature, HmfsError, Snapshot
from ..featurestore.arrays import to_matrix, vector_width
from ..featurestore.paged import Paged
from ..featurestore.views import ROW
from .absence import embed_step, reasons_absent, require_embedded
from .database import Database


@dataclass(frozen=True)
class Matrix:
    rows: pa.Table
    x: Paged
    """With NaN where a meme lacks a feature. It is read from the store when it is used."""
    features: tuple[Feature, ...]
    widths: tuple[int, ...]
    gaps: np.ndarray
    """For each meme and feature, why there is no vector, or None."""
    snapshot: Snapshot

    def __len__(self) -> int:
        return len(self.x)

    @property
    def vectors(self) -> dict[str, np.ndarray]:
        parts = np.split(np.asarray(self.x), np.cumsum(self.widths)[:-1], axis=1)
        return {feature.name: part for feature, part in zip(self.features, parts, strict=True)}

    @property
    def present(self) -> np.ndarray:
        """Which memes have every feature."""
        return self.gaps.astype(bool).sum(axis=1) == 0

    @property
    def reasons(self) -> list[str | None]:
        """For each meme, why it lacks the first feature that it lacks."""
        if not self.features:
            return [None] * len(self)
        return self.gaps[np.arange(len(self)), self.gaps.astype(bool).argmax(axis=1)].tolist()

    def require_embedded(self, what: str = "") -> None:
        """Refuses memes that `embed` has not seen, as opposed to those that it could not do."""
        for feature, gaps in zip(self.features, self.gaps.T, strict=True):
            require_embedded(self.snapshot, feature, gaps, what)

    def take(self, rows: np.ndarray | Sequence[int]) -> Self:
        """Some rows, by index or by mask."""
        rows = np.arange(len(self))[rows]
        if np.array_equal(rows, np.arange(len(self))):
            return self
        return replace(self, rows=self.rows.take(rows), x=self.x[rows], gaps=self.gaps[rows])


def read_matrix(
    db: Database,
    features: Sequence[Feature],
    columns: Sequence[str] = ("id",),
    *,
    where: str | None = None,
    split: str | None = None,
    expressions: Mapping[str, str] | None = None,
) -> Matrix:
    """The chosen memes' vectors, beside the columns that `Database.select` would give."""
    snapshot = db.snapshot
    widths = tuple(_width(snapshot, feature) for feature in features)
    memes = db.select([ROW, *columns], where=where, split=split, expressions=expressions)
    rows = memes.column(0).to_numpy()
    x = replace(page_vectors(snapshot, features, rows), scratch=db.store.scratch)
    gaps = np.full((len(rows), len(features)), None, dtype=object)
    for index, feature in enumerate(features):
        gaps[:, index] = reasons_absent(snapshot, feature, rows)
    return Matrix(memes.remove_column(0), x, tuple(features), widths, gaps, snapshot)


def page_vectors(snapshot: Snapshot, features: Sequence[Feature], rows: np.ndarray) -> Paged:
    """The features side by side, at these rows of the table. Nothing is read yet."""

    def read(rows: np.ndarray) -> np.ndarray:
        parts = [to_matrix(snapshot.values(feature, rows)) for feature in features]
        return parts[0] if len(parts) == 1 else np.hstack([np.empty((len(rows), 0), "f4"), *parts])

    return Paged(read, rows, sum(_width(snapshot, feature) for feature in features))


def _width(snapshot: Snapshot, feature: Feature) -> int:
    if feature.column not in snapshot.versions:
        raise HmfsError(f"{feature.name!r} is not computed. {embed_step(snapshot, feature)}")
    if not (width := vector_width(snapshot.kind(feature))):
        raise HmfsError(f"{feature.name!r} does not hold vectors. Choose other --features.")
    return width
