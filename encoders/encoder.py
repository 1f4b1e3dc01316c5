"""What an encoder is: a frozen dataclass whose fields are its recipe, and one method."""

import json
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, fields, replace
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa

from ..featurestore import Feature
from ..featurestore.texts import OF_COLUMN
from .hardware import Hardware

_OUTSIDE_RECIPE = ("name", "reads", "uses", "fallback")


class BadInput(Exception):
    """One meme that cannot be encoded. The message is recorded as the reason; the job goes on."""


@dataclass(frozen=True)
class Stages:
    """`encode` in two parts, so that other processes can do the first."""

    prepare: Callable[[Any], Any]
    """From one input to an array of bytes, always of one shape. It is pickled for each batch."""
    finish: Callable[[Sequence[Any]], Any]


@dataclass(frozen=True)
class Model:
    """An encoder that is loaded and ready."""

    encode: Callable[[Sequence[Any]], Any]
    batch_size: int = 16
    """Small enough for a call to take seconds at most, since a kill loses the calls under way."""
    workers: int = 1
    """How many threads may call it at once."""
    stages: Stages | None = None


def encode_all(model: Model, inputs: Sequence[Any]) -> np.ndarray:
    """The vectors of inputs that are known to be good."""
    size = min(model.batch_size, -(-len(inputs) // model.workers))
    batches = (inputs[start : start + size] for start in range(0, len(inputs), size))
    with ThreadPoolExecutor(model.workers) as pool:
        return np.concatenate(list(pool.map(model.encode, batches)))


@dataclass(frozen=True, kw_only=True)
class Encoder:
    """Every field goes into the feature's version, unless it has `compare=False`.

    Fields hold JSON values or encoders. One that is None or False is left out, so that a field
    which is added later with such a default leaves stored versions as they are.
    """

    name: str
    reads: str
    """`image`, for which `encode` gets RGB Pillow images, or `text`, for which it gets strings."""
    width: int | None = None
    uses: "Encoder | None" = None
    """An encoder of the image whose value this needs. `encode` then gets (image, value) pairs."""
    fallback: "Encoder | None" = None
    """An encoder of the image whose value's `text` is read where a meme has no caption."""
    text_column: str | None = None
    """The column that a text encoder reads in place of the caption: a file's, or that of `uses`."""
    about: str = field(default="", compare=False)
    licence: str = field(default="", compare=False)
    megabytes: int | None = field(default=None, compare=False)
    """The size of its download."""
    paired: str | None = field(default=None, compare=False)
    """The encoder of the other input whose vectors lie in the same space."""

    settings: ClassVar[tuple[str, ...]] = ()
    """The fields that users choose with `--set`, and that later jobs on a store inherit."""

    def encode(self, inputs: Sequence[Any]) -> Any:
        """One value for each input: a matrix, or a list of what `value_type` describes."""
        raise NotImplementedError(f"{type(self).__name__} must define encode or load")

    def load(self, hardware: Hardware) -> Model:
        """Override this instead of `encode` to read weights once, and only if there is work."""
        return Model(self.encode)

    def value_type(self) -> pa.DataType:
        return pa.list_(pa.float32(), self.width)

    def configured(self, settings: dict[str, Any]) -> Self:
        """This encoder with a user's choices, which may be text from the command line."""
        return replace(self, **settings)

    def is_cached(self) -> bool | None:
        """Whether its weights are on this machine. None if it has none to fetch."""
        return None

    # Only an encoder with several numeric paths overrides the next three.

    def paths(self) -> Sequence[Self]:
        """This encoder on each numeric path that it could have, the exact one first."""
        return [self]

    def fastest(self, sample: Iterable[Any], memes: int, hardware: Hardware) -> Self:
        """The quickest of its paths that passes the parity gate on some inputs of so many memes."""
        return self

    def runs_on(self, hardware: Hardware) -> bool:
        return True

    @classmethod
    def kind(cls) -> str:
        return f"{cls.__module__.partition('.')[0]}.{cls.__name__}"

    @property
    def feature(self) -> Feature:
        named = (f.name for f in fields(self) if f.compare and f.name not in _OUTSIDE_RECIPE)
        values = {name: getattr(self, name) for name in named}
        recipe = {k: v for k, v in values.items() if v is not None and v is not False}
        reads = self.reads
        if self.text_column:
            reads = "image" if self.uses else OF_COLUMN + self.text_column
        return Feature(
            self.name,
            json.loads(json.dumps({"kind": self.kind(), **recipe}, default=_nested)),
            (reads,),
            uses=self.uses.feature if self.uses else None,
            fallback=self.fallback.feature if self.fallback else None,
        )


def _nested(value: Any) -> dict[str, Any]:
    if not isinstance(value, Encoder):
        raise TypeError(f"a recipe cannot hold a {type(value).__name__}")
    return {"encoder": value.feature.to_json()}
