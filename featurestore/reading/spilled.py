"""People's own vectors stay on disk while an ingest plans. A cell only says where its vector is."""

import mmap
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..paged import Paged

_SPILLED = object()


class Matrix:
    """An array, usually one that is mapped from a file."""

    def __init__(self, array: np.ndarray) -> None:
        self._array, self.width = array, array.shape[1]

    def read(self, rows: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            page = np.asarray(self._array[rows], np.float32)
        if isinstance(self._array.base, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):
            # Mapped pages count as our own memory until they are let go.
            self._array.base.madvise(mmap.MADV_DONTNEED)
        return page

    @cached_property
    def finite(self) -> np.ndarray:
        rows = Paged(self.read, np.arange(len(self._array)), self.width)
        return rows.apply(lambda page: np.asarray(np.isfinite(page).all(axis=1)))

    def cells(self) -> "list[MatrixRow]":
        return [MatrixRow(self, row) for row in range(len(self._array))]


@dataclass(slots=True)
class MatrixRow:
    matrix: Matrix
    row: int

    def __len__(self) -> int:
        return self.matrix.width

    @property
    def shape(self) -> tuple[int]:
        return (len(self),)


class Spill:
    """Moves a column's vectors to a file with no name, as they are read."""

    def __init__(self, width: int, files: ExitStack) -> None:
        self._width = width
        self._file = files.enter_context(tempfile.TemporaryFile())  # noqa: SIM115

    def take(self, cells: list[Any]) -> list[Any]:
        """The cells, with a mark in place of each vector."""
        marked = [_SPILLED if np.shape(cell) == (self._width,) else cell for cell in cells]
        vectors = [cell for cell, mark in zip(cells, marked, strict=True) if mark is _SPILLED]
        with np.errstate(over="ignore"):
            self._file.write(np.array(vectors, np.float32).data)
        return marked

    def restore(self, cells: list[Any]) -> list[Any]:
        """The whole column, with a `MatrixRow` in place of each mark."""
        self._file.flush()
        shape = (self._file.tell() // (4 * self._width), self._width)
        rows = iter(Matrix(np.memmap(self._file, np.float32, "r", shape=shape)).cells())
        return [next(rows) if cell is _SPILLED else cell for cell in cells]


def stacked(cells: Sequence[np.ndarray | MatrixRow]) -> Paged:
    """Vectors of one width as a matrix, of which nothing is read yet."""

    def read(places: np.ndarray) -> np.ndarray:
        page = np.empty((len(places), len(cells[0])), np.float32)
        wanted: dict[Matrix, dict[int, int]] = {}
        for at, place in enumerate(places.tolist()):
            if isinstance(cell := cells[place], MatrixRow):
                wanted.setdefault(cell.matrix, {})[at] = cell.row
            else:
                page[at] = cell
        for matrix, rows in wanted.items():
            page[list(rows)] = matrix.read(np.array(list(rows.values())))
        return page

    return Paged(read, np.arange(len(cells)), len(cells[0]))
