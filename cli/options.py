"""Options that several commands share."""

from typing import Annotated

import typer

StoreOption = Annotated[
    str | None,
    typer.Option(
        "--store",
        metavar="DIR",
        help="The store's folder. Default: $HMFS_STORE, else ./hmfs-store.",
    ),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
WhereOption = Annotated[
    str | None,
    typer.Option("--where", metavar="SQL", help="Only the memes that meet this SQL condition."),
]
