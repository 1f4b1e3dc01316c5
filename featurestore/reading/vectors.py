"""People's own vectors: a column of float lists, or a .npy or .npz file."""

import shutil
import tempfile
from collections import Counter
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any
from zipfile import ZipFile, ZipInfo, is_zipfile

import numpy as np

from ..errors import HmfsError
from ..splits import without_split
from .cells import to_list
from .limits import MAX_ROWS, MAX_VECTOR, ZIP_ERRORS, require_at_most, require_sane_zip
from .records import BadCell, Sheet
from .roles import USUAL_NAMES, fold
from .spilled import Matrix, MatrixRow

_NOT_VECTORS = ("box", "boxes", "coordinates", "coords")
_NAMELESS = {"x", "arr0", "data", "vectors", "embeddings", "features"}
_HELD_BYTES = 16 * 2**20
SAMPLE = 50
"""The cells that decide whether a column holds vectors."""


def vector_width(name: str, cells: list[Any]) -> int | None:
    """The length of a column's lists, if they are of floats and nearly all of one length."""
    sample = list(islice((cell for cell in cells if cell is not None), SAMPLE))
    lists = [items for items in map(_as_array, sample) if items is not None and len(items) > 1]
    if not any(items.dtype.kind == "f" for items in lists) or fold(name).endswith(_NOT_VECTORS):
        return None
    [(width, count)] = Counter(map(len, lists)).most_common(1)
    if width > MAX_VECTOR:
        raise HmfsError(f"{name!r} has {width:,} values a row; the limit is {MAX_VECTOR:,}.")
    return width if count > len(sample) / 2 else None


def to_vector(cell: Any, name: str, width: int) -> np.ndarray | MatrixRow | None:
    if cell is None or (isinstance(cell, list) and not cell):
        return None
    if isinstance(cell, MatrixRow) and cell.matrix.finite[cell.row]:
        return cell
    items = _as_array(cell)
    if items is None or len(items) != width:
        raise BadCell(f"{name!r} is not a list of {width:,} numbers, as in the other rows")
    with np.errstate(over="ignore"):
        vector = items.astype(np.float32, copy=False)
    if not np.isfinite(vector).all():
        raise BadCell(f"{name!r} holds NaN or infinity")
    return vector


def _as_array(cell: Any) -> np.ndarray | None:
    if isinstance(cell, MatrixRow):
        return cell.matrix.read(np.array([cell.row]))[0]
    if isinstance(cell, str) and (cell := to_list(cell)) and isinstance(cell[0], str):
        with suppress(ValueError, TypeError):
            cell = list(map(float, cell))
    if isinstance(cell, list | np.ndarray):
        with suppress(ValueError):
            items = np.asarray(cell)
            return items if items.ndim == 1 and items.dtype.kind in "fiu" else None
    return None


def read_arrays(path: Path) -> Sheet:
    """A column for each matrix, named as the feature will be, and `id` if the file has ids."""
    name, stem = str(path), without_split(path.stem) or "vectors"
    try:
        if is_zipfile(path):
            with ZipFile(path) as archive:
                require_sane_zip(name, archive, path.stat().st_size)
                members = (m for m in archive.infolist() if m.filename.endswith(".npy"))
                arrays = {m.filename.removesuffix(".npy"): _member(archive, m) for m in members}
        else:
            arrays = {stem: np.load(path, mmap_mode="r", allow_pickle=False)}
    except (ValueError, MemoryError, *ZIP_ERRORS):
        raise HmfsError(
            f"{name} is damaged or holds Python objects, which are never loaded. "
            "Save it with: numpy.savez(path, ids=numpy.array(ids, dtype=str), vectors=matrix)"
        ) from None

    columns: dict[str, list[Any]] = {}
    matrices = {k: a for k, a in arrays.items() if a.ndim == 2 and a.dtype.kind in "fiu"}
    for key, matrix in matrices.items():
        require_at_most(name, len(matrix), MAX_ROWS, "rows")
        nameless = len(matrices) == 1 and fold(key) in _NAMELESS
        columns[stem if nameless else key] = Matrix(matrix).cells()
    if not columns or not all(vector_width(key, cells) for key, cells in columns.items()):
        shapes = ", ".join(str(array.shape) for array in islice(arrays.values(), 4))
        raise HmfsError(f"{name} holds {shapes}. Save a matrix with one row for each meme.")

    usual = f"{USUAL_NAMES['id']} {USUAL_NAMES['image']} key name".split()
    lists = {fold(k).removesuffix("s"): a for k, a in arrays.items() if a.ndim == 1}
    if (ids := next((lists[key] for key in usual if key in lists), None)) is not None:
        columns["id"] = (
            np.char.decode(ids, errors="replace") if ids.dtype.kind == "S" else ids
        ).tolist()
    if len(lengths := {len(cells) for cells in columns.values()}) > 1:
        raise HmfsError(f"the arrays of {name} differ in length. Give each one row for each meme.")
    return Sheet(name, columns, list(range(1, lengths.pop() + 1)))


def _member(archive: ZipFile, member: ZipInfo) -> np.ndarray:
    """A large array is unpacked and mapped. The map outlasts its file's name."""
    with archive.open(member) as packed:
        if member.file_size <= _HELD_BYTES:
            return np.lib.format.read_array(packed, allow_pickle=False)
        with tempfile.NamedTemporaryFile() as file:
            shutil.copyfileobj(packed, file, _HELD_BYTES)
            file.flush()
            return np.load(file.name, mmap_mode="r", allow_pickle=False)


def attach_by_order(arrays: Sheet, sheets: list[Sheet], in_order: bool) -> None:
    """Adds vectors that have no ids to the rows of the table that they follow.

    They may run on through several tables only if the user has given those an order.
    """
    count = len(arrays.lines)
    fitting = [sheet for sheet in sheets if len(sheet.lines) == count]
    if in_order and sum(len(sheet.lines) for sheet in sheets) == count:
        fitting = sheets
    elif in_order and fitting and fitting[-1] is sheets[-1]:
        fitting = sheets[-1:]
    elif len(fitting) != 1:
        sizes = ", ".join(f"{sheet.name} has {len(sheet.lines):,}" for sheet in sheets)
        raise HmfsError(
            f"{arrays.name} has {count:,} vectors and no ids{sizes and f'; {sizes} rows'}. Name "
            f"the tables whose rows it follows, in order (hmfs ingest train.jsonl {arrays.name}), "
            "or save a .npz file with `ids`."
        )
    start = 0
    for sheet in fitting:
        for name, rows in arrays.columns.items():
            if fold(name) in map(fold, sheet.columns):
                raise HmfsError(f"{sheet.name} has a column {name!r} too. Rename {arrays.name}.")
            sheet.columns[name] = rows[start : start + len(sheet.lines)]
        start += len(sheet.lines)
