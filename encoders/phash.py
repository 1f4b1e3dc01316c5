"""A 64-bit perceptual hash: pictures that look alike differ in few bits."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from PIL import Image

from .encoder import Encoder, Model
from .hardware import Hardware

_SIDE = 32
# The eight slowest cosine waves after the constant one, which holds only the brightness.
_WAVES = np.cos(np.pi / _SIDE * np.arange(1, 9)[:, None] * (np.arange(_SIDE) + 0.5))


def perceptual_hash(image: Image.Image) -> int:
    """One bit for each of the 8 x 8 coarsest patterns: whether it is above their median."""
    grey = np.asarray(image.convert("L").resize((_SIDE, _SIDE), Image.Resampling.BOX), float)
    # Rounded, so that a flat picture hashes to 0 and not to floating-point noise.
    strengths = (_WAVES @ grey @ _WAVES.T).round(3)
    return int.from_bytes(np.packbits(strengths > np.median(strengths)).tobytes())


@dataclass(frozen=True, kw_only=True)
class PerceptualHash(Encoder):
    """Keeps the hashes in the store, as a feature that users do not see."""

    side: int = _SIDE
    hidden: bool = True

    def encode(self, inputs: Sequence[Image.Image]) -> list[int]:
        return [perceptual_hash(picture) for picture in inputs]

    def load(self, hardware: Hardware) -> Model:
        return Model(self.encode, batch_size=4, workers=hardware.cores)

    def value_type(self) -> pa.DataType:
        return pa.uint64()


PHASH = PerceptualHash(name="perceptual_hash", reads="image")
