"""Reading order: panel by panel, then block by block, then line by line."""

from collections.abc import Iterator, Sequence

import numpy as np
from PIL import Image
from scipy.sparse.csgraph import connected_components

from .boxes import Box

_ACROSS, _DOWN = 0, 1
_THUMBNAIL = 256
_EDGE, _UNBROKEN = 10, 0.8
"""A border between panels is a step of this many greys, along this share of its length."""


def reading_order(boxes: Sequence[Box], picture: Image.Image) -> list[int]:
    if len(boxes) < 2:
        return list(range(len(boxes)))
    return _Page(boxes, picture).order(np.arange(len(boxes)))


class _Page:
    """Splits the lines in two at the most telling gap, again and again."""

    def __init__(self, boxes: Sequence[Box], picture: Image.Image) -> None:
        centres = np.array([(box.x, box.y) for box in boxes])
        sizes = np.array(
            [(b.height, b.length) if b.vertical else (b.length, b.height) for b in boxes]
        )
        # Boxes have margins, which overlap where the letters do not.
        reach = sizes / 2 - sizes.min(axis=1, keepdims=True) / 4
        self._starts, self._ends, self._centres = centres - reach, centres + reach, centres
        self._vertical = np.array([box.vertical for box in boxes])
        self._blocks = _blocks(self._starts, self._ends, sizes[:, _DOWN])
        self._edges, self._scale = _edges(picture), _THUMBNAIL / np.array(picture.size)

    def order(self, lines: np.ndarray) -> list[int]:
        if len(lines) == 1:
            return lines.tolist()
        if gaps := [*self._gaps(lines, _DOWN), *self._gaps(lines, _ACROSS)]:
            _, first, second = max(gaps, key=lambda gap: gap[0])
            return self.order(first) + self.order(second)
        return sorted(lines.tolist(), key=lambda line: self._centres[line, _DOWN])

    def _gaps(self, lines: np.ndarray, axis: int) -> Iterator[tuple[tuple, np.ndarray, np.ndarray]]:
        """Each way to part the lines along an axis: its merit, and the lines on either side."""
        lines = lines[np.argsort(self._starts[lines, axis], kind="stable")]
        starts, ends = self._starts[lines, axis], np.maximum.accumulate(self._ends[lines, axis])
        for place in np.flatnonzero(starts[1:] > ends[:-1]) + 1:
            first, second = lines[:place], lines[place:]
            whole = not np.isin(self._blocks[first], self._blocks[second]).any()
            border = self._has_border(lines, axis, ends[place - 1], starts[place])
            if axis == _ACROSS and self._vertical[lines].all():
                first, second = second, first  # Columns of Chinese go from right to left.
            yield (whole, border, axis == _DOWN), first, second

    def _has_border(self, lines: np.ndarray, axis: int, start: float, end: float) -> bool:
        """Whether a straight edge runs through a gap, past all of these lines."""
        along = 1 - axis
        low, high = self._starts[lines, along].min(), self._ends[lines, along].max()
        edges = self._edges[axis][self._span(start, end, axis), self._span(low, high, along)]
        return bool(edges.size) and bool(edges.mean(axis=1).max() > _UNBROKEN)

    def _span(self, start: float, end: float, axis: int) -> slice:
        return slice(max(int(start * self._scale[axis]) - 1, 0), int(end * self._scale[axis]))


def _blocks(starts: np.ndarray, ends: np.ndarray, heights: np.ndarray) -> np.ndarray:
    """A number for each line, shared by lines of a like size that stand close above each other."""
    apart = np.maximum.outer(starts[:, _ACROSS], starts[:, _ACROSS])
    above = apart < np.minimum.outer(ends[:, _ACROSS], ends[:, _ACROSS])
    gap = starts[:, None, _DOWN] - ends[None, :, _DOWN]
    smaller, larger = np.minimum.outer(heights, heights), np.maximum.outer(heights, heights)
    close = np.maximum(gap, gap.T) < 1.2 * smaller
    return connected_components(above & close & (larger < 2 * smaller), directed=False)[1]


def _edges(picture: Image.Image) -> list[np.ndarray]:
    """For each axis, where the colour steps along it. That axis comes first."""
    small = picture.resize((_THUMBNAIL, _THUMBNAIL), Image.Resampling.BOX)
    rows = np.asarray(small, dtype=np.int16)
    return [abs(v[2:] - v[:-2]).max(axis=2) > _EDGE for v in (rows.swapaxes(0, 1), rows)]
