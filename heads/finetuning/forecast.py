"""How long training will take and whether it fits, from a trial on a few memes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from timeit import repeat
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...featurestore import HmfsError
from ..endtoend.batches import collate, prepared, to_arrays
from ..endtoend.machine import Machine, memory_step
from ..endtoend.memes import Unopened
from ..endtoend.model import Arrays, Model, Network
from ..estimators.loop import learnt, mixed_precision, to_tensors

_FORWARD = 1 / 3  # of a forward and a backward pass
_COPIES = 4  # of a weight that learns: its gradient, two moments, and the best so far
_LIBRARIES = 2**30


@dataclass(frozen=True)
class Costs:
    """Seconds for each meme."""

    preparing: float
    training: float
    scoring: float

    def seconds(self, unprepared: int, trained: int, watched: int, scored: int) -> float:
        passes = trained + _FORWARD * watched
        return unprepared * self.preparing + passes * self.training + scored * self.scoring


def try_out(
    model: Model, network: Network, machine: Machine, memes: Sequence[Unopened], classes: int
) -> Costs:
    """Refuses a job that cannot fit, which the system would kill without a word."""

    def timed(work: Callable[[], Any]) -> float:
        """The better of two, since the first sets up kernels and memory."""
        return min(repeat(lambda: (work(), machine.wait()), number=1, repeat=2))

    def prepare(some: Sequence[Unopened], on: Machine) -> list[Arrays]:
        ready = prepared(network, some, "image" in model.inputs().reads, on)
        return [to_arrays(meme) for meme in ready if not isinstance(meme, str)]

    def step(some: Sequence[Arrays]) -> None:
        target, weight = np.eye(classes, dtype=np.float32)[0], np.array(1, np.float32)
        batch = collate([meme | {"target": target, "weight": weight} for meme in some])
        with mixed_precision(machine.device, machine.half):
            loss = network.train().loss(to_tensors(batch, machine.device))
        loss.backward()
        network.zero_grad()

    if not (sample := prepare(memes, machine)):
        return Costs(0, 0, 0)
    count = len(sample)
    preparing = timed(lambda: prepare(memes, machine)) / count
    exactly = timed(lambda: prepare(memes[:1], Machine(machine.device)))
    one, two = (_saved_bytes(lambda n=n: step(sample[:1] * n)) for n in (2, 3))
    weights = sum(weight.nbytes for weight in network.parameters())
    weights += _COPIES * sum(weight.nbytes for weight in learnt(network).values())
    needed = _LIBRARIES + weights + one + (two - one) * (model.batch_size - 2)
    if needed > machine.memory():
        raise HmfsError(
            f"training needs about {needed / 2**30:.1f} GB, and this machine has "
            f"{machine.memory() / 2**30:.1f} GB. {memory_step(model)}"
        )
    batch = [sample[place % count] for place in range(model.batch_size)]
    training = timed(lambda: step(batch)) / len(batch)
    slowdown = max(1, exactly / preparing)  # Scoring is always in float32.
    return Costs(preparing, training, exactly + slowdown * _FORWARD * training)


def _saved_bytes(step: Callable[[], None]) -> int:
    """What a step keeps for its backward pass."""
    sizes = {}

    def note(tensor: Tensor) -> Tensor:
        sizes[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor.detach()

    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        step()
    return sum(sizes.values())


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(1, round(seconds))} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
