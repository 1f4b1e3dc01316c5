"""From a picture to the value of `ocr`."""

from dataclasses import dataclass
from itertools import accumulate, compress
from typing import Any

from PIL import Image

from .boxes import Box
from .detection import Detector
from .order import reading_order
from .recognition import Reading, Recogniser
from .tamil import Spotter, read_tamil

_LEGIBLE, _DOUBTFUL = 0.7, 0.9
"""Below the first confidence a line is dropped. Below the second it may be in another script."""
_MOST_LINES, _MOST_LENGTH = 200, 2500
"""The work that one picture may cost. Length is in line heights, each two to four letters."""


@dataclass(frozen=True)
class Reader:
    detect: Detector
    recognise: Recogniser
    spot_tamil: Spotter | None

    def __call__(self, picture: Image.Image) -> dict[str, Any]:
        boxes = _largest(self.detect(picture))
        readings = self._read([box.cut(picture) for box in boxes])
        lines = [(box, reading) for box, reading in zip(boxes, readings, strict=True) if reading]
        lines = [lines[place] for place in reading_order([box for box, _ in lines], picture)]
        return {
            "text": "\n".join(reading.text for _, reading in lines),
            "boxes": [_described(box, reading, picture) for box, reading in lines],
        }

    def _read(self, lines: list[Image.Image]) -> list[Reading | None]:
        first = [self.recognise(line) for line in lines]
        readings = [reading if reading.confidence >= _LEGIBLE else None for reading in first]
        doubtful = [place for place, reading in enumerate(first) if reading.confidence < _DOUBTFUL]
        picked = self.spot_tamil([lines[place] for place in doubtful]) if self.spot_tamil else []
        if tamil := list(compress(doubtful, picked)):
            for place, reading in zip(tamil, read_tamil([lines[p] for p in tamil]), strict=True):
                readings[place] = reading
        return readings


def _largest(boxes: list[Box]) -> list[Box]:
    """All the lines of a meme. Of a page of print, as many as the limits allow."""
    boxes = sorted(boxes, key=lambda box: -box.height)[:_MOST_LINES]
    totals = accumulate(box.length / box.height for box in boxes)
    return [box for box, total in zip(boxes, totals, strict=True) if total <= _MOST_LENGTH]


def _described(box: Box, reading: Reading, picture: Image.Image) -> dict[str, Any]:
    left, top, right, bottom = map(round, box.bounds)
    return {
        "text": reading.text,
        "confidence": reading.confidence,
        "left": max(left, 0),
        "top": max(top, 0),
        "right": min(right, picture.width),
        "bottom": min(bottom, picture.height),
    }
