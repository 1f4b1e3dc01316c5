"""`hmfs predict` and `hmfs export`."""

from __future__ import annotations

import os
import shlex
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from .evaluate import PrecisionOption, RecallOption, ThresholdOption
from .options import JsonOption, StoreOption, WhereOption
from .output import megabytes, print_json, print_json_list, print_table, progress_bars, say, warn

if TYPE_CHECKING:
    from ..heads.predicting.explain import Explanation
    from ..heads.predicting.predictions import Prediction, Predictions

_CAPTION_WIDTH = 60
_UNKNOWN = "0.5000\t0"


def predict(
    run: Annotated[str, typer.Argument(metavar="RUN", help="A run's name, or an exported folder.")],
    images: Annotated[
        list[str] | None,
        typer.Argument(metavar="[IMAGE]...", help="New image files, or folders of them."),
    ] = None,
    text: Annotated[
        list[str] | None, typer.Option(help="The caption. Repeat it to give one for each image.")
    ] = None,
    column: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=TEXT", help="Another column that the run reads."),
    ] = None,
    split: Annotated[
        str | None, typer.Option(metavar="NAME", help="Score the stored memes of this split.")
    ] = None,
    where: WhereOption = None,
    stdin: Annotated[
        bool, typer.Option("--stdin", help="Answer each image path on stdin: score, tab, 0 or 1.")
    ] = False,
    explain: Annotated[
        bool, typer.Option("--explain", help="Show what moved each score, and its precedents.")
    ] = False,
    drawing: Annotated[
        str, typer.Option(metavar="FILE", help="Where --explain draws a model's attention.")
    ] = "hmfs-attention.html",
    threshold: ThresholdOption = None,
    precision: PrecisionOption = None,
    recall: RecallOption = None,
    output: Annotated[
        str | None,
        typer.Option("--output", "-o", metavar="FILE", help="Write .csv, .jsonl or .parquet."),
    ] = None,
    challenge: Annotated[
        bool,
        typer.Option("--challenge", help="Write id,proba,label or, for lists, SemEval's JSON."),
    ] = False,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Score new memes, or stored ones."""
    from .. import heads
    from ..featurestore import HmfsError

    if stdin:
        if images or text or column or split or where or explain or output or challenge:
            raise HmfsError(
                "--stdin takes its images from stdin and answers on stdout. Leave out IMAGE, "
                "--text, --column, --split, --where, --explain, --output and --challenge."
            )
        paths = (os.fsdecode(line).removeprefix("\ufeff").strip() for line in sys.stdin.buffer)
        answers = heads.predict_stream(
            store, run, paths, threshold=threshold, precision=precision, recall=recall
        )
        _print_answers(answers, as_json)
        return
    with progress_bars() as progress:
        predictions = heads.predict(
            store,
            run,
            *images or (),
            text=text,
            columns=_columns(column or []),
            split=split,
            where=where,
            explain=explain,
            threshold=threshold,
            precision=precision,
            recall=recall,
            output=output,
            challenge=challenge,
            drawing=drawing,
            progress=progress,
        )
    if any(each and each.attention for each in predictions.explanations):
        warn(f"Drew the attention in {drawing}")
    if output:
        warn(f"Wrote {len(predictions):,} row{'s' * (len(predictions) != 1)} to {output}")
    if as_json:
        print_json_list(prediction.to_json() for prediction in predictions)
    elif not output:
        (_print_explained if explain else _print_scores)(predictions)


def export(
    run: Annotated[str, typer.Argument(metavar="RUN")],
    folder: Annotated[str, typer.Argument(metavar="DIR", help="A new folder.")],
    threshold: ThresholdOption = None,
    precision: PrecisionOption = None,
    recall: RecallOption = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write a run as a folder that scores new memes without the store."""
    from .. import heads

    result = heads.export(
        store, run, folder, threshold=threshold, precision=precision, recall=recall
    )
    if as_json:
        print_json(result)
        return
    say(f"Exported {result.run} to {result.folder} ({megabytes(result.size)}).")
    if result.holds_vectors:
        say("Its head votes among training memes, so the folder has their vectors and labels.")
    if result.holds_captions:
        say("Its prompts quote a few training memes, so the folder has their captions and labels.")
    if result.rules:
        say("Its pair and triple rules apply to stored splits only, and never to new files.")
    say(f"Score with: hmfs predict {shlex.quote(str(result.folder))} IMAGE --text CAPTION")


def _columns(given: list[str]) -> dict[str, list[str]]:
    columns: dict[str, list[str]] = {}
    for each in given:
        name, equals, text = each.partition("=")
        if not equals:
            raise typer.BadParameter(f"{each!r} is not NAME=TEXT.", param_hint="--column")
        columns.setdefault(name.strip().lower(), []).append(text)
    return columns


def _print_answers(predictions: Iterable[Prediction], as_json: bool) -> None:
    """The Online Safety Prize's protocol, which has no way to say that there is no score."""
    for number, each in enumerate(predictions, 1):
        if each.reason:
            warn(f"warning: no score for line {number} ('{each.id}'): {each.reason}")
        if as_json:
            print_json(each.to_json())
        else:
            say(_UNKNOWN if each.reason else f"{each.score:.4f}\t{each.label}")
        sys.stdout.flush()


def _print_scores(predictions: Predictions) -> None:
    headers = ["id", "score", predictions[0].column if predictions else "label"]
    headers += ["reason"] * any(predictions.reasons)
    rows = ([p.id, p.score, _spelt(p.label), p.reason][: len(headers)] for p in predictions)
    print_table(headers, rows, "With the pair and triple rules" if predictions.rules else None)


def _print_explained(predictions: Sequence[Prediction]) -> None:
    for position, each in enumerate(predictions):
        if position:
            say()
        if (explanation := each.explanation) is None:
            say(f"{each.id}: no score ({each.reason})")
            continue
        rules = ", with the pair and triple rules" * each.rules
        if explanation.labels:
            _print_accounts(each, explanation)
        else:
            say(f"{each.id}: score {each.score:.4f}, {each.column} {_spelt(each.label)}{rules}")
            effects = ", ".join(f"{name} {by:+.3f}" for name, by in explanation.effects.items())
            say(f"From {explanation.baseline:.3f} for the average training meme: {effects}")
        if attention := explanation.attention:
            _print_shares("Most attended words", attention.words)
            _print_shares("Most attended attributes", attention.attributes)
            _print_shares("Weights of the inputs", attention.inputs.items())
        if precedents := explanation.precedents:
            say()
            rows = [(p.id, _spelt(p.label), p.similarity, _short(p.text)) for p in precedents]
            print_table(["precedent", each.column, "similarity", "caption"], rows)


def _print_shares(title: str, shares: Iterable[tuple[str, float]]) -> None:
    if most := sorted(shares, key=lambda pair: -pair[1])[:5]:
        say(f"{title}: " + ", ".join(f"{name} {share:.0%}" for name, share in most))


def _print_accounts(prediction: Prediction, explanation: Explanation) -> None:
    chances = prediction.probabilities or {}
    rows = []
    for label, own in explanation.labels.items():
        effects = (f"{by:+.3f}" for by in own.effects.values())
        rows.append((label, f"{chances[label]:.3f}", f"{own.baseline:.3f}", *effects))
    print_table(["label", "score", "average meme", *explanation.effects], rows, prediction.id)


def _spelt(label: object) -> object:
    # A label's own name may hold commas.
    return "; ".join(map(str, label)) or "none" if isinstance(label, list) else label


def _short(text: str) -> str:
    return text if len(text) <= _CAPTION_WIDTH else text[: _CAPTION_WIDTH - 3] + "..."
