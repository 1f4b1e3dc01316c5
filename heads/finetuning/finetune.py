"""`finetune`: prepare train once, train a network on it, and save that as an ordinary run."""

import hashlib
import json
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...encoders import embed
from ...featurestore import Feature, HmfsError, Progress, Store, StoreLike, no_progress, unknown
from ...featurestore.arrays import mask
from ...featurestore.features import KEY_COLUMNS, uncaptioned
from ...featurestore.files import Place
from ...featurestore.refresh import refresh_images
from ...featurestore.remote.fetching import fetching_once
from ...featurestore.views import ROW, identifier, literal
from ...queries import Database
from ..endtoend.machine import Machine, explaining_memory
from ..endtoend.memes import stored_memes
from ..endtoend.model import Model, find_model
from ..endtoend.saved import Scorer, save_network, with_weights
from ..link import to_probabilities
from ..measuring.metrics import auroc
from ..saved.ensemble import Ensemble, Member
from ..saved.outputs import input_hashes, keep_outputs, stored_features
from ..settings import Flag, Kind, check_settings
from ..target import find_target
from ..training.blending import blend
from ..training.finishing import FitResult, HeadResult, Learnt, Request, finish
from ..training.plan import Options, split_settings
from ..training.training_set import TrainingSet, read_training_set
from .curve import PLOT, Epoch, plot_curve
from .inputs import network_feature, offer_of, sized
from .job import Job

_ONLY_FOR_HEADS = {"pseudo_labels", "pseudo_split", "blend"}


@dataclass(frozen=True)
class FinetuneResult(FitResult):
    curve: list[Epoch]
    plot: Place
    device: str


@dataclass(frozen=True)
class _Running:
    """The settings that say how it runs here, and are no part of the model."""

    device: Annotated[str, Kind("auto, cpu, cuda or mps", lambda v: isinstance(v, str))] = "auto"
    mixed_precision: Flag = True


def finetune(
    store: StoreLike,
    model: str,
    *,
    target: str = "label",
    name: str | None = None,
    seed: int = 0,
    where: str | None = None,
    settings: Mapping[str, Any] | None = None,
    judged: str | None = None,
    progress: Progress = no_progress,
) -> FinetuneResult:
    """Trains a model on the pixels and tokens of train, and saves it as a run.

    It stops early on a fold of train. After a kill, the same call goes on from its checkpoint.
    At the end it scores dev and test, or those of their memes that meet `judged`.
    """
    store, given = Store(store), dict(settings or {})
    chosen, options, machine = _settle(find_model(model), given)
    request = Request(name, target, seed, where, given, options, judged=judged)
    request.check(store)
    with store.writing(), fetching_once(store.scratch):
        db = Database(store)
        target = find_target(db.snapshot, target)
        offer = offer_of(db, target, where)
        chosen, options = sized(chosen.offered(offer), options, given, offer.train)
        request = replace(request, target=target, options=options)
        network = network_feature(db, model, chosen, target, seed)
        _bring_up_to_date(store, network, request, progress)
        db = Database(store)
        # The folds ignore the seed, so that runs can be compared and blended on the same fold.
        data = read_training_set(db, None, request.target, where, options, 0, progress)
        outputs = {"classes": len(data.classes)} | ({"lists": True} if data.examples.lists else {})
        network = replace(network, recipe=network.recipe | outputs)
        key = _key(db, network, data, machine)
        with store.lock(f"finetune-{key}", waiting_for="the same finetune"):
            workspace = store.runs.workspace(key)
            with explaining_memory(chosen, machine):
                job = Job(db, chosen, network, machine, workspace, progress)
                result = _run(job, request, data)
            shutil.rmtree(workspace)
    return result


def _settle(kind: type[Model], given: dict[str, Any]) -> tuple[Model, Options, Machine]:
    owned = {owner: {each.name for each in fields(owner)} for owner in (kind, _Running, Options)}
    if refused := sorted(given.keys() & _ONLY_FOR_HEADS):
        raise HmfsError(f"{refused[0]} is a setting of `hmfs fit` alone. Leave it out.")
    known = sorted(set().union(*owned.values()) - _ONLY_FOR_HEADS)
    if strangers := sorted(given.keys() - known):
        raise unknown("setting", strangers[0], known)

    def made(owner: Any) -> Any:
        own = {key: value for key, value in given.items() if key in owned[owner]}
        check_settings(owner, own)
        return owner(**own)

    running = made(_Running)
    machine = Machine.find(running.device, running.mixed_precision)
    return made(kind).suited_to(machine.device), split_settings(given)[0], machine


def _bring_up_to_date(store: Store, network: Feature, request: Request, progress: Progress) -> None:
    """Notices changed images, and reads the text in those that have a label and no caption."""
    label = {"y": identifier(request.target)}
    memes = Database(store).select(["id", *KEY_COLUMNS], where=request.where, expressions=label)
    memes = memes.filter(memes["y"].is_valid())
    refresh_images(store, memes["id"], progress)
    if network.fallback and (bare := memes["id"].filter(uncaptioned(memes)).to_pylist()):
        where = f"id IN ({', '.join(map(literal, bare))})"
        embed(store, network.fallback, where=where, progress=progress)


def _key(db: Database, network: Feature, data: TrainingSet, machine: Machine) -> str:
    """Equal for jobs that prepare the same memes in the same way, whatever their schedules."""
    schedule = {each.name for each in fields(Model)}
    settings = {k: value for k, value in network.recipe["settings"].items() if k not in schedule}
    prepared = replace(network, recipe=network.recipe | {"settings": settings})
    rows = db.snapshot.rows_of(data.rows["id"])
    hashes = input_hashes(db.snapshot, network, rows)
    about = [prepared.to_json(), str(machine), data.rows.to_pydict(), hashes.to_pydict()]
    return hashlib.sha256(json.dumps(about, default=str).encode()).hexdigest()[:16]


def _run(job: Job, request: Request, data: TrainingSet) -> FinetuneResult:
    db, name = job.db, job.feature.name
    later = _dev_and_test(db, job.feature, data, request.judged)
    unscored = stored_memes(db, job.feature, later)
    facts, network, data, trained = job.train(data, request.options.ensemble, len(later))

    folds = [each.weights for each in trained.values()]
    feature = with_weights(job.feature, folds)
    scorer = Scorer(feature, network, folds, Machine(job.machine.device))
    outputs = scorer.outputs(unscored, len(later), job.progress).x

    examples, curve = data.examples, [epoch for each in trained.values() for epoch in each.curve]
    watched = np.full((len(examples.y), len(data.classes)), np.nan)
    for fold, each in trained.items():
        watched[examples.folds == fold] = each.outputs
    held = np.isfinite(watched[:, 0])
    raw = to_probabilities(watched[held], examples.lists)
    means, ranking = watched[held].mean(axis=0), auroc(examples.y[held], raw)
    calibrated = blend(examples.y[held], [raw], "mean")
    watched[held] = calibrated.probabilities
    member = Member(name, [], float(calibrated.weights[0]))
    learned = {"epochs": float(np.mean([e.epoch for e in curve if e.kept]))} | facts.get(
        "notes", {}
    )
    heads = [HeadResult(name, 1, ranking, feature.recipe["settings"], learned)]

    def add_files(folder: Path) -> None:
        save_network(folder, feature, facts, folds)
        keep_outputs(folder, feature, db.snapshot, later, outputs)
        plot_curve(folder / PLOT, name, curve)

    model = Ensemble([member], calibrated.bias, means, examples.lists)
    learnt = Learnt(name, model, heads, watched, add_files)
    data = replace(data, features=[feature], widths=[len(data.classes)])
    result = finish(db, request, data, learnt)
    plot = db.store.runs.place(result.run) / PLOT
    return FinetuneResult(**vars(result), curve=curve, plot=plot, device=str(job.machine))


def _dev_and_test(
    db: Database, network: Feature, data: TrainingSet, judged: str | None
) -> np.ndarray:
    """The rows of those that have the features which the network reads."""
    memes = db.select([ROW, "id", "split"], where=judged)
    apart = mask(pc.is_in(memes["split"], pa.array(["dev", "test"])))
    held_out = mask(pc.is_in(memes["id"], pa.array(data.held_out, pa.string())))
    rows = memes[ROW].to_numpy()[apart | held_out]
    for feature in stored_features(network):
        rows = rows[db.snapshot.covered(feature)[rows]]
    return rows
