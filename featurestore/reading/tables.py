"""Opening a table of any format."""

import io
import re
from collections.abc import Collection
from pathlib import PurePosixPath
from typing import IO

from ..errors import HmfsError
from ..progress import Progress
from .grids import read_csv, read_workbook
from .json_files import read_json
from .limits import MAX_TABLE_BYTES, require_at_most
from .parquet import read_parquet
from .records import NoRows, Sheet, Unpack
from .trees import Tree

_JSON = (".jsonl", ".ndjson", ".json")
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
TABLE_SUFFIXES = (*_JSON, ".csv", ".tsv", *WORKBOOKS, ".parquet")


def read_table(
    tree: Tree, member: str, mapped: Collection[str], unpack: Unpack, progress: Progress
) -> list[Sheet]:
    """`mapped` are the columns that --map names, which help to find a header."""
    name, size = str(tree.shown / member), tree.size(member)
    suffix = PurePosixPath(member).suffix.lower()
    if size == 0:
        raise NoRows(f"{name} is empty. Check that it was saved whole.")
    with tree.open(member) as file:
        if suffix == ".parquet":
            return [read_parquet(name, file, size, mapped, unpack, progress)]
        require_at_most(name, size, MAX_TABLE_BYTES, "bytes")
        if suffix in WORKBOOKS:
            return read_workbook(name, file.read(size), mapped)
        text = decoded(name, file, size)
    # SemEval publishes its JSON as .txt.
    if suffix in _JSON or (suffix == ".txt" and re.match(r'\s*(\[\s*)?\{\s*"', text)):
        return read_json(name, text, by_line=suffix != ".json")
    return [read_csv(name, text, mapped)]


def decoded(name: str, file: IO[bytes], size: int) -> str:
    try:
        text = io.TextIOWrapper(file, encoding="utf-8-sig").read(size)
        if "\0" in text[:4]:  # UTF-16 of plain letters passes for UTF-8.
            raise UnicodeError
    except UnicodeError:
        raise HmfsError(
            f"{name} is not UTF-8 text. Save it as UTF-8 (in Excel: CSV UTF-8, or .xlsx)."
        ) from None
    return text
