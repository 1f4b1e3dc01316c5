"""A network with an output for each level of the hierarchy."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, ClassVar

from ...featurestore import HmfsError
from ...featurestore.hierarchy import levels_of
from ..link import Edges
from ..settings import Amount, Chance, one_of, whole
from .base import SearchSpace
from .neural import Concat

if TYPE_CHECKING:
    from torch import Tensor

    from .loop import Tensors
    from .networks import Classifier


@dataclass(eq=False, kw_only=True)
class Hierarchical(Concat):
    """Its loss is that of every level, plus `penalty` times the dependency penalty.

    Without `edges`, all labels are on one level.
    """

    built_in = "hierarchical"

    edges: Edges = ()
    loss: Annotated[str, one_of("bce", "focal", "balanced")] = "bce"
    penalty: Amount = 1.0
    layers: Annotated[int, whole(1, 16)] = 1
    input_dropout: Chance = 0.7

    search_space: ClassVar[SearchSpace] = {**Concat.search_space, "penalty": (0.1, 10.0)}

    def _build(self) -> Classifier:
        import torch

        from .networks import ByLevel

        if self.loss != "bce" and not self.lists_:
            raise HmfsError(f"loss={self.loss} is for lists of labels. Leave it out.")
        levels = torch.from_numpy(levels_of(self.edges, len(self.classes_)))
        self._graph = torch.tensor(self.edges, dtype=torch.long).reshape(-1, 2), levels
        network = super()._build()
        network.output = ByLevel(self.hidden, levels)
        return network

    def _error(self, logits: Tensor, batch: Tensors) -> Tensor:
        from .losses import LOSSES, dependency_penalty

        if not self.lists_:
            return super()._error(logits, batch)
        logits = logits + batch["prior"]
        penalty = dependency_penalty(logits, *(part.to(logits.device) for part in self._graph))
        losses = LOSSES[self.loss](logits, batch) + self.penalty * penalty
        return (losses * batch["weight"]).mean()
