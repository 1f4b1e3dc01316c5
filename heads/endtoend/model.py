"""What a fine-tuned model is: a dataclass of settings, and the network that it builds.

Reading memes, batching, caching, training, saving and scoring belong to the framework.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, ClassVar, NamedTuple, Self

import numpy as np
import pyarrow as pa
import torch
from PIL import Image
from torch import Tensor, nn

from ...featurestore import unknown
from ...featurestore.texts import names_in
from ..estimators.loop import Tensors
from ..estimators.networks import class_loss
from ..settings import Amount, Chance, Count, Kind, Positive, whole
from . import BUILT_IN

Arrays = dict[str, np.ndarray]
Facts = dict[str, Any]


def listed(names: str | list[str] | None) -> list[str]:
    """A setting that is typed as `a,b`."""
    return names_in([name.lower() for name in names_in(names)])


NAMES = Kind(
    "names with commas between",
    lambda v: isinstance(v, str | list) and all(isinstance(n, str) for n in v) and bool(listed(v)),
)


class Offer(NamedTuple):
    """What a store has, for a model whose default is to read all that it can."""

    images: bool
    """Whether most labelled memes have one."""
    columns: set[str]
    """The files' text columns, in lower case."""
    train: int
    """How many memes there are to learn from."""


class Inputs(NamedTuple):
    reads: tuple[str, ...]
    features: tuple[str, ...]
    columns: tuple[str, ...] = ()
    """Other texts, as `embed --column` takes them: a file's column, or what an encoder wrote."""


@dataclass
class Looks:
    """Where a network looked in one meme. Weights need not add up to 1."""

    cells: Tensor | None = None
    """A grid over the picture."""
    words: list[tuple[str, float]] = field(default_factory=list)
    attributes: list[tuple[str, float]] = field(default_factory=list)
    inputs: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Meme:
    id: str
    picture: Image.Image | None
    """None if the model does not read `image`."""
    caption: str
    """With white space collapsed. Where a meme has none, what `ocr` read."""
    features: Mapping[str, pa.Scalar]
    """The values of the model's `features`, by name."""
    columns: Mapping[str, str] = field(default_factory=dict)
    """The other texts that the model reads, by name."""


class Network(nn.Module):
    """Only its buffers and the weights that require a gradient are saved. `build` does the rest."""

    by_length: bool = False
    """Whether a meme is just a few words, so that only batches of like length keep a CPU busy."""

    def arrays(self, meme: Meme) -> Arrays:
        """One meme's inputs. Called once for each, on several threads.

        In a batch, zeros pad the first axis to the longest, so give a mask of ones with tokens.
        """
        raise NotImplementedError

    def frozen(self, batch: Tensors) -> Tensors:
        """The part that never learns. It runs once for each meme, unpadded, and is cached."""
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

    def attention(self, meme: Meme, batch: Tensors) -> Looks:
        """Optional, for `predict --explain`."""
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

    built_in: ClassVar[str]
    """What `--model` takes."""
    reads: ClassVar[tuple[str, ...]] = ("image", "text")
    features: ClassVar[tuple[str, ...]] = ()
    """The stored features that it reads, such as `regions`."""
    smaller: ClassVar[str] = "max_tokens=32"
    """The setting to suggest when even a batch of one does not fit in memory."""
    enough: ClassVar[int | None] = None
    """How many memes it needs to be shown, if a large train is to get fewer `epochs`."""

    def suited_to(self, device: torch.device) -> Self:
        """With a value for each setting whose default depends on the hardware."""
        return self

    def offered(self, offer: Offer) -> Self:
        """With a value for each setting whose default depends on the store."""
        return self

    def inputs(self) -> Inputs:
        """Override this where the settings decide what is read."""
        return Inputs(self.reads, self.features)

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
    if name not in BUILT_IN:
        raise unknown("model", name, BUILT_IN)
    return BUILT_IN[name]
