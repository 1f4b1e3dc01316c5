"""`hmfs sql` and `hmfs similar`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from .options import JsonOption, StoreOption, WhereOption
from .output import print_json, print_table, say, warn

if TYPE_CHECKING:
    import pyarrow as pa

_ROWS_SHOWN = 1000


def sql(
    query: Annotated[str, typer.Argument(help="DuckDB SQL.")],
    output: Annotated[
        Path | None, typer.Option(help="Write the rows to a .csv, .jsonl or .parquet file.")
    ] = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Query the views memes, features, failures, files, runs and predictions."""
    from .. import queries
    from ..queries.output import table_format, write_table

    if output is None:
        return _print_rows(queries.sql(store, query), as_json)
    table_format(output)
    rows = queries.sql(store, query)
    write_table(rows, output)
    if as_json:
        return print_json({"output": output, "rows": len(rows)})
    return say(f"Wrote {len(rows):,} rows to {output}.")


def similar(
    id: Annotated[str | None, typer.Argument(help="A stored meme's id.")] = None,
    image: Annotated[Path | None, typer.Option(help="Search by this picture.")] = None,
    text: Annotated[str | None, typer.Option(help="Search by these words.")] = None,
    feature: Annotated[str | None, typer.Option(help="The vectors to compare.")] = None,
    where: WhereOption = None,
    k: Annotated[int, typer.Option("-k", help="How many memes to show.")] = 10,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Find the memes that are most like a stored one, a picture or a phrase."""
    from .. import queries

    found = queries.similar(store, id, image=image, text=text, feature=feature, where=where, k=k)
    _print_rows(found, as_json)


def _print_rows(rows: "pa.Table", as_json: bool) -> None:
    if as_json:
        return print_json(rows)
    shown = [column.to_pylist() for column in rows[:_ROWS_SHOWN].columns]
    print_table(rows.column_names, zip(*shown, strict=True))
    if len(rows) > _ROWS_SHOWN:
        warn(f"Showing {_ROWS_SHOWN:,} of {len(rows):,} rows. For all, give --json or --output.")
    return None
