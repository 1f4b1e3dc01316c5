"""The two fusions by attention, over sides that start from nothing or over pretrained towers."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated, ClassVar, Self

import numpy as np
import torch
from torch import Tensor, nn

from ...featurestore import HmfsError
from ..estimators.loop import Tensors
from ..settings import Chance, Flag, Positive, whole
from .block import Block
from .model import Facts, Looks, Meme, Network
from .scratch import FromScratch
from .sides import Side, TwoSided, perceptron
from .towers import Pretrained

Seen = list[Tensor] | None


def _mean(x: Tensor, mask: Tensor) -> Tensor:
    return (x * mask[..., None]).sum(dim=1) / mask.sum(dim=1, keepdim=True)


class Fused(TwoSided):
    """Brings the tokens of both sides to one width. A subclass lets them attend."""

    streams: ClassVar[int]

    def __init__(self, image: Side, text: Side, model: "SelfAttention", classes: int) -> None:
        super().__init__(image, text)
        width, dropout = model.width, model.dropout
        self.to_cells, self.to_words = (
            nn.Sequential(nn.Linear(side.width, width), nn.LayerNorm(width))
            for side in (image, text)
        )
        # A tower's tokens know their places already, and a convolution's do not.
        count = 1 if model.pretrained else (model.size // 16) ** 2
        self.places = nn.Parameter(0.02 * torch.randn(count, width))
        self.blocks = nn.ModuleList(
            Block.new(width, model.heads, dropout) for _ in range(model.depth * self.streams)
        )
        hidden = [width * self.streams, *[width] * (self.streams - 1), width // 2]
        self.classifier = perceptron([*hidden, classes], dropout)

    def fuse(self, cells: Tensor, words: Tensor, mask: Tensor, seen: Seen) -> Tensor:
        raise NotImplementedError

    def received(self, seen: list[Tensor]) -> Tensor:
        """The attention that each cell and then each word got, from what `fuse` saw of one meme."""
        raise NotImplementedError

    def forward(self, batch: Tensors, seen: Seen = None) -> Tensor:
        cells = self.to_cells(self.image(batch)) + self.places
        words = self.to_words(self.text(batch))
        return self.classifier(self.fuse(cells, words, batch["mask"], seen))

    def attention(self, meme: Meme, batch: Tensors) -> Looks:
        self(batch, seen := [])
        received, length = self.received(seen), batch["mask"].shape[1]
        cells, tokens = received[:-length], received[-length:]
        side = math.isqrt(len(cells))  # ViT's first token is no cell.
        words = [(word, float(tokens[at].sum())) for word, at in self.text.words(meme.caption)]
        return Looks(cells[-side * side :].view(side, side), words)


class OneStream(Fused):
    streams = 1

    def fuse(self, cells: Tensor, words: Tensor, mask: Tensor, seen: Seen) -> Tensor:
        x = torch.cat([cells, words], dim=1)
        mask = torch.cat([mask.new_ones(cells.shape[:2]), mask], dim=1)
        for block in self.blocks:
            x = block(x, x, mask, seen)
        return _mean(x, mask)

    def received(self, seen: list[Tensor]) -> Tensor:
        return torch.cat(seen).mean(dim=(0, 1))


class TwoStreams(Fused):
    streams = 2

    def fuse(self, cells: Tensor, words: Tensor, mask: Tensor, seen: Seen) -> Tensor:
        blocks = list(self.blocks)
        for looking, reading in zip(blocks[::2], blocks[1::2], strict=True):
            words, cells = looking(words, cells, None, seen), reading(cells, words, mask, seen)
        return torch.cat([cells.mean(dim=1), _mean(words, mask)], dim=1)

    def received(self, seen: list[Tensor]) -> Tensor:
        return torch.cat([torch.cat(seen[first::2]).mean(dim=(0, 1)) for first in (0, 1)])


@dataclass(frozen=True, kw_only=True)
class SelfAttention(FromScratch, Pretrained):
    """The cells and the words are one sequence."""

    built_in = "self-attention"

    pretrained: Flag = False
    """ViT and RoBERTa in place of the convolutions and the GRU."""
    depth: Annotated[int, whole(1, 24)] = 2
    heads: Annotated[int, whole(1, 64)] = 8
    dropout: Chance = 0.1
    learning_rate: Positive = 3e-4

    fusion: ClassVar[type[Fused]] = OneStream

    def suited_to(self, device: torch.device) -> Self:
        if self.width % self.heads:
            raise HmfsError(
                f"{self.heads} heads cannot share a width of {self.width}. Set heads=8."
            )
        return super().suited_to(device) if self.pretrained else self.without_towers()

    def survey(self, memes: Iterable[Meme], y: np.ndarray) -> Facts:
        return self.recipes() if self.pretrained else super().survey(memes, y)

    def build(self, facts: Facts, classes: int) -> Network:
        image, text = self.towers(facts) if self.pretrained else self.sides(facts)
        return self.fusion(image, text, self, classes)


@dataclass(frozen=True, kw_only=True)
class CrossAttention(SelfAttention):
    """The words attend to the cells, and the cells to the words."""

    built_in = "cross-attention"

    fusion = TwoStreams
