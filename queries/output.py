"""Writes results to the file that the user named: whole, or not at all."""

import csv
import json
import math
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa

from ..featurestore.errors import HmfsError
from ..featurestore.files import replacing

# What a spreadsheet would run as a formula. A plain negative number is not one.
_FORMULA = re.compile(r"(?!-\d+(\.\d+)?\Z)\s*[=+\-@\t\r\uff1d\uff0b\uff0d\uff20]")
_BATCH_ROWS = 1024


def write_table(table: pa.Table, path: str | os.PathLike[str]) -> None:
    """Writes CSV, JSONL or Parquet, as the file's name says."""
    write = _WRITERS[table_format(path)]
    with writing(path) as draft:
        write(table, draft)


def table_format(path: str | os.PathLike[str]) -> str:
    """The suffix that `write_table` goes by. Call it early, to refuse a bad path before work."""
    suffix = check_destination(path).suffix.lower()
    if suffix not in _WRITERS:
        raise HmfsError(
            f"the name '{path}' gives no format. End it with one of: {', '.join(_WRITERS)}."
        )
    return suffix


def check_destination(path: str | os.PathLike[str]) -> Path:
    path = Path(path).expanduser()
    if path.exists() and not path.is_file():
        raise HmfsError(f"'{path}' exists and is not a file. Name a file to write.")
    if not path.parent.is_dir():
        raise HmfsError(f"there is no folder '{path.parent}'. Create it, or name another file.")
    return path


@contextmanager
def writing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A draft to write, which takes the place of `path` if the block ends well."""
    final = check_destination(path).resolve()
    try:
        with replacing(final) as draft:
            draft.touch()
            if final.exists():
                draft.chmod(final.stat().st_mode)
            yield draft
    except OSError as error:
        raise HmfsError(
            f"cannot write '{path}': {error.strerror or error}. Put that right, or write elsewhere."
        ) from None


def _write_csv(table: pa.Table, path: Path) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(_cell, table.column_names))
        writer.writerows(map(_cell, row) for row in _rows(table))


def _write_jsonl(table: pa.Table, path: Path) -> None:
    names = table.column_names
    with path.open("w", encoding="utf-8") as file:
        file.writelines(_json(dict(zip(names, row, strict=True))) + "\n" for row in _rows(table))


def _write_parquet(table: pa.Table, path: Path) -> None:
    import pyarrow.parquet as pq

    pq.write_table(table, path)


def _rows(table: pa.Table) -> Iterator[tuple[Any, ...]]:
    for batch in table.to_batches(_BATCH_ROWS):
        yield from zip(*(column.to_pylist() for column in batch.columns), strict=True)


def _cell(value: Any) -> Any:
    if isinstance(value, list | dict):
        return _json(value)
    if isinstance(value, str) and _FORMULA.match(value):
        return "'" + value
    return value


def _json(value: Any) -> str:
    return json.dumps(_finite(value), default=str)


def _finite(value: Any) -> Any:
    """JSON has no NaN or infinity, so they become null."""
    if isinstance(value, float) and not math.isfinite(value):
        return None
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return value


_WRITERS: dict[str, Callable[[pa.Table, Path], None]] = {
    ".csv": _write_csv,
    ".jsonl": _write_jsonl,
    ".parquet": _write_parquet,
}
