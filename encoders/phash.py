"""A 64-bit perceptual hash: pictures that look alike differ in few bits."""

import numpy as np
from PIL import Image

_SIDE = 32
# The eight slowest cosine waves after the constant one, which holds only the brightness.
_WAVES = np.cos(np.pi / _SIDE * np.arange(1, 9)[:, None] * (np.arange(_SIDE) + 0.5))


def perceptual_hash(image: Image.Image) -> int:
    """One bit for each of the 8 x 8 coarsest patterns: whether it is above their median."""
    grey = np.asarray(image.convert("L").resize((_SIDE, _SIDE), Image.Resampling.BOX), float)
    # Rounded, so that a flat picture hashes to 0 and not to floating-point noise.
    strengths = (_WAVES @ grey @ _WAVES.T).round(3)
    return int.from_bytes(np.packbits(strengths > np.median(strengths)).tobytes())
