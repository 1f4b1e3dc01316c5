"""What `evaluate` returns."""

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

from ..measuring.metrics import Metric
from ..saved.run import RULES_NOTE

DEV_NOTE = "This run was tuned on dev, so it does better there than it will on new memes."


@dataclass(frozen=True)
class Slice:
    """The metrics of the memes for which `by` has one value."""

    by: str
    value: Any
    rows: int
    metrics: dict[str, Metric]


@dataclass(frozen=True)
class AtPrevalence:
    """What to expect where a share `prevalence` of all memes belongs to the class `label`."""

    label: str
    prevalence: float
    precision: Metric
    recall: Metric
    review_load: Metric  # the share of all memes that gets flagged


@dataclass(frozen=True)
class Difference:
    """The metric of `run` minus that of `against`, on the memes that both scored."""

    run: str
    against: str
    metric: str
    rows: int
    value: float
    low: float
    high: float
    better: str | None  # the better run's name, if the interval leaves out zero
    verdict: str


@dataclass(frozen=True)
class Evaluation:
    """How well a run does on labelled memes."""

    run: str
    metrics: dict[str, Metric]
    split: str
    where: str | None
    rows: int
    threshold: float | None
    rules: bool
    tuned_on_dev: bool
    changes: str | None  # what has happened to the run's training memes since the fit
    left_out: dict[str, int]  # by reason
    in_train: int  # rows that are training memes, or reposts of them
    without_train: dict[str, Metric] | None  # None when that is no row, or every row
    classes: list[str]
    lists: bool  # whether a meme has a list of labels
    hierarchy: dict[str, list[str]] | None  # the parents of each of `classes`
    confusion: list[list[int]]  # [label][prediction]; empty for lists
    per_class: list[Slice]  # each against the rest, unless the run is binary
    files: list[Slice]
    slices: list[Slice]
    at_prevalence: list[AtPrevalence]
    others: list["Evaluation"] = field(default_factory=list)  # the runs after the first
    differences: list[Difference] = field(default_factory=list)

    @property
    def runs(self) -> list["Evaluation"]:
        return [self, *self.others]

    @property
    def title(self) -> str:
        return f"{self.run} (with rules)" if self.rules else self.run

    def pairs(self) -> list[list[Difference]]:
        """The differences, pair by pair."""
        return [list(pair) for _, pair in groupby(self.differences, lambda d: (d.run, d.against))]

    def all_cautions(self) -> list[str]:
        """The cautions of every run. One that holds for some runs only begins with their names."""
        named = defaultdict(list)
        for each in self.runs:
            for caution in each.cautions():
                named[caution].append(each.run)
        return [
            caution if len(names) == len(self.runs) else f"{', '.join(names)}: {caution}"
            for caution, names in named.items()
        ]

    def subsets(self) -> list[tuple[str, int, dict[str, Metric]]]:
        """The title, size and metrics of each part of the memes that was measured apart."""
        parts = [(f"file {part.value}", part.rows, part.metrics) for part in self.files]
        if self.without_train:
            parts.append(("not in train", self.rows - self.in_train, self.without_train))
        for part in self.slices:
            value = "NULL" if part.value is None else part.value
            parts.append((f"{part.by}: {value}", part.rows, part.metrics))
        return parts

    def cautions(self) -> list[str]:
        """What a reader must know before trusting the figures."""
        cautions = [RULES_NOTE] if self.rules else []
        if self.tuned_on_dev:
            cautions.append(DEV_NOTE)
        if self.changes:
            cautions.append(f"Since this run was fitted: {self.changes}.")
        if self.in_train == self.rows:
            cautions.append(
                "All these memes also occur in train, so the figures say nothing about new ones."
            )
        elif self.in_train:
            verb = "occurs" if self.in_train == 1 else "occur"
            cautions.append(
                f"{self.in_train:,} of the {self.rows:,} memes also {verb} in train. "
                "The row 'not in train' gives the figures for the rest."
            )
        if self.left_out:
            counts = ", ".join(f"{count:,} ({why})" for why, count in self.left_out.items())
            cautions.append(f"Left out: {counts}.")
        return cautions
