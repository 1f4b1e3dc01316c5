"""Searches a head's settings with Optuna, scoring each trial on the folds of train."""

import json
from collections.abc import Callable
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np
import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.trial import TrialState

from ...featurestore.files import replacing
from ...featurestore.progress import log
from ..estimators.base import SearchSpace
from ..measuring.metrics import auroc
from .crossfit import CrossFit, Examples, cross_fit

_RANDOM_TRIALS = 5


def tune(
    head: Any,
    space: SearchSpace,
    examples: Examples,
    *,
    trials: int,
    seed: int,
    ensemble: bool,
    journal: Path,
    progress: Callable[[int], None],
) -> tuple[CrossFit, dict[str, Any]]:
    """The best trial's fit and settings. The first trial is the head as it stands.

    A trial stops at the first fold on which it trails the median. Finished trials are kept in
    `journal`, and each has a seed of its own, so a resumed search ends as an unbroken one does.
    """
    distributions = {name: _distribution(values) for name, values in space.items()}
    finished = json.loads(journal.read_bytes()) if journal.exists() else []
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(
        direction="maximize", pruner=optuna.pruners.MedianPruner(n_startup_trials=1)
    )
    optuna.logging.set_verbosity(verbosity)
    for record in finished[:trials]:
        study.add_trial(_replayed(record, distributions))
    if finished:
        log.info(f"Resuming the search after {len(finished[:trials]):,} of {trials:,} trials.")

    def attempt(settings: dict[str, Any], trial: optuna.Trial | None = None) -> CrossFit:
        def after_fold(fold: int, out_of_fold: np.ndarray) -> None:
            seen = (examples.folds >= 0) & (examples.folds <= fold)
            score = auroc(examples.y[seen], out_of_fold[seen])
            if trial and fold + 1 < examples.fold_count and np.isfinite(score):
                trial.report(score, fold)
                if trial.should_prune():
                    raise optuna.TrialPruned

        return cross_fit(deepcopy(head).set_params(**settings), examples, ensemble, after_fold)

    best = None
    for number in range(len(finished), trials):
        progress(number)
        study.sampler = optuna.samplers.TPESampler(
            n_startup_trials=_RANDOM_TRIALS, seed=(seed * 100_003 + number) % 2**32
        )
        trial = study.ask(distributions if number else {})
        try:
            fitted = attempt(trial.params, trial)
        except optuna.TrialPruned:
            ended = study.tell(trial, state=TrialState.PRUNED)
        else:
            ended = study.tell(trial, _score(fitted, examples, ensemble))
            best = fitted if study.best_trial.number == number else best
        steps = list(ended.intermediate_values.items())
        finished.append([ended.state.name, ended.params, ended.value, steps])
        with replacing(journal) as unfinished:
            unfinished.write_text(json.dumps(finished))
    progress(trials)
    return best or attempt(study.best_params), study.best_params


def _score(fitted: CrossFit, examples: Examples, ensemble: bool) -> float:
    if examples.dev is None:
        held = examples.folds >= 0
        return auroc(examples.y[held], fitted.out_of_fold[held])
    x, y = examples.dev
    models = fitted.models(examples, ensemble)
    return auroc(y, np.mean([examples.scores(model, x) for model in models], axis=0))


def _distribution(values: list[Any] | tuple[float, float]) -> BaseDistribution:
    if isinstance(values, list):
        return CategoricalDistribution(values)
    low, high = values
    logarithmic = 0 < 10 * low <= high
    if isinstance(low, int) and isinstance(high, int):
        return IntDistribution(low, high, logarithmic)
    return FloatDistribution(low, high, logarithmic)


def _replayed(
    record: list[Any], distributions: dict[str, BaseDistribution]
) -> optuna.trial.FrozenTrial:
    state, params, value, steps = record
    return optuna.trial.create_trial(
        state=TrialState[state],
        params=params,
        distributions={name: distributions[name] for name in params},
        value=value,
        intermediate_values=dict(steps),
    )
