"""`hmfs ingest`."""

from typing import TYPE_CHECKING, Annotated

import typer

from .options import JsonOption, StoreOption
from .output import print_json, print_table, progress_bars, say

if TYPE_CHECKING:
    from ..featurestore import IngestResult

_MOST_LINES = 30
_TITLES = {"labels": "Labels (a list for each meme)", "votes": "Labels (the majority of the votes)"}


def ingest(
    paths: Annotated[
        list[str],
        typer.Argument(
            metavar="PATH...",
            help="Tables (JSONL, JSON, CSV, TSV, Excel, Parquet), folders, zips, images, "
            "or vectors (.npy, .npz), here or at s3:// addresses.",
        ),
    ],
    images: Annotated[
        str | None,
        typer.Option(
            metavar="DIR", help="The folder, zip or s3:// prefix with the tables' images."
        ),
    ] = None,
    split: Annotated[
        str | None, typer.Option(metavar="NAME", help="Put every row in train, dev or test.")
    ] = None,
    mapping: Annotated[
        list[str] | None,
        typer.Option(
            "--map",
            metavar="ROLE=COLUMN",
            help="The column for id, image, text, label or split, as in text=caption. "
            "class=, labels= and votes= also say how to read the label. No column means none.",
        ),
    ] = None,
    positive: Annotated[
        list[str] | None,
        typer.Option(metavar="VALUE", help="A label that becomes 1; the others become 0."),
    ] = None,
    ignore: Annotated[
        list[str] | None,
        typer.Option(metavar="VALUE", help="A label, such as 'unsure', to leave unlabelled."),
    ] = None,
    hierarchy: Annotated[
        str | None,
        typer.Option(
            metavar="persuasion|FILE",
            help="Which labels imply which: SemEval-2024's graph, or a file. none removes it.",
        ),
    ] = None,
    prefix: Annotated[
        str | None,
        typer.Option(metavar="TEXT", help="Put this before every id, to keep two sets apart."),
    ] = None,
    overwrite: Annotated[
        bool,
        typer.Option(
            "--overwrite",
            help="Replace stored memes that the rows do not resemble, and labels of another kind.",
        ),
    ] = False,
    allow_host: Annotated[
        list[str] | None,
        typer.Option(
            metavar="HOST",
            help="A private host, or s3://BUCKET, that the tables' image addresses may lead to.",
        ),
    ] = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Add memes, labels or your own vectors to the store, or update them."""
    from .. import featurestore

    for pair in mapping or ():
        if "=" not in pair:
            raise featurestore.HmfsError(
                f"--map {pair} has no '='. Write it as: --map text=caption"
            )
    with progress_bars() as progress:
        result = featurestore.ingest(
            store,
            *paths,
            images=images,
            split=split,
            mapping=dict(pair.split("=", 1) for pair in mapping or ()),
            positive=positive or (),
            ignore=ignore or (),
            hierarchy=hierarchy,
            prefix=prefix,
            overwrite=overwrite,
            allow_hosts=allow_host or (),
            progress=progress,
        )
    if as_json:
        print_json(result)
    else:
        _print(result)


def _print(result: "IngestResult") -> None:
    for file in result.files[:_MOST_LINES]:
        columns = [
            role if role == name else f"{role}={name}" for role, name in file.columns.items()
        ]
        split = f", {file.split}" if file.split else ""
        kept = f"; also kept: {', '.join(file.other_columns)[:200]}" if file.other_columns else ""
        say(f"{file.file}: {file.rows:,} rows{split} ({', '.join(columns)}{kept})")
    if result.labels:
        rows = [
            (use.value, "unlabelled" if use.label is None else use.label, use.count)
            for use in result.labels[:_MOST_LINES]
        ]
        say()
        print_table(["in the file", "label", "count"], rows, _TITLES.get(result.label_form))
        if len(result.labels) > _MOST_LINES:
            say(f"... and {len(result.labels) - _MOST_LINES:,} more classes")
        say()
    if result.hierarchy and result.label_form == "labels":
        inner = len({parent for parents in result.hierarchy.values() for parent in parents})
        say(f"Hierarchy: {len(result.hierarchy) - inner:,} labels under {inner:,} inner nodes.")
    if result.features:
        say(f"Your own features: {', '.join(result.features)}")
    say(
        f"Added {result.added:,}, updated {result.updated:,}, "
        f"unchanged {result.unchanged:,}, rejected {result.rejected:,}."
    )
