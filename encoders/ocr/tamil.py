"""Tamil, which PP-OCR finds but cannot read. Tesseract reads the lines that look like it."""

import io
import json
import os
import subprocess
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from ...featurestore import HmfsError
from ..encoder import BadInput
from ..hardware import Hardware
from ..runtimes.cpu import CORE, Compiled, new_model
from .recognition import Reading, line_input

_STROKES = "AveragePool.0"
"""The recogniser's last layer that describes shapes and not yet letters."""
_CERTAIN, _POSSIBLE = 5.0, -2.0
"""Log-odds: of the line that shows a picture to have Tamil, and then of its other lines."""
_LONG = 2.5
"""In line heights. The probe misjudges logos and other short scraps."""
_HEIGHT, _MARGIN, _WIDEST = 64, 12, 4096
_LEGIBLE = 0.4
_SECONDS = 120


class Spotter:
    """Tells Tamil from other scripts and from smudges, by a linear probe on the recogniser."""

    def __init__(self, recogniser: Path, probe: str, expected: bool, hardware: Hardware) -> None:
        """`expected` is whether the user has said that there is Tamil."""
        whole = CORE.read_model(recogniser)
        [layer] = (op for op in whole.get_ops() if op.get_friendly_name() == _STROKES)
        part = new_model(layer.outputs(), whole.get_parameters())
        self._network, self._expected = Compiled(part, "fp32", hardware), expected
        fitted = json.loads(Path(__file__).with_name(probe).read_text())
        self._weights, self._bias = np.array(fitted["weights"]), fitted["bias"]

    def __call__(self, lines: Sequence[Image.Image]) -> list[bool]:
        # A false alarm fails a meme where Tesseract is absent, so one line must be certain.
        long = (line for line in lines if line.width > _LONG * line.height)
        present = self._expected or any(self._odds(line) > _CERTAIN for line in long)
        return [present and self._odds(line) > _POSSIBLE for line in lines]

    def _odds(self, line: Image.Image) -> float:
        return float(self.strokes(line) @ self._weights + self._bias)

    def strokes(self, line: Image.Image) -> np.ndarray:
        return self._network(line_input(line))[0].mean(axis=(1, 2))


def require_tesseract() -> None:
    try:
        _tesseract([Image.new("L", (_HEIGHT, _HEIGHT), 255)])
    except BadInput as error:
        raise HmfsError(f"{error}.") from None


def read_tamil(lines: Sequence[Image.Image]) -> list[Reading | None]:
    """Each line is inked in several ways, and the one that yields the most sure letters wins."""
    inkings = [_inkings(line) for line in lines]
    readings = iter(_tesseract([page for pages in inkings for page in pages]))
    best = [max((next(readings) for _ in pages), key=_merit) for pages in inkings]
    return [each if _merit(each) and each.confidence >= _LEGIBLE else None for each in best]


def _merit(reading: Reading) -> float:
    letters = sum("\u0b80" <= character <= "\u0bff" for character in reading.text)
    return letters * reading.confidence**3


def _inkings(line: Image.Image) -> list[Image.Image]:
    """Tesseract needs black on white. A meme's letters are its lightest, darkest or most vivid."""
    width = min(max(round(_HEIGHT * line.width / line.height), 1), _WIDEST)
    line = line.resize((width, _HEIGHT), Image.Resampling.BICUBIC)
    grey, vivid = np.asarray(line.convert("L"), float), np.ptp(np.asarray(line, float), axis=2)
    pages = []
    for ink, paper in ((grey, 0.0), (grey, 0.7), (-grey, 0.0), (-grey, 0.7), (vivid, 0.6)):
        low, high = np.percentile(ink, [3, 97])
        shade = np.interp(ink, [low + paper * (high - low), high + 1], [255, 0])
        pages.append(ImageOps.expand(Image.fromarray(shade.astype(np.uint8)), _MARGIN, 255))
    return pages


def _tesseract(pages: Sequence[Image.Image]) -> list[Reading]:
    tiff = io.BytesIO()
    pages[0].save(tiff, "TIFF", save_all=True, append_images=pages[1:])
    options = ["--psm", "7", "-c", "tessedit_create_tsv=1", "-c", "tessedit_do_invert=0"]
    try:
        table = subprocess.run(
            ["tesseract", "stdin", "stdout", "-l", "tam", *options],
            input=tiff.getvalue(),
            env=os.environ | {"OMP_THREAD_LIMIT": "1"},  # Each core has its own picture.
            capture_output=True,
            timeout=_SECONDS,
            check=True,
        ).stdout.decode()
    except (OSError, subprocess.SubprocessError):
        raise BadInput(
            "Tamil needs the program tesseract with its language tam, which did not run. Install "
            "both (apt install tesseract-ocr tesseract-ocr-tam), and embed with --retry-failed"
        ) from None
    words = defaultdict(list)
    for _, page, *_, confidence, word in (row.split("\t") for row in table.split("\n")[1:] if row):
        # Tesseract ends many words with an invisible joiner that people do not type.
        if word := unicodedata.normalize("NFC", word).replace("\u200c", "").strip():
            words[int(page) - 1].append(Reading(word, float(confidence) / 100))
    return [_joined(words[page]) for page in range(len(pages))]


def _joined(words: list[Reading]) -> Reading:
    lengths = [len(word.text) for word in words]
    sure = np.average([word.confidence for word in words], weights=lengths) if words else 0.0
    return Reading(" ".join(word.text for word in words), float(sure))
