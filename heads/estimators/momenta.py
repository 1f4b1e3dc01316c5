"""MOMENTA: regions attend to the image, object words to the caption, and then one to the other."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

import torch
from torch import Tensor, nn

from ...featurestore import Feature, HmfsError
from ..settings import Kind, Width, whole
from . import networks
from .neural import Concat

PICTURE, WORDS = 0, 1
_KEY = 64
_SIDES = Kind(
    "a list with 0 (picture) or 1 (words) for each feature, such as [0,1,0,1]",
    lambda value: isinstance(value, list | tuple) and all(side in (0, 1) for side in value),
)


class TwoWayAttention(nn.Module):
    """Scores each of two inputs against the other, scales them by that, and joins them."""

    def __init__(self, size: int, dropout: float) -> None:
        super().__init__()
        self.query, self.key = nn.Linear(size, _KEY), nn.Linear(size, _KEY)
        self.join = nn.Sequential(nn.Linear(2 * size, size), nn.GELU(), networks.Dropout(dropout))

    def forward(self, one: Tensor, other: Tensor) -> Tensor:
        pair = torch.stack([one, other], dim=1)
        scores = (self.query(pair) * self.key(pair).flip(1)).sum(dim=2, keepdim=True)
        return self.join((2 * (scores / _KEY**0.5).softmax(dim=1) * pair).flatten(1))


class TwoSides(networks.Mean):
    """Joins the features of each side, one unit at a time, and then the two sides."""

    def __init__(self, widths: Sequence[int], size: int, dropout: float, sides: list[int]) -> None:
        super().__init__(widths, size, dropout)
        self.groups = [[i for i, s in enumerate(sides) if s == side] for side in sorted(set(sides))]
        self.units = nn.ModuleList(TwoWayAttention(size, dropout) for _ in widths[1:])

    def forward(self, x: Tensor) -> Tensor:
        parts, units = self.activated(x).unbind(dim=1), iter(self.units)

        def joined(inputs: list[Tensor]) -> Tensor:
            return inputs[0] if len(inputs) == 1 else next(units)(joined(inputs[:-1]), inputs[-1])

        return joined([joined([parts[index] for index in group]) for group in self.groups])


@dataclass(eq=False, kw_only=True)
class Momenta(Concat):
    """Without `sides`, the features alternate: image, caption, regions, object words."""

    built_in = "momenta"

    sides: Annotated[Sequence[int] | None, _SIDES] = None
    projection: Width = 256
    layers: Annotated[int, whole(1, 16)] = 1

    also_reads: ClassVar[tuple[str, ...]] = ("regions", "attributes")

    @staticmethod
    def settings_for(features: Sequence[Feature]) -> dict[str, Any]:
        def side(place: int, feature: Feature) -> int:
            of_words = feature.name.startswith("attributes") or "text_column" in feature.recipe
            if "text" in feature.reads or of_words:
                return WORDS
            return PICTURE if feature.reads else place % 2

        return {"sides": [side(*pair) for pair in enumerate(features)]}

    def _build(self) -> networks.Classifier:
        widths = self._fused_widths()
        sides = list(self.sides or (place % 2 for place in range(len(widths))))
        if len(sides) != len(widths):
            raise HmfsError(f"sides has {len(sides)} entries. Give {len(widths)}, one a feature.")
        fusion = TwoSides(widths, self.projection, self.dropout, sides)
        return networks.Classifier(
            fusion, self.layers, self.hidden, self.dropout, self.input_dropout, len(self.classes_)
        )
