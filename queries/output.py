"""Writes results to a stream, or to the file that the user named: whole, or not at all."""

import csv
import io
import json
import math
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from decimal import Decimal
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa

from ..featurestore.errors import HmfsError
from ..featurestore.files import replacing

# What a spreadsheet would run as a formula. A plain negative number is not one.
_FORMULA = re.compile(r"(?!-\d+(\.\d+)?\Z)\s*[=+\-@\t\r\uff1d\uff0b\uff0d\uff20]")
_BATCH_ROWS, _ROWS_AT_ONCE = 65_536, 1024

type Rows = pa.Table | pa.RecordBatchReader
type Batches = Iterable[pa.RecordBatch]


def write_table(rows: Rows, path: str | os.PathLike[str]) -> int:
    """Writes CSV, JSON, JSONL or Parquet, as the file's name says. Returns how many rows."""
    format = table_format(path)
    with writing(path) as draft, draft.open("wb") as file:
        return write_rows(rows, file, format)


def write_rows(rows: Rows, file: BinaryIO, format: str) -> int:
    """Writes a batch at a time. Returns how many rows."""
    reader = rows.to_reader(_BATCH_ROWS) if isinstance(rows, pa.Table) else rows
    count = 0

    def counted() -> Iterator[pa.RecordBatch]:
        nonlocal count
        for batch in reader:
            count += len(batch)
            yield batch

    _WRITERS[format](reader.schema, counted(), file)
    return count


def table_format(path: str | os.PathLike[str]) -> str:
    """The format that `write_table` goes by. Call it early, to refuse a bad path before work."""
    final = check_destination(path)
    if (format := final.suffix.lower()[1:]) not in _WRITERS:
        raise HmfsError(
            f"the name '{path}' gives no format. End it with one of: .{', .'.join(_WRITERS)}."
        )
    if store := next((p for p in final.resolve().parents if (p / "hmfs.json").exists()), None):
        raise HmfsError(f"'{path}' is inside the store at {store}. Write it somewhere else.")
    return format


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


def _write_csv(schema: pa.Schema, batches: Batches, file: BinaryIO) -> None:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(_cell, schema.names))
    for rows in chain(_rows(batches), [[]]):
        writer.writerows(map(_cell, row) for row in rows)
        file.write(text.getvalue().encode())
        text.seek(0)
        text.truncate()


def _write_jsonl(schema: pa.Schema, batches: Batches, file: BinaryIO) -> None:
    for objects in _objects(schema, batches):
        file.write(("\n".join(objects) + "\n").encode())


def _write_json(schema: pa.Schema, batches: Batches, file: BinaryIO) -> None:
    before = "["
    for objects in _objects(schema, batches):
        file.write((before + ", ".join(objects)).encode())
        before = ", "
    file.write(b"[]\n" if before == "[" else b"]\n")


def _write_parquet(schema: pa.Schema, batches: Batches, file: BinaryIO) -> None:
    import pyarrow.parquet as pq

    # Looking for repeats among a vector's values takes most of the time, and finds none.
    repetitive: Any = [field.name for field in schema if not pa.types.is_nested(field.type)]
    with pq.ParquetWriter(file, schema, use_dictionary=repetitive) as writer:
        for batch in batches:
            writer.write_batch(batch)


def _rows(batches: Batches) -> Iterator[Iterable[tuple[Any, ...]]]:
    """A few rows at a time, since a vector takes ten times the room as Python's numbers."""
    for batch in batches:
        for start in range(0, len(batch), _ROWS_AT_ONCE):
            part = batch.slice(start, _ROWS_AT_ONCE)
            yield zip(*(column.to_pylist() for column in part.columns), strict=True)


def _objects(schema: pa.Schema, batches: Batches) -> Iterator[list[str]]:
    names = schema.names
    return ([_json(dict(zip(names, r, strict=True))) for r in rows] for rows in _rows(batches))


def _cell(value: Any) -> Any:
    if isinstance(value, list | dict):
        return _json(value)
    if isinstance(value, str) and _FORMULA.match(value):
        return "'" + value
    return value


def _json(value: Any) -> str:
    try:
        return _ENCODER.encode(value)
    except ValueError:
        return _ENCODER.encode(_finite(value))


def _plain(value: Any) -> Any:
    if isinstance(value, Decimal):  # DuckDB's sums and literals.
        return int(value) if value == int(value) else float(value)
    return str(value)


def _finite(value: Any) -> Any:
    """JSON has no NaN or infinity, so they become null."""
    if isinstance(value, float) and not math.isfinite(value):
        return None
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return value


_ENCODER = json.JSONEncoder(allow_nan=False, default=_plain)
_WRITERS: dict[str, Callable[[pa.Schema, Batches, BinaryIO], None]] = {
    "csv": _write_csv,
    "json": _write_json,
    "jsonl": _write_jsonl,
    "parquet": _write_parquet,
}
