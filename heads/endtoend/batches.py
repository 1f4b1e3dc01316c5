"""From memes to batches: each meme is prepared once, and then read from a cache on disk."""

import json
import math
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from safetensors import safe_open
from safetensors.numpy import save

from ...encoders import BadInput, Hardware
from ...encoders.running import picture_of
from ...featurestore.files import replacing
from ..estimators.loop import Batch, State, Tensors, mixed_precision, to_tensors
from .machine import Machine
from .memes import Unopened
from .model import Arrays, Meme, Network

SHARD = 32


def opened(meme: Unopened, with_picture: bool) -> Meme:
    """Raises `BadInput`."""
    if meme.reason:
        raise BadInput(meme.reason)
    picture = picture_of(meme.input) if with_picture else None
    return Meme(meme.id, picture, " ".join(meme.input.text.split()), meme.features)


def prepared(
    network: Network, memes: Iterable[Unopened], with_picture: bool, machine: Machine
) -> Iterator[Tensors | str]:
    """For each meme, the frozen part's output as a batch of one, or why there is none."""

    def arrays(meme: Unopened) -> Arrays | str:
        try:
            return network.arrays(opened(meme, with_picture))
        except BadInput as error:
            return str(error)

    def frozen(meme: Arrays | str) -> Tensors | str:
        if isinstance(meme, str):
            return meme
        with torch.no_grad(), mixed_precision(machine.device, machine.half):
            return network.frozen(to_tensors(collate([meme]), machine.device))

    def decoded(waiting: Iterator[Unopened]) -> Iterator[Arrays | str]:
        with ThreadPoolExecutor(min(Hardware().cores, 8)) as pool:
            while some := list(islice(waiting, SHARD)):
                yield from pool.map(arrays, some)

    network.eval()
    with machine.narrowed(network):
        yield from map(frozen, decoded(iter(memes)))


def to_arrays(alone: Tensors) -> Arrays:
    """NumPy has no bfloat16."""
    widened = {k: t.float() if t.dtype == torch.bfloat16 else t for k, t in alone.items()}
    return {name: tensor[0].cpu().contiguous().numpy() for name, tensor in widened.items()}


def collate(memes: Sequence[Arrays]) -> Arrays:
    """Stacks each array, with zeros after its first axis up to the longest."""
    batch = {}
    for name, first in memes[0].items():
        if first.ndim == 0:
            batch[name] = np.array([meme[name] for meme in memes])
            continue
        longest = max(len(meme[name]) for meme in memes)
        batch[name] = np.zeros((len(memes), longest, *first.shape[1:]), first.dtype)
        for row, meme in zip(batch[name], memes, strict=True):
            row[: len(meme[name])] = meme[name]
    return batch


@dataclass(frozen=True)
class Cache:
    """Prepared memes by number, in files that are written whole and in order."""

    folder: Path

    def __len__(self) -> int:
        return len(self.reasons())

    def reasons(self) -> list[str | None]:
        """For each meme so far, why it could not be prepared."""
        reasons = []
        for shard in range(len(list(self.folder.glob("memes-*")))):
            with safe_open(self._file(shard), "numpy") as file:
                reasons += json.loads(file.metadata()["reasons"])
        return reasons

    def extend(self, memes: Iterator[Tensors | str]) -> Iterator[int]:
        """Yields how many it holds, as that grows."""
        held = len(self)
        while shard := list(islice(memes, SHARD)):
            arrays, reasons = {}, [meme if isinstance(meme, str) else None for meme in shard]
            for place, meme in enumerate(shard):
                if not isinstance(meme, str):
                    arrays |= {f"{place}/{name}": a for name, a in to_arrays(meme).items()}
            with replacing(self._file(held // SHARD)) as file:
                file.write_bytes(save(arrays, {"reasons": json.dumps(reasons)}))
            held += len(shard)
            yield held

    def batch(self, numbers: np.ndarray) -> Arrays:
        return collate([self._read(number) for number in numbers.tolist()])

    def _read(self, number: int) -> Arrays:
        shard, place = divmod(number, SHARD)
        with safe_open(self._file(shard), "numpy") as file:
            keys = [key for key in file.keys() if key.startswith(f"{place}/")]  # noqa: SIM118
            return {key.partition("/")[2]: file.get_tensor(key) for key in keys}

    def _file(self, shard: int) -> Path:
        return self.folder / f"memes-{shard}.safetensors"


@dataclass(frozen=True)
class Epochs:
    """What is left of the epoch that `state` is in.

    The order and the dropout follow from the seed and the place, so resuming changes nothing.
    """

    cache: Cache
    numbers: np.ndarray
    labels: Arrays
    """`target` and `weight`, row for row with `numbers`."""
    size: int
    seed: int
    state: State

    def __len__(self) -> int:
        return math.ceil(len(self.numbers) / self.size)

    def __iter__(self) -> Iterator[Batch]:
        random = np.random.default_rng([self.seed, self.state.epoch])
        parts = np.array_split(random.permutation(len(self.numbers)), len(self))
        seeds = random.integers(2**63, size=len(parts)).tolist()
        for place in range(self.state.batch, len(parts)):
            torch.manual_seed(seeds[place])
            labels = {name: array[parts[place]] for name, array in self.labels.items()}
            yield self.cache.batch(self.numbers[parts[place]]) | labels
