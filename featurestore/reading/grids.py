"""CSV, TSV and workbooks: rows of cells, with a header somewhere near the top."""

import csv
import io
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice, zip_longest
from typing import Any
from zipfile import BadZipFile, ZipFile, is_zipfile

from ..errors import HmfsError
from .limits import MAX_CELLS, MAX_COLUMNS, MAX_ROWS, ZIP_ERRORS, require_at_most, require_sane_zip
from .paths import is_image
from .records import BadCell, NoRows, NotMemes, Sheet
from .roles import fold, is_usual

Line = tuple[int, list[Any] | BadCell]

_HEADER_WITHIN = 30
_TOTAL = re.compile(r"(grand )?(totals?|sum):?", re.IGNORECASE)


def read_csv(name: str, text: str, mapped: Collection[str]) -> Sheet:
    require_at_most(name, text.count("\n"), MAX_ROWS, "lines")
    lines = io.StringIO(text).readlines()

    def fit(separator: str) -> tuple[int, int]:
        top = islice(_parse(lines[:200], separator), _HEADER_WITHIN)
        return max((_as_header(cells, mapped) for _, cells in top), default=(0, 0))

    separator = max("\t,;|" if name.lower().endswith(".tsv") else ",;\t|", key=fit)
    require_at_most(name, text.count(separator), MAX_CELLS, "separators")
    rows = list(_parse(lines, separator))
    if separator == "\t" and (bad := _misfits(rows)):
        # Many programs write TSV with no quoting at all, so a caption may open with a quote.
        plain = list(_parse(lines, separator, quoted=False))
        rows = plain if _misfits(plain) < bad else rows
    return replace(_sheet(name, rows, mapped), decimal_mark="," if separator == ";" else ".")


def _parse(lines: list[str], separator: str, quoted: bool = True) -> Iterator[Line]:
    start = 0
    while start < len(lines):
        reader = csv.reader(
            map(lines.__getitem__, range(start, len(lines))),
            delimiter=separator,
            quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
            skipinitialspace=True,
            strict=True,
        )
        line = start + 1
        try:
            for cells in reader:
                if "".join(cells).strip():
                    yield line, [cell.strip(" \t") or None for cell in cells]
                line = start + reader.line_num + 1
            return
        except csv.Error as error:
            reason = "a quotation mark is not closed, or not doubled inside a quoted cell"
            if "limit" in str(error):
                reason = f"a cell is past the limit of {csv.field_size_limit():,} characters"
            yield line, BadCell(reason)
            start = line  # An open quote must not swallow the rows below it.


def _misfits(rows: list[Line]) -> int:
    widths = [0 if isinstance(cells, BadCell) else len(cells) for _, cells in rows]
    widest = max(widths, default=0)
    return sum(width < widest for width in widths)


def read_workbook(name: str, data: bytes, mapped: Collection[str]) -> list[Sheet]:
    """Every visible worksheet that has a header."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    sheets = []
    try:
        if is_zipfile(io.BytesIO(data)):
            require_sane_zip(name, archive := ZipFile(io.BytesIO(data)), len(data))
            if part := archive.testzip():  # Also proves that the declared sizes are true.
                raise BadZipFile(f"its part {part} is damaged")
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        for tab in book.sheets_metadata:
            if tab.typ != SheetTypeEnum.WorkSheet or tab.visible != SheetVisibleEnum.Visible:
                continue
            where = f"{name} ({tab.name})" if len(book.sheet_names) > 1 else name
            grid = book.get_sheet_by_name(tab.name, load_merged_cells=False)
            require_at_most(where, grid.height * grid.width, MAX_CELLS, "cells")
            cells = (list(map(_from_workbook, row)) for row in grid.to_python())
            rows = enumerate(cells, (grid.start or (0, 0))[0] + 1)
            if rows := [(line, row) for line, row in rows if row.count(None) < len(row)]:
                sheets.append(_sheet(where, rows, mapped))
                sheets[-1].title = tab.name
    except (CalamineError, ValueError, OSError, *ZIP_ERRORS) as error:
        raise HmfsError(f"cannot read {name}: {error}. Save it again as .xlsx or CSV.") from None
    return sheets


def _from_workbook(cell: Any) -> Any:
    if isinstance(cell, str):
        return cell.strip(" \t").replace("\r\n", "\n") or None
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e15:
        return int(cell)
    return cell


def _as_header(cells: list[Any] | BadCell, mapped: Collection[str]) -> tuple[int, int]:
    """How much a row looks like the header: the names that we know, then its width."""
    if isinstance(cells, BadCell):
        return 0, 0
    names = {fold(cell) for cell in cells[:MAX_COLUMNS] if isinstance(cell, str)}
    known = sum(is_usual(name) or name in mapped for name in names)
    # A row of data can hold such a name too, as `a.jpg,hateful` does.
    if any(is_image(cell) for cell in cells[:MAX_COLUMNS] if isinstance(cell, str)):
        known = 0
    return known, len(cells) - cells.count(None)


def _sheet(name: str, lines: Iterable[Line], mapped: Collection[str]) -> Sheet:
    lines = iter(lines)
    top = list(islice(lines, _HEADER_WITHIN))
    at = max(range(len(top)), key=lambda at: _as_header(top[at][1], mapped), default=0)
    if not top:
        raise NoRows(f"{name} is empty. Check that it was saved whole.")
    if isinstance(header := top[at][1], BadCell):
        raise NotMemes(f"{name} has no header. Add a first row such as: id,image,text,label")
    if any(isinstance(cell, str) and is_image(cell) for cell in header):
        raise HmfsError(f"{name} has no header. Add a first row such as: id,image,text,label")
    require_at_most(name, len(header), MAX_COLUMNS, "columns")
    width = 1 + max((index for index, cell in enumerate(header) if cell is not None), default=0)

    sheet, rows = Sheet(name, {}, [], decimal_mark="."), []
    for line, cells in chain(top[at + 1 :], lines):
        if cells == header:  # Files that were joined repeat it.
            continue
        if isinstance(cells, BadCell):
            sheet.problems[len(rows)], cells = str(cells), []
        elif len(cells) < width or any(cell is not None for cell in cells[width:]):
            reason = f"the row has {len(cells)} cells, but the header has {width}"
            sheet.problems[len(rows)], cells = reason, []
        rows.append(cells[:width])
        sheet.lines.append(line)
    require_at_most(name, width * len(rows), MAX_CELLS, "cells")
    if rows and None in rows[-1] and _TOTAL.fullmatch(str(next(filter(None, rows[-1]), ""))):
        sheet.problems[len(rows) - 1] = "a row of totals, not a meme"

    for title, *cells in zip_longest(header[:width], *rows):
        title = "" if title is None else str(title).strip()
        if title and title in sheet.columns:
            if sheet.columns[title] != cells:
                raise HmfsError(f"{name} has two columns named {title!r}. Rename one.")
        elif title or any(cell is not None for cell in cells):
            sheet.columns[title or f"column_{len(sheet.columns) + 1}"] = cells
    return sheet
