"""The steps that `evaluate`, `predict` and `export` share: find a run, and read its memes."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa

from ...featurestore import HmfsError, Progress, Store, StoreLike, no_progress
from ...featurestore.splits import split_named
from ..saved.run import TRAINING, Run
from ..thresholds import choose_threshold
from .inputs import read_inputs

if TYPE_CHECKING:
    from ...queries import Database, Matrix

RunLike = Run | str | os.PathLike[str]


def find_run(store: StoreLike, run: RunLike) -> Run:
    """The store's run of that name, or else the run in that folder."""
    if isinstance(run, Run):
        return run
    store, folder = Store(store), Path(run).expanduser()
    if isinstance(run, str) and folder.name == run:
        stored = store.exists() and run in store.runs.names()
        if stored or not (folder / "run.json").is_file():
            store.check()
            return Run.open(store, run)
    if not (folder / "run.json").is_file():
        raise HmfsError(f"'{run}' is not an exported run. Make one with: hmfs export RUN DIR")
    return Run.load(folder)


def is_exported(run: Run) -> bool:
    return not (run.folder / TRAINING).exists()


def with_threshold(
    run: Run, threshold: float | None, precision: float | None, recall: float | None
) -> Run:
    """The run with another threshold: the one given, or one chosen on its out-of-fold scores."""
    asked = {"--threshold": threshold, "--precision": precision, "--recall": recall}
    asked = {option: value for option, value in asked.items() if value is not None}
    if not asked:
        return run
    if len(asked) > 1:
        raise HmfsError(f"{' and '.join(asked)} each set the threshold. Give one of them.")
    [(option, value)] = asked.items()
    if not 0 <= value <= 1:
        raise HmfsError(f"{option} is {value:g}. Give a number from 0 to 1, such as 0.9.")
    if not (run.binary or run.lists):
        raise HmfsError(
            f"{run.name!r} picks the likeliest of {len(run.classes)} classes, so it has no "
            f"threshold. Leave out {option}."
        )
    if threshold is None:
        if is_exported(run):
            raise HmfsError(
                f"an exported run has no training scores to meet {option} with. Use --threshold, "
                f"or export it again: hmfs export {run.name} DIR {option} {value:g}"
            )
        truth, probabilities = run.out_of_fold()
        scores = probabilities if run.lists else probabilities[:, 1]
        threshold = choose_threshold(truth, scores, precision=precision, recall=recall)
    return replace(run, threshold=threshold, thresholds=None)


def read_memes(
    db: Database,
    run: Run,
    columns: Sequence[str],
    split: str | None,
    where: str | None,
    expressions: dict[str, str] | None = None,
    progress: Progress = no_progress,
) -> Matrix:
    """The features that the run reads. Memes that `fit` held out stand in for a missing dev."""
    held_out = run.held_out() if split and whole_split(split) == "dev" else []
    if held_out and not len(db.select(["id"], split="dev")):
        chosen = set(db.select(["id"], where=where)["id"].to_pylist())
        split, where = None, db.among(pa.array(chosen.intersection(held_out), pa.string()))
    return read_inputs(
        db, run, columns, progress, split=split, where=where, expressions=expressions
    )


def whole_split(name: str) -> str | None:
    """The split that `--split` names, or None if it names one file, such as `dev_seen`."""
    return split_named(name) if name.isalpha() else None
