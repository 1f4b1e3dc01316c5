"""A trained network in a run's folder, and scoring memes with it."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import batched
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch
from safetensors import SafetensorError

from ...encoders import Encoded
from ...featurestore import Feature, HmfsError, Progress
from ..estimators.loop import Tensors, restore
from ..saved.outputs import Attention
from .batches import SHARD, opened, prepared, unpadded, window
from .checkpoints import read_tensors, write_tensors
from .machine import Machine
from .memes import Unopened
from .model import Facts, Model, Network, find_model


def build(model: Model, facts: Facts, classes: int, seed: int, machine: Machine) -> Network:
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        return model.build(facts, classes).to(machine.device).eval()


def as_outputs(logits: torch.Tensor, lists: bool) -> np.ndarray:
    """What a run keeps of a network: log-probabilities, or for lists the logits as they are."""
    return (logits.float() if lists else logits.float().log_softmax(dim=1)).cpu().numpy()


def with_weights(network: Feature, folds: Sequence[Tensors]) -> Feature:
    """The feature of the trained network, whose version follows from its weights."""
    digest = hashlib.sha256()
    for weights in folds:
        for name in sorted(weights):
            digest.update(weights[name].numpy().tobytes())
    recipe = network.recipe | {"folds": len(folds), "weights": digest.hexdigest()}
    return replace(network, recipe=recipe)


def save_network(folder: Path, network: Feature, facts: Facts, folds: Sequence[Tensors]) -> None:
    stem, facts = f"model-{network.version}", dict(facts)
    if memory := facts.pop("memory", None):
        pq.write_table(pa.Table.from_pylist(memory), folder / f"{stem}.parquet")
    (folder / f"{stem}.json").write_text(json.dumps(facts))
    for fold, weights in enumerate(folds):
        write_tensors(folder / f"{stem}-{fold}.safetensors", weights)


@dataclass(frozen=True)
class Scorer:
    """Scores memes unpadded and in float32, so that neither their batch nor the machine matters."""

    feature: Feature
    network: Network
    folds: Sequence[Tensors]
    machine: Machine

    def __post_init__(self) -> None:
        restore(self.network, self.folds[0])

    @property
    def reads_picture(self) -> bool:
        return self.feature.recipe["picture"]

    @property
    def attends(self) -> bool:
        return type(self.network).attention is not Network.attention

    def outputs(self, memes: Iterable[Unopened], count: int, progress: Progress) -> Encoded:
        """The logits, averaged over the folds' networks."""
        x, reasons = np.zeros((count, self.feature.recipe["classes"]), np.float32), []
        lists = self.feature.recipe.get("lists", False)
        ready = prepared(self.network, memes, self.reads_picture, self.machine)
        for some in batched(ready, max(SHARD, window(self.network))):
            for _ in self._each_fold():
                for row, meme in enumerate(self._scored(some), len(reasons)):
                    unread = isinstance(meme, str)
                    x[row] += np.nan if unread else as_outputs(meme["logits"], lists)[0]
            reasons += [meme if isinstance(meme, str) else None for meme in some]
            progress(f"scoring with {self.feature.name}", len(reasons), count)
        return Encoded(x / len(self.folds), reasons)

    def attention(self, meme: Unopened) -> Attention | None:
        """Where the first fold's network looked."""
        [batch] = prepared(self.network, [meme], self.reads_picture, self.machine)
        next(self._each_fold())
        if isinstance(batch, str):
            return None
        with torch.no_grad():
            looks = self.network.attention(opened(meme, False), batch)
        cells = [] if looks.cells is None else (looks.cells / looks.cells.sum()).tolist()
        image = str(meme.input.image) if cells else None
        words, attributes = _shares(looks.words), _shares(looks.attributes)
        return Attention(image, cells, words, attributes, looks.inputs)

    def _each_fold(self) -> Iterator[None]:
        for weights in self.folds:
            if len(self.folds) > 1:
                restore(self.network, weights)
            yield

    @torch.no_grad()
    def _scored(self, memes: Sequence[Tensors | str]) -> list[Tensors | str]:
        most = SHARD if self.network.by_length else 1
        return unpadded(lambda batch: {"logits": self.network(batch)}, memes, most)


def _shares(words: list[tuple[str, float]]) -> list[tuple[str, float]]:
    total = sum(weight for _, weight in words) or 1
    return [(word, weight / total) for word, weight in words]


def load_scorer(folder: Path, network: Feature) -> Scorer:
    """Networks stay loaded, so later calls cost only their scoring."""
    memory = folder / f"model-{network.version}.parquet"
    # `delete` may have changed what the network remembers.
    return _loaded(folder, network, memory.stat().st_mtime_ns if memory.exists() else None)


@lru_cache(maxsize=4)
def _loaded(folder: Path, network: Feature, remembered: int | None) -> Scorer:
    stem, recipe, machine = f"model-{network.version}", network.recipe, Machine.find()
    try:
        facts = json.loads((folder / f"{stem}.json").read_bytes())
        if remembered is not None:
            facts["memory"] = pq.read_table(folder / f"{stem}.parquet").to_pylist()
        files = [folder / f"{stem}-{fold}.safetensors" for fold in range(recipe["folds"])]
        folds = [read_tensors(file)[0] for file in files]
        model = find_model(network.name)(**recipe["settings"])
        module = build(model, facts, recipe["classes"], recipe["seed"], machine)
        return Scorer(network, module, folds, machine)
    except (OSError, ValueError, LookupError, TypeError, SafetensorError) as error:
        raise HmfsError(f"the run in {folder} is damaged ({error}). Fine-tune it again.") from None
