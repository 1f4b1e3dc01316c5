"""The one training loop. It knows nothing of features, targets or where batches come from."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch
from torch import Tensor, nn

Batch = Mapping[str, np.ndarray]
Tensors = dict[str, Tensor]


class Batches(Protocol):
    """Batches of named arrays. Each iteration is one epoch."""

    def __iter__(self) -> Iterator[Batch]: ...
    def __len__(self) -> int: ...


@dataclass
class Shuffled:
    """Arrays in memory, in a new order each epoch. `mixup` blends each row with another."""

    arrays: dict[str, np.ndarray]
    size: int
    random: np.random.Generator
    mixup: float = 0

    @property
    def rows(self) -> int:
        return len(next(iter(self.arrays.values())))

    def __len__(self) -> int:
        return math.ceil(self.rows / self.size)

    def __iter__(self) -> Iterator[Batch]:
        for rows in np.array_split(self.random.permutation(self.rows), len(self)):
            batch = {name: array[rows] for name, array in self.arrays.items()}
            if self.mixup:
                share = self.random.beta(self.mixup, self.mixup)
                batch = {k: share * a + (1 - share) * np.roll(a, 1, 0) for k, a in batch.items()}
            yield batch


@dataclass(frozen=True)
class Schedule:
    epochs: int
    learning_rate: float
    weight_decay: float = 0.01
    patience: int = 3
    warm_up: float = 0.05
    clip: float = 1.0


def train(
    network: nn.Module,
    batches: Batches,
    loss: Callable[[Tensors], Tensor],
    schedule: Schedule,
    *,
    validation_loss: Callable[[], float] | None = None,
    before_epoch: Callable[[], None] | None = None,
) -> int:
    """AdamW with warm-up and cosine decay. Returns the number of the epoch whose weights it kept.

    With `validation_loss`, that is the best epoch, and training stops `patience` epochs after it.
    """
    weights = [weight for weight in network.parameters() if weight.requires_grad]
    optimiser = torch.optim.AdamW(
        weights, schedule.learning_rate, weight_decay=schedule.weight_decay, fused=True
    )
    steps, step, device = schedule.epochs * len(batches), 0, weights[0].device
    best, best_epoch, best_state = math.inf, schedule.epochs, None
    for epoch in range(1, schedule.epochs + 1):
        if before_epoch:
            before_epoch()
        network.train()
        for batch in batches:
            rise = min(1, (step + 1) / max(1, schedule.warm_up * steps))
            fall = (1 + math.cos(math.pi * step / steps)) / 2
            optimiser.param_groups[0]["lr"] = schedule.learning_rate * rise * fall
            optimiser.zero_grad()
            loss({name: torch.as_tensor(a, device=device) for name, a in batch.items()}).backward()
            nn.utils.clip_grad_norm_(weights, schedule.clip, foreach=True)
            optimiser.step()
            step += 1
        network.eval()
        if validation_loss is None:
            continue
        if (current := validation_loss()) < best:
            best, best_epoch = current, epoch
            best_state = {name: value.clone() for name, value in network.state_dict().items()}
        elif epoch - best_epoch >= schedule.patience:
            break
    if best_state is not None:
        network.load_state_dict(best_state)
    return best_epoch
