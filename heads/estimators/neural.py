"""The neural heads. They differ in how they fuse features; `loop.py` trains them all."""

from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Self

import numpy as np
import torch

from ..link import targets, to_probabilities
from ..settings import Amount, Chance, Count, Positive, Share, Width, whole
from . import networks
from .base import Head, SearchSpace
from .components import unit
from .knn import vote
from .loop import Schedule, Shuffled, Tensors, to_tensors, train

_CANDIDATES = 4096


@dataclass(eq=False, kw_only=True)
class Concat(Head):
    """Projects each feature, then concatenates. It stops early when given `validation`."""

    projection: Width = 128
    hidden: Width = 128
    layers: Annotated[int, whole(1, 16)] = 2
    dropout: Chance = 0.3
    input_dropout: Chance = 0.4
    mixup: Amount = 1.0
    epochs: Annotated[int | None, whole(1, 10_000)] = None
    batch_size: Count = 128
    learning_rate: Positive = 1e-3
    weight_decay: Amount = 1.0

    fusion: ClassVar[type[networks.Fusion]] = networks.Fusion
    search_space: ClassVar[SearchSpace] = {
        "projection": [64, 128, 256, 512],
        "dropout": (0.0, 0.6),
        "input_dropout": (0.0, 0.7),
        "mixup": [0.0, 0.2, 1.0],
        "learning_rate": (1e-4, 5e-3),
        "weight_decay": (0.03, 10.0),
    }

    def fit(self, X: Any, y: Any, sample_weight: Any = None, validation: Any = None) -> Self:
        z, y, weight = self._begin(X, y, sample_weight)
        arrays = {"x": z, **self._targets(y, weight / weight.mean())}
        random = np.random.default_rng(self.random_state)
        batches = Shuffled(arrays, self.batch_size, random, self.mixup)
        # A small set makes few steps an epoch, so it gets more epochs.
        epochs = self.epochs or int(np.clip(200 // len(batches), 10, 80))
        held_z, held_y = self._indexed(validation) if validation is not None else (z[:0], y[:0])

        def validation_loss() -> float:
            logits = torch.from_numpy(self._apply(self._network, held_z))
            held = self._targets(held_y, np.ones(len(held_y), np.float32))
            return self._error(logits, to_tensors(held, logits.device)).item()

        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(self.random_state)
            self._network = self._build()
            kept = train(
                self._network,
                batches,
                self._loss,
                Schedule(epochs, self.learning_rate, self.weight_decay, max(3, epochs // 5)),
                validation_loss=validation_loss if len(held_y) else None,
                before_epoch=lambda: self._before_epoch(batches),
            )
        self.epochs_ = np.array(kept)
        self.weights_ = {name: value.numpy() for name, value in self._network.state_dict().items()}
        self._after_training(z, y, weight)
        return self

    def learned(self) -> dict[str, Any]:
        return {"epochs": int(self.epochs_)}

    def _build(self) -> networks.Classifier:
        fusion = self.fusion(self._fused_widths(), self.projection, self.dropout)
        return networks.Classifier(
            fusion, self.layers, self.hidden, self.dropout, self.input_dropout, len(self.classes_)
        )

    def _fused_widths(self) -> list[int]:
        return self.widths_.tolist()

    def _targets(self, y: np.ndarray, weight: np.ndarray) -> dict[str, np.ndarray]:
        return targets(y, len(self.classes_), self.prior_) | {"weight": weight}

    def _error(self, logits: torch.Tensor, batch: Tensors) -> torch.Tensor:
        """The part of the loss that needs only the logits, by which training also stops."""
        return networks.class_loss(logits, batch)

    def _loss(self, batch: Tensors) -> torch.Tensor:
        return self._error(self._network(batch["x"]), batch)

    def _before_epoch(self, batches: Shuffled) -> None: ...

    def _after_training(self, z: np.ndarray, y: np.ndarray, weight: np.ndarray) -> None: ...

    def _loaded(self) -> networks.Classifier:
        if not hasattr(self, "_network"):
            self._network = self._build()
            self._network.load_state_dict({k: torch.tensor(v) for k, v in self.weights_.items()})
        return self._network.eval()

    @staticmethod
    def _apply(function: Any, z: np.ndarray) -> np.ndarray:
        with torch.no_grad():
            return torch.cat([function(part) for part in torch.from_numpy(z).split(4096)]).numpy()

    def _probabilities(self, z: np.ndarray) -> np.ndarray:
        logits = self._apply(self._loaded(), z).astype(float)
        return to_probabilities(logits + (0 if self.prior_ is None else self.prior_), self.lists_)


@dataclass(eq=False, kw_only=True)
class Mlp(Concat):
    """Three hidden layers on all the values at once."""

    projection: Width = 256

    def _fused_widths(self) -> list[int]:
        return [self.n_features_in_]


@dataclass(eq=False, kw_only=True)
class Mean(Concat):
    """Projects each feature, then averages."""

    fusion = networks.Mean


@dataclass(eq=False, kw_only=True)
class Gated(Concat):
    """Projects each feature, then weighs them anew for each meme."""

    fusion = networks.Gated

    def gates(self, X: Any) -> np.ndarray:
        """The weight that each meme gives to each feature."""
        return self._gates(self._standardise(X))

    def learned(self) -> dict[str, Any]:
        return {**super().learned(), "weights": self.mean_gates_}

    def _gates(self, z: np.ndarray) -> np.ndarray:
        fusion: Any = self._loaded().fusion
        return self._apply(lambda x: fusion.gate(fusion.activated(x)), z)

    def _after_training(self, z: np.ndarray, y: np.ndarray, weight: np.ndarray) -> None:
        self.mean_gates_ = self._gates(z).mean(axis=0)


@dataclass(eq=False, kw_only=True)
class Align(Concat):
    """Hate-CLIPper's align fusion: the element-wise product of the projected features."""

    projection: Width = 256
    layers: Annotated[int, whole(1, 16)] = 1
    dropout: Chance = 0.2

    fusion = networks.Align


@dataclass(eq=False, kw_only=True)
class Cross(Align):
    """Hate-CLIPper's cross fusion: the outer product of the projected features."""

    projection: Annotated[int, whole(1, 128)] = 32

    fusion = networks.Cross
    search_space: ClassVar[SearchSpace] = {**Align.search_space, "projection": [16, 32, 48]}


@dataclass(eq=False, kw_only=True)
class Rgcl(Align):
    """Align fusion with a retrieval-guided contrastive loss.

    `vote` is the share of the score that comes from the `k` nearest memes in the learnt space.
    """

    margin: Amount = 0.1
    k: Count = 20
    vote: Share = 0.5

    # Memes that share some of their labels are neither friends nor foes.
    takes_lists = False

    def remember(self, X: Any, y: Any) -> Self:
        """Adds labelled memes to the vote, without training."""
        z, y = self._indexed((X, y))
        new = {"vector": self._represent(z), "label": y, "weight": np.ones(len(y), np.float32)}
        self.memory_ = {name: np.concatenate([self.memory_[name], new[name]]) for name in new}
        return self

    def _represent(self, z: np.ndarray) -> np.ndarray:
        return unit(self._apply(self._loaded().represent, z))

    def _before_epoch(self, batches: Shuffled) -> None:
        """Finds each row's nearest other row of its class, and its nearest of another class."""
        hidden, y = self._represent(batches.arrays["x"]), batches.arrays["target"].argmax(axis=1)
        candidates = batches.random.permutation(len(y))[:_CANDIDATES]
        others, friends, foes = hidden[candidates], [], []
        for rows in np.array_split(np.arange(len(y)), len(y) // 1024 + 1):
            similarity = hidden[rows] @ others.T - 2 * (rows[:, None] == candidates).astype("f4")
            alike = 4 * (y[rows, None] == y[candidates]).astype("f4")
            friends.append((similarity + alike).argmax(axis=1))
            foes.append((similarity - alike).argmax(axis=1))
        batches.arrays["friend"] = others[np.concatenate(friends)]
        batches.arrays["foe"] = others[np.concatenate(foes)]

    def _loss(self, batch: Tensors) -> torch.Tensor:
        hidden = self._network.represent(batch["x"])
        classifying = networks.class_loss(self._network.output(hidden), batch)
        return (classifying + networks.retrieval_loss(hidden, batch, self.margin)) / 2

    def _after_training(self, z: np.ndarray, y: np.ndarray, weight: np.ndarray) -> None:
        self.memory_ = {"vector": self._represent(z), "label": y, "weight": weight}

    def _probabilities(self, z: np.ndarray) -> np.ndarray:
        votes = vote(self._represent(z), self.memory_, len(self.classes_), self.k, temperature=1)
        return self.vote * votes + (1 - self.vote) * super()._probabilities(z)
