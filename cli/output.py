"""Results go to stdout; progress, warnings and errors to stderr. Users' text stays text."""

import dataclasses
import json
import math
import re
import shutil
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from decimal import Decimal
from itertools import batched, islice
from typing import Any

# Control characters could drive the terminal, and the bidi ones reorder the cells around them.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_LOG_EVERY_SECONDS, _SECONDS_FOR_A_RATE = 10, 2
_ROWS_AT_ONCE = 20_000


def printable(text: str) -> str:
    """The text, with whatever a terminal would obey spelt out."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def say(text: str = "") -> None:
    print(printable(text))


def warn(text: str) -> None:
    print(printable(text), file=sys.stderr)


def print_json(result: Any) -> None:
    print(json.dumps(_plain(result), default=str))


def print_json_list(items: Iterable[Any]) -> None:
    """As `print_json` of a list, without ever holding it."""
    before = "["
    for some in batched(items, _ROWS_AT_ONCE):
        try:  # Most need no converting, which takes longer than all the rest.
            text = json.dumps(some, allow_nan=False)
        except (TypeError, ValueError):
            text = json.dumps(_plain(some), default=str)
        print(before, text[1:-1], sep="", end="")
        before = ", "
    print("[]" if before == "[" else "]")


def _plain(value: Any) -> Any:
    """The value in JSON's types. JSON has no NaN, so that becomes null."""
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, str | int | None):
        return value
    if isinstance(value, Decimal):  # DuckDB's sums and literals.
        return int(value) if value == int(value) else float(value)
    if hasattr(value, "read_bytes"):  # A path, here or in a bucket.
        return str(value)
    if dataclasses.is_dataclass(value):
        return {f.name: _plain(getattr(value, f.name)) for f in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set):
        return [_plain(item) for item in value]
    for method in ("to_pylist", "tolist"):  # Arrow and NumPy, without importing either.
        if hasattr(value, method):
            return _plain(getattr(value, method)())
    return value


def print_table(
    headers: Sequence[str], rows: Iterable[Sequence[Any]], title: str | None = None
) -> None:
    """A table that fits the terminal, or has one whole line a row when it is piped.

    A long one is laid out by its first rows, and the rest are printed as they come.
    """
    rest = iter(rows)
    rows = list(islice(rest, _ROWS_AT_ONCE))
    cells = [_cells(row) for row in [headers, *rows]]
    right = [
        bool(rows) and all(isinstance(row[index], int | float | Decimal | None) for row in rows)
        for index in range(len(headers))
    ]
    if title:
        say(title)
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    line = "─" * (sum(widths) + 3 * (len(widths) - 1))
    if sys.stdout.isatty() and len(line) > shutil.get_terminal_size().columns:
        _print_wrapped([*cells, *map(_cells, rest)], right)
        return
    # Rich takes a millisecond a row, and there may be a million.
    layout = "   ".join(f"{{:{'>' if r else '<'}{w}}}" for r, w in zip(right, widths, strict=True))
    header, *body = (layout.format(*row).rstrip() for row in cells)
    print(header, line, *body, sep="\n")
    for rows in batched(rest, _ROWS_AT_ONCE):
        print("\n".join(layout.format(*_cells(row)).rstrip() for row in rows))


def _cells(row: Sequence[Any]) -> list[str]:
    return [printable(_cell(value)) for value in row]


def _print_wrapped(cells: list[list[str]], right: list[bool]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for header, is_right in zip(cells[0], right, strict=True):
        table.add_column(Text(header), justify="right" if is_right else "left", overflow="fold")
    for row in cells[1:]:
        table.add_row(*map(Text, row))
    Console().print(table)


def _cell(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, float):
        return f"{value:.4f}" if value == 0 or 1e-3 <= abs(value) < 1e12 else f"{value:.3g}"
    if isinstance(value, list) and len(value) > 8 and isinstance(value[0], float):
        return f"[{', '.join(map(_cell, value[:3]))}, ... {len(value):,} values]"
    return " ".join(str(value).replace("\t", " ").splitlines())


def megabytes(size: int) -> str:
    return f"{size / 1e6:,.1f} MB"


@contextmanager
def progress_bars() -> Iterator[Callable[[str, int, int], None]]:
    """Shows `progress(what, done, total)` as bars with rate and time left; in a log, as lines."""
    if not sys.stderr.isatty():
        yield _progress_lines()
        return

    from rich import progress as parts
    from rich.console import Console

    bars = parts.Progress(
        parts.TextColumn("{task.description}", markup=False),
        parts.BarColumn(),
        parts.MofNCompleteColumn(),
        parts.TextColumn("{task.fields[rate]}"),
        parts.TimeRemainingColumn(elapsed_when_finished=True),
        console=Console(stderr=True),
        redirect_stdout=False,
    )
    tasks: dict[str, parts.Task] = {}

    def progress(what: str, done: int, total: int) -> None:
        if what not in tasks:
            bars.add_task(printable(what), total=total, completed=done, rate="")
            tasks[what] = bars.tasks[-1]
        task = tasks[what]
        if done < task.completed:  # A later job has the same title.
            bars.reset(task.id, completed=done)
        rate = f"{task.speed:,.1f}/s" if task.speed else ""
        bars.update(task.id, completed=done, total=total, rate=rate)

    with bars:
        yield progress


def _progress_lines() -> Callable[[str, int, int], None]:
    began: dict[str, tuple[float, int]] = {}
    latest: dict[str, int] = {}
    shown = time.monotonic()

    def progress(what: str, done: int, total: int) -> None:
        nonlocal shown
        now = time.monotonic()
        if done < latest.get(what, done + 1):  # A later job may have the same title.
            began[what] = now, done
        (start, first), latest[what] = began[what], done
        due = now >= max(shown + _LOG_EVERY_SECONDS, start + _SECONDS_FOR_A_RATE)
        if due and done > first:
            shown, rate = now, (done - first) / (now - start)
            warn(f"{what}: {done:,}/{total:,}, {rate:,.1f}/s, {(total - done) / rate:,.0f} s left")

    return progress
