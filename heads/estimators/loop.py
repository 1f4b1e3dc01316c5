"""The one training loop. It knows nothing of features, targets or where batches come from."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import chain
from typing import Protocol

import numpy as np
import torch
from torch import Tensor, nn

from ...featurestore.paged import Paged

_WINDOW, _RUN = 16_384, 32

Batch = Mapping[str, np.ndarray]
Tensors = dict[str, Tensor]


class Batches(Protocol):
    """Batches of named arrays. Each iteration is one epoch."""

    def __iter__(self) -> Iterator[Batch]: ...
    def __len__(self) -> int: ...


@dataclass
class Shuffled:
    """The rows of some arrays, in a new order each epoch. `mixup` blends each row with another."""

    arrays: dict[str, np.ndarray | Paged]
    size: int
    random: np.random.Generator
    mixup: float = 0

    @property
    def rows(self) -> int:
        return len(next(iter(self.arrays.values())))

    def __len__(self) -> int:
        return math.ceil(self.rows / self.size)

    def __iter__(self) -> Iterator[Batch]:
        for window in self._windows():
            arrays = {name: np.asarray(array[window]) for name, array in self.arrays.items()}
            count = math.ceil(len(window) / self.size)
            for rows in np.array_split(self.random.permutation(len(window)), count):
                yield self._mixed({name: array[rows] for name, array in arrays.items()})

    def _windows(self) -> list[np.ndarray]:
        """The rows to hold in memory together: short runs, which a disk reads quickly, from all
        over, since a data file may well be sorted by label."""
        order, size = np.arange(self.rows), self.size * math.ceil(_WINDOW / self.size)
        if self.rows > size:
            runs = self.random.permutation(math.ceil(self.rows / _RUN))
            order = (_RUN * runs[:, None] + np.arange(_RUN)).ravel()
            order = order[order < self.rows]
        return np.split(order, range(size, self.rows, size))

    def _mixed(self, batch: Batch) -> Batch:
        if not self.mixup:
            return batch
        share = self.random.beta(self.mixup, self.mixup)
        return {name: share * a + (1 - share) * np.roll(a, 1, 0) for name, a in batch.items()}


@dataclass(frozen=True)
class Schedule:
    epochs: int
    learning_rate: float
    weight_decay: float = 0.01
    patience: int = 3
    warm_up: float = 0.05
    clip: float = 1.0
    accumulation: int = 1
    """How many batches make one step."""
    half: torch.dtype | None = None
    """The narrow type of mixed precision."""


@dataclass
class State:
    """How far training has got. With the network's weights, it is all that resuming needs."""

    epoch: int = 0
    """How many are over."""
    batch: int = 0
    """How many of the present epoch are done. Whoever resumes must leave those out."""
    best: float = math.inf
    best_epoch: int = 0
    best_weights: Tensors = field(default_factory=dict)
    moments: dict[str, Tensors] = field(default_factory=dict)
    """The optimiser's state for each weight."""


def train(
    network: nn.Module,
    batches: Batches,
    loss: Callable[[Tensors], Tensor],
    schedule: Schedule,
    *,
    validation_loss: Callable[[], float] | None = None,
    before_epoch: Callable[[], None] | None = None,
    rates: Mapping[nn.Module, float] | None = None,
    state: State | None = None,
    after_step: Callable[[], None] | None = None,
) -> int:
    """AdamW with warm-up and cosine decay. Returns the number of the epoch whose weights it kept.

    With `validation_loss`, that is the best epoch, and training stops `patience` epochs after it.
    `rates` gives parts of the network a learning rate of their own.
    """
    state, count, together = state or State(), len(batches), schedule.accumulation
    optimiser = _optimiser(network, schedule, rates or {}, state)
    weights = [weight for group in optimiser.param_groups for weight in group["params"]]
    device, steps = weights[0].device, math.ceil(count / together)
    scaler = torch.GradScaler(device.type, enabled=schedule.half == torch.float16)
    optimiser.zero_grad()
    while state.epoch < schedule.epochs:
        if validation_loss and state.epoch - state.best_epoch >= schedule.patience:
            break
        if before_epoch:
            before_epoch()
        network.train()
        for batch in batches:
            step, place = divmod(state.batch, together)
            size = min(together, count - step * together)
            with mixed_precision(device, schedule.half):
                value = loss(to_tensors(batch, device)) / size
            scaler.scale(value).backward()
            state.batch += 1
            if place + 1 < size:
                continue
            pace = _pace(state.epoch * steps + step, schedule.epochs * steps, schedule.warm_up)
            for group in optimiser.param_groups:
                group["lr"] = group["peak"] * pace
            scaler.unscale_(optimiser)
            nn.utils.clip_grad_norm_(weights, schedule.clip, foreach=True)
            scaler.step(optimiser)
            scaler.update()
            optimiser.zero_grad()
            if after_step:
                after_step()
        network.eval()
        state.epoch, state.batch = state.epoch + 1, 0
        if validation_loss and (current := validation_loss()) < state.best:
            state.best, state.best_epoch = current, state.epoch
            state.best_weights = {name: value.clone() for name, value in learnt(network).items()}
    if state.best_weights:
        restore(network, state.best_weights)
    return state.best_epoch or state.epoch


def learnt(network: nn.Module) -> Tensors:
    """The tensors that training can change."""
    weights = (pair for pair in network.named_parameters() if pair[1].requires_grad)
    return {name: value.detach() for name, value in chain(weights, network.named_buffers())}


def restore(network: nn.Module, weights: Tensors) -> None:
    for name, value in learnt(network).items():
        value.copy_(weights[name])


def to_tensors(batch: Batch, device: torch.device) -> Tensors:
    return {name: torch.as_tensor(array, device=device) for name, array in batch.items()}


def mixed_precision(device: torch.device, half: torch.dtype | None) -> torch.autocast:
    return torch.autocast(device.type, half, enabled=half is not None)


def _pace(step: int, steps: int, warm_up: float) -> float:
    rise = min(1, (step + 1) / max(1, warm_up * steps))
    return rise * (1 + math.cos(math.pi * step / steps)) / 2


def _optimiser(
    network: nn.Module, schedule: Schedule, rates: Mapping[nn.Module, float], state: State
) -> torch.optim.AdamW:
    own = {weight: rate for part, rate in rates.items() for weight in part.parameters()}
    named = {name: weight for name, weight in network.named_parameters() if weight.requires_grad}
    by_rate: dict[float, list[Tensor]] = {}
    for weight in named.values():
        by_rate.setdefault(own.get(weight, schedule.learning_rate), []).append(weight)
    groups = [{"params": weights, "peak": rate} for rate, weights in by_rate.items()]
    optimiser = torch.optim.AdamW(groups, weight_decay=schedule.weight_decay, fused=True)
    for name, weight in named.items():
        optimiser.state[weight] = state.moments.setdefault(name, {})
    return optimiser
