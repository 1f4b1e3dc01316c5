"""ViT and RoBERTa, fine-tuned: each first token is projected, and the two are concatenated."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ..estimators.loop import Tensors
from ..estimators.networks import Classifier, Fusion
from ..settings import Chance, Positive, Width
from .model import Facts, Meme, Network
from .sides import Side, TwoSided
from .towers import Pretrained


class Joined(TwoSided):
    def __init__(self, image: Side, text: Side, width: int, dropout: float, classes: int) -> None:
        super().__init__(image, text)
        fusion = Fusion([image.width, text.width], width, dropout)
        self.classifier = Classifier(fusion, 2, width, dropout, 0, classes)

    def forward(self, batch: Tensors) -> Tensor:
        return self.classifier(torch.cat([self.image.summary(batch), self.text.summary(batch)], 1))


@dataclass(frozen=True, kw_only=True)
class VitRoberta(Pretrained):
    built_in = "vit-roberta"

    width: Width = 256
    dropout: Chance = 0.1
    learning_rate: Positive = 3e-4

    def survey(self, memes: Iterable[Meme], y: np.ndarray) -> Facts:
        return self.recipes()

    def build(self, facts: Facts, classes: int) -> Network:
        return Joined(*self.towers(facts), self.width, self.dropout, classes)
