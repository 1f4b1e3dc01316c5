"""What `fit`, `finetune` and `ensemble` end with: a threshold, a saved run, and its account."""

import re
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ...featurestore import HmfsError, Store
from ..link import is_lists, lifted
from ..measuring.metrics import Metric
from ..saved.ensemble import Ensemble
from ..saved.run import Run
from ..target import class_names
from ..thresholds import choose_threshold
from .plan import Options

if TYPE_CHECKING:
    from ...queries import Database
    from .training_set import TrainingSet


@dataclass(frozen=True)
class HeadResult:
    head: str
    share: float
    """Its part in the blend. A head with none is not saved."""
    auroc: float
    """On the folds of train."""
    settings: dict[str, Any]
    """What was set or tuned."""
    learned: dict[str, Any]


@dataclass(frozen=True)
class FitResult:
    run: str
    metrics: dict[str, Metric]
    scored_on: str
    """`dev`, `held-out` (the store has no splits), or `folds` (it has no labelled dev)."""
    scored_rows: int
    fold_metrics: dict[str, Metric]
    """On the out-of-fold scores, which the choices were made on."""
    head: str
    heads: list[HeadResult]
    features: list[str]
    target: str
    classes: list[str]
    rows: int
    left_out: int
    held_out: int
    threshold: float | None
    thresholds: dict[str, float] | None
    """Each label's own, in place of `threshold`."""
    lists: bool
    rules: bool
    seconds: float


@dataclass(frozen=True)
class Request:
    """What the user asked for, whatever learns it."""

    name: str | None
    target: str
    seed: int
    where: str | None
    settings: dict[str, Any]
    options: Options
    trials: int = 0
    judged: str | None = None
    """A condition on the dev memes that the run is scored on."""
    began: float = field(default_factory=time.monotonic)

    def check(self, store: Store) -> None:
        if self.trials < 0 or not 0 <= self.seed < 2**32:
            raise HmfsError("--trials and --seed cannot be negative, nor a seed 2^32 or more.")
        if self.name is not None:
            store.runs.check_name(self.name)


@dataclass(frozen=True)
class Learnt:
    title: str
    model: Ensemble
    heads: list[HeadResult]
    out_of_fold: np.ndarray
    """Calibrated probabilities of the training memes, or NaN where a meme was in no held fold."""
    add_files: Callable[[Path], None] = lambda folder: None


def finish(db: "Database", request: Request, data: "TrainingSet", learnt: Learnt) -> FitResult:
    from .recording import record_memes

    store, options, held = db.store, request.options, np.isfinite(learnt.out_of_fold[:, 0])
    if data.hierarchy:
        edges = data.hierarchy.edges(data.classes)
        learnt = replace(learnt, out_of_fold=lifted(learnt.out_of_fold, edges))
    y, out_of_fold = data.examples.y[held], learnt.out_of_fold[held]
    class_weights = options.class_weights(data.examples.y)
    threshold = _threshold(y, out_of_fold, options, class_weights)
    thresholds = None
    if options.thresholds == "each":
        thresholds, threshold = _own_thresholds(y, out_of_fold, data.classes), None
    with store.lock("run-names", waiting_for="another fit"):
        name = request.name or _free_name(store, learnt.title)
        with store.runs.saving(name) as folder:
            learnt.model.save(folder)
            learnt.add_files(folder)
            run = Run(
                name=name,
                head=learnt.title,
                target=request.target,
                created=datetime.now(UTC).isoformat(timespec="milliseconds"),
                features=data.features,
                widths=data.widths,
                classes=data.classes,
                class_names=class_names(db.snapshot, request.target, data.classes),
                threshold=threshold,
                rules=options.rules,
                seed=request.seed,
                trials=request.trials,
                where=request.where,
                settings=request.settings,
                rows=len(held),
                folder=folder,
                class_weights=class_weights,
                hierarchy=data.hierarchy,
                thresholds=thresholds,
            )
            scored = record_memes(db, run, data, learnt.out_of_fold, request.judged)
            groups = data.rows["group"].to_numpy()[held]
            fold_metrics = run.measure(y, out_of_fold, groups)
            scored_on, scored_rows, metrics = scored or ("folds", len(y), fold_metrics)
            summary = {"scored_on": scored_on, "metrics": metrics, "heads": learnt.heads}
            replace(run, summary=summary | {"fold_metrics": fold_metrics}).save()
    return FitResult(
        run=name,
        metrics=metrics,
        scored_on=scored_on,
        scored_rows=scored_rows,
        fold_metrics=fold_metrics,
        head=learnt.title,
        heads=learnt.heads,
        features=[feature.name for feature in data.features],
        target=request.target,
        classes=run.class_names,
        rows=len(held),
        left_out=sum(data.left_out.values()),
        held_out=len(data.held_out),
        threshold=threshold,
        thresholds=thresholds,
        lists=run.lists,
        rules=options.rules,
        seconds=time.monotonic() - request.began,
    )


def _threshold(
    y: np.ndarray, out_of_fold: np.ndarray, options: Options, weights: list[float] | None
) -> float | None:
    if is_lists(y):
        return choose_threshold(y, out_of_fold, options.precision, options.recall)
    if out_of_fold.shape[1] > 2:
        return None
    # Calibration takes class weights out of the scores, so the decision puts them back.
    if weights and not (options.precision or options.recall):
        return weights[0] / sum(weights)
    return choose_threshold(y, out_of_fold[:, 1], options.precision, options.recall)


def _own_thresholds(y: np.ndarray, out_of_fold: np.ndarray, labels: list[str]) -> dict[str, float]:
    """For the best F1 of each label, and so the best macro F1."""
    return {
        label: choose_threshold(y[:, [at]], out_of_fold[:, [at]]) if y[:, at].any() else 0.5
        for at, label in enumerate(labels)
    }


def _free_name(store: Store, head: str) -> str:
    stem = "+".join(re.findall(r"\w[\w-]*", re.sub(r"[\w.]*:", "", head))).lower()[:80]
    taken = {name.lower() for name in store.runs.names()}
    names = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
    return next(name for name in names if name not in taken)
