"""`fit`: read train, cross-fit each head, blend and calibrate them, and save the run."""

import hashlib
import json
import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import count
from typing import TYPE_CHECKING, Any

import numpy as np

from ..featurestore import HmfsError, Progress, Store, StoreLike, no_progress
from .blending import blend
from .crossfit import CrossFit, cross_fit
from .ensemble import Ensemble, Member
from .evaluation.metrics import Metric, auroc, measure
from .plan import Candidate, Options, assign_settings, choose_heads, split_settings
from .run import Run
from .target import class_names, find_target
from .thresholds import choose_threshold

if TYPE_CHECKING:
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
    rules: bool
    seconds: float


def fit(
    store: StoreLike = None,
    head: Any = "auto",
    *,
    features: str | Sequence[str] = (),
    target: str = "label",
    name: str | None = None,
    trials: int = 0,
    seed: int = 0,
    where: str | None = None,
    settings: Mapping[str, Any] | None = None,
    progress: Progress = no_progress,
) -> FitResult:
    """Fits a head on the labelled memes of train, and saves it as a run.

    `head` is a name, several with commas between them, a class or an unfitted estimator.
    Every choice is made on folds of train. Dev is scored once, after the run is settled.
    """
    from ..queries import Database
    from .recording import record_memes
    from .training_set import read_training_set

    began, store = time.monotonic(), Store(store)
    if isinstance(features, str):
        features = [part.strip() for part in features.split(",") if part.strip()]
    options, head_settings = split_settings(settings or {})
    if trials < 0 or not 0 <= seed < 2**32:
        raise HmfsError("--trials and --seed cannot be negative, nor a seed 2^32 or more.")
    if name is not None:
        store.runs.check_name(name)
    # A mistyped head is refused before any vector is read.
    named = choose_heads(head, [], rows=0)
    title = head if isinstance(head, str) else named[0].head
    also = [name for each in named for name in getattr(each.estimator, "also_reads", ())]
    with store.writing():
        db = Database(store)
        target = find_target(db.snapshot, target)
        data = read_training_set(db, features, target, where, options, seed, progress, also)
        y, names = data.examples.y, [feature.name for feature in data.features]
        if len(data.classes) > 2 and (options.rules or options.precision or options.recall):
            raise HmfsError(
                f"{target!r} has {len(data.classes)} classes, and rules, precision and recall "
                "need two. Leave them out."
            )
        candidates = choose_heads(head, names, len(y))
        for each in candidates:
            if settings_for := getattr(each.estimator, "settings_for", None):
                each.settings.update(settings_for(data.features))
        assign_settings(candidates, head_settings, options, len(names))
        if trials and not any(candidate.search_space() for candidate in candidates):
            raise HmfsError(f"{title} has no setting left to search. Leave out --trials.")
        fits = [_search(store, c, data, options, trials, seed, progress) for c in candidates]
        model, heads, out_of_fold = _assemble(candidates, fits, data, options)
        threshold = _threshold(y, out_of_fold, options)

        with store.lock("run-names", waiting_for="another fit"):
            name = name or _free_name(store, title)
            with store.runs.saving(name) as folder:
                model.save(folder)
                run = Run(
                    name=name,
                    head=title,
                    target=target,
                    created=datetime.now(UTC).isoformat(timespec="milliseconds"),
                    features=data.features,
                    widths=data.widths,
                    classes=data.classes,
                    class_names=class_names(db.snapshot, target, data.classes),
                    threshold=threshold,
                    rules=options.rules,
                    seed=seed,
                    trials=trials,
                    where=where,
                    settings=dict(settings or {}),
                    rows=len(y),
                    folder=folder,
                    class_weights=options.class_weights(y),
                )
                scored = record_memes(db, run, data, out_of_fold)
                groups = data.rows["group"].to_numpy()
                fold_metrics = measure(y, out_of_fold, run.decide(out_of_fold), groups)
                scored_on, scored_rows, metrics = scored or ("folds", len(y), fold_metrics)
                summary = {"scored_on": scored_on, "metrics": metrics, "heads": heads}
                replace(run, summary=summary | {"fold_metrics": fold_metrics}).save()
    return FitResult(
        run=name,
        metrics=metrics,
        scored_on=scored_on,
        scored_rows=scored_rows,
        fold_metrics=fold_metrics,
        head=title,
        heads=heads,
        features=names,
        target=target,
        classes=run.class_names,
        rows=len(y),
        left_out=sum(data.left_out.values()),
        held_out=len(data.held_out),
        threshold=threshold,
        rules=options.rules,
        seconds=time.monotonic() - began,
    )


def _search(
    store: Store,
    candidate: Candidate,
    data: "TrainingSet",
    options: Options,
    trials: int,
    seed: int,
    progress: Progress,
) -> CrossFit:
    """Cross-fits a head; with `trials`, at the best settings found, which it notes."""
    head, examples, title = candidate.build(data.widths, seed), data.examples, candidate.title
    if not trials or not (space := candidate.search_space()):
        folds = examples.fold_count
        progress(title, 0, folds)
        fitted = cross_fit(
            head, examples, options.ensemble, lambda fold, _: progress(title, fold + 1, folds)
        )
        progress(title, folds, folds)
        return fitted
    from .tuning import tune

    about = json.dumps([candidate.head, head.get_params(), space, seed, options], default=repr)
    key = hashlib.sha256(about.encode() + examples.digest()).hexdigest()
    fitted, found = tune(
        head,
        space,
        examples,
        trials=trials,
        seed=seed,
        ensemble=options.ensemble,
        journal=store.runs.workspace(key) / "trials.json",
        progress=lambda done: progress(f"{title} trials", done, trials),
    )
    candidate.settings.update(found)
    return fitted


def _assemble(
    candidates: Sequence[Candidate], fits: Sequence[CrossFit], data: "TrainingSet", options: Options
) -> tuple[Ensemble, list[HeadResult], np.ndarray]:
    """The blended model, an account of each head, and the calibrated out-of-fold probabilities."""
    examples, members, results = data.examples, [], []
    blended = blend(examples.y, [fitted.out_of_fold for fitted in fits], options.blend)
    for candidate, fitted, share, weight in zip(
        candidates, fits, blended.shares.tolist(), blended.weights.tolist(), strict=True
    ):
        models = fitted.models(examples, options.ensemble) if share else []
        members += [Member(candidate.head, models, weight)] if share else []
        score, learned = auroc(examples.y, fitted.out_of_fold), _learned(models, data)
        results.append(HeadResult(candidate.title, share, score, candidate.settings, learned))
    model = Ensemble(members, blended.bias, examples.x.mean(axis=0))
    return model, results, blended.probabilities


def _threshold(y: np.ndarray, out_of_fold: np.ndarray, options: Options) -> float | None:
    if out_of_fold.shape[1] > 2:
        return None
    # Calibration takes class weights out of the scores, so the decision puts them back.
    if (weights := options.class_weights(y)) and not (options.precision or options.recall):
        return weights[0] / sum(weights)
    return choose_threshold(y, out_of_fold[:, 1], options.precision, options.recall)


def _learned(models: Sequence[Any], data: "TrainingSet") -> dict[str, Any]:
    """What the models report of themselves, averaged over the folds."""
    reports = [model.learned() for model in models if hasattr(model, "learned")]
    names, learned = [feature.name for feature in data.features], {}
    for figure in reports[0] if reports else ():
        mean = np.mean([report[figure] for report in reports], axis=0).tolist()
        learned[figure] = dict(zip(names, mean, strict=True)) if isinstance(mean, list) else mean
    return learned


def _free_name(store: Store, head: str) -> str:
    stem = "+".join(re.findall(r"\w[\w-]*", re.sub(r"[\w.]*:", "", head))).lower()[:80]
    taken = {name.lower() for name in store.runs.names()}
    names = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
    return next(name for name in names if name not in taken)
