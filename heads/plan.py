"""From `--head` and `--set` to what will be fitted: which heads, and with which settings."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Annotated, Any

from ..featurestore import HmfsError, unknown
from .estimators.base import Head, SearchSpace
from .lookup import accepts, find_head
from .settings import SHARE, Flag, Kind, Positive, check_settings, is_number, one_of, whole

_SET_BY_FIT = {"widths", "random_state"}
_ENOUGH_TO_STOP_EARLY = 300
_AUTO = {
    "logistic": range(sys.maxsize),
    "kernel": range(sys.maxsize),
    "knn": range(20_000),
    "xgboost": range(_ENOUGH_TO_STOP_EARLY, sys.maxsize),
    "mlp": range(_ENOUGH_TO_STOP_EARLY, 20_000),
    "align": range(_ENOUGH_TO_STOP_EARLY, 100_000),
}
_CLASS_WEIGHT = Kind(
    "balanced, or the weight of the positive class",
    lambda value: value == "balanced" or (is_number(value) and value > 0),
)
_HOLDOUT = Kind("from 0 to 0.5", lambda v: is_number(v) and (v == 0 or 0.01 <= v <= 0.5))


@dataclass(frozen=True)
class Options:
    """The settings that belong to no head."""

    folds: Annotated[int, whole(2, 50)] = 5
    ensemble: Flag = False
    blend: Annotated[str, one_of("stack", "search", "mean")] = "stack"
    class_weight: Annotated[str | float | None, _CLASS_WEIGHT] = None
    confounders: Positive = 1
    pseudo_labels: Annotated[float | None, SHARE] = None
    pseudo_split: Annotated[str | None, Kind("a split", lambda v: isinstance(v, str))] = None
    rules: Flag = False
    precision: Annotated[float | None, SHARE] = None
    recall: Annotated[float | None, SHARE] = None
    positive: Any = None
    holdout: Annotated[float, _HOLDOUT] = 0.2

    @property
    def weighs_rows(self) -> bool:
        return self.class_weight is not None or self.confounders != 1


@dataclass(frozen=True)
class Candidate:
    title: str
    head: str
    """The name that a saved run finds its class by."""
    kind: type
    settings: dict[str, Any]

    def build(self, widths: Sequence[int], seed: int) -> Any:
        estimator = self.kind()
        given = {"widths": list(widths), "random_state": seed}
        taken = {name: value for name, value in given.items() if name in estimator.get_params()}
        return estimator.set_params(**taken, **self.settings)

    def search_space(self) -> SearchSpace:
        """What `--trials` may vary: the head's own space, less what has been set."""
        space = getattr(self.kind, "search_space", {})
        return {name: values for name, values in space.items() if name not in self.settings}


def split_settings(settings: Mapping[str, Any]) -> tuple[Options, dict[str, Any]]:
    """The run's options, and the rest, which are for its heads."""
    names = {field.name for field in fields(Options)}
    own = {name: value for name, value in settings.items() if name in names}
    check_settings(Options, own)
    options = Options(**own)
    if options.precision and options.recall:
        raise HmfsError("one threshold cannot fix both precision and recall. Set one of them.")
    if options.pseudo_split and not options.pseudo_labels:
        raise HmfsError("pseudo_split does nothing by itself. Add: --set pseudo_labels=0.5")
    return options, {name: value for name, value in settings.items() if name not in names}


def choose_heads(head: str, features: Sequence[str], rows: int) -> list[Candidate]:
    """The heads that `auto`, one name, or several with commas between them stand for."""
    chosen: dict[str, Candidate] = {}
    for name in (part.strip() for part in head.split(",")):
        group = _auto(features, rows) if name.lower() == "auto" else [_named(name)]
        chosen |= {candidate.title: candidate for candidate in group}
    return list(chosen.values())


def _named(name: str) -> Candidate:
    return Candidate(name, name, find_head(name), {})


def _auto(features: Sequence[str], rows: int) -> list[Candidate]:
    """Heads that err differently, as many as the rows can judge and pay for."""
    heads = [_named(name) for name, sizes in _AUTO.items() if rows in sizes]
    # These let the blend mute a feature that only adds noise.
    if len(features) > 1 and rows >= _ENOUGH_TO_STOP_EARLY:
        for feature in features:
            alone = {"emphasis": [int(other == feature) for other in features]}
            heads.append(Candidate(f"logistic on {feature}", "logistic", heads[0].kind, alone))
    return heads


def assign_settings(
    candidates: Sequence[Candidate], settings: Mapping[str, Any], options: Options, features: int
) -> None:
    """Gives each setting to the heads that have it. `xgboost.max_depth` names one head's."""
    known = [{n for n in _defaults(each) if n not in _SET_BY_FIT} for each in candidates]
    for key, value in sorted(settings.items(), key=lambda item: "." in item[0]):
        owner, _, name = key.rpartition(".")
        takers = [
            each
            for each, names in zip(candidates, known, strict=True)
            if name in names and owner in ("", each.head)
        ]
        if not takers:
            heads = {f"{c.head}.{n}" for c, ns in zip(candidates, known, strict=True) for n in ns}
            plain = sorted(set().union(*known)) + [field.name for field in fields(Options)]
            raise unknown("setting", key, sorted(heads) if owner else plain)
        for each in takers:
            if issubclass(each.kind, Head):
                check_settings(each.kind, {name: value})
                if name == "emphasis" and value and len(value) != features:
                    raise HmfsError(f"emphasis has {len(value)} weights. Give {features}.")
            if name != "emphasis" or each.title == each.head:
                each.settings[name] = value
    for each in candidates:
        if options.weighs_rows and not accepts(each.kind, "sample_weight"):
            raise HmfsError(
                f"{each.head} takes no sample_weight. Leave out class_weight and confounders."
            )


def _defaults(candidate: Candidate) -> dict[str, Any]:
    try:
        return candidate.kind().get_params()
    except TypeError as error:
        raise HmfsError(
            f"{candidate.head} cannot be made ({error}). Give each of its settings a default."
        ) from None
