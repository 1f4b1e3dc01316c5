"""`hmfs evaluate`, and the table of metrics that `hmfs fit` prints too."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from .options import JsonOption, StoreOption, WhereOption
from .output import print_json, print_table, progress_bars, say, warn

if TYPE_CHECKING:
    from ..heads import FitResult
    from ..heads.evaluation.results import Difference, Evaluation
    from ..heads.measuring.metrics import Metric


def share(text: str) -> float:
    """A share as people type it: 0.9 or 90%."""
    try:
        return float(text.strip().removesuffix("%")) / (100 if "%" in text else 1)
    except ValueError:
        raise typer.BadParameter(f"{text!r} is not a share. Write it as 0.9 or 90%.") from None


ThresholdOption = Annotated[
    float | None, typer.Option(parser=share, help="Give a meme a label from this score on.")
]
PrecisionOption = Annotated[
    float | None,
    typer.Option(parser=share, help="Set the threshold for this precision on folds of train."),
]
RecallOption = Annotated[
    float | None,
    typer.Option(parser=share, help="Set the threshold for this recall on folds of train."),
]


def evaluate(
    runs: Annotated[list[str], typer.Argument(metavar="RUN...", help="Several are compared.")],
    split: Annotated[
        str, typer.Option(metavar="NAME", help="train, dev, test, or a file such as dev_unseen.")
    ] = "dev",
    where: WhereOption = None,
    by: Annotated[
        list[str] | None,
        typer.Option(metavar="SQL", help="Also measure each value of this expression apart."),
    ] = None,
    prevalence: Annotated[
        float | None,
        typer.Option(parser=share, help="Show precision and review load at this rate, as in 1%."),
    ] = None,
    threshold: ThresholdOption = None,
    precision: PrecisionOption = None,
    recall: RecallOption = None,
    report: Annotated[
        str | None,
        typer.Option(metavar="FILE.html", help="Write a page of plots and the worst errors."),
    ] = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Measure runs on labelled memes, with intervals, and compare them."""
    from .. import heads

    with progress_bars() as progress:
        result = heads.evaluate(
            store,
            *runs,
            split=split,
            where=where,
            by=by or (),
            prevalence=prevalence,
            threshold=threshold,
            precision=precision,
            recall=recall,
            report=report,
            progress=progress,
        )
    if as_json:
        print_json(result)
    else:
        _print_evaluation(result)
    if report:
        warn(f"Wrote {report}")


def print_metrics(metrics: Mapping[str, Metric], title: str | None = None) -> None:
    from ..heads.measuring.metrics import TITLES

    rows = [(TITLES[name], str(each), f"{each.constant:.3f}") for name, each in metrics.items()]
    print_table(["metric", "value (95% interval)", "constant guess"], rows, title)


def how_decided(result: Evaluation | FitResult) -> str:
    if result.threshold is not None:
        return f", threshold {result.threshold:.3f}"
    if result.lists:
        return ", a threshold for each label"
    return f", {len(result.classes)} classes (macro averages)"


def _print_evaluation(result: Evaluation) -> None:
    for position, each in enumerate(result.runs):
        if position:
            say()
        _print_run(each)
    if result.differences:
        _print_differences(result)
    for caution in result.all_cautions():
        say(f"\n{caution}")


def _print_run(result: Evaluation) -> None:
    title = f"{result.title} on {result.rows:,} {result.split} meme{'s' * (result.rows != 1)}"
    print_metrics(result.metrics, title + how_decided(result))
    if result.lists:
        _print_labels(result)
    else:
        classes = [(part.value, part.rows, part.metrics) for part in result.per_class]
        _print_parts("class", classes, ["precision", "recall"])
    second = "auroc" if result.lists else "accuracy"
    _print_parts("part", result.subsets(), [next(iter(result.metrics)), second])
    if result.at_prevalence:
        say()
        rows = [
            (each.label, str(each.precision), str(each.recall), _percent(each.review_load))
            for each in result.at_prevalence
        ]
        title = f"If {100 * result.at_prevalence[0].prevalence:g}% of memes are in the class"
        print_table(["class", "precision", "recall", "memes to review"], rows, title)


def _print_labels(result: Evaluation) -> None:
    from ..featurestore.hierarchy import Hierarchy

    hierarchy = Hierarchy(result.hierarchy or {})
    rows = [
        (
            "· " * hierarchy.depth(part.value) + part.value,
            part.rows,
            *(_brief(part.metrics[name]) for name in ("precision", "recall")),
            str(part.metrics["f1"]),
            f"{part.metrics['f1'].constant:.3f}",
        )
        for part in result.per_class
    ]
    say()
    print_table(["label", "memes", "precision", "recall", "F1 (95% interval)", "constant"], rows)


def _brief(metric: Metric) -> str:
    return "" if metric.value is None else f"{metric.value:.3f}"


def _print_parts(
    heading: str, parts: Sequence[tuple[str, int, Mapping[str, Metric]]], names: Sequence[str]
) -> None:
    from ..heads.measuring.metrics import TITLES

    if parts:
        say()
        rows = [(title, size, *(str(got[name]) for name in names)) for title, size, got in parts]
        print_table([heading, "memes", *(TITLES[name] for name in names)], rows)


def _print_differences(result: Evaluation) -> None:
    from ..heads.measuring.metrics import TITLES

    def cells(found: Difference) -> tuple[str, str]:
        return f"{found.value:+.3f} ({found.low:+.3f} to {found.high:+.3f})", found.verdict

    say()
    first, headers = result.differences[0], ["difference (95% interval)", "verdict"]
    if len(result.runs) == 2:
        rows = [(TITLES[found.metric], *cells(found)) for found in result.differences]
        title = f"{first.run} minus {first.against}, on the same {first.rows:,} memes"
        print_table(["metric", *headers], rows, title)
    else:
        shown = [found for found in result.differences if found.metric == first.metric]
        rows = [(f"{found.run} minus {found.against}", *cells(found)) for found in shown]
        title = f"{TITLES[first.metric]}, pair by pair (--json and --report have every metric)"
        print_table(["runs", *headers], rows, title)


def _percent(metric: Metric) -> str:
    return f"{metric.value:.2%} ({metric.low:.2%} to {metric.high:.2%})"
