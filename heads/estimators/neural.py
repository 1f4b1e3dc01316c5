"""The neural heads. They differ in how they fuse features; `loop.py` trains them all.

Only training imports PyTorch. `replay.py` scores.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self

import numpy as np

from ...featurestore.arrays import unit
from ...featurestore.paged import Paged
from ..link import targets, to_probabilities
from ..settings import Amount, Chance, Count, Positive, Share, Width, whole
from .base import Head, SearchSpace
from .devices import Device, training_device
from .knn import vote
from .replay import record, replay

if TYPE_CHECKING:
    from torch import Tensor

    from .loop import Shuffled, Tensors
    from .networks import Classifier

_CANDIDATES, _REMEMBERED = 4096, 20_000
_ROWS_SHOWN = 1_500_000


@dataclass(eq=False, kw_only=True)
class Concat(Head):
    """Projects each feature, then concatenates. It stops early when given `validation`."""

    built_in = "concat"

    projection: Width = 128
    hidden: Width = 128
    layers: Annotated[int, whole(1, 16)] = 2
    dropout: Chance = 0.3
    input_dropout: Chance = 0.4
    mixup: Amount = 1.0
    epochs: Annotated[int | None, whole(1, 10_000)] = None
    batch_size: Annotated[int | None, whole(1, 100_000)] = None
    learning_rate: Positive = 1e-3
    weight_decay: Amount = 1.0
    device: Device = "auto"

    fusion: ClassVar[str] = "Fusion"
    """The name of a class in `networks.py`."""
    streams = True
    search_space: ClassVar[SearchSpace] = {
        "projection": [64, 128, 256, 512],
        "dropout": (0.0, 0.6),
        "input_dropout": (0.0, 0.7),
        "mixup": [0.0, 0.2, 1.0],
        "learning_rate": (1e-4, 5e-3),
        "weight_decay": (0.03, 10.0),
    }

    def fit(self, X: Any, y: Any, sample_weight: Any = None, validation: Any = None) -> Self:
        import torch

        from .loop import Schedule, Shuffled, to_tensors, train

        z, y, weight = self._begin(X, y, sample_weight)
        z, device = z.cached(), torch.device(training_device(self.device, len(y)))
        arrays = {"x": z, **self._targets(y, weight / weight.mean())}
        size = self.batch_size or 128 * int(np.clip(len(y) // 25_000, 1, 4))
        batches = Shuffled(arrays, size, np.random.default_rng(self.random_state), self.mixup)
        # A small set makes few steps an epoch, so it gets more epochs. A large one needs few.
        usual = np.clip(round(_ROWS_SHOWN / len(y)), 3, self._most_epochs(len(y)))
        epochs = self.epochs or int(np.clip(200 // len(batches), usual, 80))
        held_z, held_y = self._indexed(validation) if validation is not None else (z[:0], y[:0])

        def validation_loss() -> float:
            logits = torch.from_numpy(held_z.apply(lambda page: self._compute("logits", page)))
            held = self._targets(held_y, np.ones(len(held_y), np.float32))
            return self._error(logits, to_tensors(held, logits.device)).item()

        with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
            torch.manual_seed(self.random_state)
            self._network, self.programs_ = self._build().to(device), {}
            kept = train(
                self._network,
                batches,
                self._loss,
                Schedule(epochs, self.learning_rate, self.weight_decay, max(3, epochs // 5)),
                validation_loss=validation_loss if len(held_y) else None,
                before_epoch=lambda: self._before_epoch(batches),
            )
        network = self._network.cpu().eval()
        self.epochs_ = np.array(kept)
        self.weights_ = {name: value.numpy() for name, value in network.state_dict().items()}
        for name, function in self._functions(network).items():
            if (program := record(network, function, np.asarray(z[:8]))) is not None:
                self.programs_[name] = program
        self._after_training(z, y, weight)
        return self

    def learned(self) -> dict[str, Any]:
        return {"epochs": int(self.epochs_)}

    def _most_epochs(self, rows: int) -> int:
        return 10

    def _build(self) -> Classifier:
        from . import networks

        fusion = getattr(networks, self.fusion)(self._fused_widths(), self.projection, self.dropout)
        return networks.Classifier(
            fusion, self.layers, self.hidden, self.dropout, self.input_dropout, len(self.classes_)
        )

    def _fused_widths(self) -> list[int]:
        return self.widths_.tolist()

    def _targets(self, y: np.ndarray, weight: np.ndarray) -> dict[str, np.ndarray]:
        return targets(y, len(self.classes_), self.prior_) | {"weight": weight}

    def _error(self, logits: Tensor, batch: Tensors) -> Tensor:
        """The part of the loss that needs only the logits, by which training also stops."""
        from .networks import class_loss

        return class_loss(logits, batch)

    def _loss(self, batch: Tensors) -> Tensor:
        return self._error(self._network(batch["x"]), batch)

    def _before_epoch(self, batches: Shuffled) -> None: ...

    def _after_training(self, z: Paged, y: np.ndarray, weight: np.ndarray) -> None: ...

    def _functions(self, network: Classifier) -> dict[str, Callable[[Tensor], Tensor]]:
        """What a fitted head may `_compute`."""
        return {"logits": network}

    def _compute(self, name: str, z: np.ndarray) -> np.ndarray:
        """In PyTorch only while training, or for a network that has no program."""
        if name in getattr(self, "programs_", ()):
            return replay(self.programs_[name], self.weights_, z)
        import torch

        if not hasattr(self, "_network"):
            self._network = self._build()
            self._network.load_state_dict({k: torch.tensor(v) for k, v in self.weights_.items()})
        with torch.no_grad():
            x = torch.tensor(z, device=next(self._network.parameters()).device)
            return self._functions(self._network.eval())[name](x).cpu().numpy()

    def _probabilities(self, z: np.ndarray) -> np.ndarray:
        logits = self._compute("logits", z).astype(float)
        return to_probabilities(logits + (0 if self.prior_ is None else self.prior_), self.lists_)


@dataclass(eq=False, kw_only=True)
class Mlp(Concat):
    """Three hidden layers on all the values at once."""

    built_in = "mlp"

    projection: Width = 256

    def _fused_widths(self) -> list[int]:
        return [self.n_features_in_]

    def _most_epochs(self, rows: int) -> int:
        """With more memes it overfits later, and is still learning after ten."""
        return int(np.clip(rows // 750, 10, 20))


@dataclass(eq=False, kw_only=True)
class Mean(Concat):
    """Projects each feature, then averages."""

    built_in = "mean"

    fusion = "Mean"


@dataclass(eq=False, kw_only=True)
class Gated(Concat):
    """Projects each feature, then weighs them anew for each meme."""

    built_in = "gated"

    fusion = "Gated"

    def gates(self, X: Any) -> np.ndarray:
        """The weight that each meme gives to each feature."""
        return self._standardised(X).apply(self._gates)

    def learned(self) -> dict[str, Any]:
        return {**super().learned(), "weights": self.mean_gates_}

    def _functions(self, network: Classifier) -> dict[str, Callable[[Tensor], Tensor]]:
        fusion: Any = network.fusion
        return {"logits": network, "gates": lambda x: fusion.gate(fusion.activated(x))}

    def _gates(self, z: np.ndarray) -> np.ndarray:
        return self._compute("gates", z)

    def _after_training(self, z: Paged, y: np.ndarray, weight: np.ndarray) -> None:
        self.mean_gates_ = z.map(self._gates).mean()


@dataclass(eq=False, kw_only=True)
class Align(Concat):
    """Hate-CLIPper's align fusion: the element-wise product of the projected features."""

    built_in = "align"

    projection: Width = 256
    layers: Annotated[int, whole(1, 16)] = 1
    dropout: Chance = 0.2

    fusion = "Align"


@dataclass(eq=False, kw_only=True)
class Cross(Align):
    """Hate-CLIPper's cross fusion: the outer product of the projected features."""

    built_in = "cross"

    projection: Annotated[int, whole(1, 128)] = 32

    fusion = "Cross"
    search_space: ClassVar[SearchSpace] = {**Align.search_space, "projection": [16, 32, 48]}


@dataclass(eq=False, kw_only=True)
class Rgcl(Align):
    """Align fusion with a retrieval-guided contrastive loss.

    `vote` is the share of the score that comes from the `k` nearest memes in the learnt space.
    """

    built_in = "rgcl"

    margin: Amount = 0.1
    k: Count = 20
    vote: Share = 0.5

    # Memes that share some of their labels are neither friends nor foes.
    takes_lists = False

    def remember(self, X: Any, y: Any) -> Self:
        """Adds labelled memes to the vote, without training."""
        z, y = self._indexed((X, y))
        new = {"vector": z.apply(self._represent), "label": y, "weight": np.ones(len(y), "f4")}
        self.memory_ = {name: np.concatenate([self.memory_[name], new[name]]) for name in new}
        return self

    def _functions(self, network: Classifier) -> dict[str, Callable[[Tensor], Tensor]]:
        return {"logits": network, "hidden": network.represent}

    def _represent(self, z: np.ndarray) -> np.ndarray:
        return unit(self._compute("hidden", z))

    def _before_epoch(self, batches: Shuffled) -> None:
        """Finds each row's nearest other row of its class, and its nearest of another class."""
        hidden = Paged.of(batches.arrays["x"]).map(self._represent)
        y = np.argmax(batches.arrays["target"], axis=1)
        candidates = batches.random.permutation(len(y))[:_CANDIDATES]
        others, numbers, friends, foes = np.asarray(hidden[candidates]), np.arange(len(y)), [], []
        for span, page in hidden.pages():
            similarity = page @ others.T - 2 * (numbers[span, None] == candidates).astype("f4")
            alike = 4 * (y[span, None] == y[candidates]).astype("f4")
            friends.append((similarity + alike).argmax(axis=1))
            foes.append((similarity - alike).argmax(axis=1))
        batches.arrays["friend"] = Paged.of(others)[np.concatenate(friends)]
        batches.arrays["foe"] = Paged.of(others)[np.concatenate(foes)]

    def _loss(self, batch: Tensors) -> Tensor:
        from .networks import retrieval_loss

        hidden = self._network.represent(batch["x"])
        classifying = self._error(self._network.output(hidden), batch)
        return (classifying + retrieval_loss(hidden, batch, self.margin)) / 2

    def _after_training(self, z: Paged, y: np.ndarray, weight: np.ndarray) -> None:
        # Each vote reads every remembered meme, so a large set is sampled.
        rows = np.sort(np.random.default_rng(self.random_state).permutation(len(y))[:_REMEMBERED])
        vectors = z[rows].apply(self._represent)
        self.memory_ = {"vector": vectors, "label": y[rows], "weight": weight[rows], "row": rows}

    def _probabilities(self, z: np.ndarray) -> np.ndarray:
        votes = vote(self._represent(z), self.memory_, len(self.classes_), self.k, temperature=1)
        return self.vote * votes + (1 - self.vote) * super()._probabilities(z)
