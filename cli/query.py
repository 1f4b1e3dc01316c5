"""`hmfs sql` and `hmfs similar`."""

import io
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from .options import JsonOption, StoreOption, WhereOption
from .output import print_json, print_table, say, warn

if TYPE_CHECKING:
    import pyarrow as pa

_ROWS_SHOWN = 1000

Format = Literal["table", "csv", "json", "jsonl", "parquet"]
FormatOption = Annotated[
    Format | None, typer.Option(case_sensitive=False, help="How to print the rows.")
]
OutputOption = Annotated[
    Path | None,
    typer.Option("--output", "-o", help="Write the rows to a .csv, .jsonl or .parquet file."),
]
ExactOption = Annotated[
    bool, typer.Option("--exact", help="Compare every vector, without the index.")
]


def sql(
    query: Annotated[
        str | None, typer.Argument(help="DuckDB SQL, a saved query's name, or a .sql file.")
    ] = None,
    values: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NAME=VALUE", help="A value for the query's $NAME."),
    ] = None,
    listing: Annotated[bool, typer.Option("--list", help="List the saved queries.")] = False,
    show: Annotated[bool, typer.Option("--show", help="Print a saved query's SQL.")] = False,
    exact: ExactOption = False,
    format: FormatOption = None,
    output: OutputOption = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Query the views memes, features, failures, files, reviews, runs and predictions."""
    from .. import queries
    from ..queries.saved import find_query

    if listing:
        return _list_saved(as_json)
    if query is None:
        raise typer.BadParameter("give SQL or a saved query's name. For those, add --list.")
    if show:
        if not (saved := find_query(query)):
            raise typer.BadParameter("--show takes a saved query's name. For those, add --list.")
        return print_json(saved) if as_json else say(saved.text.rstrip())
    _check_output(format, output, as_json)
    rows = queries.sql_batches(store, query, dict(map(_parameter, values or [])), exact=exact)
    return _put_rows(rows, format, output, as_json)


def similar(
    id: Annotated[str | None, typer.Argument(help="A stored meme's id.")] = None,
    image: Annotated[
        str | None, typer.Option(metavar="FILE", help="Search by this picture.")
    ] = None,
    text: Annotated[
        str | None, typer.Option(help="Search by these words; pictures, with --feature siglip2.")
    ] = None,
    feature: Annotated[str | None, typer.Option(help="The vectors to compare.")] = None,
    where: WhereOption = None,
    k: Annotated[int, typer.Option("-k", help="How many memes to show.")] = 10,
    exact: ExactOption = False,
    format: FormatOption = None,
    output: OutputOption = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Find the memes that are most like a stored one, a picture or a phrase."""
    from .. import queries

    _check_output(format, output, as_json)
    found = queries.similar(
        store, id, image=image, text=text, feature=feature, where=where, k=k, exact=exact
    )
    _put_rows(found.to_reader(), format, output, as_json)


def _parameter(given: str) -> tuple[str, str]:
    """The value stays text, or the id 01235 would lose its zero."""
    name, equals, value = given.encode(errors="replace").decode().partition("=")
    if not name.strip() or not equals:
        raise typer.BadParameter(f"{given!r} is not NAME=VALUE.", param_hint="--set")
    return name.strip(), value


def _list_saved(as_json: bool) -> None:
    from ..queries import saved_queries

    if as_json:
        return print_json(saved_queries())
    for saved in saved_queries():
        say(f"{saved.name}\n  {saved.about}".rstrip())
        for each in saved.parameters:
            note = "required" if each.default is None else f"default {each.default}"
            say(f"    {each.name:10}{each.about} ({note.replace('default NULL', 'optional')})")
        say()
    return say("To run one: hmfs sql NAME --set PARAMETER=VALUE")


def _check_output(format: Format | None, output: Path | None, as_json: bool) -> None:
    from ..queries.output import table_format

    implied = table_format(output) if output else "json" if as_json else format
    if format not in (None, implied):
        option = "--output" if output else "--json"
        raise typer.BadParameter(f"{option} asks for {implied}.", param_hint="--format")
    if format == "parquet" and not output and sys.stdout.isatty():
        raise typer.BadParameter("Parquet is not for a terminal. Give --output FILE.")


def _put_rows(
    rows: "pa.RecordBatchReader", format: Format | None, output: Path | None, as_json: bool
) -> None:
    from ..queries.output import write_rows, write_table

    format = format or ("json" if as_json else "table")
    if output:
        count = write_table(rows, output)
        if as_json:
            print_json({"output": output, "rows": count})
        else:
            say(f"Wrote {count:,} rows to {output}.")
    elif format == "table":
        _print_first(rows)
    elif format == "csv" and sys.stdout.isatty():  # JSON escapes what a terminal would obey.
        write_rows(rows, text := io.BytesIO(), format)
        say(text.getvalue().decode().replace("\r\n", "\n").removesuffix("\n"))
    else:
        write_rows(rows, sys.stdout.buffer, format)
        sys.stdout.buffer.flush()


def _print_first(rows: "pa.RecordBatchReader") -> None:
    shown: list[tuple] = []
    for batch in rows:
        first = batch[: _ROWS_SHOWN + 1 - len(shown)]
        shown += zip(*(column.to_pylist() for column in first.columns), strict=True)
        if len(shown) > _ROWS_SHOWN:
            break
    print_table(rows.schema.names, shown[:_ROWS_SHOWN])
    if len(shown) > _ROWS_SHOWN:
        warn(f"Showing the first {_ROWS_SHOWN:,} rows. For all, give --format or --output.")
