"""A data file's other columns as text: what an encoder reads of them, and their hashes."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from .arrays import Column
from .fingerprints import digest

OF_COLUMN = "column:"
"""What `Feature.reads` puts before the name of such a column."""
_PAGE = 65_536


def holds_text(kind: pa.DataType) -> bool:
    """Text, a list of words, or a record that has either, as `ocr` and `attributes` give."""
    if pa.types.is_struct(kind):
        return any(part.name in ("text", "words") for part in kind)
    return pa.types.is_string(kind.value_type if pa.types.is_list(kind) else kind)


def as_text(value: Any) -> str:
    """Any value has a text, since a later ingest can change a column's type. NULL's is empty."""
    if isinstance(value, dict):
        return as_text(value.get("text", value.get("words")))
    if isinstance(value, list | tuple):
        return ", ".join(filter(None, map(as_text, value)))
    return "" if value is None else str(value).strip()


def names_in(given: str | Sequence[str] | None) -> list[str]:
    """Names as people give several: with commas between them, in a list, or both."""
    parts = ",".join([given] if isinstance(given, str) else given or ()).split(",")
    return list(dict.fromkeys(filter(None, map(str.strip, parts))))


def text_hashes(values: Column) -> pa.ChunkedArray:
    pages = (values[start : start + _PAGE].to_pylist() for start in range(0, len(values), _PAGE))
    hashes = ([digest(as_text(value).encode()) for value in page] for page in pages)
    return pa.chunked_array([pa.array(page, pa.string()) for page in hashes], pa.string())
