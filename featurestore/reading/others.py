"""Giving a type to a column that is only kept, from its values."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime
from typing import Any

import pyarrow as pa

from ..progress import log
from .cells import MISSING

_NUMERIC = re.compile(r"-?\d[\d\s.,:/-]*|\d\d? \w{3,9} \d{4}")
_DAY = r"\d{4}-\d\d-\d\d"
# A leading zero or more than 15 digits marks a code, which a float would spoil.
_READINGS: list[tuple[re.Pattern[str], Callable[[str], Any]]] = [
    (re.compile(r"-?(0|[1-9]\d{0,18})", re.ASCII), int),
    (re.compile(r"-?((0|[1-9]\d{0,14})(\.\d*)?|\.\d+)(e[+-]\d+)?|-?inf(inity)?", re.I), float),
    (re.compile(r"true|false", re.I), lambda text: text.lower() == "true"),
    (re.compile(_DAY), date.fromisoformat),
    (re.compile(_DAY + r"[T ]\d\d:\d\d(:\d\d(\.\d+)?)?"), datetime.fromisoformat),
]


def from_text(name: str, cells: list[Any]) -> list[Any]:
    """Numbers, truth values or ISO dates, if every cell of a CSV column is one."""
    texts = dict.fromkeys(cell for cell in cells if isinstance(cell, str))
    filled = [text for text in texts if text.lower() not in MISSING]
    if not filled and all(isinstance(cell, str) for cell in cells):
        return cells
    for pattern, convert in _READINGS:
        if all(map(pattern.fullmatch, filled)):
            with suppress(ValueError):
                values = {text: convert(text) for text in filled}
                return [values.get(cell) if isinstance(cell, str) else cell for cell in cells]
    if 2 * sum(bool(_NUMERIC.fullmatch(text)) for text in filled[:100]) > len(filled[:100]):
        odd = (text for text in filled if not any(p.fullmatch(text) for p, _ in _READINGS))
        if text := next((text for text in odd if not text.isdigit()), None):
            log.warning(
                f"the column {name!r} is kept as text, because of {text[:40]!r}. "
                "Numbers are read as 1234.5, and dates as 2024-01-31."
            )
    return cells


def to_column(values: list[Any], as_text: bool) -> pa.Array:
    """Values of one plain type, or lists of them, keep it. The rest become text or JSON."""
    kinds = {type(value) for value in values} - {type(None)}
    if not as_text and (len(kinds) < 2 or kinds == {int, float}):
        with suppress(pa.ArrowException, OverflowError, TypeError, ValueError):
            column = pa.array(values)
            item = column.type.value_type if pa.types.is_list(column.type) else column.type
            if not pa.types.is_nested(item):
                return column
    return pa.array(map(_text, values), pa.string())


def _text(value: Any) -> str | None:
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, list | dict | bool):
        return json.dumps(value, ensure_ascii=False, default=str)
    return str(value)
