"""JSON Lines, and JSON documents that hold a list of memes."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from ..errors import HmfsError
from ..splits import split_folder
from .limits import MAX_CELLS, MAX_COLUMNS, MAX_NESTING, MAX_ROWS, require_at_most
from .records import BadCell, NotMemes, Sheet
from .roles import fold

_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_DECODER = json.JSONDecoder(strict=False)


def read_json(name: str, text: str, by_line: bool) -> list[Sheet]:
    """People give either layout either extension, so `by_line` only settles a doubt."""
    if by_line and not re.match(r"\s*\[\s*\{|\s*\{\s*\n", text):
        return [_sheet(name, _lines(name, text))]
    try:
        document = _parse(text)
    except BadCell as error:
        cause = error.__cause__
        if isinstance(cause, json.JSONDecodeError):
            if cause.msg == "Extra data" and re.match(r"\s*\{.*\},?[ \t]*\n", text):
                return [_sheet(name, _lines(name, text))]
            name = f"{name}, line {cause.lineno}, near {text[cause.pos : cause.pos + 20]!r}"
        raise HmfsError(f"{name}: {error}. Correct the file or export it again.") from None
    if isinstance(document, dict) and document and all(map(split_folder, document)):
        parts = {title: (f"{name} ({title})", part) for title, part in document.items()}
    else:
        parts = {"": (name, document)}
    return [
        replace(_sheet(name, enumerate(_records(name, part), 1)), title=title)
        for title, (name, part) in parts.items()
    ]


def _parse(text: str) -> Any:
    try:
        value = _DECODER.decode(text)
        if "\\u" in text and _SURROGATE.search(text):
            # A caption cut in the middle of an emoji leaves half a pair, which is not text.
            value = json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"))
    except RecursionError:
        raise BadCell(f"a value is nested more than {MAX_NESTING} deep") from None
    except ValueError as error:
        raise BadCell(f"not valid JSON ({getattr(error, 'msg', error)})") from error
    return value


def _lines(name: str, text: str) -> Iterator[tuple[int, Any]]:
    require_at_most(name, text.count("\n"), MAX_ROWS, "lines")
    for number, line in enumerate(text.split("\n"), 1):
        if (line := line.strip()) and not line.startswith(("//", "```")):
            try:
                yield number, _parse(line.removeprefix("\ufeff").removesuffix(","))
            except BadCell as error:
                yield number, BadCell(str(error))


def _records(name: str, document: Any) -> list[Any]:
    if isinstance(document, list):
        require_at_most(name, len(document), MAX_ROWS, "rows")
        return document
    if isinstance(document, dict) and document:
        lists = {
            key: value
            for key, value in document.items()
            if isinstance(value, list) and value and isinstance(value[0], dict)
        }
        if len(lists) == 1:
            return _records(name, *lists.values())
        if all(isinstance(value, dict) for value in document.values()):
            return [{"id": key, **value} for key, value in document.items()]
    raise NotMemes(f"{name} is not a list of memes. Give it one object for each meme.")


def _sheet(name: str, records: Iterable[tuple[int, Any]]) -> Sheet:
    sheet = Sheet(name, {}, [])
    objects = []
    for line, record in records:
        if not isinstance(record, dict):
            reason = str(record) if isinstance(record, BadCell) else "not a JSON object"
            sheet.problems[len(objects)] = reason
            record = {}
        objects.append(record)
        sheet.lines.append(line)

    keys = dict.fromkeys(key for layout in dict.fromkeys(map(tuple, objects)) for key in layout)
    if len(keys) > MAX_COLUMNS:
        raise NotMemes(f"{name} has {len(keys):,} keys; the limit is {MAX_COLUMNS:,}. Keep fewer.")
    require_at_most(name, len(keys) * len(objects), MAX_CELLS, "cells")
    spellings: dict[str, str] = {}
    for key in keys:
        cells = [record.get(key) for record in objects]
        first = spellings.setdefault(fold(key), key)
        if first != key and not any(first in record and key in record for record in objects):
            # Files that were joined may spell one key in two ways.
            pairs = zip(sheet.columns[first], cells, strict=True)
            sheet.columns[first] = [new if old is None else old for old, new in pairs]
        else:
            sheet.columns[key] = cells
    return sheet
