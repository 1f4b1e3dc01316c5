"""From `--head` and `--set` to what will be fitted: which heads, and with which settings."""

import sys
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, fields, replace
from typing import Annotated, Any, Self

import numpy as np

from ...featurestore import HmfsError, unknown
from ...featurestore.memory import memory_limit
from ...featurestore.texts import names_in
from ..estimators.base import Head, SearchSpace
from ..link import Edges
from ..saved.lookup import accepts, find_head, name_of, streams
from ..settings import SHARE, Flag, Kind, Positive, check_settings, is_number, one_of, whole

_SET_BY_FIT = {"widths", "edges", "random_state"}
_ENOUGH_TO_STOP_EARLY = 300
_AUTO = {
    "logistic": range(sys.maxsize),
    "kernel": range(sys.maxsize),
    "knn": range(20_000),
    "xgboost": range(_ENOUGH_TO_STOP_EARLY, sys.maxsize),
    "mlp": range(_ENOUGH_TO_STOP_EARLY, 20_000),
    "align": range(_ENOUGH_TO_STOP_EARLY, 100_000),
}
_AUTO_FOR_LISTS = {
    "logistic": range(sys.maxsize),
    "kernel": range(sys.maxsize),
    # On fewer memes a network does worse than these, and stopping early flatters it into a share.
    "hierarchical": range(2_000, sys.maxsize),
}
_NOT_FOR_LISTS = ("class_weight", "confounders", "pseudo_labels", "rules", "positive")
_CLASS_WEIGHT = Kind(
    "balanced, or the weight of the positive class",
    lambda value: value == "balanced" or (is_number(value) and value > 0),
)
_HOLDOUT = Kind("from 0 to 0.5", lambda v: is_number(v) and (v == 0 or 0.01 <= v <= 0.5))


@dataclass(frozen=True)
class Options:
    """The settings that belong to no head."""

    folds: Annotated[int | None, whole(2, 50)] = None
    ensemble: Flag = False
    blend: Annotated[str, one_of("stack", "search", "mean")] = "stack"
    class_weight: Annotated[str | float | None, _CLASS_WEIGHT] = None
    confounders: Positive = 1
    pseudo_labels: Annotated[float | None, SHARE] = None
    pseudo_split: Annotated[str | None, Kind("a split", lambda v: isinstance(v, str))] = None
    rules: Flag = False
    precision: Annotated[float | None, SHARE] = None
    recall: Annotated[float | None, SHARE] = None
    thresholds: Annotated[str, one_of("shared", "each")] = "shared"
    positive: Any = None
    holdout: Annotated[float | None, _HOLDOUT] = None
    tune_on: Annotated[str, one_of("folds", "dev")] = "folds"

    @property
    def weighs_rows(self) -> bool:
        return self.class_weight is not None or self.confounders != 1

    def check(self, target: str, classes: int, lists: bool) -> None:
        """Refuses what means nothing for this kind of target."""
        if not lists and self.thresholds != "shared":
            raise HmfsError(f"{target!r} is not a list of labels. Leave out thresholds.")
        if not lists and classes > 2 and (self.rules or self.precision or self.recall):
            raise HmfsError(
                f"{target!r} has {classes} classes, and rules, precision and recall "
                "need two. Leave them out."
            )
        for name in _NOT_FOR_LISTS if lists else ():
            if getattr(self, name) != getattr(Options, name):
                raise HmfsError(
                    f"{name} needs one class a meme, and {target!r} holds lists. Leave it out."
                    + " To favour rare labels: --set thresholds=each" * (name == "class_weight")
                )

    def class_weights(self, y: np.ndarray) -> list[float] | None:
        if self.class_weight is None:
            return None
        if self.class_weight == "balanced":
            return (1 / np.bincount(y)).tolist()
        if y.max() > 1:
            raise HmfsError("only two classes have a positive one. Set class_weight=balanced.")
        return [1.0, float(self.class_weight)]


@dataclass(frozen=True)
class Candidate:
    title: str
    head: str
    """The name that a saved run finds its class by."""
    estimator: Any
    settings: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, head: Any) -> Self:
        """From a name, a class or an unfitted estimator."""
        name = head if isinstance(head, str) else name_of(head)
        head = find_head(head) if isinstance(head, str) else head
        try:
            return cls(name, name, head() if isinstance(head, type) else head)
        except TypeError as error:
            raise HmfsError(
                f"{name} cannot be made ({error}). Give each of its settings a default."
            ) from None

    def build(self, widths: Sequence[int], seed: int, edges: Edges = ()) -> Any:
        given, own = {"widths": list(widths), "random_state": seed}, self.estimator.get_params()
        given |= {"edges": edges} if isinstance(self.estimator, Head) else {}
        taken = {name: given[last] for name in own if (last := name.split("__")[-1]) in given}
        return deepcopy(self.estimator).set_params(**taken, **self.settings)

    def search_space(self) -> SearchSpace:
        """What `--trials` may vary: the head's own space, less what has been set."""
        space = getattr(self.estimator, "search_space", {})
        if not isinstance(space, dict):
            raise HmfsError(f"the search_space of {self.head} is not a dict. Make it one.")
        for name, values in space.items():
            is_range = isinstance(values, tuple) and len(values) == 2 and values[0] <= values[1]
            is_choice = isinstance(values, list) and values
            if name not in self.estimator.get_params() or not (is_range or is_choice):
                raise HmfsError(
                    f"{self.head} cannot search {name!r} in {values!r}. "
                    "Give one of its settings a list of choices, or (low, high)."
                )
        return {name: values for name, values in space.items() if name not in self.settings}


def split_settings(settings: Mapping[str, Any]) -> tuple[Options, dict[str, Any]]:
    """The run's options, and the rest, which are for its heads."""
    names = {option.name for option in fields(Options)}
    own = {name: value for name, value in settings.items() if name in names}
    check_settings(Options, own)
    options = Options(**own)
    if options.precision and options.recall:
        raise HmfsError("one threshold cannot fix both precision and recall. Set one of them.")
    if options.thresholds == "each" and (options.precision or options.recall):
        raise HmfsError("precision and recall set one threshold for all. Leave out thresholds.")
    if options.pseudo_split and not options.pseudo_labels:
        raise HmfsError("pseudo_split does nothing by itself. Add: --set pseudo_labels=0.5")
    return options, {name: value for name, value in settings.items() if name not in names}


def choose_heads(
    head: Any, features: Sequence[str], rows: int, lists: bool = False, size: int = 0
) -> list[Candidate]:
    """The heads that `auto`, one name, or several with commas between them stand for.

    `size` is the bytes of the training vectors.
    """
    chosen: dict[str, Candidate] = {}
    for name in (isinstance(head, str) and names_in(head)) or [head]:
        group = _auto(features, rows, lists, size) if name == "auto" else [Candidate.of(name)]
        chosen |= {candidate.title: candidate for candidate in group}
    for each in chosen.values():
        if lists and not getattr(each.estimator, "takes_lists", True):
            raise HmfsError(
                f"{each.head} needs one class a meme, not lists. Choose another --head."
            )
        if not _has_room(each, size):
            raise HmfsError(
                f"{each.head} holds all its training memes in memory, and {rows:,} are too many "
                f"for the {memory_limit() / 1e6:,.0f} MB here. Choose a --head that streams, such "
                "as logistic, xgboost or mlp, or fewer memes with --where."
            )
    return list(chosen.values())


def _has_room(candidate: Candidate, size: int) -> bool:
    # Besides the rows that it is given, a head usually makes a copy or two.
    return streams(candidate.estimator) or 3 * size <= memory_limit()


def _auto(features: Sequence[str], rows: int, lists: bool, size: int) -> list[Candidate]:
    """Heads that err differently, as many as the rows can judge and pay for."""
    offered = _AUTO_FOR_LISTS if lists else _AUTO
    heads = [Candidate.of(name) for name, sizes in offered.items() if rows in sizes]
    heads = [each for each in heads if _has_room(each, size)]
    # These let the blend mute a feature that only adds noise.
    if len(features) > 1 and rows >= _ENOUGH_TO_STOP_EARLY:
        for feature in features:
            alone = {"emphasis": [int(other == feature) for other in features]}
            heads.append(replace(heads[0], title=f"logistic on {feature}", settings=alone))
    return heads


def assign_settings(
    candidates: Sequence[Candidate], settings: Mapping[str, Any], options: Options, features: int
) -> None:
    """Gives each setting to the heads that have it. `xgboost.max_depth` names one head's."""
    known = [each.estimator.get_params().keys() - _SET_BY_FIT for each in candidates]
    for key, value in sorted(settings.items(), key=lambda item: "." in item[0]):
        owner, _, name = key.rpartition(".")
        takers = [
            each
            for each, names in zip(candidates, known, strict=True)
            if name in names and owner in ("", each.head)
        ]
        if not takers:
            heads = {f"{c.head}.{n}" for c, ns in zip(candidates, known, strict=True) for n in ns}
            plain = sorted(set().union(*known)) + [option.name for option in fields(Options)]
            raise unknown("setting", key, sorted(heads) if owner else plain)
        for each in takers:
            if isinstance(each.estimator, Head):
                check_settings(type(each.estimator), {name: value})
                if name == "emphasis" and value and len(value) != features:
                    raise HmfsError(f"emphasis has {len(value)} weights. Give {features}.")
            if name != "emphasis" or each.title == each.head:
                each.settings[name] = value
    for each in candidates:
        if options.weighs_rows and not accepts(each.estimator, "sample_weight"):
            raise HmfsError(
                f"{each.head} takes no sample_weight. Leave out class_weight and confounders."
            )
