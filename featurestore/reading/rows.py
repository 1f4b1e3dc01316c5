"""From a sheet's cells to rows that each describe one meme."""

import unicodedata
from collections import Counter
from collections.abc import Callable, Collection
from functools import partial
from posixpath import join, normpath
from typing import Any

from ..columns import INTERNAL
from ..errors import HmfsError
from ..fingerprints import digest
from ..remote.addresses import is_address, without_secrets
from .cells import to_class, to_id, to_label, to_other, to_reference, to_split, to_text
from .options import Options
from .records import BadCell, Batch, Embedded, Label, Rejection, Row, Sheet
from .roles import find_roles, fold
from .vectors import to_vector, vector_width

_CORE = ("id", "image", "text", "label", "split")


def to_batch(sheet: Sheet, folder: str, options: Options, kept: Collection[str]) -> Batch:
    """`folder` is the table's place in what is being ingested; `kept` are the store's columns."""
    roles = find_roles(sheet, options.mapping, kept)
    problems = dict(sheet.problems)

    def read(column: str | None, convert: Callable[[Any], Any]) -> list[Any]:
        if column is None:
            return [None] * len(sheet.lines)
        return _converted(sheet.columns[column], convert, problems)

    column = roles.columns.get
    ids, references = read(column("id"), to_id), read(column("image"), to_reference)
    texts, splits = read(column("text"), to_text), read(column("split"), to_split)
    labels = read(column("label"), to_label)
    if roles.voters:
        votes = zip(*(read(name, to_class) for name in roles.voters), strict=True)
        labels = [tuple(filter(None, row)) or None for row in votes]

    batch = Batch(sheet.name, [], [], dict(roles.columns), {}, {}, roles.label_form)
    batch.decimal_mark = sheet.decimal_mark
    if roles.voters:
        batch.columns["label"] = ", ".join(roles.voters)
    spellings = {fold(name): name for name in kept}
    for name, cells in sheet.columns.items():
        if name in roles.columns.values() and name != column("annotator"):
            continue
        if width := vector_width(name, cells):
            batch.vectors[name.strip()] = read(name, partial(to_vector, name=name, width=width))
        else:
            batch.others[_free_name(name, spellings, batch.others)] = read(name, to_other)

    rows = list(map(Row, range(len(ids)), sheet.lines, ids, texts, labels, splits, references))
    for row, cell in zip(rows, sheet.columns.get(column("image", ""), ()), strict=False):
        if isinstance(cell, Embedded):
            row.picture, batch.images_embedded = cell.picture, True
        elif row.reference and "://" in row.reference:
            _set_secrets_aside(row)
    rows = [row for row in rows if row.position not in problems]
    voters = read(column("annotator"), to_class) if column("annotator") else None
    if not column("id"):
        _derive_ids(rows, folder, one_row_each=not voters and "votes" not in options.mapping)
    for row in rows:
        if row.id is not None:
            batch.rows.append(row)
        elif any(str(c[row.position]).strip() not in ("None", "") for c in sheet.columns.values()):
            problems[row.position] = "no id" if column("id") else "no image and no caption"
    batch.rejections = [Rejection(sheet.name, sheet.lines[at], why) for at, why in problems.items()]
    _fold_repeats(batch, voters, "votes" in options.mapping)
    return batch


def _set_secrets_aside(row: Row) -> None:
    if (plain := without_secrets(row.reference or "")) != row.reference:
        row.signed, row.reference = row.reference, plain
        row.id = row.id and without_secrets(row.id)


def _converted(
    cells: list[Any], convert: Callable[[Any], Any], problems: dict[int, str]
) -> list[Any]:
    values, converted = [], map(convert, cells)
    while len(values) < len(cells):
        try:
            values.extend(converted)  # It keeps those before a bad cell, and goes on after it.
        except BadCell as error:
            problems.setdefault(len(values), str(error))
            values.append(None)
    return values


def _free_name(name: str, spellings: dict[str, str], used: Collection[str]) -> str:
    """The store's spelling of a column. A `text` that --map displaced is kept as `text_file`."""
    name = " ".join(name.replace("\0", "").split()).replace(INTERNAL, "hmfs_") or "column"
    name = spellings.get(fold(name), name)
    while name.lower() in (*_CORE, *map(str.lower, used)):
        name = f"{name.lower()}_file"
    return name


def _derive_ids(rows: list[Row], folder: str, one_row_each: bool) -> None:
    """The image's path, else a hash of the content. Row numbers would shift with every edit."""
    captions = Counter(name for name, _ in {(row.reference, row.text) for row in rows if row.text})
    repeats: Counter[str] = Counter()
    for row in rows:
        row.has_own_id = False
        if row.reference and not row.picture:
            path = row.reference
            path = path if is_address(path) else normpath(join(folder, path))
            row.id = unicodedata.normalize("NFC", path)
            if row.text and captions[row.reference] > 1:  # One template, several memes.
                row.id, row.id_is_content = f"{row.id}#{_short_hash(row.text)}", True
        elif row.picture or row.text:
            image = f"{row.picture.hash} {row.reference} " if row.picture else ""
            row.id, row.id_is_content = _short_hash(image + (row.text or "")), True
            repeats[row.id] += one_row_each
            if repeats[row.id] > 1:
                row.id += f"-{repeats[row.id]}"


def _short_hash(text: str) -> str:
    return digest(text.encode())[:16]


def name_embedded(batches: list[Batch]) -> None:
    """Embedded images go by their file names, unless those repeat, as they often do in shards."""
    rows = [row for b in batches if b.images_embedded for row in b.rows if not row.has_own_id]
    if len({row.reference for row in rows} - {None}) == len(rows):
        for row in rows:
            row.id = row.reference or row.id


def _fold_repeats(batch: Batch, voters: list[str | None] | None, all_vote: bool) -> None:
    """Leaves one row for each id and split. Rows that name an annotator are that person's vote."""
    if len({row.id for row in batch.rows}) == len(batch.rows):
        return
    firsts: dict[tuple[str, str | None], Row] = {}
    ballots: dict[int, dict[Any, Label]] = {}
    for row in batch.rows:
        first = firsts.setdefault((row.id, row.split), row)
        fields = ("text", "reference") if voters or all_vote else ("text", "reference", "label")
        if clash := next((name for name in fields if _clash(first, row, name)), None):
            what = {"text": "caption", "reference": "image"}.get(clash, clash)
            step = "; if these are votes, pass --map votes=COLUMN" if clash == "label" else ""
            batch.reject(row, f"{row.id!r} is on line {first.line} with another {what}{step}")
            continue
        if (voters or all_vote) and row.label is not None:
            voter = (voters and voters[row.position]) or row.position
            ballots.setdefault(first.position, {})[voter] = row.label
        for name in fields:
            if getattr(first, name) is None:
                setattr(first, name, getattr(row, name))
    batch.rows = list(firsts.values())

    for row in batch.rows:
        votes = list(ballots.get(row.position, {}).values())
        if any(isinstance(vote, tuple) for vote in votes):
            raise HmfsError(
                f"{batch.name} has a list of labels for each annotator (line {row.line}). "
                "Merge them into one row for each meme."
            )
        if votes:
            row.label, batch.label_form = tuple(map(str, votes)), "votes"
    if ballots:  # One person's name would pass for the meme's.
        batch.others = {
            k: v for k, v in batch.others.items() if k != batch.columns.get("annotator")
        }


def _clash(first: Row, other: Row, field: str) -> bool:
    values = getattr(first, field), getattr(other, field)
    return None not in values and values[0] != values[1]
