"""DETR's network, with the resizing that transformers gives it."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from ..encoder import Model
from ..recipes import Network
from .detecting import AnySize, Candidates

if TYPE_CHECKING:
    import torch

_LONGEST = 1333 / 800
"""The most that the longer side may be, as a multiple of the size."""


@dataclass(frozen=True, kw_only=True)
class DetrRecipe(AnySize):
    architecture: str = "DetrForObjectDetection"

    def module(self) -> "torch.nn.Module":
        from .modules import DetrNetwork

        return DetrNetwork(self)

    def save_assets(self, folder: Path) -> None:
        names = json.loads((self.weights() / "config.json").read_bytes())["id2label"]
        (folder / "classes.json").write_text(json.dumps([names[k] for k in sorted(names, key=int)]))

    def around(self, network: Network, folder: Path, gpu: bool) -> Model:
        classes = json.loads((folder / "classes.json").read_bytes())

        def detect(picture: Image.Image, size: int) -> Candidates:
            scaled = picture.resize(scaled_size(picture.size, size), Image.Resampling.BILINEAR)
            [rows] = network(np.array(scaled)[None])
            return Candidates(rows[:, :4], rows[:, 4:], classes)

        def encode(items: Sequence[tuple[Image.Image, int]]) -> list[Candidates]:
            return [detect(*item) for item in items]

        return Model(encode, batch_size=1)


def scaled_size(sides: tuple[int, int], size: int) -> tuple[int, int]:
    """The shorter side becomes `size`, unless that would make the longer one too long."""
    short, long = sorted(sides)
    wanted = min(size, round(size * _LONGEST) * short / long)
    new = {long: int(wanted * long / short), short: max(1, round(wanted))}
    return new[sides[0]], new[sides[1]]
