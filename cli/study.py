"""`hmfs study`."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Annotated

import typer

from .options import JsonOption, StoreOption, WhereOption
from .output import print_json, print_table, progress_bars, say, warn

if TYPE_CHECKING:
    from ..heads.studies.results import StudyResult


def study(
    name: Annotated[
        str, typer.Argument(metavar="[STUDY]", help="eleven, challenge, persuasion or sarcasm.")
    ] = "eleven",
    only: Annotated[
        list[str] | None, typer.Option(metavar="1,3-5", help="Only these experiments.")
    ] = None,
    seeds: Annotated[int, typer.Option(metavar="N", help="Train each arm N times.")] = 1,
    quick: Annotated[
        bool, typer.Option("--quick", help="No search, small models and a cap on the memes.")
    ] = False,
    as_published: Annotated[
        bool, typer.Option("--as-published", help="Tune on dev, and measure the optimism of that.")
    ] = False,
    where: WhereOption = None,
    report: Annotated[
        str | None, typer.Option(metavar="FILE.html", help="Default: hmfs-study-STUDY.html")
    ] = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Repeat a published study on the store. It embeds what is missing, and resumes."""
    from .. import heads

    report = report or f"hmfs-study-{name.lower()}.html"
    with progress_bars() as progress:
        result = heads.study(
            store,
            name,
            only=[number for text in only or () for number in _numbers(text)],
            seeds=seeds,
            quick=quick,
            as_published=as_published,
            where=where,
            report=report,
            progress=progress,
        )
    if as_json:
        print_json(result.rows())
    else:
        _print_study(result)
    for note in [*result.notes, f"Report: {report}"]:
        (warn if as_json else say)(note)
    for failure in result.failures:
        warn(f"error: {failure}")
    if result.failures:
        raise typer.Exit(1)


def _numbers(text: str) -> list[int]:
    numbers = []
    for part in text.split(","):
        found = re.fullmatch(r"\s*(\d{1,3})\s*(?:-\s*(\d{1,3})\s*)?", part)
        if not found or not (run := range(int(found[1]), int(found[2] or found[1]) + 1)):
            raise typer.BadParameter(f"{text!r} is not like 3 or 1,3-5.", param_hint="--only")
        numbers += run
    return numbers


def _print_study(result: StudyResult) -> None:
    from ..heads.measuring.metrics import TITLES

    arms = result.arms
    columns = {
        "experiment": [
            "" if place else f"{arm.experiment:>2} {arm.question}"
            for experiment in result.experiments()
            for place, arm in enumerate(experiment)
        ],
        "arm": [arm.arm for arm in arms],
        f"dev {TITLES[result.metric]} (95% interval)": [str(arm.score) for arm in arms],
        "paired difference": [a.gain and f"{a.gain}{' *' * a.gain.clear}" for a in arms],
        "from": [arm.gain and arm.gain.against for arm in arms],
        "optimism": [arm.optimism and f"{arm.optimism.value:+.3f}" for arm in arms],
        f"published ({result.source})": [arm.published and f"{arm.published:.3f}" for arm in arms],
    }
    columns = {header: cells for header, cells in columns.items() if any(cells)}
    seeds = f", mean of {result.seeds} seeds" * (result.seeds > 1)
    title = f"{result.title}, on {max(arm.dev for arm in arms):,} dev memes{seeds}\n"
    print_table(list(columns), zip(*columns.values(), strict=True), title)
    say()
    if gains := [arm.gain for arm in arms if arm.gain]:
        clear = any(gain.clear for gain in gains)
        say("Only differences marked * are clear." if clear else "There is no clear difference.")
    if any(arm.published for arm in arms):
        say(f"The published figures come from {result.source}, not from this store.")
