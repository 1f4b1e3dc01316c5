"""A run's scores for the labelled memes of a split, lined up with all that slices them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from ...featurestore import HmfsError, Progress
from ...featurestore.columns import FILES
from ..link import Edges, indicators
from ..measuring.metrics import Estimates, Metric, estimate, measure
from ..predicting.scoring import read_memes
from ..saved.run import Run
from ..target import all_classes, find_hierarchy, to_y

if TYPE_CHECKING:
    from ...queries import Database


@dataclass(frozen=True)
class Scored:
    """One entry a meme in `rows` and in each array."""

    run: Run
    classes: list[str]
    rows: pa.Table
    ids: np.ndarray
    truth: np.ndarray
    probabilities: np.ndarray
    predicted: np.ndarray
    groups: np.ndarray
    in_train: np.ndarray
    left_out: dict[str, int]

    @property
    def edges(self) -> Edges:
        return self.run.hierarchy.edges(self.classes) if self.run.hierarchy else ()

    def measure(self, rows: np.ndarray | slice = slice(None)) -> dict[str, Metric]:
        return measure(*self._outcomes(rows), self.groups[rows], self.edges)

    def estimate(self, rows: np.ndarray, groups: np.ndarray) -> Estimates:
        return estimate(*self._outcomes(rows), groups, self.edges)

    def of_class(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        """Which memes are in a class, and which were put in it."""
        if self.run.lists:
            return self.truth[:, index], self.predicted[:, index]
        return self.truth == index, self.predicted == index

    def sizes(self) -> np.ndarray:
        return indicators(self.truth, len(self.classes)).sum(axis=0)

    def reported_classes(self) -> list[int]:
        """The positive class, or every class that occurs."""
        return [1] if self.run.binary else np.flatnonzero(self.sizes()).tolist()

    def _outcomes(self, rows: np.ndarray | slice) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self.truth[rows], self.probabilities[rows], self.predicted[rows]


def slice_column(position: int) -> str:
    """The column of `Scored.rows` that holds the value of an expression of `by`."""
    return f"__by_{position}"


def score_split(
    db: Database, run: Run, split: str, where: str | None, by: Sequence[str], progress: Progress
) -> Scored:
    from ...queries.reposts.groups import find_groups, occurs_in, read_identities

    columns = list(dict.fromkeys(["id", "image", "text", FILES, run.target]))
    expressions = {slice_column(position): sql for position, sql in enumerate(by)}
    memes = read_memes(db, run, columns, split, where, expressions, progress)
    ids = memes.rows["id"].to_pylist()
    if len(set(ids)) < len(ids):
        raise HmfsError("--by gives several rows for a meme. Give it the list, without unnest.")
    labels = [y if y == y else None for y in memes.rows[run.target].to_pylist()]  # NaN is no label.
    labelled = np.array([label is not None for label in labels], bool)
    if not labelled.any():
        raise _nothing_labelled(run, split, where, len(labels))
    lists = find_hierarchy(db.snapshot, run.target) is not None
    if lists != run.lists or not (lists or any(label in run.classes for label in labels)):
        raise HmfsError(
            f"no {split} meme has a {run.target} that {run.name!r} knows "
            f"({', '.join(map(str, run.classes))}). To learn the present labels, run: hmfs fit"
        )
    memes.take(labelled).require_embedded(f"labelled {split}")

    probabilities = run.with_rules(db.store, ids, run.probabilities(memes.x))
    reasons = [_why_left_out(run, *meme) for meme in zip(labels, memes.reasons, strict=True)]
    left_out = dict(Counter(filter(None, reasons)))
    kept = np.flatnonzero([reason is None for reason in reasons])
    if not len(kept):
        raise HmfsError(
            f"{run.name!r} can score none of the {split} memes ({', '.join(left_out)}). "
            "Choose another --split, or see: hmfs status"
        )
    ids, labels = [ids[row] for row in kept], [labels[row] for row in kept]
    classes, truth, probabilities, predicted = _with_unseen(run, labels, probabilities[kept])
    trained_on = run.training()["id"].to_pylist()
    identities = read_identities(db.store, ids, progress)
    reposts = occurs_in(identities, read_identities(db.store, trained_on))
    return Scored(
        run=run,
        classes=classes,
        rows=memes.rows.take(kept),
        ids=np.array(ids, np.dtypes.StringDType()),
        truth=truth,
        probabilities=probabilities,
        predicted=predicted,
        groups=find_groups(identities),
        in_train=reposts | np.fromiter(map(set(trained_on).__contains__, ids), bool),
        left_out=left_out,
    )


def measure_against(
    run: Run, labels: list[Any], probabilities: np.ndarray, groups: np.ndarray
) -> dict[str, Metric]:
    """What `evaluate` would say of these memes."""
    classes, truth, probabilities, predicted = _with_unseen(run, labels, probabilities)
    edges = run.hierarchy.edges(classes) if run.hierarchy else ()
    return measure(truth, probabilities, predicted, groups, edges)


def _with_unseen(
    run: Run, labels: list[Any], probabilities: np.ndarray
) -> tuple[list[str], np.ndarray, np.ndarray, np.ndarray]:
    """Names, truth, probabilities and decisions. What train lacked counts against the run."""
    hierarchy, decided = run.hierarchy, run.decide(probabilities)
    if hierarchy is None:
        unseen = sorted(set(labels) - set(run.classes), key=str)
        classes, names = [*run.classes, *unseen], [*run.class_names, *map(str, unseen)]
    else:
        classes = names = all_classes([run.classes, *labels], hierarchy)

    def widened(values: np.ndarray) -> np.ndarray:
        wide = np.zeros((len(values), len(classes)), values.dtype)
        wide[:, to_y(run.classes, classes, None)] = values
        return wide

    truth = to_y(labels, classes, hierarchy)
    return names, truth, widened(probabilities), widened(decided) if run.lists else decided


def _why_left_out(run: Run, label: object, reason: str | None) -> str | None:
    if label is None:
        return "no label"
    if run.binary and label not in run.classes:
        return f"{run.target} is neither {run.classes[0]} nor {run.classes[1]}"
    # A failure's details would make each meme a reason of its own.
    return reason and reason.partition(":")[0]


def _nothing_labelled(run: Run, split: str, where: str | None, rows: int) -> HmfsError:
    if rows:
        return HmfsError(
            f"none of the {rows:,} {split} memes has a {run.target}. Choose another --split, "
            f"or score them with: hmfs predict {run.name} --split {split}"
        )
    if where:
        return HmfsError(f"no {split} meme meets --where. Change it, or choose another --split.")
    return HmfsError(f"the store has no {split} memes. Choose another --split: see hmfs status.")
