"""ViT and RoBERTa, fine-tuned: each first token is projected, and the two are concatenated."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ..estimators.loop import Tensors
from ..estimators.networks import Classifier, Fusion
from ..settings import Chance, Positive, Width
from .model import Facts, Meme, Network
from .sides import Side, TwoSided
from .towers import Pretrained

_FEWEST = 4
"""A smaller batch says too little of the spread."""


class Standardise(nn.Module):
    """RoBERTa's first token barely differs between captions, so unscaled it teaches little.

    This is batch norm, whose averages start from the first batch and which can bear tiny ones.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.mean, self.variance = nn.Buffer(torch.zeros(width)), nn.Buffer(torch.ones(width))
        self.batches = nn.Buffer(torch.zeros(()))

    def forward(self, x: Tensor) -> Tensor:
        learning = self.training and len(x) >= _FEWEST
        pace = max(0.1, 1 / self.batches.add_(1).item()) if learning else 0
        return functional.batch_norm(
            x.float(), self.mean, self.variance, None, None, learning, pace
        )


class Joined(TwoSided):
    def __init__(self, image: Side, text: Side, model: "VitRoberta", classes: int) -> None:
        super().__init__(image, text)
        self.standardise = Standardise(image.width + text.width)
        fusion = Fusion([image.width, text.width], model.width, model.dropout)
        self.classifier = Classifier(
            fusion, 2, model.width, model.dropout, model.input_dropout, classes
        )

    def forward(self, batch: Tensors) -> Tensor:
        joined = torch.cat([self.image.summary(batch), self.text.summary(batch)], 1)
        return self.classifier(self.standardise(joined))


@dataclass(frozen=True, kw_only=True)
class VitRoberta(Pretrained):
    built_in = "vit-roberta"

    width: Width = 256
    dropout: Chance = 0.1
    input_dropout: Chance = 0.4
    learning_rate: Positive = 3e-4

    top_layers = 1

    def survey(self, memes: Iterable[Meme], y: np.ndarray) -> Facts:
        return self.recipes()

    def build(self, facts: Facts, classes: int) -> Network:
        return Joined(*self.towers(facts), self, classes)
