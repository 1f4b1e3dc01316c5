"""The input of both PP-OCR networks."""

import numpy as np
from PIL import Image

STEP = 32
"""Sizes are multiples of this. The detector needs that, and each new size costs a compilation."""


def in_steps(length: float) -> int:
    return STEP * max(1, round(length / STEP))


def to_input(picture: Image.Image) -> np.ndarray:
    """A batch of one, with blue, green and red planes from -1 to 1."""
    planes = np.ascontiguousarray(np.asarray(picture).transpose(2, 0, 1)[::-1])
    return planes[None] / np.float32(127.5) - 1
