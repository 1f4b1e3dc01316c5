"""From the paths that the user named to batches of rows, with their images found and hashed."""

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from zipfile import ZipFile

from ..columns import IMAGE_HASH, STAMP
from ..errors import HmfsError, unknown
from ..files import Place
from ..fingerprints import Fingerprint
from ..intake import Intake
from ..progress import Progress, log
from ..remote.addresses import Allowed, is_address, without_secrets
from ..remote.bucket import BucketPath, in_bucket
from ..scheme import Scheme
from ..splits import SPLITS, split_folder, split_named
from .buckets import Bucket
from .folders import image_batch
from .limits import ZIP_ERRORS
from .links import Links
from .options import Options
from .paths import is_image
from .pictures import find_images, places_for
from .records import Batch, NoRows, NotMemes, Sheet
from .roles import find_roles, fold
from .rows import name_embedded, to_batch
from .tables import TABLE_SUFFIXES, read_table
from .trees import Archive, Folder, Tree
from .vectors import attach_by_order, read_arrays

_ARRAYS = (".npy", ".npz")
# These list ids and labels too, and would replace the true ones.
_MODEL_OUTPUT = re.compile(r"submission|prediction|(?<![a-z])preds?(?![a-z])", re.IGNORECASE)
_SCORES = {"score", "proba", "probability", "prediction"}
_SHARD = re.compile(r"-\d+-of-\d+.*")


@dataclass
class _Table:
    sheet: Sheet
    tree: Tree
    path: PurePosixPath  # In the tree.
    named: bool  # By the user, as opposed to found in a folder.


def existing(path: str | os.PathLike[str]) -> Place:
    """What the user named, on this machine or in a bucket."""
    if is_address(path) and not in_bucket(path):
        raise HmfsError(
            f"{without_secrets(str(path))} is on the web, where only the images that a table names "
            "are read. Download it, or list such images in a table."
        )
    found = BucketPath.parse(str(path)) if in_bucket(path) else Path(path).expanduser()
    if not (found.is_dir() or found.is_file()):
        raise HmfsError(f"there is no file or folder {found}. Check the path.")
    return found


class Sources:
    def __init__(self, job: Intake, options: Options, allowed: Allowed, progress: Progress) -> None:
        self._snapshot = snapshot = job.store.snapshot()
        self._options, self._allowed, self._scratch = options, allowed, job.store.scratch
        self._unpack, self._progress = job.unpack, progress
        self._earlier: dict[str, str] = snapshot.meta.get("columns") or {}
        mapped = options.recalling(self._earlier).mapping.values()
        self._mapped = {fold(name) for names in mapped for name in (names, *names.split(","))}
        self._open = ExitStack()

    def read(self, paths: Sequence[Place], images: Place | None) -> list[Batch]:
        try:
            with self._open:
                folder = self._tree(images) if images else None
                found = list(self._find(paths))
                self._require_mapped([item.sheet for item in found if isinstance(item, _Table)])
                batches = [self._batch(x, folder) if isinstance(x, _Table) else x for x in found]
        except ZIP_ERRORS as error:
            names = [str(p) for p in (*paths, images) if p and p.suffix.lower() == ".zip"]
            raise HmfsError(
                f"cannot read {' or '.join(names) or paths[0]}: {error}. Copy or download it again."
            ) from None
        name_embedded(batches)
        return batches

    @cached_property
    def _known(self) -> dict[str, Fingerprint]:
        columns = self._snapshot.memes(["image", IMAGE_HASH, STAMP]).drop_null().to_pydict()
        images, hashes, stamps = columns.values()
        return dict(zip(images, map(Fingerprint, hashes, stamps), strict=True))

    @cached_property
    def _links(self) -> Links:
        return Links(self._allowed, self._known, self._unpack, self._progress)

    def _tree(self, path: Place) -> Tree:
        if path.is_dir():
            return self._folder(path)
        if path.is_file() and path.suffix.lower() == ".zip":
            folder = self._folder(path.parent)
            archive = ZipFile(self._open.enter_context(folder.open(path.name)))
            return Archive(path, archive, folder.size(path.name), self._unpack, self._progress)
        raise HmfsError(f"{path} is not a folder or a zip. Give the folder that holds the images.")

    def _folder(self, path: Place) -> Folder | Bucket:
        if isinstance(path, Path):
            return Folder(path, self._known, self._progress)
        return Bucket(path, self._links, self._scratch)

    def _arrays(self, path: Place) -> Sheet:
        if isinstance(path, Path):
            return read_arrays(path)
        self._scratch.mkdir(parents=True, exist_ok=True)
        folder = self._open.enter_context(TemporaryDirectory(dir=self._scratch))
        with (copy := Path(folder, path.name)).open("wb") as file:
            path.download(file)
        return replace(read_arrays(copy), name=str(path))

    def _find(self, paths: Sequence[Place]) -> Iterator[_Table | Batch]:
        tables: list[_Table] = []
        unnumbered: list[tuple[Sheet, str | None, int]] = []
        images: dict[Place, list[str]] = defaultdict(list)  # By the root that they lie under.
        for path in paths:
            suffix = path.suffix.lower()
            found: Sequence[_Table | Batch] = []
            if path.is_dir() or suffix == ".zip":
                found = self._in_tree(self._tree(path))
            elif is_image(path.name):
                if isinstance(path, Path):
                    whole = Path(os.path.normpath(path.absolute()))
                    images[Path(whole.anchor)].append(whole.relative_to(whole.anchor).as_posix())
                else:
                    images[BucketPath(path.bucket)].append(path.key)
            elif suffix in _ARRAYS:
                if "id" in (arrays := self._arrays(path)).columns:
                    found = [to_batch(arrays, "", self._options.unmapped(), ())]
                else:
                    unnumbered.append((arrays, split_named(path.stem), len(tables)))
            elif suffix in (*TABLE_SUFFIXES, ".txt"):
                found = self._tables(self._folder(path.parent), path.name, named=True)
            else:
                kinds = ", ".join((*TABLE_SUFFIXES, *_ARRAYS, ".zip"))
                raise HmfsError(f"cannot read {path}. Give a folder, an image, or one of: {kinds}")
            tables += (item for item in found if isinstance(item, _Table))
            yield from found
        for arrays, split, before in unnumbered:
            namesakes = [t for t in tables if split and split_named(t.path.stem) == split]
            these = namesakes or tables[:before] or tables
            attach_by_order(arrays, [t.sheet for t in these], all(t.named for t in these))
        for root, names in images.items():
            top = posixpath.commonpath([posixpath.dirname(name) for name in names])
            names = [name.removeprefix(f"{top}/") for name in names]
            yield self._images(self._folder(root / top if top else root), names)

    def _in_tree(self, tree: Tree) -> Sequence[_Table | Batch]:
        """The tables that lie nearest the top, or else the images."""
        if tables := self._tables_among(tree, tree.top_files()):
            return tables
        names = tree.files()
        deeper = (name for name in names if "/" in name and not is_image(name))
        for _, level in groupby(sorted(deeper, key=_depth), _depth):
            if tables := self._tables_among(tree, list(level)):
                return tables
        if images := list(filter(is_image, names)):
            return [self._images(tree, images)]
        raise HmfsError(f"{tree.shown} holds no table of memes and no image. Check the path.")

    def _images(self, tree: Tree, names: list[str]) -> Batch:
        batch = image_batch(tree, names, self._options, Scheme.of(self._snapshot))
        batch.split, batch.split_is_chosen = self._options.split, bool(self._options.split)
        return batch

    def _tables_among(self, tree: Tree, names: list[str]) -> list[_Table]:
        tables, skipped = [], []
        names = [name for name in names if name.lower().endswith((*TABLE_SUFFIXES, *_ARRAYS))]
        for name in sorted(names, key=lambda name: (*SPLITS, None).index(split_named(name))):
            stem, suffix = PurePosixPath(name).stem, PurePosixPath(name).suffix.lower()
            if suffix in _ARRAYS or _MODEL_OUTPUT.search(stem):
                skipped.append(name)
                continue
            try:
                tables += self._tables(tree, name, named=False)
            except NotMemes as error:
                # A split that cannot be read must not go missing.
                is_split = split_folder(stem) if suffix == ".json" else split_named(stem)
                if is_split and not isinstance(error, NoRows):
                    raise
                if suffix == ".json":
                    skipped.append(name)
                else:
                    log.warning("skipped a file: %s", error)
        if skipped:
            more = f" and {len(skipped) - 3:,} more" if skipped[3:] else ""
            log.info("Skipped %s%s: read only if named.", ", ".join(skipped[:3]), more)
        return tables

    def _tables(self, tree: Tree, name: str, named: bool) -> list[_Table]:
        sheets = read_table(tree, name, self._mapped, self._unpack, self._progress)
        tables, complaints = [], []
        for sheet in sheets:
            mapping = self._options.recalling(self._earlier, sheet.columns).mapping
            roles = find_roles(sheet, mapping, self._snapshot.columns).columns.keys()
            if not (named or roles & {"image", "text"}) and _SCORES & set(map(fold, sheet.columns)):
                raise NotMemes(f"{sheet.name} looks like a model's scores. To ingest it, name it.")
            # Stray JSON often has ids, of categories or of users.
            stray = not named and name.lower().endswith(".json")
            if roles & ({"image", "text"} if stray else {"id", "image", "text"}) and sheet.lines:
                tables.append(_Table(sheet, tree, PurePosixPath(name), named))
            elif sheet.lines:
                complaints.append(_complaint(sheet))
        if not any(sheet.lines for sheet in sheets):
            raise NoRows(f"{tree.shown / name} has no rows. Check that it was saved whole.")
        if not tables:
            raise NotMemes(complaints[0])
        for complaint in complaints:
            log.warning("skipped a worksheet: %s", complaint)
        return tables

    def _require_mapped(self, sheets: list[Sheet]) -> None:
        names = list(dict.fromkeys(name for sheet in sheets for name in sheet.columns))
        known = {*map(fold, names), "", *(() if sheets else ("folder",))}
        for role, columns in self._options.mapping.items():
            for column in columns.split(",") if role == "votes" else [columns]:
                if fold(column) not in known:
                    raise unknown("column", column, names or ["folder"])

    def _batch(self, table: _Table, images: Tree | None) -> Batch:
        sheet, tree, path = table.sheet, table.tree, table.path
        folder = "/".join(path.parts[:-1])
        options = self._options.recalling(self._earlier, sheet.columns)
        batch = to_batch(sheet, folder, options, self._snapshot.columns)
        sheet.columns.clear()

        stem = sheet.title if split_folder(sheet.title) else _SHARD.sub("", path.stem)
        # A lone table's folder is not asked: many people keep their work under ~/dev.
        folders = [*reversed(path.parts[:-1]), *([tree.shown.name] if stem == "metadata" else [])]
        by_name = split_named(stem) or next(filter(None, map(split_folder, folders)), None)
        batch.stem, batch.split = stem, self._options.split or by_name
        batch.split_is_chosen = bool(self._options.split)
        if batch.split_is_chosen:
            for row in batch.rows:
                row.split = None

        if self._options.mapping.get("image") != "":
            places = places_for(images, "", stem) if images else places_for(tree, folder, stem)
            # The folder of a table that was named alone could be a whole home directory.
            searchable = [place for place in places if place[1] or images or not table.named]
            find_images(batch, places, searchable, self._links)
        return batch


def _complaint(sheet: Sheet) -> str:
    if len(sheet.problems) == len(sheet.lines) and not sheet.columns:
        return f"no row of {sheet.name} can be read. Line {sheet.lines[0]}: {sheet.problems[0]}."
    return (
        f"{sheet.name} has no id, image or caption among its columns: "
        f"{', '.join(sheet.columns)[:200]}. Say which is which, as in: --map text=COLUMN"
    )


def _depth(name: str) -> int:
    return name.count("/")
