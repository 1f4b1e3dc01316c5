"""From memes to batches: each meme is prepared once, and then read from a cache on disk."""

import json
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import batched
from pathlib import Path

import numpy as np
import torch
from safetensors import safe_open
from safetensors.numpy import save

from ...encoders import BadInput, Hardware
from ...encoders.jobs.running import picture_of
from ...featurestore.files import replacing
from ...featurestore.remote.fetching import fetch_ahead
from ..estimators.loop import Batch, State, Tensors, mixed_precision, to_tensors
from .machine import Machine
from .memes import Unopened
from .model import Arrays, Meme, Network

SHARD = 32
_WINDOW = 16 * SHARD
"""Among this many memes, enough have the same length to fill batches."""
_POOLED = 50


def opened(meme: Unopened, with_picture: bool) -> Meme:
    """Raises `BadInput`."""
    if meme.reason:
        raise BadInput(meme.reason)
    picture = picture_of(meme.input) if with_picture else None
    return Meme(meme.id, picture, " ".join(meme.input.text.split()), meme.features, meme.columns)


def window(network: Network) -> int:
    """How many memes `unpadded` is given at once."""
    return _WINDOW if network.by_length else 1


def unpadded(
    work: Callable[[Tensors], Tensors], memes: Sequence[Tensors | str], most: int = SHARD
) -> list[Tensors | str]:
    """Works on batches of one. Those of one shape go together, so that none is ever padded."""
    alike, done = defaultdict(dict), list(memes)
    for place, meme in enumerate(memes):
        if not isinstance(meme, str):
            alike[tuple(tensor.shape for tensor in meme.values())][place] = meme
    for group in alike.values():
        for start in range(0, len(group), most):
            places = list(group)[start : start + most]
            names = group[places[0]]
            batch = work({name: torch.cat([group[at][name] for at in places]) for name in names})
            for row, place in enumerate(places):
                done[place] = {name: tensor[row : row + 1] for name, tensor in batch.items()}
    return done


def prepared(
    network: Network, memes: Iterable[Unopened], with_picture: bool, machine: Machine
) -> Iterator[Tensors | str]:
    """For each meme, the frozen part's output as a batch of one, or why there is none."""

    def arrays(meme: Unopened) -> Tensors | str:
        try:
            return to_tensors(collate([network.arrays(opened(meme, with_picture))]), machine.device)
        except BadInput as error:
            return str(error)

    def frozen(batch: Tensors) -> Tensors:
        with torch.no_grad(), mixed_precision(machine.device, machine.half):
            return network.frozen(batch)

    def decoded() -> Iterator[Tensors | str]:
        with ThreadPoolExecutor(min(Hardware().cores, 8)) as pool:
            for some in batched(memes, SHARD):
                fetch_ahead(meme.input.image for meme in some if with_picture)
                yield from pool.map(arrays, some)

    network.eval()
    with machine.narrowed(network):
        for some in batched(decoded(), window(network)):
            yield from unpadded(frozen, some)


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

    def lengths(self) -> np.ndarray:
        """Each meme's count of tokens."""
        lengths = np.zeros(len(self), int)
        for start in range(0, len(lengths), SHARD):
            with safe_open(self._file(start // SHARD), "numpy") as file:
                for key in file.keys():  # noqa: SIM118
                    place, _, name = key.partition("/")
                    if name == "mask":
                        lengths[start + int(place)] = file.get_slice(key).get_shape()[0]
        return lengths

    def extend(self, memes: Iterator[Tensors | str]) -> Iterator[int]:
        """Yields how many it holds, as that grows."""
        held = len(self)
        for shard in batched(memes, SHARD):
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
    lengths: np.ndarray | None = None
    """Row for row with `numbers`, if memes of like length are to share a batch."""

    def __len__(self) -> int:
        return math.ceil(len(self.numbers) / self.size)

    def __iter__(self) -> Iterator[Batch]:
        random = np.random.default_rng([self.seed, self.state.epoch])
        parts = np.array_split(random.permutation(len(self.numbers)), len(self))
        if self.lengths is not None:
            parts = _by_length(parts, self.lengths, random)
        seeds = random.integers(2**63, size=len(parts)).tolist()
        for place in range(self.state.batch, len(parts)):
            torch.manual_seed(seeds[place])
            labels = {name: array[parts[place]] for name, array in self.labels.items()}
            yield self.cache.batch(self.numbers[parts[place]]) | labels


def _by_length(
    parts: list[np.ndarray], lengths: np.ndarray, random: np.random.Generator
) -> list[np.ndarray]:
    """Deals each run of batches again by length, so that batch-mates still differ by epoch."""
    dealt = []
    for start in range(0, len(parts), _POOLED):
        pooled = parts[start : start + _POOLED]
        rows = np.concatenate(pooled)
        dealt += np.array_split(rows[np.argsort(lengths[rows], kind="stable")], len(pooled))
    return [dealt[place] for place in random.permutation(len(dealt))]
