"""The rectangle around a line of text, which may be tilted."""

import math
from dataclasses import dataclass, replace

import numpy as np
from PIL import Image


@dataclass(frozen=True)
class Box:
    x: float
    y: float
    """The centre, in pixels."""
    length: float
    height: float
    angle: float = 0.0
    """The direction of writing, in radians clockwise from rightwards."""

    @property
    def vertical(self) -> bool:
        return abs(self.angle) > math.pi / 4

    @property
    def bounds(self) -> tuple[float, float, float, float]:
        """Left, top, right and bottom of the upright rectangle that holds it."""
        cos, sin = abs(math.cos(self.angle)), abs(math.sin(self.angle))
        across = (self.length * cos + self.height * sin) / 2
        down = (self.length * sin + self.height * cos) / 2
        return self.x - across, self.y - down, self.x + across, self.y + down

    def grown(self, length: float, height: float) -> "Box":
        return replace(self, length=self.length + length, height=self.height + height)

    def cut(self, picture: Image.Image) -> Image.Image:
        """What is inside, turned level."""
        left, top, right, bottom = (round(side) for side in self.bounds)
        if not self.angle:
            width, height = picture.size
            return picture.crop((max(left, 0), max(top, 0), min(right, width), min(bottom, height)))
        cos, sin = math.cos(self.angle), math.sin(self.angle)
        x = self.x - (self.length * cos - self.height * sin) / 2
        y = self.y - (self.length * sin + self.height * cos) / 2
        size = (math.ceil(self.length), math.ceil(self.height))
        affine = (cos, -sin, x, sin, cos, y)
        return picture.transform(size, Image.Transform.AFFINE, affine, Image.Resampling.BILINEAR)


def box_around(x: np.ndarray, y: np.ndarray, pixel: float) -> Box:
    """The box along the main axis of a blob, given the centres and the size of its pixels."""
    dx, dy = x - x.mean(), y - y.mean()
    tilt = 0.5 * math.atan2(2 * dx @ dy, dx @ dx - dy @ dy)
    if tilt < -math.radians(60):  # Columns are read downwards.
        tilt += math.pi
    level, tilted = _box_at(0.0, x, y, pixel), _box_at(tilt, x, y, pixel)
    if tilted.vertical and tilted.length > 2 * tilted.height:
        return tilted
    # A short word has no clear axis, so a tilt must give a clearly tighter fit.
    tighter = tilted.length * tilted.height < 0.85 * level.length * level.height
    return tilted if tighter and not tilted.vertical else level


def _box_at(angle: float, x: np.ndarray, y: np.ndarray, pixel: float) -> Box:
    cos, sin = math.cos(angle), math.sin(angle)
    along, across = x * cos + y * sin, y * cos - x * sin
    u, v = float(along.min() + along.max()) / 2, float(across.min() + across.max()) / 2
    length, height = float(np.ptp(along)) + pixel, float(np.ptp(across)) + pixel
    return Box(u * cos - v * sin, u * sin + v * cos, length, height, angle)
