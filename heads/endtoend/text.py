"""`text`: a pretrained transformer on the caption and other text columns, as one sequence."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Annotated, Self

import numpy as np
from torch import Tensor, nn

from ...encoders.tweets import normalise_tweet
from ..estimators.loop import Tensors
from ..settings import Chance, Count, Flag, Positive, whole
from .model import NAMES, Arrays, Facts, Inputs, Meme, Network, Offer, listed
from .sides import perceptron
from .towers import Pretrained, TextTower


class Read(Network):
    by_length = True

    def __init__(self, model: "Text", tower: TextTower, classes: int) -> None:
        super().__init__()
        self.model, self.text = model, tower
        self.classifier = perceptron([tower.width, tower.width // 2, classes], model.dropout)

    def arrays(self, meme: Meme) -> Arrays:
        caption = normalise_tweet(meme.caption) if self.model.tweets else meme.caption
        texts = {"text": caption, **meme.columns}
        first, *others = (texts[name] for name in listed(self.model.columns))
        return self.text.tokens(first, ". ".join(others) if others else None)

    def frozen(self, batch: Tensors) -> Tensors:
        return batch | self.text.frozen(batch)

    def forward(self, batch: Tensors) -> Tensor:
        return self.classifier(self.text.summary(batch))

    def rates(self) -> dict[nn.Module, float]:
        return self.text.rates()


@dataclass(frozen=True, kw_only=True)
class Text(Pretrained):
    built_in = "text"

    columns: Annotated[str | list[str] | None, NAMES] = None
    """By default the caption, and the files' `attributes` if they have any."""
    tweets: Flag = False
    dropout: Chance = 0.1
    epochs: Annotated[int, whole(1, 10_000)] = 8
    batch_size: Count = 32
    learning_rate: Positive = 5e-4

    top_layers = 6
    enough = 36_000

    def offered(self, offer: Offer) -> Self:
        usual = ["text", *({"attributes"} & offer.columns)]
        return replace(self, columns=listed(self.columns) or usual)

    def inputs(self) -> Inputs:
        names = listed(self.columns) or ["text"]
        return Inputs(("text",) * ("text" in names), (), tuple(n for n in names if n != "text"))

    def survey(self, memes: Iterable[Meme], y: np.ndarray) -> Facts:
        return self.recipes() | {"notes": {"reads": ", ".join(listed(self.columns))}}

    def build(self, facts: Facts, classes: int) -> Network:
        return Read(self, self.text_tower(facts), classes)
