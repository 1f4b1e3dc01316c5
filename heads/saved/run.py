"""A run: a head or a fine-tuned model, with all that it needs to score and to account for it."""

from __future__ import annotations

import json
import operator
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, is_dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ...featurestore import Feature, HmfsError, Snapshot, Store, StoreLike
from ...featurestore.arrays import Column, differs
from ...featurestore.columns import IMAGE_HASH, TEXT_HASH
from ...featurestore.hierarchy import Hierarchy
from ...featurestore.paged import Paged
from ..link import Edges, lifted
from ..measuring.metrics import Metric, measure
from ..target import to_y
from .ensemble import Ensemble
from .outputs import stored_features
from .saving import from_column

if TYPE_CHECKING:
    from ...queries import Database

FORMAT = 1
TRAINING, HELD_OUT = "training.parquet", "held_out.parquet"
RULES_NOTE = (
    "The pair and triple rules adjusted these scores. They read the other memes being scored and "
    "exploit how the Hateful Memes benchmark was built; on real reposts they are wrong."
)


@dataclass(frozen=True)
class Changes:
    """How the store differs from the one that a run was fitted on."""

    deleted: int = 0
    relabelled: int = 0
    edited: int = 0
    """Training memes with another image, caption or column that the run reads."""
    features: tuple[str, ...] = ()
    """Features whose current version is not the one that the run reads."""
    hierarchy: bool = False

    def __bool__(self) -> bool:
        return self != Changes()

    def __str__(self) -> str:
        counts = {"deleted": self.deleted, "relabelled": self.relabelled, "edited": self.edited}
        parts = [f"{n:,} of its training memes {what}" for what, n in counts.items() if n]
        parts += ["the hierarchy changed"] * self.hierarchy
        return ", ".join(parts + [f"{name!r} replaced or deleted" for name in self.features])


@dataclass(frozen=True)
class Run:
    """What `run.json` records. Every `*.parquet` file beside it is about single memes."""

    name: str
    head: str
    target: str
    created: str
    features: list[Feature]
    """Stored vectors, and then any fine-tuned networks."""
    widths: list[int]
    classes: list[Any]
    """The target's values, by column of `probabilities`. Binary: [negative, positive].
    For lists, the labels of train and their ancestors."""
    class_names: list[str]
    threshold: float | None
    """A binary run calls a meme positive from this probability on, and any label of a list."""
    rules: bool
    """Whether the pair and triple rules adjust its scores. Every report must say so."""
    seed: int
    trials: int
    where: str | None
    settings: dict[str, Any]
    rows: int
    folder: Path = field(compare=False)
    class_weights: list[float] | None = None
    """What a multi-class run multiplies the probabilities by before it picks the largest."""
    summary: dict[str, Any] = field(default_factory=dict)
    """What `fit` measured: `scored_on`, `metrics`, `fold_metrics` and `heads`."""
    hierarchy: Hierarchy | None = None
    """None for one class a meme. That of lists may be empty."""
    thresholds: dict[str, float] | None = None
    """Each label's own, in place of `threshold`."""

    @classmethod
    def open(cls, store: StoreLike, name: str) -> Run:
        """The run of that name in a store."""
        return cls.load(Store(store).runs.folder(name))

    @classmethod
    def load(cls, folder: str | Path) -> Run:
        """The run in a folder: a store's, or a copy of one. Its model is read at first use."""
        folder = Path(folder)
        try:
            record = json.loads((folder / "run.json").read_bytes())
            if record.pop("format") > FORMAT:
                raise HmfsError(f"a newer hmfs saved the run in {folder}. Upgrade hmfs.")
            record["features"] = [Feature.from_json(feature) for feature in record["features"]]
            record["hierarchy"] = Hierarchy(**kept) if (kept := record.get("hierarchy")) else None
            return cls(**record, folder=folder)
        except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
            raise HmfsError(f"{folder} holds no readable run ({error}). Run: hmfs fit") from None

    def save(self) -> None:
        record = {name: getattr(self, name) for name in self.__dataclass_fields__}
        del record["folder"]
        record["features"] = [feature.to_json() for feature in self.features]
        text = json.dumps({"format": FORMAT, **record}, indent=2, default=_plain)
        (self.folder / "run.json").write_text(text)

    @property
    def binary(self) -> bool:
        return len(self.classes) == 2 and not self.lists

    @property
    def lists(self) -> bool:
        return self.hierarchy is not None

    @cached_property
    def edges(self) -> Edges:
        return self.hierarchy.edges(self.classes) if self.hierarchy else ()

    def is_like(self, other: Run) -> bool:
        """Whether the two answer one question. Lists may have met different labels in train."""
        same_classes = self.lists or self.classes == other.classes
        return same_classes and (self.target, self.hierarchy) == (other.target, other.hierarchy)

    @property
    def text_columns(self) -> list[str]:
        """The files' columns that it reads besides the caption, which a new meme must bring."""
        return sorted({name for feature in self.features for name in feature.text_columns})

    @property
    def tuned_on_dev(self) -> bool:
        return self.settings.get("tune_on") == "dev"

    @cached_property
    def model(self) -> Ensemble:
        return Ensemble.load(self.folder)

    def model_files(self) -> list[Path]:
        """The files that scoring needs: a folder with copies of them loads as a run."""
        return [self.folder / "run.json", *sorted(self.folder.glob("model*"))]

    def probabilities(self, x: np.ndarray | Paged) -> np.ndarray:
        """Calibrated probabilities, (memes, classes), for the features side by side.

        A row of `x` with a NaN, as for an absent feature, gives a row of NaN. No label is
        likelier than its parents.
        """
        return Paged.of(x).apply(self._probabilities)

    def _probabilities(self, x: np.ndarray) -> np.ndarray:
        whole = np.isfinite(x).all(axis=1)
        result = np.full((len(x), len(self.classes)), np.nan)
        if whole.any():
            result[whole] = self.model.probabilities(x if whole.all() else x[whole])
        return lifted(result, self.edges)

    def scores(self, probabilities: np.ndarray) -> np.ndarray:
        """The probability of the positive class or, among several, of the chosen one.

        For lists it is that of the likeliest label.
        """
        if self.lists:
            return probabilities.max(axis=1)
        chosen = 1 if self.binary else self.decide(probabilities)
        return probabilities[np.arange(len(probabilities)), chosen]

    def decide(self, probabilities: np.ndarray) -> np.ndarray:
        """Each meme's class, as an index into `classes`; for lists, a row of true and false."""
        if self.lists:
            lines = list(self.thresholds.values()) if self.thresholds else self.threshold
            return lifted(probabilities >= np.array(lines), self.edges)
        if self.threshold is None:
            return (probabilities * (self.class_weights or 1)).argmax(axis=1)
        return (probabilities[:, 1] >= self.threshold).astype(np.int64)

    def labels(self, decided: np.ndarray) -> pa.Array:
        """What `decide` gave, as values of the target."""
        if not self.lists:
            return pa.array(self.classes).take(decided)
        ends = np.r_[0, decided.sum(axis=1).cumsum()].astype(np.int32)
        return pa.ListArray.from_arrays(ends, pa.array(self.classes).take(decided.nonzero()[1]))

    def measure(
        self, truth: np.ndarray, probabilities: np.ndarray, groups: np.ndarray
    ) -> dict[str, Metric]:
        return measure(truth, probabilities, self.decide(probabilities), groups, self.edges)

    def class_indices(self, values: Sequence[Any]) -> np.ndarray:
        """Values of the target as indices into `classes`: -1 for NULL or a class not in train.

        For lists, a row of true and false, with the ancestors of each label.
        """
        return to_y(values, self.classes, self.hierarchy)

    def with_rules(
        self, store: StoreLike, ids: Sequence[str], probabilities: np.ndarray
    ) -> np.ndarray:
        """The probabilities of stored memes after the pair and triple rules, if the run has them.

        The rules compare the memes with each other, so pass a whole split.
        """
        if not self.rules:
            return probabilities
        from ...queries.reposts.groups import read_identities
        from ..rules import apply_rules

        return apply_rules(probabilities, read_identities(store, ids))

    def training(self) -> pa.Table:
        """The training memes: `id`, `label` as it was then, their input hashes, `group`, `fold`.

        `probabilities` holds their calibrated out-of-fold scores, or NaN where there are none.
        """
        return pq.read_table(self.folder / TRAINING)

    def out_of_fold(self) -> tuple[np.ndarray, np.ndarray]:
        """The training memes' class indices and out-of-fold probabilities."""
        rows = self.training()
        probabilities = from_column(rows["probabilities"])
        scored = np.isfinite(probabilities[:, 0])
        return self.class_indices(rows["label"].to_pylist())[scored], probabilities[scored]

    def held_out(self) -> list[str]:
        """The ids that `fit` set aside because the store had no splits. They stand in for dev."""
        path = self.folder / HELD_OUT
        return pq.read_table(path)["id"].to_pylist() if path.exists() else []

    def still_stored(self, snapshot: Snapshot) -> tuple[pa.Table, np.ndarray]:
        """The training memes that the store still has, as they were then, and their rows now."""
        then = self.training()
        rows = snapshot.rows_of(then["id"])
        return then.filter(rows >= 0), rows[rows >= 0]

    def edited(self, snapshot: Snapshot, then: pa.Table, rows: np.ndarray) -> np.ndarray:
        """Of the rows from `still_stored`, those that have another image or text by now."""
        now = {name: snapshot.memes([name])[name].take(rows) for name in (IMAGE_HASH, TEXT_HASH)}
        now |= snapshot.column_hashes(self.features, rows)
        return rows[np.logical_or.reduce([differs(then[name], now[name]) for name in now])]

    def changes(self, db: Database) -> Changes:
        """What has changed since the fit. False when nothing has."""
        snapshot = db.snapshot
        then, rows = self.still_stored(snapshot)
        labels = pa.nulls(len(rows))
        if self.target in snapshot.columns:
            labels = snapshot.memes([self.target])[self.target].take(rows)
        current = {feature.column for feature in snapshot.features.values()}
        read = [stored for feature in self.features for stored in stored_features(feature)]
        return Changes(
            deleted=self.rows - len(rows),
            relabelled=_count_unequal(then["label"], labels),
            edited=len(self.edited(snapshot, then, rows)),
            features=tuple(f.name for f in read if f.column not in current),
            hierarchy=self.lists
            and self.target == "label"
            and Hierarchy.of(snapshot) != self.hierarchy,
        )


def _count_unequal(then: Column, now: Column) -> int:
    """A later ingest may have given the column another type."""
    if then.type == now.type:
        return int(differs(then, now).sum())
    return sum(map(operator.ne, then.to_pylist(), now.to_pylist()))


def _plain(value: Any) -> Any:
    """Settings given from Python can be any object. The record only has to describe them."""
    return asdict(value) if is_dataclass(value) and not isinstance(value, type) else repr(value)
