"""Fits a run again as it was asked for, on the labels that the store has now."""

import re
from itertools import count

from ...featurestore import HmfsError, Progress, Store, StoreLike, no_progress
from ..saved.lookup import saved_head
from ..saved.outputs import is_network
from ..saved.run import Run
from .finishing import FitResult
from .fitting import fit


def refit(store: StoreLike, run: str, *, progress: Progress = no_progress) -> FitResult:
    """The new run is `RUN-r1`, then `RUN-r2`. The old one stays, to be compared with."""
    old = Run.open(store, run)
    if old.head == "ensemble" or any(map(is_network, old.features)):
        command = "ensemble" if old.head == "ensemble" else "finetune"
        raise HmfsError(f"{run!r} was not made by hmfs fit. To make it again, run: hmfs {command}")
    for head in old.head.split(","):
        if ":" in head:  # `fit` trusts the class that it is given, and here a file gives it.
            saved_head(head.strip())
    stem, taken = re.sub(r"-r\d+$", "", run)[:90], {n.lower() for n in Store(store).runs.names()}
    return fit(
        store,
        old.head,
        features=[feature.name for feature in old.features],
        target=old.target,
        name=next(name for n in count(1) if (name := f"{stem}-r{n}").lower() not in taken),
        trials=old.trials,
        seed=old.seed,
        where=old.where,
        settings=old.settings,
        progress=progress,
    )
