"""A study as data. Each arm of an experiment is one call of `fit`, `finetune` or `ensemble`."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, fields, replace
from typing import Any, Self

from ...featurestore.texts import OF_COLUMN

Settings = Mapping[str, Any]


@dataclass(frozen=True)
class Arm:
    """Arms that differ only in name and published figure are equal, and share a run."""

    name: str = field(compare=False)
    _: KW_ONLY
    published: float | None = field(default=None, compare=False)
    settings: Settings = field(default_factory=dict)
    quick: Settings = field(default_factory=dict)
    """The settings that `--quick` changes."""

    def needs(self) -> tuple[Sequence[str], bool]:
        """The features and each `column:NAME` that it reads, and whether it reads pictures."""
        raise NotImplementedError

    def with_feature(self, old: str, new: str) -> Self:
        return self


@dataclass(frozen=True)
class Fit(Arm):
    head: str
    features: tuple[str, ...]
    trials: int = 30

    def needs(self) -> tuple[Sequence[str], bool]:
        return self.features, False

    def with_feature(self, old: str, new: str) -> Self:
        return replace(self, features=tuple(new if f == old else f for f in self.features))


@dataclass(frozen=True)
class Finetune(Arm):
    model: str

    def needs(self) -> tuple[Sequence[str], bool]:
        from ..endtoend.model import find_model

        kind = find_model(self.model)
        own = {each.name for each in fields(kind)} & self.settings.keys()
        inputs = kind(**{name: self.settings[name] for name in own}).inputs()
        columns = [OF_COLUMN + name for name in inputs.columns]
        return [*inputs.features, *columns], "image" in inputs.reads


@dataclass(frozen=True)
class Blend(Arm):
    members: tuple[Arm, ...]
    """Arms of the same study."""

    def needs(self) -> tuple[Sequence[str], bool]:
        features, pictures = zip(*(member.needs() for member in self.members), strict=True)
        return [name for names in features for name in names], any(pictures)

    def with_feature(self, old: str, new: str) -> Self:
        return replace(self, members=tuple(arm.with_feature(old, new) for arm in self.members))


@dataclass(frozen=True)
class Experiment:
    question: str
    arms: Sequence[Arm]
    against: int | None = None
    """The experiment whose first arm these are compared with. By default, this one."""


@dataclass(frozen=True, kw_only=True)
class Study:
    name: str
    title: str
    source: str
    """The data set that the published figures come from."""
    experiments: Mapping[int, Experiment]
    settings: Settings = field(default_factory=dict)
    """Given to every `Fit` and `Finetune`."""
    metric: str = "auroc"

    def with_feature(self, old: str, new: str) -> Self:
        experiments = {
            number: replace(each, arms=[arm.with_feature(old, new) for arm in each.arms])
            for number, each in self.experiments.items()
        }
        return replace(self, experiments=experiments)
