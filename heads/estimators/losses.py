"""Losses for lists of labels. Each gives one value a meme, from logits that include the prior."""

import torch
from torch import Tensor
from torch.nn.functional import softplus

from .loop import Tensors

_FOCUS = 2
_TOLERANCE = 5


def bce(logits: Tensor, batch: Tensors) -> Tensor:
    return (softplus(logits) - batch["target"] * logits).sum(dim=1)


def focal(logits: Tensor, batch: Tensors) -> Tensor:
    """Lin et al. 2017: labels that are already right count for less."""
    target, chance = batch["target"], logits.sigmoid()
    missed, invented = (1 - chance) ** _FOCUS * softplus(-logits), chance**_FOCUS * softplus(logits)
    return (target * missed + (1 - target) * invented).sum(dim=1)


def balanced(logits: Tensor, batch: Tensors) -> Tensor:
    """The distribution-balanced loss of Wu et al. 2020.

    A label weighs as much as it is rare beside the meme's own labels, and an absent one stops
    counting soon after it falls below an even chance.
    """
    target, rarity = batch["target"], 1 / batch["prior"].sigmoid()
    beside = (target * rarity).sum(dim=1, keepdim=True).clamp(min=1)
    weight = 0.1 + torch.sigmoid(10 * (rarity / beside - 0.2))
    missed, invented = softplus(-logits), softplus(_TOLERANCE * logits) / _TOLERANCE
    return (weight * (target * missed + (1 - target) * invented)).sum(dim=1)


def dependency_penalty(logits: Tensor, edges: Tensor, levels: Tensor) -> Tensor:
    """How far children's probabilities exceed their parents', weighted more near the root.

    Counted on thresholded predictions, as it was published, it would have no gradient.
    """
    children, parents = edges.unbind(dim=1)
    chance = logits.sigmoid()
    return ((chance[:, children] - chance[:, parents]).relu() / levels[children]).sum(dim=1)


LOSSES = {"bce": bce, "focal": focal, "balanced": balanced}
