"""Finding lines of text. The network marks the core of each line, which is then grown back."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage

from ..hardware import Hardware
from ..runtimes.cpu import Compiled
from .boxes import Box, box_around
from .pixels import in_steps, to_input

_CORE, _SURE, _GROWTH = 0.3, 0.5, 1.6  # As PP-OCR has them.
_FEWEST_PIXELS = 8
_SMALL_PRINT = 16
"""Lines less high than this, as the network sees them, are often missed or run together."""
_MOST_ENLARGED, _MOST_PIXELS, _LONGEST, _NARROWEST = 2, 1_500_000, 4096, 96


class Detector:
    def __init__(self, model: Path, side: int, hardware: Hardware) -> None:
        self._network, self._side = Compiled(model, "fp32", hardware), side
        # Each stream keeps the memory of its largest input, so large inputs share a single one.
        single = replace(hardware, few=True)
        self._large = self._network if hardware.few else Compiled(model, "fp32", single)

    def __call__(self, picture: Image.Image) -> list[Box]:
        """Most memes have large letters, so it looks closely only when a quick look finds none."""
        quick, close = _scale(picture, self._side), _scale(picture, 2 * self._side)
        boxes = self._look(picture, quick)
        small = sum(box.length for box in boxes if box.height * quick < _SMALL_PRINT)
        if quick < 1 and close > quick and 4 * small >= sum(box.length for box in boxes):
            return self._look(picture, close)
        return boxes

    def _look(self, picture: Image.Image, scale: float) -> list[Box]:
        size = [side * scale for side in picture.size]
        width, height = (in_steps(s) if s >= _NARROWEST else math.ceil(s) for s in size)
        seen = to_input(picture.resize((width, height), Image.Resampling.BILINEAR))
        # A thin strip gets a margin, without which the network finds nothing in it.
        top, left = (max(_NARROWEST - side, 0) // 2 for side in (height, width))
        bottom, right = max(_NARROWEST - height, 0) - top, max(_NARROWEST - width, 0) - left
        seen = np.pad(seen, [(0, 0), (0, 0), (top, bottom), (left, right)], "edge")
        network = self._large if width * height > 2 * self._side**2 else self._network
        heat = network(seen)[0, 0, top : top + height, left : left + width]
        return _boxes(heat, picture.width / width, picture.height / height)


def _scale(picture: Image.Image, side: int) -> float:
    """A long picture, such as a comic strip, counts as several."""
    short, long = sorted(picture.size)
    area = min(side * side * min(max(long / short / 1.5, 1), 4), _MOST_PIXELS)
    return min(math.sqrt(area / (short * long)), _MOST_ENLARGED, _LONGEST / long)


def _boxes(heat: np.ndarray, x_scale: float, y_scale: float) -> list[Box]:
    blobs = np.empty(heat.shape, np.int32)
    ndimage.label(heat > _CORE, output=blobs)
    boxes = []
    for y, x in ndimage.value_indices(blobs, ignore_value=0).values():
        if len(x) >= _FEWEST_PIXELS and heat[y, x].mean() >= _SURE:
            core = box_around((x + 0.5) * x_scale, (y + 0.5) * y_scale, min(x_scale, y_scale))
            margins = _GROWTH * core.length * core.height / (core.length + core.height)
            boxes.append(core.grown(margins, margins))
    return boxes
