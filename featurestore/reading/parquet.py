"""Parquet, with the embedded images and class names that Hugging Face's datasets put in it."""

import json
import re
from collections.abc import Collection
from contextlib import ExitStack, suppress
from itertools import islice
from typing import IO, Any

import pyarrow as pa

from ..errors import HmfsError
from ..fingerprints import MAX_IMAGE_BYTES
from ..progress import Progress
from .limits import MAX_CELLS, MAX_COLUMNS, MAX_ROWS, require_at_most, require_sane_expansion
from .records import Embedded, Picture, Sheet, Unpack
from .roles import fold
from .spilled import Spill
from .vectors import SAMPLE, vector_width

_BINARY = (pa.binary(), pa.large_binary(), pa.binary_view())
_IMAGE_COLUMN = re.compile("image|img|bytes|jpe?g|png|webp|picture|photo")
_HELD_BYTES = 16 * 2**20
"""Past this much of a file, its vectors go to disk."""


def read_parquet(
    name: str,
    file: IO[bytes],
    size: int,
    mapped: Collection[str],
    unpack: Unpack,
    progress: Progress,
) -> Sheet:
    import pyarrow.parquet as pq

    files, spills = ExitStack(), {}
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
                elif spill := spills.get(column):
                    cells.extend(spill.take(_cells(batch[column])))
                else:
                    cells.extend(_cells(batch[column]))
                    if expanded > _HELD_BYTES and (width := _width(column, batch[column], cells)):
                        spills[column] = Spill(width, files)
                        cells[:] = spills[column].take(cells)
            sheet.lines += range(len(sheet.lines) + 1, len(sheet.lines) + 1 + len(batch))
            progress("Reading rows", len(sheet.lines), rows)
        for column, spill in spills.items():
            sheet.columns[column] = spill.restore(sheet.columns[column])
    except (pa.ArrowException, OSError, KeyError, OverflowError, ValueError) as error:
        if getattr(error, "errno", None):  # The disk's fault, not the file's.
            raise
        reason = " ".join(str(error).split()).rstrip(".")
        raise HmfsError(f"cannot read {name} as Parquet: {reason}. Export it again.") from None
    finally:
        files.close()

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


def _holds_floats(array: pa.Array) -> bool:
    kind = getattr(array.type, "value_type", None)
    return bool(kind and pa.types.is_floating(kind) and not pa.types.is_dictionary(array.type))


def _width(name: str, last: pa.Array, cells: list[Any]) -> int | None:
    """That of a column's vectors, once it has enough cells to be sure that they are such."""
    if not _holds_floats(last) or last.null_count == len(last):
        return None
    sample = list(islice((cell for cell in cells if cell is not None), SAMPLE))
    return vector_width(name, sample) if len(sample) == SAMPLE else None


def _cells(array: pa.Array) -> list[Any]:
    if _holds_floats(array):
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
