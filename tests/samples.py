"""Writing small data sets as people have them, and reading back what was stored."""

import csv
import io
import json
import zipfile
import zlib

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

FORMATS = ["jsonl", "json", "csv", "tsv", "xlsx", "parquet"]


def picture(seed):
    """The bytes of a PNG that differs for each seed."""
    file = io.BytesIO()
    Image.frombytes("RGBA", (1, 1), zlib.crc32(str(seed).encode()).to_bytes(4)).save(file, "PNG")
    return file.getvalue()


def save(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def images(folder, *names, seed=""):
    for name in names:
        save(folder / name, picture(seed + name))
    return folder


def table(path, rows):
    """Rows, as dicts, in the format that the path's suffix names."""
    names = list(dict.fromkeys(name for row in rows for name in row))
    grid = [names, *([row.get(name) for name in names] for row in rows)]
    file, kind = io.BytesIO(), path.suffix[1:]
    if kind == "jsonl":
        return save(path, "".join(json.dumps(row) + "\n" for row in rows))
    if kind == "json":
        return save(path, json.dumps(rows, indent=1))
    if kind in ("csv", "tsv"):
        text = io.StringIO()
        csv.writer(text, delimiter="," if kind == "csv" else "\t").writerows(grid)
        return save(path, text.getvalue())
    if kind == "xlsx":
        return workbook(path, Sheet1=grid)
    pq.write_table(pa.table({name: [row.get(name) for row in rows] for name in names}), file)
    return save(path, file.getvalue())


def workbook(path, **sheets):
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for title, grid in sheets.items():
        sheet = book.create_sheet(title)
        for cells in grid:
            sheet.append(cells)
    book.save(file)
    return save(path, file.getvalue())


def archive(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as file:
        for name, content in members.items():
            file.writestr(name, content)
    return path


def captions(*labels, start=0):
    """A row for each label, with captions that do not resemble each other."""
    numbered = enumerate(labels, start)
    return [{"id": i, "text": f"word{i} other{i}", "label": label} for i, label in numbered]


def stored(store, *columns):
    """Each meme's value, or values, by id."""
    rows = [tuple(row.values()) for row in store.snapshot().memes(["id", *columns]).to_pylist()]
    return {row[0]: row[1] if len(columns) == 1 else row[1:] for row in rows}


def counts(result):
    return result.added, result.updated, result.unchanged, result.rejected
