"""`fit`: read train, cross-fit each head, blend and calibrate them, and save the run."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ...featurestore import HmfsError, Progress, Store, StoreLike, no_progress
from ...featurestore.texts import names_in
from ..estimators.devices import check_device
from ..measuring.metrics import auroc
from ..saved.ensemble import Ensemble, Member
from ..target import find_target
from .blending import blend
from .crossfit import CrossFit, cross_fit
from .finishing import FitResult, HeadResult, Learnt, Request, finish
from .plan import Candidate, Options, assign_settings, choose_heads, split_settings

if TYPE_CHECKING:
    from .training_set import TrainingSet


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
    device: str = "auto",
    progress: Progress = no_progress,
) -> FitResult:
    """Fits a head on the labelled memes of train, and saves it as a run.

    `head` is a name, several with commas between them, a class or an unfitted estimator.
    Every choice is made on folds of train. Dev is scored once, after the run is settled.
    `device` is where XGBoost and the neural heads train.
    """
    from ...queries import Database
    from .training_set import read_training_set

    store = Store(store)
    if isinstance(features, str):
        features = names_in(features)
    options, head_settings = split_settings(settings or {})
    request = Request(name, target, seed, where, dict(settings or {}), options, trials)
    request.check(store)
    check_device(device)
    # A mistyped head is refused before any vector is read.
    named = choose_heads(head, [], rows=0)
    title = head if isinstance(head, str) else named[0].head
    also = [name for each in named for name in getattr(each.estimator, "also_reads", ())]
    with store.writing():
        db = Database(store)
        request = replace(request, target=(target := find_target(db.snapshot, target)))
        data = read_training_set(db, features, target, where, options, seed, progress, also)
        y, names = data.examples.y, [feature.name for feature in data.features]
        candidates = choose_heads(head, names, len(y), data.examples.lists, data.examples.x.nbytes)
        for each in candidates:
            if device != "auto" and "device" in each.estimator.get_params():
                each.settings["device"] = device
            if settings_for := getattr(each.estimator, "settings_for", None):
                each.settings.update(settings_for(data.features))
        assign_settings(candidates, head_settings, options, len(names))
        if trials and not any(candidate.search_space() for candidate in candidates):
            raise HmfsError(f"{title} has no setting left to search. Leave out --trials.")
        fits = [_search(store, c, data, options, trials, seed, progress) for c in candidates]
        model, heads, out_of_fold = _assemble(candidates, fits, data, options)
        return finish(db, request, data, Learnt(title, model, heads, out_of_fold))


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
    edges = data.hierarchy.edges(data.classes) if data.hierarchy else ()
    head, examples = candidate.build(data.widths, seed, edges), data.examples
    title = candidate.title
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
    held = examples.folds >= 0
    y = examples.y[held]
    blended = blend(y, [fitted.out_of_fold[held] for fitted in fits], options.blend)
    for candidate, fitted, share, weight in zip(
        candidates, fits, blended.shares.tolist(), blended.weights.tolist(), strict=True
    ):
        models = fitted.models(examples, options.ensemble) if share else []
        members += [Member(candidate.head, models, weight)] if share else []
        score, learned = auroc(y, fitted.out_of_fold[held]), _learned(models, data)
        results.append(HeadResult(candidate.title, share, score, candidate.settings, learned))
    model = Ensemble(members, blended.bias, examples.x.mean().astype("f4"), examples.lists)
    out_of_fold = np.full((len(held), examples.classes), np.nan)
    out_of_fold[held] = blended.probabilities
    return model, results, out_of_fold


def _learned(models: Sequence[Any], data: "TrainingSet") -> dict[str, Any]:
    """What the models report of themselves, averaged over the folds."""
    reports = [model.learned() for model in models if hasattr(model, "learned")]
    names, learned = [feature.name for feature in data.features], {}
    for figure in reports[0] if reports else ():
        mean = np.mean([report[figure] for report in reports], axis=0).tolist()
        learned[figure] = dict(zip(names, mean, strict=True)) if isinstance(mean, list) else mean
    return learned
