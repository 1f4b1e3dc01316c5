"""What a fine-tuned model is: a dataclass of settings, and the network that it builds.

Reading memes, batching, caching, training, saving and scoring belong to the framework.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from importlib import import_module
from typing import Annotated, Any, ClassVar, Self

import numpy as np
import pyarrow as pa
import torch
from PIL import Image
from torch import Tensor, nn

from ...featurestore import unknown
from ..estimators.loop import Tensors
from ..estimators.networks import class_loss
from ..settings import Amount, Chance, Count, Positive, whole
from . import BUILT_IN

Arrays = dict[str, np.ndarray]
Facts = dict[str, Any]


@dataclass(frozen=True)
class Meme:
    id: str
    picture: Image.Image | None
    """None if the model does not read `image`."""
    caption: str
    """With white space collapsed. Where a meme has none, what `ocr` read."""
    features: Mapping[str, pa.Scalar]
    """The values of the model's `features`, by name."""


class Network(nn.Module):
    """Only its buffers and the weights that require a gradient are saved. `build` does the rest."""

    def arrays(self, meme: Meme) -> Arrays:
        """One meme's inputs. Called once for each, on several threads.

        In a batch, zeros pad the first axis to the longest, so give a mask of ones with tokens.
        """
        raise NotImplementedError

    def frozen(self, batch: Tensors) -> Tensors:
        """The part that never learns. It runs once for each meme, alone, and is cached."""
        return batch

    def forward(self, batch: Tensors) -> Tensor:
        """A logit for each class, from a batch of what `frozen` gave."""
        raise NotImplementedError

    def loss(self, batch: Tensors) -> Tensor:
        """Here the batch has `target` and `weight` too."""
        return class_loss(self(batch), batch)

    def rates(self) -> dict[nn.Module, float]:
        """The learning rate of each part that has its own."""
        return {}

    def attention(self, meme: Meme, batch: Tensors) -> tuple[Tensor, list[tuple[str, float]]]:
        """Optional: where it looked in one meme, as a grid over the picture and word by word."""
        raise NotImplementedError


@dataclass(frozen=True, kw_only=True)
class Model:
    """Its fields hold JSON values, and are what `--set` changes."""

    epochs: Annotated[int, whole(1, 10_000)] = 5
    patience: Count = 2
    batch_size: Count = 16
    accumulation: Count = 1
    learning_rate: Positive = 1e-4
    weight_decay: Amount = 0.01
    warm_up: Chance = 0.1

    reads: ClassVar[tuple[str, ...]] = ("image", "text")
    features: ClassVar[tuple[str, ...]] = ()
    """The stored features that it reads, such as `regions`."""
    smaller: ClassVar[str] = "max_tokens=32"
    """The setting to suggest when even a batch of one does not fit in memory."""

    def suited_to(self, device: torch.device) -> Self:
        """With a value for each setting whose default depends on the hardware."""
        return self

    def survey(self, memes: Iterable[Meme], y: np.ndarray) -> Facts:
        """What `build` needs to know of the training memes, which come without their pictures.

        The run keeps it as JSON, so it must quote no meme, except under the key `memory`: a list of
        dicts with an `id` each, which `delete` can reach, and which an export holds without ids.
        The key `notes` holds a dict of what the run should show, such as where it started from.
        """
        return {}

    def build(self, facts: Facts, classes: int) -> Network:
        """The network before training. Random numbers are seeded."""
        raise NotImplementedError


def find_model(name: str) -> type[Model]:
    if not (place := BUILT_IN.get(name)):
        raise unknown("model", name, BUILT_IN)
    module, attribute = place.split(":")
    return getattr(import_module(f"{__package__}.{module}"), attribute)
