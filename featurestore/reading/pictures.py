"""Finding the image files that a table names."""

from collections import Counter
from collections.abc import Sequence
from posixpath import join

from ..remote.addresses import is_address
from .buckets import Bucket
from .links import Links
from .paths import PathIndex, is_image
from .records import Batch, Picture, Row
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


def find_images(batch: Batch, places: list[Place], searchable: list[Place], links: Links) -> None:
    if "image" in batch.columns:
        rows = [row for row in batch.rows if row.reference and not row.picture]
        linked = [row for row in rows if is_address(row.reference)]
        paths = [row for row in rows if not is_address(row.reference)] if linked else rows
        find_by_path(paths, places)
        if not any(row.picture for row in paths):
            find_by_name(paths, searchable)
        if linked:
            _find_copies(linked, [p for p in searchable if not isinstance(p[0], Bucket)])
            links.attach([row for row in linked if not row.picture], batch)
        batch.images_missing = bool(rows) and not any(row.picture for row in batch.rows)
        mark_missing(rows, places[0])
    elif "id" in batch.columns:
        batch.images_guessed = True
        _find_for_most(batch.rows, searchable, by_id=True)


def _find_copies(rows: Sequence[Row], places: Sequence[Place]) -> None:
    """A data set often comes with its images downloaded, under their own names or their ids."""
    if not _find_for_most(rows, places, by_id=False):
        _find_for_most([row for row in rows if row.has_own_id], places, by_id=True)


def _find_for_most(rows: Sequence[Row], places: Sequence[Place], by_id: bool) -> bool:
    """Finds none if it finds only a few, which happen to have such names."""
    find_by_name(rows, places, by_id)
    if 2 * sum(row.picture is not None for row in rows) >= len(rows):
        return True
    for row in rows:
        row.picture = None
    return False


def find_by_path(rows: Sequence[Row], places: Sequence[Place]) -> None:
    """Gives each row the first file that its reference means in one of the places."""
    for tree, folder in places:
        rows = [row for row in rows if row.picture is None]
        _attach(rows, [join(folder, row.reference or "") for row in rows], tree)


def find_by_name(rows: Sequence[Row], places: Sequence[Place], by_id: bool = False) -> None:
    """For paths from another machine, and names without an extension. It never picks among two."""
    for tree, folder in places:
        wanted = [
            (row, row.id if by_id else row.reference or row.id) for row in rows if not row.picture
        ]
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
            path = row.reference
            row.picture = Picture(path if is_address(path) else tree.path(join(folder, path)))


def _attach(rows: Sequence[Row], names: list[str], tree: Tree) -> None:
    if distinct := list(dict.fromkeys(names)):
        pictures = dict(zip(distinct, tree.pictures(distinct), strict=True))
        for row, name in zip(rows, names, strict=True):
            row.picture = pictures[name]
