"""Reading one line in Latin or Chinese script."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from ..hardware import Hardware
from ..runtimes.cpu import CORE, Compiled
from .pixels import in_steps, to_input

_HEIGHT, _WIDEST = 48, 3200
_SPACE = 0.03
"""The network runs the words of narrow capitals together, so this much chance makes a space."""


@dataclass(frozen=True)
class Reading:
    text: str
    confidence: float


class Recogniser:
    def __init__(self, model: Path, hardware: Hardware) -> None:
        network = CORE.read_model(model)
        characters = network.get_rt_info(["framework", "character"]).astype(str).split("\n")
        self._alphabet = ["", *characters, " "]
        self._network = Compiled(network, "fp32", hardware)

    def __call__(self, line: Image.Image) -> Reading:
        """Lines go one at a time: that is no slower, and padding would change what is read."""
        return spell(self._network(line_input(line))[0], self._alphabet)


def line_input(line: Image.Image) -> np.ndarray:
    width = min(in_steps(_HEIGHT * line.width / line.height), _WIDEST)
    return to_input(line.resize((width, _HEIGHT), Image.Resampling.BILINEAR))


def spell(chances: np.ndarray, alphabet: list[str]) -> Reading:
    """Greedy CTC decoding. The alphabet starts with the blank and ends with the space."""
    space = len(alphabet) - 1
    best = chances.argmax(axis=1)
    best[(best == 0) & (chances[:, space] > _SPACE)] = space
    steps = np.flatnonzero((best != 0) & (np.diff(best, prepend=0) != 0))
    letters = steps[best[steps] != space]
    text = " ".join("".join(alphabet[index] for index in best[steps]).split())
    return Reading(text, float(chances[letters, best[letters]].mean()) if len(letters) else 0.0)
