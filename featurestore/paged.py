"""A matrix that is read a page at a time, so that it may be larger than memory."""

import tempfile
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from .errors import HmfsError
from .memory import memory_limit

PAGE = 4096
# A job holds a few matrices at once. Beyond this a file is about as quick, since the operating
# system caches as much of it as there is room for.
_SHARE_OF_MEMORY, _MOST_BYTES = 1 / 10, 400e6
_SKIPPED = 4

Transform = Callable[[np.ndarray], Any]


@dataclass(frozen=True, eq=False)
class Paged:
    """Rows of float32. Choosing rows or mapping them reads nothing; `np.asarray` reads them all.

    Pages are the same wherever the rows lie, so no result depends on how much memory there is.
    They may be views, and must not be written to.
    """

    read: Transform
    """From row numbers of the source to those rows."""
    numbers: np.ndarray
    width: int
    scratch: Path | None = None
    """Where `kept` puts its file."""

    @classmethod
    def of(cls, x: Any) -> Self:
        """From anything like a matrix."""
        if isinstance(x, cls):
            return x
        array = np.asarray(x, np.float32)
        if array.ndim != 2:
            raise ValueError(f"X has shape {array.shape}, not (rows, values).")
        return cls(lambda rows: array[_as_slice(rows)], np.arange(len(array)), array.shape[1])

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, rows: Any) -> Self:
        """Some rows, by slice, index or mask."""
        return replace(self, numbers=np.atleast_1d(self.numbers[rows]))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return self.apply(lambda page: page).astype(dtype or np.float32, copy=False)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.width

    @property
    def nbytes(self) -> int:
        return 4 * len(self) * self.width

    @property
    def small(self) -> bool:
        """Whether to hold all of it in memory."""
        return self.nbytes <= min(_SHARE_OF_MEMORY * memory_limit(), _MOST_BYTES)

    def pages(self, most: int = PAGE) -> Iterator[tuple[slice, np.ndarray]]:
        """Each run of rows, and its values."""
        size = min(most, PAGE)
        for start in range(0, len(self), size):
            span = slice(start, min(start + size, len(self)))
            yield span, self.read(self.numbers[span])

    def apply(self, function: Transform) -> np.ndarray:
        """The results of a function that takes each row by itself, in one array."""
        result = None
        for span, page in self.pages():
            part = function(page)
            if result is None:
                result = np.empty((len(self), *part.shape[1:]), part.dtype)
            result[span] = part
        return function(np.empty((0, self.width), np.float32)) if result is None else result

    def map(self, function: Transform) -> Self:
        """As `apply`, but computed whenever it is read."""
        width = function(np.zeros((1, self.width), np.float32)).shape[1]
        return replace(self, read=lambda rows: function(self.read(rows)), width=width)

    def mean(self) -> np.ndarray:
        return np.sum([page.sum(axis=0, dtype=float) for _, page in self.pages()], 0) / len(self)

    def finite(self) -> np.ndarray:
        """Which rows hold no NaN or infinity."""
        return self.apply(lambda page: np.isfinite(page).all(axis=1))

    def then(self, other: "Paged") -> Self:
        """These rows, and below them the other's."""

        def read(rows: np.ndarray) -> np.ndarray:
            page, first = np.empty((len(rows), self.width), np.float32), rows < len(self)
            page[first], page[~first] = self[rows[first]], other[rows[~first] - len(self)]
            return page

        return replace(self, read=read, numbers=np.arange(len(self) + len(other)))

    def beside(self, other: "Paged") -> Self:
        """These columns, and after them the other's."""

        def read(rows: np.ndarray) -> np.ndarray:
            return np.hstack([np.asarray(self[rows]), np.asarray(other[rows])])

        rows = np.arange(len(self))
        return replace(self, read=read, numbers=rows, width=self.width + other.width)

    def sample(self, count: int, random: np.random.Generator) -> np.ndarray:
        """At most `count` rows, in their order."""
        if len(self) <= count:
            return np.asarray(self)
        return np.asarray(self[np.sort(random.choice(len(self), count, replace=False))])

    def cached(self) -> Self:
        """The same rows, in memory if they are `small`. For what is cheap to compute again."""
        return replace(self.of(np.asarray(self)), scratch=self.scratch) if self.small else self

    def kept(self) -> Self:
        """The same rows, read once: into memory if they are `small`, or else into a file."""
        if self.small:
            return self.cached()
        return replace(self, read=_Spilt(self).read, numbers=np.arange(len(self)))


def _as_slice(rows: np.ndarray) -> slice | np.ndarray:
    """A slice reads the same rows without copying them, if there is one."""
    in_a_row = len(rows) and (np.diff(rows) == 1).all()
    return slice(rows[0], rows[-1] + 1) if in_a_row else rows


class _Spilt:
    """Rows in a file with no name, which is gone however the process ends.

    It is read and never mapped, since mapped pages count as the process's own memory.
    """

    def __init__(self, x: Paged) -> None:
        folder, self.width = x.scratch or Path(tempfile.gettempdir()), x.width
        with _explained(folder, x.nbytes):
            folder.mkdir(parents=True, exist_ok=True)
            self.file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        # Not through the buffer, which on a full disk would fail once more.
        weakref.finalize(self, self.file.raw.close)
        for _, page in x.pages():
            with _explained(folder, x.nbytes):
                self.file.write(np.ascontiguousarray(page, np.float32).data)
                self.file.flush()

    def read(self, rows: np.ndarray) -> np.ndarray:
        if isinstance(span := _as_slice(rows), slice):
            return self._run(span.start, len(rows))
        page, order = np.empty((len(rows), self.width), np.float32), np.argsort(rows)
        # Reading past a few unwanted rows is quicker than a call for each wanted one.
        for places in np.split(order, np.flatnonzero(np.diff(rows[order]) > _SKIPPED) + 1):
            wanted = rows[places]
            page[places] = self._run(wanted[0], wanted[-1] - wanted[0] + 1)[wanted - wanted[0]]
        return page

    def _run(self, first: int, count: int) -> np.ndarray:
        run = np.empty((count, self.width), np.float32)
        self.file.seek(4 * self.width * int(first))
        self.file.readinto(run.data)
        return run


@contextmanager
def _explained(folder: Path, size: int) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise HmfsError(
            f"cannot put {size / 1e6:,.0f} MB of vectors in {folder}: {error.strerror or error}. "
            "Make room there, or choose fewer memes with --where."
        ) from None
