"""Parts of a picture, read from one pass of a convolutional network: boxes, or a grid."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pyarrow as pa
from PIL import Image

from ..encoder import Model
from ..recipes import Network
from .detecting import SIDES, AnySize, Box, check_size
from .staged import Run, Staged

if TYPE_CHECKING:
    import torch


@dataclass(frozen=True, kw_only=True)
class MapRecipe(AnySize):
    """Squashes a picture to a square, and gives a vector for each cell of 32 pixels."""

    architecture: str = "timm"

    def module(self) -> "torch.nn.Module":
        from .modules import MapNetwork

        return MapNetwork(self)

    def around(self, network: Network, folder: Path, gpu: bool) -> Model:
        def encode(items: Sequence[tuple[Image.Image, int]]) -> list[np.ndarray]:
            squares = (picture.resize((n, n), Image.Resampling.BICUBIC) for picture, n in items)
            return [network(np.array(square)[None])[0] for square in squares]

        return Model(encode, batch_size=1)


@dataclass(frozen=True, kw_only=True)
class Regions(Staged):
    """For each of the most confident boxes, its geometry and the mean of the cells under it."""

    size: int
    boxes: int

    def value_type(self) -> pa.DataType:
        vector = pa.list_(pa.float32(), self.width)
        named = {"class": pa.string(), "confidence": pa.float32()}
        region = pa.struct({**named, "geometry": pa.list_(pa.float32(), 7), "vector": vector})
        return pa.struct({"boxes": pa.list_(region), "vector": vector})

    def value(self, item: tuple[Image.Image, list[Box]], run: Run) -> dict[str, Any]:
        picture, found = item
        [cells] = run([(picture, self.size)])
        whole: Box = dict(zip(SIDES, (0, 0, *picture.size), strict=True))
        regions = []
        for box in found[: self.boxes] or [whole]:
            left, top, right, bottom = np.divide([box[side] for side in SIDES], picture.size * 2)
            width, height = right - left, bottom - top
            down, across = _shares(top, bottom, len(cells)), _shares(left, right, len(cells))
            regions.append(
                {
                    "class": box.get("class"),
                    "confidence": box.get("confidence"),
                    "geometry": [left, top, right, bottom, width, height, width * height],
                    "vector": np.einsum("r,c,rcv->v", down, across, cells),
                }
            )
        return {"boxes": regions, "vector": np.mean([r["vector"] for r in regions], axis=0)}


def _shares(start: float, end: float, cells: int) -> np.ndarray:
    """How much of a stretch of the picture's side lies in each cell."""
    reached = np.interp(np.linspace(0, 1, cells + 1), [start, end], [0, 1])
    reached[0] = 0
    return np.diff(reached).astype(np.float32)


@dataclass(frozen=True, kw_only=True)
class Grid(Staged):
    """Every cell, row by row. Nearly all of a ResNet's activations are 0, and are not stored."""

    size: int

    settings = ("size",)

    def configured(self, settings: dict[str, Any]) -> Self:
        check_size(settings)
        return replace(self, **settings)

    def value_type(self) -> pa.DataType:
        cell = {"channels": pa.list_(pa.uint16()), "values": pa.list_(pa.float32())}
        return pa.list_(pa.struct(cell))

    def value(self, item: Image.Image, run: Run) -> list[dict[str, np.ndarray]]:
        [cells] = run([(item, self.size)])
        return [
            {"channels": np.flatnonzero(cell).astype(np.uint16), "values": cell[cell != 0]}
            for cell in cells.reshape(-1, cells.shape[-1])
        ]
