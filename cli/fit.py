"""`hmfs fit` and `hmfs runs`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..heads.estimators import BUILT_IN
from .evaluate import how_decided, print_metrics
from .options import JsonOption, StoreOption, WhereOption, parse_settings
from .output import print_json, print_table, progress_bars, say

if TYPE_CHECKING:
    from ..heads import FitResult, RunSummary

_HEADS = f"auto, {', '.join(BUILT_IN)}, or module:Name. Several, with commas, are blended."
_SETTINGS = "A head's setting (max_depth=4) or the run's (precision=0.9, class_weight=balanced)."

TargetOption = Annotated[str, typer.Option(metavar="COLUMN", help="What to predict.")]
NameOption = Annotated[
    str | None,
    typer.Option(metavar="RUN", help="Replaces a run of this name. Default: a new name."),
]
SeedOption = Annotated[int, typer.Option(metavar="N", help="The same seed gives the same run.")]


def fit(
    head: Annotated[list[str] | None, typer.Option(metavar="NAME", help=_HEADS)] = None,
    features: Annotated[
        list[str] | None,
        typer.Option(metavar="A,B", help="Default: the SigLIP 2 pair, else all that cover train."),
    ] = None,
    target: TargetOption = "label",
    name: NameOption = None,
    trials: Annotated[int, typer.Option(metavar="N", help="Try N settings of each head.")] = 0,
    seed: SeedOption = 0,
    where: WhereOption = None,
    settings: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help=_SETTINGS)
    ] = None,
    device: Annotated[
        str, typer.Option(help="Where to train: auto, cpu, cuda, cuda:N or mps.")
    ] = "auto",
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Train a head on stored features, and save it as a run."""
    from .. import heads

    with progress_bars() as progress:
        result = heads.fit(
            store,
            ",".join(head or ["auto"]),
            features=",".join(features or ()),
            target=target,
            name=name,
            trials=trials,
            seed=seed,
            where=where,
            settings=parse_settings(settings),
            device=device,
            progress=progress,
        )
    if as_json:
        print_json(result)
    else:
        print_fit(result)


def runs(store: StoreOption = None, as_json: JsonOption = False) -> None:
    """List the runs, and say what has changed since each was fitted."""
    from .. import heads

    found = heads.runs(store)
    if as_json:
        print_json(found)
        return
    if not found:
        say("There are no runs. To make one, run: hmfs fit")
        return
    mixed = any(next(iter(run.metrics)) != "auroc" for run in found)
    rows = [
        (
            run.name,
            run.head + " + rules" * run.rules,
            run.target,
            ", ".join(feature.partition("@")[0] for feature in run.features),
            run.rows,
            _chief(run, named=mixed),
        )
        for run in found
    ]
    score = f"{'score' if mixed else 'AUROC'} (95% interval)"
    print_table(["run", "head", "target", "features", "memes", score], rows)
    for run in found:
        if run.changed:
            say(f"Since {run.name} was fitted: {run.changed}.")


def _chief(run: RunSummary, named: bool) -> str:
    from ..heads.measuring.metrics import TITLES

    name, metric = next(iter(run.metrics.items()))
    return f"{TITLES[name]} " * named + f"{metric} on {run.scored_on}"


def print_fit(result: FitResult) -> None:
    say(
        f"Run {result.run}: {result.target} from {', '.join(result.features)}, "
        f"on {result.rows:,} memes in {result.seconds:.1f} s\n"
    )
    rows = [
        (each.head, f"{each.share:.0%}", f"{each.auroc:.3f}", _spelt(each.settings | each.learned))
        for each in result.heads
    ]
    if len(rows) > 1:
        rows.append(("blend", "", f"{result.fold_metrics['auroc'].value:.3f}", ""))
    print_table(["head", "share", "AUROC on folds", "settings"], rows)
    print_outcome(result)


def print_outcome(result: FitResult) -> None:
    memes = {"folds": "training memes, out of fold"}.get(result.scored_on)
    title = f"\nOn {result.scored_rows:,} {memes or f'{result.scored_on} memes'}"
    if result.threshold is not None and not result.lists:
        title += f", positive class {result.classes[1]}"
    print_metrics(result.metrics, title + how_decided(result))
    if result.rules:
        say("\nThe pair and triple rules adjust this run's scores. They exploit how the Hateful")
        say("Memes benchmark was built, and its figures do not carry over to real memes.")


def _spelt(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{key} {_spelt(item)}" for key, item in value.items())
    return f"{value:.3g}" if isinstance(value, float) else str(value)
