"""The table as one commit left it. It never changes, whatever other processes do."""

import json
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

import lance
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .arrays import Column, mask, positions, scatter
from .columns import INTERNAL, escape, unescape
from .errors import HmfsError, unknown
from .features import DONE, Feature, origin_of
from .reviews.files import SCHEMA as REVIEW_SCHEMA
from .texts import text_hashes

META = b"hmfs:meta"
CURRENT = b"hmfs:current"


class Snapshot:
    def __init__(self, dataset: lance.LanceDataset, reviews: pa.Table | None = None) -> None:
        """With the rows of the reviews' table, `label` is the latest review, else the file's."""
        self.dataset = dataset
        self._review_rows = REVIEW_SCHEMA.empty_table() if reviews is None else reviews
        self.revision = dataset.version, len(self._review_rows)
        """Differs after any commit or review."""
        self.schema: pa.Schema = dataset.schema
        saved = self.schema.metadata or {}
        self.meta: dict[str, Any] = json.loads(saved.get(META, "{}"))
        """What belongs to the table as a whole, such as the names of its classes."""
        self.versions = {f.column: f for f in map(Feature.from_field, self.schema) if f}
        """Every version of every feature, by column."""
        current = json.loads(saved.get(CURRENT, "{}"))
        self.current = {name: self.versions[column] for name, column in current.items()}
        self.features = {name: f for name, f in self.current.items() if not f.hidden}
        """The current version of each feature that users see, by name."""
        self.plain_columns = [unescape(name) for name in self.schema.names if "@" not in name]
        """All that is not a feature."""
        self.columns = [name for name in self.plain_columns if not name.startswith(INTERNAL)]
        """Id, image, text, label, split, and the data files' other columns."""

    @cached_property
    def committed(self) -> datetime:
        """When the commit was made."""
        when: Any = self.dataset.get_version()["timestamp"]
        return when.astimezone(UTC)

    @cached_property
    def unreviewed(self) -> "Snapshot":
        """The same commit, with the labels that the files gave."""
        return Snapshot(self.dataset)

    def at(self, version: int) -> "Snapshot":
        """An earlier commit, which lasts while some job holds the store for writing."""
        return Snapshot(self.dataset.checkout_version(version))

    @cached_property
    def reviews(self) -> pa.Table:
        """Every review, oldest first, with its `label` and `state`."""
        from .reviews.reviewed import history, scheme_of

        return history(self._review_rows, scheme_of(self.unreviewed))

    @cached_property
    def _reviewed(self) -> tuple[np.ndarray, pa.ChunkedArray]:
        """For each meme, which of the labels that reviews give is its own, or -1."""
        from .reviews.reviewed import CURRENT, in_state

        current = in_state(self.reviews, CURRENT)
        return positions(self.ids, current["id"]), current["label"]

    def _with_reviews(self, memes: pa.Table, rows: slice | np.ndarray) -> pa.Table:
        if not len(self._review_rows) or "label" not in memes.schema.names:
            return memes
        which, labels = self._reviewed[0][rows], self._reviewed[1]
        if not len(at := np.flatnonzero(which >= 0)):
            return memes
        labels = scatter(memes["label"], at, labels.take(which[at]))
        return memes.set_column(memes.schema.get_field_index("label"), "label", labels)

    @cached_property
    def spans(self) -> list[slice]:
        """The rows of each fragment."""
        ends = np.cumsum([0, *(part.count_rows() for part in self.dataset.get_fragments())])
        return [slice(int(ends[i]), int(ends[i + 1])) for i in range(len(ends) - 1)]

    @property
    def rows(self) -> int:
        return self.spans[-1].stop if self.spans else 0

    @cached_property
    def ids(self) -> pa.ChunkedArray:
        return self.dataset.to_table(["id"])["id"]

    def rows_of(self, ids: Column) -> np.ndarray:
        """Each id's row number, or -1."""
        if 4 * len(ids) > self.rows:
            return positions(ids, self.ids)
        # Hashing the few that are wanted is much quicker than hashing every id.
        among = np.flatnonzero(mask(pc.is_in(self.ids, ids)))
        return np.append(among, -1)[positions(ids, self.ids.take(among))]

    def feature(self, name: str) -> Feature:
        """The current version of a feature, or the one that `name@version` names."""
        if found := self.features.get(name) or self.versions.get(name) or self.feature_from(name):
            return found
        have = f"The store has: {', '.join(self.features)}." if self.features else ""
        step = f"{have} To compute it, run: hmfs embed --encoder {name}".strip()
        # `siglip2_text` is close to `siglip2`, but whoever asks for it has not mistyped.
        near = [known for known in self.features if abs(len(known) - len(name)) <= 2]
        raise unknown("feature", name, near, step)

    def feature_from(self, typed: str) -> Feature | None:
        """The feature that `embed` made of a model such as `hf:ORG/MODEL`, or of a folder."""
        origin = origin_of(typed)
        made = [f for f in self.features.values() if f.recipe.get("origin") == origin]
        return min(made, key=lambda feature: "text_column" in feature.recipe, default=None)

    def kind(self, feature: Feature) -> pa.DataType:
        return self.schema.field(feature.column).type

    def stored_name(self, name: str) -> str:
        return name if name in self.versions or name.startswith(INTERNAL) else escape(name)

    def memes(self, columns: Sequence[str], span: slice | None = None) -> pa.Table:
        """Some columns of all rows, or of a run of rows, in the table's order."""
        window = {} if span is None else {"offset": span.start, "limit": span.stop - span.start}
        table = self.dataset.to_table([self.stored_name(name) for name in columns], **window)
        return self._with_reviews(pa.table(table.columns, names=list(columns)), span or slice(None))

    def take(self, columns: Sequence[str], rows: np.ndarray) -> pa.Table:
        """Some columns of the memes at these row numbers."""
        stored = [self.stored_name(name) for name in columns]
        table = (
            self.dataset.take(pa.array(rows), stored) if len(rows) else self.schema.empty_table()
        )
        memes = pa.table([table[name] for name in stored], names=list(columns))
        return self._with_reviews(memes, np.asarray(rows, np.int64))

    def values(self, feature: Feature, rows: np.ndarray) -> pa.ChunkedArray:
        return self.take([feature.column], rows)[feature.column]

    def state(self, feature: Feature) -> pa.Table:
        """Each meme's `id`, `key` and `outcome`, for a feature that need not be stored yet."""
        stored = feature.column in self.versions
        self.require_columns(feature)
        memes = self.memes(["id", *feature.key_columns, *([feature.outcome] if stored else [])])
        outcome = memes[feature.outcome] if stored else pa.nulls(len(memes), pa.string())
        return pa.table({"id": memes["id"], "key": feature.keys(memes), "outcome": outcome})

    def require_columns(self, feature: Feature) -> None:
        """A run's feature may come from another store."""
        if lacking := [name for name in feature.text_columns if name not in self.columns]:
            raise HmfsError(
                f"{feature.name!r} reads the column {lacking[0]!r}, which this store lacks. "
                "Ingest a file that has it."
            )

    def column_hashes(self, features: Sequence[Feature], rows: np.ndarray) -> dict[str, Column]:
        """For these rows, the hash of each other text column that the features read."""
        for feature in features:
            self.require_columns(feature)
        names = sorted({name for feature in features for name in feature.text_columns})
        return {f"{INTERNAL}hash:{n}": text_hashes(self.take([n], rows)[n]) for n in names}

    def bytes_of(self, feature: Feature) -> int:
        """The size of the files that hold the feature."""
        outcome = self.dataset.lance_schema.field(feature.outcome)
        files = (file for part in self.dataset.get_fragments() for file in part.data_files())
        return sum(f.file_size_bytes or 0 for f in files if outcome and outcome.id() in f.fields)

    def covered(self, feature: Feature) -> np.ndarray:
        """Which memes have a value."""
        return mask(pc.equal(self.memes([feature.outcome])[feature.outcome], DONE))
