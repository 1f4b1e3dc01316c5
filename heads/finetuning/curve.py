"""The learning curve: what each epoch measured, and its plot."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from ..pages import write_page

PLOT = "curve.svg"


@dataclass(frozen=True)
class Epoch:
    fold: int
    epoch: int
    loss: float
    """The mean over the epoch's batches."""
    fold_loss: float
    fold_auroc: float | None
    kept: bool = False
    """Whether the run has this epoch's weights."""

    def marked(self, kept: int) -> Self:
        return replace(self, kept=self.epoch == kept)

    def __str__(self) -> str:
        ranking = "" if self.fold_auroc is None else f", AUROC {self.fold_auroc:.3f}"
        return (
            f"Epoch {self.epoch}: loss {self.loss:.3f}; "
            f"on the watched fold, loss {self.fold_loss:.3f}{ranking}"
        )


def plot_curve(path: Path, title: str, curve: Sequence[Epoch]) -> None:
    last = max(epoch.epoch for epoch in curve)
    aurocs = [epoch.fold_auroc for epoch in curve if epoch.fold_auroc is not None]
    write_page(
        __package__,
        path,
        "curve.html",
        title=title,
        curve=curve,
        last=last,
        epochs=range(1, last + 1, math.ceil(last / 10)),
        losses=_ticks([0, *(loss for epoch in curve for loss in (epoch.loss, epoch.fold_loss))]),
        aurocs=_ticks([0.5, 1, *aurocs]),
    )


def _ticks(values: Sequence[float]) -> list[float]:
    """A few round numbers that span the values."""
    values = [value for value in values if math.isfinite(value)]
    rough = max(max(values) - min(values), 0.01) / 5
    unit = 10 ** math.floor(math.log10(rough))
    step = next(unit * times for times in (1, 2, 5, 10) if unit * times >= rough)
    low, high = math.floor(min(values) / step), math.ceil(max(values) / step)
    return [round(step * count, 6) for count in range(low, max(high, low + 1) + 1)]
