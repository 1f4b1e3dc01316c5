"""What the detectors share: their settings, and the way from candidates to stored boxes."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa
from PIL import Image

from ...featurestore import HmfsError
from ..recipes import Recipe
from .staged import Run, Staged

SIDES = ("left", "top", "right", "bottom")
BOX = {"class": pa.string(), "confidence": pa.float32(), **dict.fromkeys(SIDES, pa.float32())}
Box = dict[str, Any]
"""A stored box. Its sides are in pixels of the upright picture."""

_MOST_BOXES = 300


@dataclass(frozen=True, kw_only=True)
class AnySize(Recipe):
    """A network for pictures of any shape. Its `encode` takes (picture, size) pairs."""

    reads: str = "image"
    pooling: str = "none"
    fast: tuple[str, ...] = field(default=(), compare=False)

    def examples(self) -> list[tuple[np.ndarray, ...]]:
        random, shapes = np.random.default_rng(0), [(1, 128, 192, 3), (1, 256, 128, 3)]
        return [(random.integers(256, size=shape, dtype=np.uint8),) for shape in shapes]


@dataclass(frozen=True)
class Candidates:
    """All that a detector's network proposes for one picture."""

    sides: np.ndarray
    """A row of `SIDES` for each, as fractions of the picture."""
    scores: np.ndarray
    """A row for each, with a column for each of `classes`."""
    classes: Sequence[str]


@dataclass(frozen=True, kw_only=True)
class Detector(Staged):
    confidence: float
    size: int | None = None
    overlap: float | None = None
    """Of two boxes of a class with more intersection over union than this, the weaker goes."""

    settings = ("confidence", "size")

    def value_type(self) -> pa.DataType:
        return pa.list_(pa.struct(BOX))

    def configured(self, settings: dict[str, Any]) -> Self:
        chosen = replace(self, **settings)
        if not isinstance(chosen.confidence, float) or not 0 < chosen.confidence < 1:
            raise HmfsError(
                f"confidence cannot be {chosen.confidence!r}. Give a number between 0 and 1."
            )
        check_size(settings)
        return chosen

    def value(self, item: Image.Image, run: Run) -> list[Box]:
        """The boxes, most confident first."""
        [found] = run([(item, self.size)])
        classes, scores = found.scores.argmax(axis=1), found.scores.max(axis=1)
        waiting = np.argsort(-scores, kind="stable")[: (scores > self.confidence).sum()]
        boxes: list[Box] = []
        while len(waiting) and len(boxes) < _MOST_BOXES:
            best, waiting = waiting[0], waiting[1:]
            if self.overlap:
                near = overlaps(found.sides[best], found.sides[waiting]) > self.overlap
                waiting = waiting[~near | (classes[waiting] != classes[best])]
            left, top, right, bottom = (found.sides[best].clip(0, 1) * (item.size * 2)).tolist()
            if right > left and bottom > top:
                cells = found.classes[classes[best]], float(scores[best]), left, top, right, bottom
                boxes.append(dict(zip(BOX, cells, strict=True)))
        return boxes


def overlaps(box: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Intersection over union."""
    shared = np.minimum(box[2:], others[:, 2:]) - np.maximum(box[:2], others[:, :2])
    both = shared.clip(0).prod(axis=1)
    either = (box[2:] - box[:2]).prod() + (others[:, 2:] - others[:, :2]).prod(axis=1) - both
    return both / either.clip(1e-12)


def check_size(settings: dict[str, Any]) -> None:
    if "size" in settings and not (
        isinstance(size := settings["size"], int) and size in range(32, 1281, 32)
    ):
        raise HmfsError(f"size cannot be {settings['size']!r}. Give a multiple of 32, up to 1280.")
