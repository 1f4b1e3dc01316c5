"""A network with one side for the picture and one for the caption, each of which gives tokens."""

from collections.abc import Sequence
from itertools import pairwise

from torch import Tensor, nn

from ..estimators.loop import Tensors
from .model import Arrays, Meme, Network


class Side(nn.Module):
    """The picture's side has the array `image`. The caption's has `text` and its `mask`."""

    width: int

    def arrays(self, meme: Meme) -> Arrays:
        raise NotImplementedError

    def frozen(self, batch: Tensors) -> Tensors:
        """The arrays that it replaces with the output of its frozen layers."""
        return {}

    def forward(self, batch: Tensors) -> Tensor:
        """(memes, tokens, width)"""
        raise NotImplementedError

    def summary(self, batch: Tensors) -> Tensor:
        """(memes, width)"""
        raise NotImplementedError

    def rates(self) -> dict[nn.Module, float]:
        return {}

    def words(self, caption: str) -> list[tuple[str, list[int]]]:
        """Of the caption's side: each word that it reads, and the places of its tokens."""
        raise NotImplementedError


class TwoSided(Network):
    def __init__(self, image: Side, text: Side) -> None:
        super().__init__()
        self.image, self.text = image, text

    def arrays(self, meme: Meme) -> Arrays:
        return self.image.arrays(meme) | self.text.arrays(meme)

    def frozen(self, batch: Tensors) -> Tensors:
        return batch | self.image.frozen(batch) | self.text.frozen(batch)

    def rates(self) -> dict[nn.Module, float]:
        return self.image.rates() | self.text.rates()


def perceptron(widths: Sequence[int], dropout: float) -> nn.Sequential:
    """Linear layers from each width to the next."""
    layers = nn.Sequential()
    for before, after in pairwise(widths):
        layers.extend([nn.Linear(before, after), nn.ReLU(), nn.Dropout(dropout)])
    return layers[:-2]  # pyright: ignore[reportReturnType]
