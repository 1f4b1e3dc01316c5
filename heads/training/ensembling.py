"""`ensemble`: blends saved runs, heads and fine-tuned models alike, into one."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...featurestore import Feature, HmfsError, Store, StoreLike, unknown
from ...featurestore.arrays import mask, positions
from ...featurestore.progress import log
from ..link import varies
from ..measuring.metrics import auroc
from ..predicting.inputs import stored_part
from ..saved.ensemble import Ensemble
from ..saved.outputs import is_network, network_files
from ..saved.run import Run
from ..saved.saving import from_column
from .blending import Blend, blend
from .crossfit import Examples
from .finishing import FitResult, HeadResult, Learnt, Request, finish
from .plan import split_settings

if TYPE_CHECKING:
    from ...queries import Database
    from .training_set import TrainingSet

_SETTINGS = ("blend", "rules", "precision", "recall", "class_weight")


def ensemble(
    store: StoreLike,
    runs: Sequence[str],
    *,
    name: str | None = None,
    settings: Mapping[str, Any] | None = None,
) -> FitResult:
    """Learns the blend on the training memes that every run has scored out of fold.

    The new run holds copies of the models, so it outlives the runs that it was made of.
    """
    from ...queries import Database

    store, given = Store(store), dict(settings or {})
    if strangers := sorted(given.keys() - _SETTINGS):
        raise unknown("setting", strangers[0], _SETTINGS)
    with store.writing():
        db = Database(store)
        members = _open(db, [runs] if isinstance(runs, str) else runs)
        if any(run.tuned_on_dev for run in members):
            given["tune_on"] = "dev"
        request = Request(name, members[0].target, 0, None, given, split_settings(given)[0])
        request.check(store)
        request.options.check(request.target, len(members[0].classes), members[0].lists)
        data = _all_training_memes(db, members)
        scores = np.array([_out_of_fold(run, data.rows["id"]) for run in members])
        shared = np.isfinite(scores).all(axis=(0, 2))
        if not varies(y := data.examples.y[shared]):
            raise HmfsError(
                "these runs have too few out-of-fold scores in common to be blended on. "
                "Train them on the same memes, and with the same folds."
            )
        log.info(f"Blending on the {len(y):,} memes that every run scored out of fold.")
        blended = blend(y, list(scores[:, shared]), request.options.blend)
        heads = [
            HeadResult(run.name, share, auroc(y, own[shared]), {}, {})
            for run, share, own in zip(members, blended.shares.tolist(), scores, strict=True)
        ]
        out_of_fold = np.full(scores.shape[1:], np.nan)
        out_of_fold[shared] = blended.probabilities
        widths, model = _joined(members, blended)

        def add_files(folder: Path) -> None:
            for run in members:
                for network in filter(is_network, widths):
                    for file in network_files(run.folder, network):
                        shutil.copyfile(file, folder / file.name)

        data = replace(data, features=list(widths), widths=list(widths.values()))
        return finish(db, request, data, Learnt("ensemble", model, heads, out_of_fold, add_files))


def _open(db: "Database", names: Sequence[str]) -> list[Run]:
    from ...queries.absence import embed_step

    runs = [Run.open(db.store, name) for name in dict.fromkeys(names)]
    if not runs:
        raise HmfsError("there is nothing to blend. Name some runs: hmfs ensemble RUN RUN")
    for run in runs:
        if not run.is_like(runs[0]) or run.classes != runs[0].classes:
            raise HmfsError(
                f"{runs[0].name!r} and {run.name!r} predict different things. "
                "Blend runs that have the same target and classes."
            )
        for feature in stored_part(run)[0]:
            if feature.column not in db.snapshot.versions:
                step = embed_step(db.snapshot, feature)
                raise HmfsError(f"{run.name!r} reads {feature.name!r}. {step}")
        if changes := run.changes(db):
            log.warning(f"since {run.name!r} was fitted: {changes}.")
    return runs


def _all_training_memes(db: "Database", runs: Sequence[Run]) -> "TrainingSet":
    """Those that any of the runs learnt from, each as the first of them saw it."""
    from ...queries.reposts.groups import find_groups, read_identities
    from .training_set import TrainingSet

    rows = pa.concat_tables(run.training().drop_columns(["probabilities", "group"]) for run in runs)
    rows = rows.take(np.unique(positions(rows["id"], rows["id"]))).replace_schema_metadata()
    ids = rows["id"].to_pylist()
    rows = rows.append_column("group", pa.array(find_groups(read_identities(db.store, ids))))
    y = runs[0].class_indices(rows["label"].to_pylist())
    examples = Examples(np.array(ids, object), np.empty((len(y), 0)), y, rows["fold"].to_numpy())
    held = pa.array(sorted({id for run in runs for id in run.held_out()}), pa.string())
    held_out = held.filter(~mask(pc.is_in(held, rows["id"]))).to_pylist()
    return TrainingSet(examples, rows, [], [], runs[0].classes, held_out, {}, runs[0].hierarchy)


def _out_of_fold(run: Run, ids: pa.ChunkedArray) -> np.ndarray:
    training, scores = run.training(), np.full((len(ids), len(run.classes)), np.nan)
    scores[positions(training["id"], ids)] = from_column(training["probabilities"])
    return scores


def _joined(runs: Sequence[Run], blended: Blend) -> tuple[dict[Feature, int], Ensemble]:
    """The width of each feature that a run with a share reads, and one model over them all."""
    kept = [(run, w) for run, w in zip(runs, blended.weights, strict=True) if w.any()]
    pairs = [pair for run, _ in kept for pair in zip(run.features, run.widths, strict=True)]
    widths = dict(sorted(pairs, key=lambda pair: is_network(pair[0])))
    ends = np.cumsum(list(widths.values()))
    columns = dict(zip(widths, np.split(np.arange(ends[-1]), ends[:-1]), strict=True))
    members, bias, means = [], blended.bias.copy(), np.empty(ends[-1], np.float32)
    for run, weight in kept:
        own = np.concatenate([columns[feature] for feature in run.features])
        bias, means[own] = bias + weight * run.model.bias, run.model.means
        for member in run.model.members:
            read = own if member.columns is None else own[member.columns]
            product = np.multiply(weight, member.weight).tolist()
            members.append(replace(member, weight=product, columns=read.tolist()))
    return widths, Ensemble(members, bias, means, runs[0].lists)
