"""The steps of training: survey the memes, say what it will cost, cache them, train each fold."""

import hashlib
import json
import shutil
from dataclasses import asdict, dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np
import torch

from ...featurestore import Feature, HmfsError, Progress
from ...featurestore.progress import log
from ...queries import Database
from ..endtoend.batches import Cache, opened, prepared, window
from ..endtoend.machine import Machine
from ..endtoend.memes import stored_memes
from ..endtoend.model import Facts, Model, Network
from ..endtoend.saved import build
from ..estimators.loop import learnt, restore
from ..link import indicators, varies
from ..saved.outputs import input_hashes
from ..training.crossfit import Examples
from ..training.training_set import TrainingSet, count_left_out, spelt
from .forecast import duration, try_out
from .trainer import Trained, Trainer

_TRIAL_MEMES = 4


@dataclass(frozen=True)
class Job:
    db: Database
    model: Model
    feature: Feature
    machine: Machine
    workspace: Path
    progress: Progress

    def train(
        self, data: TrainingSet, every_fold: bool, scored: int
    ) -> tuple[Facts, Network, TrainingSet, dict[int, Trained]]:
        """The data comes back less the memes that could not be read."""
        rows = self.db.snapshot.rows_of(data.rows["id"])
        facts, seed = self._survey(rows, data.examples.y), self.feature.recipe["seed"]
        network = build(self.model, facts, len(data.classes), seed, self.machine)
        start = {name: value.to("cpu", copy=True) for name, value in learnt(network).items()}
        folds, cache = _watched(data.examples, every_fold), Cache(self.workspace)
        trained = {}
        with torch.random.fork_rng(devices=[]):
            self._announce(network, rows, data, folds, len(rows) - len(cache), scored)
            restore(network, start)
            asked = data.examples.dev
            data = self._without_unread(data, self._fill(cache, network, rows))
            examples, watched = data.examples, cache
            if asked:
                watched, dev = self._prepare_dev(network, *asked)
                examples = replace(examples, dev=dev)
            if not (folds := _usable(folds, examples)):
                raise HmfsError("too few training memes can be read to train on. Add more.")
            folder = watched.folder / _digest(self.model, examples)
            folder.mkdir(exist_ok=True)
            trainer = Trainer(
                self.model,
                network,
                self.machine,
                cache,
                watched,
                examples,
                folder,
                seed,
                self.progress,
            )
            for number, fold in enumerate(folds, 1):
                restore(network, start)
                title = f"training, fold {number} of {len(folds)}" if every_fold else "training"
                trained[fold] = trainer.trained(fold, title)
        return facts, network, data, trained

    def _survey(self, rows: np.ndarray, y: np.ndarray) -> Facts:
        """As JSON gives it back, so that training builds the network that loading will."""
        whole = [not meme.reason for meme in stored_memes(self.db, self.feature, rows, "training")]
        memes = (opened(meme, False) for meme in stored_memes(self.db, self.feature, rows[whole]))
        return json.loads(json.dumps(self.model.survey(memes, y[whole])))

    def _announce(
        self,
        network: Network,
        rows: np.ndarray,
        data: TrainingSet,
        folds: list[int],
        unprepared: int,
        scored: int,
    ) -> None:
        spread = np.unique(np.linspace(0, len(rows) - 1, _TRIAL_MEMES).astype(int))
        sample = list(stored_memes(self.db, self.feature, rows[spread]))
        costs = try_out(self.model, network, self.machine, sample, len(data.classes))
        watched, epochs = int(np.isin(data.examples.folds, folds).sum()), self.model.epochs
        trained = len(rows) * len(folds) - watched
        seconds = costs.seconds(unprepared, epochs * trained, epochs * watched, scored)
        weights = sum(weight.numel() for weight in network.parameters() if weight.requires_grad)
        name, memes = self.feature.name, len(rows)
        log.info(f"Training {weights:,} weights of {name} on {memes:,} memes, on {self.machine}.")
        log.info(f"Expected time: {duration(seconds)} if it runs to epoch {epochs}.")

    def _fill(self, cache: Cache, network: Network, rows: np.ndarray) -> list[str | None]:
        # A resumed job prepares the same memes together, so that they round in the same way.
        done = len(cache)
        start = done if done == len(rows) else done - done % window(network)
        memes = stored_memes(self.db, self.feature, rows[start:])
        ready = prepared(network, memes, self.feature.recipe["picture"], self.machine)
        for held in cache.extend(islice(ready, done - start, None)):
            if held % window(network) == 0 or held == len(rows):
                self.progress("preparing", held, len(rows))
        return cache.reasons()

    def _prepare_dev(
        self, network: Network, x: np.ndarray, y: np.ndarray
    ) -> tuple[Cache, tuple[np.ndarray, np.ndarray]]:
        """A cache of dev, with the numbers and classes of the memes that could be read."""
        log.info("Dev is watched in place of a fold of train.")
        inputs = json.dumps(input_hashes(self.db.snapshot, self.feature, x[:, 0]).to_pydict())
        cache = Cache(self.workspace / f"dev-{hashlib.sha256(inputs.encode()).hexdigest()[:16]}")
        cache.folder.mkdir(exist_ok=True)
        kept = np.flatnonzero([not reason for reason in self._fill(cache, network, x[:, 0])])
        if not len(kept):
            raise HmfsError("no dev meme can be read. Leave out tune_on.")
        return cache, (kept, y[kept])

    def _without_unread(self, data: TrainingSet, reasons: list[str | None]) -> TrainingSet:
        left_out = count_left_out([reason for reason in reasons if reason], len(reasons))
        kept, old = np.flatnonzero([reason is None for reason in reasons]), data.examples
        if not (varies(old.y[kept]) and (old.lists or len(set(old.y[kept])) == old.classes)):
            shutil.rmtree(self.workspace)
            raise HmfsError(
                f"no training meme {'of one class ' * bool(len(kept))}can be read: "
                f"{spelt(left_out)}. Ingest them with their images."
            )
        weight = None if old.weight is None else old.weight[kept]
        examples = Examples(old.ids[kept], kept, old.y[kept], old.folds[kept], weight)
        return replace(data, examples=examples, rows=data.rows.take(kept), left_out=left_out)


def _watched(examples: Examples, every_fold: bool) -> list[int]:
    """All the folds, or the one that is most like a fair sample."""
    folds, share = list(range(examples.fold_count)), 1 / examples.fold_count

    def oddness(fold: int) -> tuple[int, float]:
        held = examples.folds == fold
        return -int(indicators(examples.y)[held].any(axis=0).sum()), abs(held.mean() - share)

    return folds if every_fold else [min(folds, key=oddness)]


def _usable(folds: list[int], examples: Examples) -> list[int]:
    return [fold for fold in folds if 0 < (examples.folds == fold).mean() < 1]


def _digest(model: Model, examples: Examples) -> str:
    return hashlib.sha256(json.dumps(asdict(model)).encode() + examples.digest()).hexdigest()[:16]
