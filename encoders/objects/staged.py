"""An encoder that prepares the inputs of a recipe's network, and shapes what comes out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from ..encoder import Encoder, Model
from ..hardware import Hardware
from ..recipes import Recipe

Run = Callable[[Sequence[Any]], Any]


@dataclass(frozen=True, kw_only=True)
class Staged(Encoder):
    """Encoders with the same `network` share its compiled form, whatever their settings."""

    reads: str = "image"
    network: Recipe

    def __post_init__(self) -> None:
        if self.megabytes is None and self.network.megabytes:
            both = self.network.megabytes + ((self.uses and self.uses.megabytes) or 0)
            object.__setattr__(self, "megabytes", both)

    def value(self, item: Any, run: Run) -> Any:
        """One meme's value. `run` is the network's `encode`."""
        raise NotImplementedError

    def recipe(self) -> Recipe:
        return self.network

    def load(self, hardware: Hardware) -> Model:
        model = self.recipe().load(hardware)
        return Model(
            lambda items: [self.value(item, model.encode) for item in items],
            batch_size=1,
            workers=model.workers,
        )

    def is_cached(self) -> bool | None:
        return self.recipe().is_cached() and not (self.uses and self.uses.is_cached() is False)
