"""Opening a table of any format."""

import io
from collections.abc import Collection
from pathlib import PurePosixPath

from ..errors import HmfsError
from ..progress import Progress
from .grids import read_csv, read_workbook
from .json_files import read_json
from .limits import MAX_TABLE_BYTES, require_at_most
from .parquet import read_parquet
from .records import NoRows, Sheet, Unpack
from .trees import Tree

_JSON = (".jsonl", ".ndjson", ".json")
_WORKBOOK = (".xlsx", ".xlsm", ".xls", ".ods")
TABLE_SUFFIXES = (*_JSON, ".csv", ".tsv", *_WORKBOOK, ".parquet")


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
        if suffix in _WORKBOOK:
            return read_workbook(name, file.read(size), mapped)
        try:
            text = io.TextIOWrapper(file, encoding="utf-8-sig").read(size)
            if "\0" in text[:4]:  # UTF-16 of plain letters passes for UTF-8.
                raise UnicodeError
        except UnicodeError:
            raise HmfsError(
                f"{name} is not UTF-8 text. Save it as UTF-8 (in Excel: CSV UTF-8, or .xlsx)."
            ) from None
    if suffix in _JSON:
        return read_json(name, text, by_line=suffix != ".json")
    return [read_csv(name, text, mapped)]
