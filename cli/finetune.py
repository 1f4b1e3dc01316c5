"""`hmfs finetune` and `hmfs ensemble`."""

from typing import Annotated

import typer

from ..heads.endtoend import BUILT_IN
from .fit import NameOption, SeedOption, TargetOption, print_fit, print_outcome
from .options import JsonOption, StoreOption, WhereOption, parse_settings
from .output import print_json, progress_bars, say

_MODELS = f"One of: {', '.join(BUILT_IN)}."
_SETTINGS = "The model's (epochs=3, tune=lora, batch_size=8) or the run's (class_weight=balanced)."
_BLENDING = "blend=search, rules=true, precision=0.9, recall=0.9 or class_weight=balanced."


def finetune(
    model: Annotated[str, typer.Option(metavar="NAME", help=_MODELS)],
    target: TargetOption = "label",
    name: NameOption = None,
    seed: SeedOption = 0,
    where: WhereOption = None,
    settings: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help=_SETTINGS)
    ] = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Train a model on pixels and tokens, and save it as a run."""
    from .. import heads

    with progress_bars() as progress:
        result = heads.finetune(
            store,
            model,
            target=target,
            name=name,
            seed=seed,
            where=where,
            settings=parse_settings(settings),
            progress=progress,
        )
    if as_json:
        print_json(result)
        return
    [head] = result.heads
    say(f"Run {result.run}: {result.target}, on {result.rows:,} memes in {result.seconds:,.0f} s")
    kept = ", ".join(str(epoch.epoch) for epoch in result.curve if epoch.kept)
    say(f"Kept epoch {kept}, with an AUROC of {head.auroc:.3f} on the watched part of train")
    for note, value in head.learned.items():
        if note != "epochs":
            say(f"{note.replace('_', ' ').capitalize()}: {value}")
    say(f"Learning curve: {result.plot}")
    print_outcome(result)


def ensemble(
    runs: Annotated[list[str], typer.Argument(metavar="RUN...", help="Heads or fine-tuned runs.")],
    name: NameOption = None,
    settings: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help=_BLENDING)
    ] = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Blend saved runs into one."""
    from .. import heads

    result = heads.ensemble(store, runs, name=name, settings=parse_settings(settings))
    (print_json if as_json else print_fit)(result)
