"""Finding the image files that a table names."""

from collections import Counter
from collections.abc import Sequence
from posixpath import join

from .paths import PathIndex, is_image
from .records import Picture, Row
from .trees import Tree

Place = tuple[Tree, str]

IMAGE_FOLDERS = ("img", "images")


def places_for(tree: Tree, folder: str, stem: str) -> list[Place]:
    """Where the images of a table in `folder` may be, in order."""
    inside = ("", *IMAGE_FOLDERS, stem, f"{stem}_images")
    parts = folder.split("/")
    tops = ["/".join(parts[:depth]) for depth in range(len(parts), -1, -1)]
    folders = dict.fromkeys(join(top, name).rstrip("/") for top in tops for name in inside)
    return [(tree, name) for name in folders if tree.has_folder(name)]


def find_by_path(rows: Sequence[Row], places: Sequence[Place]) -> None:
    """Gives each row the first file that its reference means in one of the places."""
    for tree, folder in places:
        rows = [row for row in rows if row.picture is None]
        _attach(rows, [join(folder, row.reference or "") for row in rows], tree)


def find_by_name(rows: Sequence[Row], places: Sequence[Place]) -> None:
    """For paths from another machine, and names without an extension. It never picks among two."""
    for tree, folder in places:
        wanted = [(row, row.reference or row.id) for row in rows if not row.picture]
        if not wanted or not (names := list(filter(is_image, tree.files(folder)))):
            continue
        index: PathIndex[str] = PathIndex()
        for name in names:
            index.add(name.removeprefix(f"{folder}/"), name)
        found = {name: index.find(name) for _, name in wanted}
        claims = Counter(files[0] for files in found.values() if len(files) == 1)
        sure = [
            (row, found[name][0])
            for row, name in wanted
            if len(found[name]) == 1 and claims[found[name][0]] == 1
        ]
        _attach([row for row, _ in sure], [name for _, name in sure], tree)


def mark_missing(rows: Sequence[Row], place: Place) -> None:
    """A row whose image is nowhere keeps the path that it should have."""
    tree, folder = place
    for row in rows:
        if row.picture is None and row.reference:
            row.picture = Picture(tree.path(join(folder, row.reference)))


def _attach(rows: Sequence[Row], names: list[str], tree: Tree) -> None:
    if distinct := list(dict.fromkeys(names)):
        pictures = dict(zip(distinct, tree.pictures(distinct), strict=True))
        for row, name in zip(rows, names, strict=True):
            row.picture = pictures[name]
