"""From a cell of any format to an id, a caption, a label or an image's name. None is blank."""

import ast
import json
import math
import re
import unicodedata
from decimal import Decimal
from typing import Any

import numpy as np

from ..remote.addresses import is_address
from ..splits import SPLITS, split_named
from .limits import MAX_ADDRESS, MAX_CAPTION, MAX_CELL, MAX_NAME, MAX_NESTING
from .records import BadCell, Embedded, Label

# What pandas, R and spreadsheets write for "no value". A caption or an id may really say so.
MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "<na>"})

_WHOLE = re.compile(r"-?\d+\.0+")
_ROUNDED = re.compile(r"\d([.,]\d+)?[eE]\+\d+")
_EXPONENT = re.compile(r"-?\d(\.\d+)?[eE][+-]\d\d?")


def _spelt(cell: Any, what: str, limit: int) -> str | None:
    if isinstance(cell, str):
        text = cell
    elif isinstance(cell, bytes):
        text = cell.decode(errors="replace")
    elif cell is None or (isinstance(cell, float) and math.isnan(cell)):
        return None
    elif isinstance(cell, bool):
        return str(cell).lower()
    elif isinstance(cell, float) and cell.is_integer():
        text = str(int(cell))
    elif isinstance(cell, list | dict | tuple | np.ndarray):
        raise BadCell(f"the {what} is a list or an object, not a single value")
    else:
        text = str(cell)
    if len(text) > limit:
        raise BadCell(f"the {what} has {len(text):,} characters; the limit is {limit:,}")
    return text if text.isascii() else unicodedata.normalize("NFC", text)


def to_id(cell: Any) -> str | None:
    if type(cell) is int and cell < 10**100:
        return str(cell)
    text = (_spelt(cell, "id", MAX_NAME) or "").strip()
    # Excel keeps 15 digits, and a float 53 bits.
    if (isinstance(cell, float) and abs(cell) >= 1e15) or _ROUNDED.fullmatch(text):
        raise BadCell(f"the id {cell} has lost digits as a number; save the column as text")
    return text.partition(".")[0] if _WHOLE.fullmatch(text) else text or None


def to_text(cell: Any) -> str | None:
    text = _spelt(cell, "caption", MAX_CAPTION)
    return text if text and not text.isspace() else None


def to_reference(cell: Any) -> str | None:
    if cell is None:
        return None
    if isinstance(cell, Embedded):
        cell = cell.name
    elif isinstance(cell, dict) and "path" in cell:
        cell = cell["path"]
    most = MAX_ADDRESS if is_address(cell) else MAX_NAME
    name = (_spelt(cell, "image", most) or "").strip()
    if name.lower() in MISSING:
        return None
    if "\0" in name:
        raise BadCell("the image's name has a NUL character")
    # Not normalised: the file on disk is spelt one way or the other.
    name = cell.strip() if isinstance(cell, str) else name
    return name.replace("\\", "/").removeprefix("file://").removeprefix("./")


def to_split(cell: Any) -> str | None:
    if type(cell) is str and cell in SPLITS:
        return cell
    name = (_spelt(cell, "split", MAX_NAME) or "").strip()
    if name.lower() in MISSING:
        return None
    if split := split_named(name):
        return split
    raise BadCell(f"the split {name!r} is not train, dev or test")


def to_label(cell: Any) -> Label | None:
    if type(cell) is int and cell < 10**100:
        return str(cell)
    if isinstance(cell, np.ndarray):
        cell = cell.tolist()
    if isinstance(cell, str) and (items := to_list(cell)) is not None:
        cell = items
    if isinstance(cell, list | tuple):
        return tuple(name for name in map(to_class, cell) if name is not None)
    return to_class(cell)


def to_class(cell: Any) -> str | None:
    name = " ".join((_spelt(cell, "label", MAX_NAME) or "").split())
    if _WHOLE.fullmatch(name) or (_EXPONENT.fullmatch(name) and float(name).is_integer()):
        return str(int(Decimal(name)))
    return None if name.lower() in MISSING else name


def to_list(text: str) -> list[Any] | None:
    """The list in a cell that JSON, Python or NumPy wrote, if it is one."""
    text = text.strip()
    if not (text.startswith("[") and text.endswith("]")) or text.count("[") > MAX_NESTING:
        return None
    try:
        return json.loads(text)
    except ValueError:
        pass
    if "'" in text or '"' in text:
        try:
            return list(
                ast.literal_eval(re.sub(r"""(?<=['"])\s+(?=['"])""", ",", text[:MAX_CAPTION]))
            )
        except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            pass
    return [item.strip() for item in text[1:-1].split("," if "," in text else None)]


def to_other(cell: Any) -> Any:
    """A cell of a column that is only kept."""
    if isinstance(cell, str):
        if len(cell) > MAX_CELL:
            raise BadCell(f"a cell has {len(cell):,} characters; the limit is {MAX_CELL:,}")
        return cell if cell and not cell.isspace() else None
    if isinstance(cell, float):
        return None if math.isnan(cell) else cell
    if isinstance(cell, Embedded):
        return cell.name
    if isinstance(cell, list | dict):
        _require_shallow(cell, MAX_NESTING)
    return cell.tolist() if isinstance(cell, np.ndarray) else cell


def _require_shallow(cell: list[Any] | dict[str, Any], depth: int) -> None:
    if depth == 0:
        raise BadCell(f"a value is nested more than {MAX_NESTING} deep")
    for item in cell.values() if isinstance(cell, dict) else cell:
        if isinstance(item, list | dict):
            _require_shallow(item, depth - 1)
