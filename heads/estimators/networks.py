"""Ways to fuse features, the classifier on top of them, and their losses."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from .loop import Tensors
from .losses import bce


class Dropout(nn.Dropout):
    """On a CPU, PyTorch's own draws a number for each value, which is a third of training.

    This one uses each byte of a number, so the chance is rounded to 256ths.
    """

    def forward(self, input: Tensor) -> Tensor:
        if not (self.training and input.is_cpu and (dropped := min(round(256 * self.p), 255))):
            return super().forward(input)
        draws = torch.empty(-(-input.numel() // 8), dtype=torch.int64).random_(-(2**63), None)
        kept = draws.numpy().view(np.uint8)[: input.numel()] >= dropped
        return input * torch.from_numpy(kept * np.float32(256 / (256 - dropped))).view(input.shape)


class Fusion(nn.Module):
    """Projects each feature to `size` values and joins them into `width`. This one concatenates."""

    def __init__(self, widths: Sequence[int], size: int, dropout: float) -> None:
        super().__init__()
        self.widths, self.size, self.width = list(widths), size, size * len(widths)
        self.projections = nn.ModuleList(nn.Linear(width, size) for width in widths)
        self.dropout = Dropout(dropout)

    def project(self, x: Tensor) -> Tensor:
        """(rows, features, size)"""
        pairs = zip(self.projections, x.split(self.widths, dim=1), strict=True)
        return torch.stack([projection(part) for projection, part in pairs], dim=1)

    def activated(self, x: Tensor) -> Tensor:
        return self.dropout(functional.gelu(self.project(x)))

    def forward(self, x: Tensor) -> Tensor:
        return self.activated(x).flatten(1)


class Mean(Fusion):
    def __init__(self, widths: Sequence[int], size: int, dropout: float) -> None:
        super().__init__(widths, size, dropout)
        self.width = size

    def forward(self, x: Tensor) -> Tensor:
        return self.activated(x).mean(dim=1)


class Gated(Mean):
    """A weighted mean, with weights that depend on the meme."""

    def __init__(self, widths: Sequence[int], size: int, dropout: float) -> None:
        super().__init__(widths, size, dropout)
        self.gate = nn.Sequential(
            nn.Flatten(), nn.Linear(size * len(widths), len(widths)), nn.Softmax(dim=1)
        )

    def forward(self, x: Tensor) -> Tensor:
        parts = self.activated(x)
        return (self.gate(parts)[:, :, None] * parts).sum(dim=1)


class Align(Mean):
    """The element-wise product of normalised projections."""

    def factors(self, x: Tensor) -> Tensor:
        # The inputs are centred, so a bare product would hold the interaction and lose each
        # feature's own effect. (1 + a)(1 + b) has all three.
        shifted = 1 + self.dropout(self.project(x))
        return functional.normalize(shifted, dim=2) * self.size**0.5

    def forward(self, x: Tensor) -> Tensor:
        return self.dropout(self.factors(x).prod(dim=1))


class Cross(Align):
    """The flattened outer product of each pair of projections, or of a lone one with itself."""

    def __init__(self, widths: Sequence[int], size: int, dropout: float) -> None:
        super().__init__(widths, size, dropout)
        self.pairs = list(combinations(range(len(widths)), 2)) or [(0, 0)]
        self.width = size * size * len(self.pairs)

    def forward(self, x: Tensor) -> Tensor:
        factors = self.factors(x)
        products = [factors[:, a, :, None] * factors[:, b, None, :] for a, b in self.pairs]
        return self.dropout(torch.cat(products, dim=1).flatten(1))


class Classifier(nn.Module):
    """A fusion, `layers` blocks, and a logit for each class."""

    def __init__(
        self, fusion: Fusion, layers: int, hidden: int, dropout: float, noise: float, classes: int
    ) -> None:
        super().__init__()
        self.noise, self.fusion, self.blocks = Dropout(noise), fusion, nn.Sequential()
        for width in [fusion.width] + [hidden] * (layers - 1):
            block = nn.Linear(width, hidden), nn.LayerNorm(hidden), nn.GELU(), Dropout(dropout)
            self.blocks.extend(block)
        self.output: nn.Module = nn.Linear(hidden, classes)

    def represent(self, x: Tensor) -> Tensor:
        return self.blocks(self.fusion(self.noise(x)))

    def forward(self, x: Tensor) -> Tensor:
        return self.output(self.represent(x))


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


def class_loss(logits: Tensor, batch: Tensors) -> Tensor:
    """Weighted cross-entropy against `target`, each row's share of each class.

    With a `prior` the classes are a list's labels, which do not compete, and it joins the logits.
    """
    if "prior" in batch:
        losses = bce(logits + batch["prior"], batch)
    else:
        losses = functional.cross_entropy(logits, batch["target"], reduction="none")
    return (losses * batch["weight"]).mean()


def retrieval_loss(hidden: Tensor, batch: Tensors, margin: float) -> Tensor:
    """A hinge that wants a row nearer to its `friend` than to its `foe` or its batch's foes."""
    hidden = functional.normalize(hidden, dim=1)
    labels = batch["target"].argmax(dim=1)
    foes = (labels[:, None] != labels).float()
    in_batch = (hidden @ hidden.T * foes).sum(dim=1) / foes.sum(dim=1).clamp(min=1)
    friend, foe = ((hidden * batch[name]).sum(dim=1) for name in ("friend", "foe"))
    hinges = (margin + torch.stack([foe, in_batch]) - friend).relu()
    return (hinges.sum(dim=0) * batch["weight"]).mean()
