"""Trains a network on all of train but one fold, which it watches to know when to stop."""

from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ...featurestore import HmfsError, Progress
from ...featurestore.progress import log
from ..endtoend.batches import Cache, Epochs
from ..endtoend.checkpoints import Checkpoint, read_tensors, write_tensors
from ..endtoend.machine import Machine
from ..endtoend.model import Model, Network
from ..endtoend.saved import as_outputs
from ..estimators.loop import Schedule, Tensors, learnt, mixed_precision, to_tensors, train
from ..link import cross_entropy, indicators, priors, targets, to_probabilities, varies
from ..measuring.metrics import auroc
from ..training.crossfit import Examples
from .curve import Epoch


@dataclass(frozen=True)
class Trained:
    weights: Tensors
    curve: list[Epoch]
    outputs: np.ndarray
    """The logits of the fold's memes."""


@dataclass(frozen=True)
class Trainer:
    model: Model
    network: Network
    machine: Machine
    cache: Cache
    watched: Cache
    """The same or, with `tune_on=dev`, that of dev."""
    examples: Examples
    """Each one's `x` is its number in the cache."""
    folder: Path
    seed: int
    progress: Progress

    def trained(self, fold: int, title: str) -> Trained:
        """Goes on from the checkpoint, if there is one. A fold that is done is only read."""
        done, held = self.folder / f"fold-{fold}.safetensors", self.examples.folds == fold
        checkpoint = Checkpoint(self.folder / f"checkpoint-{fold}.safetensors", self.network)
        if not done.exists():
            curve = [asdict(epoch) for epoch in self._train(fold, checkpoint, title)]
            outputs = self._outputs(self.cache, self.examples.x[held]).tolist()
            write_tensors(done, learnt(self.network), {"curve": curve, "outputs": outputs})
        checkpoint.path.unlink(missing_ok=True)
        weights, notes = read_tensors(done)
        curve = [Epoch(**epoch) for epoch in notes["curve"]]
        return Trained(weights, curve, np.array(notes["outputs"]))

    def _train(self, fold: int, checkpoint: Checkpoint, title: str) -> list[Epoch]:
        model, examples, held = self.model, self.examples, self.examples.folds == fold
        state, notes = checkpoint.load()
        if notes:
            log.info(f"Resuming in epoch {state.epoch + 1}, after batch {state.batch:,}.")
        curve = [Epoch(**epoch) for epoch in notes["curve"]] if notes else []
        losses = torch.tensor(notes["losses"] if notes else 0.0, device=self.machine.device)
        weight = np.ones(len(held)) if examples.weight is None else examples.weight
        prior = priors(examples.y[~held]) if examples.lists else None
        labels = targets(examples.y[~held], examples.classes, prior)
        labels["weight"] = weight[~held].astype(np.float32)
        numbers = examples.x[~held]
        lengths = self.cache.lengths()[numbers] if self.network.by_length else None
        batches = Epochs(self.cache, numbers, labels, model.batch_size, self.seed, state, lengths)
        total = model.epochs * len(batches)

        def loss(batch: Tensors) -> Tensor:
            value = self.network.loss(batch)
            losses.add_(value.detach())
            return value

        def after_step() -> None:
            checkpoint.save_if_due(state, {"curve": list(map(asdict, curve)), "losses": losses})
            self.progress(title, state.epoch * len(batches) + state.batch, total)

        def watch() -> float:
            numbers, y = examples.dev or (examples.x[held], examples.y[held])
            logits = self._outputs(self.watched, numbers) + (0 if prior is None else prior)
            chances = to_probabilities(logits.astype(float), examples.lists)
            ranking = auroc(y, chances) if varies(y) else None
            error = cross_entropy(chances, indicators(y, examples.classes), examples.lists) / len(y)
            curve.append(Epoch(fold, state.epoch, losses.item() / len(batches), error, ranking))
            losses.zero_()
            log.info(curve[-1])
            # Calibration mends the overconfidence that raises the loss, so that only breaks ties.
            return error if ranking is None else 1e-9 * error - ranking

        schedule = Schedule(
            model.epochs,
            model.learning_rate,
            model.weight_decay,
            model.patience,
            model.warm_up,
            accumulation=model.accumulation,
            half=self.machine.half,
        )
        self.progress(title, state.epoch * len(batches) + state.batch, total)
        kept = train(
            self.network,
            batches,
            loss,
            schedule,
            validation_loss=watch,
            rates=self.network.rates(),
            state=state,
            after_step=after_step,
        )
        self.progress(title, total, total)
        return [epoch.marked(kept) for epoch in curve]

    def _outputs(self, cache: Cache, numbers: np.ndarray) -> np.ndarray:
        device, size = self.machine.device, self.model.batch_size
        order = np.arange(len(numbers))
        if self.network.by_length:
            order = cache.lengths()[numbers].argsort(kind="stable")
        parts = (cache.batch(numbers[order[at : at + size]]) for at in range(0, len(order), size))
        with torch.no_grad(), mixed_precision(device, self.machine.half):
            logits = torch.cat([self.network(to_tensors(part, device)) for part in parts])
        if not logits.isfinite().all():
            raise HmfsError("training diverged, to scores that are NaN. Set a lower learning_rate.")
        return as_outputs(logits, self.examples.lists)[order.argsort()]
