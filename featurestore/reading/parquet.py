"""Parquet, with the embedded images and class names that Hugging Face's datasets put in it."""

import json
from contextlib import suppress
from typing import IO, Any

import pyarrow as pa

from ..errors import HmfsError
from ..fingerprints import MAX_IMAGE_BYTES
from ..progress import Progress
from .limits import MAX_COLUMNS, MAX_ROWS, require_at_most, require_sane_expansion
from .records import Embedded, Picture, Sheet, Unpack


def read_parquet(
    name: str, file: IO[bytes], size: int, unpack: Unpack, progress: Progress
) -> Sheet:
    import pyarrow.parquet as pq

    try:
        parquet = pq.ParquetFile(file, buffer_size=2**20, pre_buffer=False)
        rows, schema = parquet.metadata.num_rows, parquet.schema_arrow
        groups = map(parquet.metadata.row_group, range(parquet.num_row_groups))
        require_at_most(name, rows, MAX_ROWS, "rows")
        require_at_most(name, len(schema), MAX_COLUMNS, "columns")
        require_sane_expansion(name, size, sum(group.total_byte_size for group in groups))

        fields = [field for field in schema if not field.name.startswith("__index_level_")]
        sheet = Sheet(name, {field.name: [] for field in fields}, list(range(1, rows + 1)))
        has_images = any(_holds_bytes(field.type) for field in fields)
        done = 0
        # Small batches, so that only a few images are in memory at a time.
        for batch in parquet.iter_batches(64 if has_images else 4096):
            for column, cells in sheet.columns.items():
                array = batch[column]
                if _holds_bytes(array.type):
                    for cell in array.to_pylist():
                        cells.append(_embedded(cell, unpack, sheet, len(cells)))
                else:
                    cells.extend(_cells(array))
            done += len(batch)
            progress("Reading rows", done, rows)
    except (pa.ArrowException, KeyError, OverflowError, UnicodeDecodeError) as error:
        raise HmfsError(f"cannot read {name} as Parquet: {error}. Export it again.") from None

    for column, classes in _class_names(schema).items():
        sheet.columns[column] = [_named(cell, classes) for cell in sheet.columns[column]]
    return sheet


def _holds_bytes(kind: pa.DataType) -> bool:
    if pa.types.is_struct(kind):
        return any(field.name == "bytes" and _holds_bytes(field.type) for field in kind)
    return pa.types.is_binary(kind) or pa.types.is_large_binary(kind)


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
