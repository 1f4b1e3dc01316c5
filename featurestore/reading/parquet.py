"""Parquet, with the embedded images and class names that Hugging Face's datasets put in it."""

import json
import re
from collections.abc import Collection
from contextlib import suppress
from typing import IO, Any

import pyarrow as pa

from ..errors import HmfsError
from ..fingerprints import MAX_IMAGE_BYTES
from ..progress import Progress
from .limits import MAX_CELLS, MAX_COLUMNS, MAX_ROWS, require_at_most, require_sane_expansion
from .records import Embedded, Picture, Sheet, Unpack
from .roles import fold

_BINARY = (pa.binary(), pa.large_binary(), pa.binary_view())
_IMAGE_COLUMN = re.compile("image|img|bytes|jpe?g|png|webp|picture|photo")


def read_parquet(
    name: str,
    file: IO[bytes],
    size: int,
    mapped: Collection[str],
    unpack: Unpack,
    progress: Progress,
) -> Sheet:
    import pyarrow.parquet as pq

    try:
        parquet = pq.ParquetFile(file, buffer_size=2**20, pre_buffer=False)
        rows, schema = parquet.metadata.num_rows, parquet.schema_arrow
        groups = map(parquet.metadata.row_group, range(parquet.num_row_groups))
        require_at_most(name, rows, MAX_ROWS, "rows")
        require_at_most(name, len(schema), MAX_COLUMNS, "columns")
        require_at_most(name, rows * len(schema), MAX_CELLS, "cells")
        require_sane_expansion(name, size, sum(group.total_byte_size for group in groups))

        names = [column for column in schema.names if not column.startswith("__index_level_")]
        images = {field.name for field in schema if _holds_images(field, mapped)}
        sheet = Sheet(name, {column: [] for column in names}, [])
        expanded = 0
        # Small batches: only a few images are in memory, and a value repeated by reference shows.
        for batch in parquet.iter_batches(32 if images else 256, use_threads=False):
            require_sane_expansion(name, size, expanded := expanded + batch.nbytes)
            for column, cells in sheet.columns.items():
                if column in images:
                    for cell in batch[column].to_pylist():
                        cells.append(_embedded(cell, unpack, sheet, len(cells)))
                else:
                    cells.extend(_cells(batch[column]))
            sheet.lines += range(len(sheet.lines) + 1, len(sheet.lines) + 1 + len(batch))
            progress("Reading rows", len(sheet.lines), rows)
    except (pa.ArrowException, OSError, KeyError, OverflowError, ValueError) as error:
        if getattr(error, "errno", None):  # The disk's fault, not the file's.
            raise
        reason = " ".join(str(error).split()).rstrip(".")
        raise HmfsError(f"cannot read {name} as Parquet: {reason}. Export it again.") from None

    for column, classes in _class_names(schema).items():
        sheet.columns[column] = [_named(cell, classes) for cell in sheet.columns[column]]
    return sheet


def _holds_images(field: pa.Field, mapped: Collection[str]) -> bool:
    if pa.types.is_struct(field.type):
        return any(child.name == "bytes" and child.type in _BINARY for child in field.type)
    name = fold(field.name)
    return field.type in _BINARY and bool(name in mapped or _IMAGE_COLUMN.search(name))


def _embedded(cell: Any, unpack: Unpack, sheet: Sheet, position: int) -> Embedded | str | None:
    data, name = (cell["bytes"], cell.get("path")) if isinstance(cell, dict) else (cell, None)
    if not data:
        return name
    if len(data) > MAX_IMAGE_BYTES:
        sheet.problems[position] = f"the image is past the limit of {MAX_IMAGE_BYTES >> 20} MB"
        return None
    return Embedded(Picture(*unpack(data)), name)


def _cells(array: pa.Array) -> list[Any]:
    value_type = getattr(array.type, "value_type", None)
    if value_type and pa.types.is_floating(value_type) and not pa.types.is_dictionary(array.type):
        return list(array.to_numpy(zero_copy_only=False))  # As Python floats, 8 times the memory.
    if pa.types.is_timestamp(array.type):
        array = array.cast(pa.timestamp("us", array.type.tz), safe=False)
    return array.to_pylist()


def _class_names(schema: pa.Schema) -> dict[str, list[str]]:
    classes = {}
    with suppress(KeyError, TypeError, ValueError, AttributeError):
        features = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        for column in schema.names:
            feature = features.get(column, {})
            feature = feature[0] if isinstance(feature, list) else feature.get("feature", feature)
            if feature.get("_type") == "ClassLabel":
                classes[column] = list(feature["names"])
    return classes


def _named(cell: Any, classes: list[str]) -> Any:
    if isinstance(cell, list):
        return [_named(item, classes) for item in cell]
    if isinstance(cell, int) and cell < len(classes):
        return classes[cell] if cell >= 0 else None  # -1 stands for a hidden label.
    return cell
