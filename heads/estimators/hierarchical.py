"""A network with an output for each level of the hierarchy."""

from dataclasses import dataclass
from typing import Annotated, ClassVar

import torch
from torch import Tensor, nn

from ...featurestore import HmfsError
from ...featurestore.hierarchy import levels_of
from ..link import Edges
from ..settings import Amount, Chance, one_of, whole
from . import networks
from .base import SearchSpace
from .loop import Tensors
from .losses import LOSSES, dependency_penalty
from .neural import Concat


class ByLevel(nn.Module):
    """Each level has a layer of its own. Its output reads that, and those of the levels above."""

    def __init__(self, hidden: int, levels: Tensor) -> None:
        super().__init__()
        sizes = levels.bincount().tolist()
        self.order = levels.argsort(stable=True).argsort().tolist()
        self.layers = nn.ModuleList(
            nn.Sequential(nn.Linear(hidden, hidden), nn.GELU()) for _ in sizes
        )
        self.outputs = nn.ModuleList(
            nn.Linear(hidden * (level + 1), size) for level, size in enumerate(sizes)
        )

    def forward(self, shared: Tensor) -> Tensor:
        above, logits = [], []
        for layer, output in zip(self.layers, self.outputs, strict=True):
            above.append(layer(shared))
            logits.append(output(torch.cat(above, dim=1)))
        return torch.cat(logits, dim=1)[:, self.order]


@dataclass(eq=False, kw_only=True)
class Hierarchical(Concat):
    """Its loss is that of every level, plus `penalty` times the dependency penalty.

    Without `edges`, all labels are on one level.
    """

    edges: Edges = ()
    loss: Annotated[str, one_of(*LOSSES)] = "bce"
    penalty: Amount = 1.0
    layers: Annotated[int, whole(1, 16)] = 1
    input_dropout: Chance = 0.7

    search_space: ClassVar[SearchSpace] = {**Concat.search_space, "penalty": (0.1, 10.0)}

    def _build(self) -> networks.Classifier:
        if self.loss != "bce" and not self.lists_:
            raise HmfsError(f"loss={self.loss} is for lists of labels. Leave it out.")
        levels = torch.from_numpy(levels_of(self.edges, len(self.classes_)))
        self._graph = torch.tensor(self.edges, dtype=torch.long).reshape(-1, 2), levels
        network = super()._build()
        network.output = ByLevel(self.hidden, levels)
        return network

    def _error(self, logits: Tensor, batch: Tensors) -> Tensor:
        if not self.lists_:
            return super()._error(logits, batch)
        logits = logits + batch["prior"]
        penalty = dependency_penalty(logits, *(part.to(logits.device) for part in self._graph))
        losses = LOSSES[self.loss](logits, batch) + self.penalty * penalty
        return (losses * batch["weight"]).mean()
