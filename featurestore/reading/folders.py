"""Images that come with no table. Their folders may say their split and their class."""

import re
import unicodedata

from ..progress import log
from ..scheme import Scheme, is_plainly_binary, key
from ..splits import split_folder
from .options import Options
from .pictures import IMAGE_FOLDERS, find_by_path, mark_missing
from .records import Batch, Rejection, Row
from .trees import Tree

_NOT_CLASSES = {*IMAGE_FOLDERS, "imgs", "unlabeled", "unlabelled", "unsorted"}
_DATE = re.compile(r"(19|20)\d\d([-_.]?\d\d){0,2}")


def image_batch(tree: Tree, names: list[str], options: Options, stored: Scheme) -> Batch:
    batch = Batch(str(tree.shown), [], [], {"image": "file"}, {}, {})
    classes, loose = _classes(names)
    labelled = _are_classes(set(filter(None, classes)), loose, options, stored)
    if labelled:
        batch.columns["label"] = "folder"
        batch.label_form = "class" if "class" in options.mapping else "label"
    elif any(classes) and options.label_column is None:
        log.info(
            "The folders in %s are not read as classes. For that: --map label=folder", tree.shown
        )

    for position, name in enumerate(names):
        if (shown := name.encode(errors="replace").decode()) != name:
            reason = f"the name {shown!r} is not UTF-8"
            batch.rejections.append(Rejection(batch.name, position + 1, reason))
            continue
        folders = [*reversed(name.split("/")[:-1]), tree.shown.name]
        split = next(filter(None, map(split_folder, folders)), None)
        label = classes[position] if labelled else None
        meme = unicodedata.normalize("NFC", name)
        split = None if options.split else split
        batch.rows.append(Row(position, position + 1, meme, None, label, split, name, None, False))
    find_by_path(batch.rows, [(tree, "")])
    mark_missing(batch.rows, (tree, ""))
    return batch


def _classes(names: list[str]) -> tuple[list[str | None], bool]:
    """Each image's first folder that could be a class, and whether some lie beside those."""
    paths = {
        path: [
            folder
            for folder in path.split("/")
            if folder and folder.lower() not in _NOT_CLASSES and not split_folder(folder)
        ]
        for path in {name.rpartition("/")[0] for name in names}
    }
    # A zip often wraps everything in one folder.
    while len({tuple(p[:1]) for p in paths.values()}) == 1 and any(p[1:] for p in paths.values()):
        paths = {path: folders[1:] for path, folders in paths.items()}
    first = {path: unicodedata.normalize("NFC", p[0]) if p else None for path, p in paths.items()}
    return [first[name.rpartition("/")[0]] for name in names], "" in paths


def _are_classes(names: set[str], loose: bool, options: Options, stored: Scheme) -> bool:
    if options.label_column is not None:
        return bool(options.label_column and names)
    keys = set(map(key, names))
    if (options.positive and keys) or keys & stored.values.keys():
        return True
    if len(keys) > 1 and is_plainly_binary(keys):
        return True
    dated = all(map(_DATE.fullmatch, names))
    return len(keys) > 1 and not (loose or dated or stored.kind)
