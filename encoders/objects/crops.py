"""An image encoder's vector of what a detector found."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from math import ceil, floor
from typing import Any, Self

import numpy as np
from PIL import Image

from ..hardware import Hardware
from ..recipes import Recipe
from .detecting import Box
from .staged import Run, Staged


@dataclass(frozen=True, kw_only=True)
class Crops(Staged):
    """The mean over the first few boxes by `area` or by `confidence`."""

    boxes: int
    by: str
    precision: str = "fp32"

    def recipe(self) -> Recipe:
        return replace(self.network, precision=self.precision)

    def value(self, item: tuple[Image.Image, list[Box]], run: Run) -> np.ndarray:
        return run(self.crops(*item)).mean(axis=0)

    def crops(self, picture: Image.Image, found: list[Box]) -> list[Image.Image]:
        """With no box, the whole picture."""
        chosen = sorted(found, key=_area if self.by == "area" else _confidence, reverse=True)
        return [picture.crop(_outwards(box)) for box in chosen[: self.boxes]] or [picture]

    def paths(self) -> list[Self]:
        return [replace(self, precision=path.precision) for path in self.network.paths()]

    def fastest(self, sample: Iterable[Any], memes: int, hardware: Hardware) -> Self:
        path = self.network.fastest((self.crops(*item)[0] for item in sample), memes, hardware)
        return replace(self, precision=path.precision)

    def runs_on(self, hardware: Hardware) -> bool:
        return self.recipe().runs_on(hardware)


def _area(box: Box) -> float:
    return (box["right"] - box["left"]) * (box["bottom"] - box["top"])


def _confidence(box: Box) -> float:
    return box["confidence"]


def _outwards(box: Box) -> tuple[int, int, int, int]:
    """Whole pixels, and at least one."""
    left, top = floor(box["left"]), floor(box["top"])
    return left, top, max(left + 1, ceil(box["right"])), max(top + 1, ceil(box["bottom"]))
