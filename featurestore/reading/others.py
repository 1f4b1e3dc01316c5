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

Reading = Callable[[str], Any]
"""Gives the value that a text spells, or raises ValueError."""

# A leading zero or more than 15 digits marks a code, which a float would spoil.
_DIGITS = r"-?(0|[1-9]\d{0,14})"
_DAY = r"\d{4}-\d\d-\d\d"
_NUMERIC = re.compile(r"-?\d[\d\s.,:/-]*|\d\d? \w{3,9} \d{4}")
_SHEET_ERROR = re.compile(r"#(DIV/0!|VALUE!|REF!|NUM!|NAME\?)")


def _matching(pattern: str, convert: Reading) -> Reading:
    fits = re.compile(pattern, re.IGNORECASE).fullmatch

    def read(text: str) -> Any:
        if not fits(text):
            raise ValueError(text)
        return convert(text)

    return read


def _grouped(group: str, point: str) -> Reading:
    return _matching(
        rf"({_DIGITS}|-?[1-9]\d{{0,2}}({group}\d{{3}}){{1,4}})([{point}]\d+)?",
        lambda text: float(re.sub(group, "", text).replace(point, ".")),
    )


def _dated(layout: str) -> Reading:
    return lambda text: datetime.strptime(text, layout).date()


_PLAIN = [
    _matching(r"-?(0|[1-9]\d{0,18})", int),
    _matching(rf"({_DIGITS}(\.\d*)?|-?\.\d+)(e[+-]\d+)?|-?inf(inity)?", float),
    _matching("true|false", lambda text: text.lower() == "true"),
    _matching(_DAY, date.fromisoformat),
    _matching(_DAY + r"[T ]\d\d:\d\d(:\d\d(\.\d+)?)?", datetime.fromisoformat),
]
_LOCAL = [
    _grouped(",", "."),
    *map(_dated, ("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%Y/%m/%d", "%d %b %Y", "%d %B %Y")),
]
_DECIMAL_COMMA = _grouped(r"[.\s]", ",")


def from_text(name: str, cells: list[Any], decimal_comma: bool) -> list[Any]:
    """Numbers, truth values or dates, if every cell is one and they can be read in only one way."""
    texts = dict.fromkeys(cell for cell in cells if isinstance(cell, str))
    filled = [t for t in texts if t.lower() not in MISSING and not _SHEET_ERROR.fullmatch(t)]
    if not filled and all(isinstance(cell, str) for cell in cells):
        return cells
    fitting = _fitting(_PLAIN, filled)[:1] or _fitting(
        [*_LOCAL, _DECIMAL_COMMA] if decimal_comma else _LOCAL, filled
    )
    if fitting and all(values == fitting[0] for values in fitting):
        return [fitting[0].get(cell) if isinstance(cell, str) else cell for cell in cells]

    sample = filled[:100]
    if 2 * sum(bool(_NUMERIC.fullmatch(text)) for text in sample) > len(sample):
        odd = (text for text in filled if not (text.isdigit() or _fitting(_PLAIN, [text])))
        if text := next(odd, None):
            log.warning(
                f"the column {name!r} is kept as text, because {text[:40]!r} is in doubt. "
                "Write numbers as 1234.5 and dates as 2024-01-31."
            )
    return cells


def _fitting(readings: list[Reading], texts: list[str]) -> list[dict[str, Any]]:
    fitting = []
    for read in readings:
        with suppress(ValueError):
            fitting.append({text: read(text) for text in texts})
    return fitting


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
