"""A small grey copy of each picture, without its borders, by which reposts are recognised."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from PIL import Image, ImageFilter

from ..featurestore.arrays import Column
from .encoder import Encoder, Model
from .hardware import Hardware

SIDE = 48
_TRIMMED_AT = 192
_FLAT = 4.5
"""The most that a border's grey deviates, JPEG's noise included."""


def thumbnail(image: Image.Image) -> np.ndarray:
    """Blurred a little, so that a copy that is shifted by part of a cell can be lined up."""
    grey = image.convert("L")
    grey = grey.reduce((max(1, grey.width // _TRIMMED_AT), max(1, grey.height // _TRIMMED_AT)))
    inside = grey.resize((2 * SIDE, 2 * SIDE), Image.Resampling.BILINEAR, _content(grey))
    return np.asarray(inside.filter(ImageFilter.GaussianBlur(1.2)).reduce(2))


def to_pictures(values: Column) -> np.ndarray:
    return np.frombuffer(b"".join(values.to_pylist()), np.uint8).reshape(-1, SIDE, SIDE)


def _content(grey: Image.Image) -> tuple[int, int, int, int]:
    """The box that is left when flat lines are taken off each side, border within border."""
    pixels, (left, top, right, bottom) = np.asarray(grey, np.float32), (0, 0, *grey.size)
    for _ in range(3):
        before = left, top, right, bottom
        top, bottom = _varied(pixels[top:bottom, left:right], top)
        left, right = _varied(pixels[top:bottom, left:right].T, left)
        if (left, top, right, bottom) == before:
            break
    return left, top, right, bottom


def _varied(lines: np.ndarray, start: int) -> tuple[int, int]:
    ends = lines.shape[1] // 32  # Where a border that was just taken off may have bled.
    found = np.flatnonzero(lines[:, ends : lines.shape[1] - ends].std(axis=1) > _FLAT)
    if not len(found):
        return start, start + len(lines)
    return start + int(found[0]), start + int(found[-1]) + 1


@dataclass(frozen=True, kw_only=True)
class Thumbnails(Encoder):
    """Keeps them in the store, as a feature that users do not see."""

    side: int = SIDE
    hidden: bool = True

    def encode(self, inputs: Sequence[Image.Image]) -> list[bytes]:
        return [thumbnail(picture).tobytes() for picture in inputs]

    def load(self, hardware: Hardware) -> Model:
        return Model(self.encode, batch_size=4, workers=hardware.cores)

    def value_type(self) -> pa.DataType:
        return pa.binary(SIDE * SIDE)


THUMBNAILS = Thumbnails(name="repost_thumbnail", reads="image")
