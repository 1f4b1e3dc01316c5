"""Options that several commands share."""

import json
from typing import Annotated, Any

import typer

StoreOption = Annotated[
    str | None,
    typer.Option(
        "--store",
        metavar="DIR",
        help="The store's folder, or s3://BUCKET/PREFIX. Default: $HMFS_STORE, else ./hmfs-store.",
    ),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
WhereOption = Annotated[
    str | None,
    typer.Option("--where", metavar="SQL", help="Only the memes that meet this SQL condition."),
]


def parse_settings(given: list[str] | None) -> dict[str, Any]:
    """What `--set` was given."""
    return dict(map(_setting, given or []))


def _setting(text: str) -> tuple[str, Any]:
    """KEY=VALUE, where the value is a number, true, false, none, a JSON list, or else text."""
    key, equals, value = (part.strip() for part in text.partition("="))
    if not key or not equals:
        raise typer.BadParameter(f"{text!r} is not KEY=VALUE.", param_hint="--set")
    words = {"true": True, "false": False, "none": None}
    if value.lower() in words:
        return key, words[value.lower()]
    for parse in (json.loads, float):
        try:
            return key, parse(value)
        except (ValueError, RecursionError):
            continue
    return key, value
