"""What passes between the stages: a file becomes sheets, and a sheet becomes a batch of rows."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..errors import HmfsError

Unpack = Callable[[bytes], tuple[str, str]]
"""Keeps an image's bytes in the store, and gives its `image` cell and its hash."""

Label = str | tuple[str, ...]
"""A label as the file spells it: one value, or a list of classes or of votes."""


class NotMemes(HmfsError):
    """A file that holds something else. It is skipped in a folder, and an error if named."""


class NoRows(NotMemes):
    """A file with nothing in it."""


class BadCell(ValueError):
    """A value that spoils its row and no other. The message is the reason."""


@dataclass(frozen=True)
class Rejection:
    """A row that was left out. Where a format has no lines, `line` counts its rows from 1."""

    file: str
    line: int
    reason: str

    def __str__(self) -> str:
        return f"{self.file}, line {self.line}: {self.reason}"


class Picture(NamedTuple):
    """An image's cells in the store. One that could not be read has no hash."""

    path: str
    hash: str | None = None
    stamp: str | None = None


class Embedded(NamedTuple):
    """An image whose bytes were in the table, with the file name that came with them."""

    picture: Picture
    name: str | None


@dataclass
class Sheet:
    """A table as its file has it. A row that could not be parsed keeps its place, as blanks."""

    name: str
    columns: dict[str, list[Any]]
    lines: list[int]
    problems: dict[int, str] = field(default_factory=dict)  # By the row's position.
    title: str = ""  # Its name, in a file that holds several.
    decimal_mark: str | None = None  # If its numbers and dates are written as text.


@dataclass(slots=True)
class Row:
    """One meme as one file describes it. None is a blank cell."""

    position: int
    line: int
    id: str
    text: str | None
    label: Label | None
    split: str | None
    reference: str | None  # The image, as the file names it.
    picture: Picture | None = None
    has_own_id: bool = True
    id_is_content: bool = False  # A hash of what it holds, so another caption is another meme.
    signed: str | None = None  # The reference with its password or signature. It is never kept.


@dataclass
class Batch:
    """The rows of one sheet. `others` and `vectors` are columns, read at a row's `position`."""

    name: str
    rows: list[Row]
    rejections: list[Rejection]
    columns: dict[str, str]  # The file's column for each role.
    others: dict[str, list[Any]]
    vectors: dict[str, list[Any]]
    label_form: str = "label"  # Or "class", "labels" or "votes", where that is certain.
    stem: str = ""
    split: str | None = None  # For rows that have none of their own.
    split_is_chosen: bool = False  # By --split, as opposed to a file's name.
    decimal_mark: str | None = None
    images_embedded: bool = False
    images_missing: bool = False  # It names images, and none is there.
    images_guessed: bool = False  # It names none, but files are named after its ids.
    fetch_fault: str = ""  # Why one of the images that it gives by address cannot be had.

    def reject(self, row: Row, reason: str) -> None:
        self.rejections.append(Rejection(self.name, row.line, reason))
