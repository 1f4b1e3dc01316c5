"""Fits one head on each fold of train, which gives every row a score from a model blind to it."""

import hashlib
import warnings
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...featurestore import HmfsError
from ...featurestore.paged import Paged
from ..estimators.base import Head
from ..link import count_classes, is_lists
from ..saved.ensemble import predict_all_classes
from ..saved.lookup import accepts, streams

# Stopping early on fewer rows fits their noise, and flatters their out-of-fold scores.
_FEWEST_TO_STOP_ON = 40

AfterFold = Callable[[int, np.ndarray], None]
"""Called with a fold's number and the out-of-fold probabilities so far."""


@dataclass(frozen=True)
class Pool:
    """Unlabelled memes, of which the surest `share` of each class get a pseudo-label."""

    ids: np.ndarray
    x: Paged
    share: float
    adjust: Callable[[np.ndarray], np.ndarray]

    def label(self, probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        probabilities = self.adjust(probabilities)
        labels, order = probabilities.argmax(axis=1), np.argsort(-probabilities.max(axis=1))
        ranked = [order[labels[order] == label] for label in np.unique(labels)]
        rows = np.concatenate([own[: round(self.share * len(own))] for own in ranked])
        return rows, labels[rows]


@dataclass(frozen=True)
class Examples:
    """All that a head may learn from. No test label gets in here, and no dev label unasked."""

    ids: np.ndarray
    x: Any
    """A `Paged` of the features or, for a network, an array of where its inputs are kept."""
    y: np.ndarray
    folds: np.ndarray
    """Each meme's fold, or -1 for one that is never held out."""
    weight: np.ndarray | None = None
    pool: Pool | None = None
    dev: tuple[Any, np.ndarray] | None = None
    """With `tune_on=dev`, the `x` and `y` that judge trials and stop training."""

    @property
    def classes(self) -> int:
        return count_classes(self.y)

    @property
    def lists(self) -> bool:
        return is_lists(self.y)

    @property
    def fold_count(self) -> int:
        return int(self.folds.max()) + 1

    def scores(self, model: Any, x: Paged) -> np.ndarray:
        return x.apply(lambda page: predict_all_classes(model, page, self.classes))

    def digest(self) -> bytes:
        """Equal only for examples on which a search would go the same way."""
        digest = hashlib.sha256()
        pool = self.pool and self.pool.x
        for array in (self.x, self.y, self.folds, self.weight, pool, *(self.dev or ())):
            parts = (page for _, page in array.pages()) if isinstance(array, Paged) else [array]
            for part in parts:
                digest.update(b"" if part is None else np.ascontiguousarray(part).data)
        return digest.digest()


@dataclass(frozen=True)
class CrossFit:
    head: Any
    out_of_fold: np.ndarray
    fold_models: list[Any]
    whole_model: Any = None

    def models(self, examples: Examples, ensemble: bool) -> list[Any]:
        """What scores new memes: the fold models, or one that saw every row.

        A head that stops early needs rows to watch, so its fold models are always kept.
        """
        if ensemble or accepts(_for(self.head, examples), "validation"):
            return self.fold_models
        return [_fit(self.head, examples, None) if self.whole_model is None else self.whole_model]


def cross_fit(head: Any, examples: Examples, ensemble: bool, after_fold: AfterFold) -> CrossFit:
    if accepts(_for(head, examples), "folds") and not ensemble and examples.pool is None:
        model = _fit(head, examples, None)
        return CrossFit(head, model.out_of_fold(), [], model)
    out_of_fold, models = np.full((len(examples.y), examples.classes), np.nan), []
    for fold in range(examples.fold_count):
        held = examples.folds == fold
        models.append(_fit(head, examples, held))
        out_of_fold[held] = examples.scores(models[-1], examples.x[held])
        if not np.isfinite(out_of_fold[held]).all():
            raise HmfsError(f"{type(head).__name__} gave scores that are NaN. Try other settings.")
        after_fold(fold, out_of_fold)
    return CrossFit(head, out_of_fold, models)


def _for(head: Any, examples: Examples) -> Any:
    """The head itself or, for an outsider's on lists, a copy of it for each label."""
    if not examples.lists or isinstance(head, Head):
        return head
    from sklearn.multiclass import OneVsRestClassifier

    return OneVsRestClassifier(head)


def _fit(head: Any, examples: Examples, held: np.ndarray | None) -> Any:
    """A copy of the head, fitted on the rows that are not held."""
    rows = slice(None) if held is None else ~held
    weight = np.ones(len(examples.y)) if examples.weight is None else examples.weight
    columns = [a[rows] for a in (examples.ids, examples.y, weight, examples.folds)]
    watched = held is not None and held.sum() >= _FEWEST_TO_STOP_ON
    validation = examples.dev or ((examples.x[held], examples.y[held]) if watched else None)
    taken = Paged.of if streams(head) else np.asarray

    def fitted(x: Paged, columns: list[np.ndarray]) -> Any:
        ids, y, weight, folds = columns
        offered = {
            "sample_weight": None if examples.weight is None else weight,
            "folds": folds,
            "validation": validation and (taken(validation[0]), validation[1]),
        }
        model, name = deepcopy(_for(head, examples)), type(head).__name__
        given = {k: each for k, each in offered.items() if each is not None and accepts(model, k)}
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Label .* is present in all training examples")
                model.fit(taken(x), y, **given)
        except (ValueError, TypeError) as error:
            if isinstance(head, Head):
                raise
            fact = f"{name} could not be fitted: {str(error).rstrip('.')}"
            raise HmfsError(f"{fact}. Check its settings.") from error
        if lacks := [a for a in ("classes_", "predict_proba") if not hasattr(model, a)]:
            raise HmfsError(f"once fitted, {name} has no {lacks[0]}. Give it one.")
        if isinstance(model, Head) and (memory := getattr(model, "memory_", None)):
            memory["id"] = ids[memory.pop("row", slice(None))]
        return model

    model = fitted(examples.x[rows], columns)
    if (pool := examples.pool) is None:
        return model
    # Each fold makes its own pseudo-labels, or they would carry its held-out labels back in.
    sure, labels = pool.label(examples.scores(model, pool.x))
    extra = pool.ids[sure], labels, np.ones(len(sure)), np.full(len(sure), -1)
    columns = [np.concatenate(pair) for pair in zip(columns, extra, strict=True)]
    return fitted(examples.x[rows].then(pool.x[sure]), columns)
