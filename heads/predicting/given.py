"""The new memes that `predict` is given, checked against what the run reads."""

import os
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ...featurestore import HmfsError, unknown
from ...featurestore.images import named
from ...featurestore.progress import log
from ...featurestore.reading.cells import BadCell, to_text
from ...featurestore.reading.paths import is_image
from ...featurestore.remote.addresses import is_address, without_secrets
from ...featurestore.remote.bucket import BucketPath, in_bucket
from ..saved.run import Run

if TYPE_CHECKING:
    from ...encoders import NewMeme

FileName = str | os.PathLike[str]
Texts = str | Sequence[str]


def given_memes(
    run: Run, images: Sequence[FileName], text: Texts | None, columns: Mapping[str, Texts]
) -> tuple[list[str], list["NewMeme"]]:
    """Their ids, and the memes."""
    from ...encoders import NewMeme

    files, texts = [file for image in images for file in _image_files(image)], _listed(text)
    others = {name: _listed(values) for name, values in columns.items()}
    _check_inputs(run, bool(files), bool(texts), list(others))
    count = len(files) or len(texts) or max(map(len, others.values()))

    def for_each(values: list[str], option: str) -> list[str]:
        if len(values) > 1 and len(values) != count:
            each, what = "image" if files else "meme", "captions" if values is texts else "values"
            raise HmfsError(
                f"the numbers of {each}s ({count:,}) and {what} ({len(values):,}) differ. "
                f"Give one {option} for each {each}, in order."
            )
        try:
            read = [to_text(value) or "" for value in values or [""]]  # As `ingest` would.
        except BadCell as error:
            raise HmfsError(f"{error}. Give another {option}.") from None
        return read if len(read) > 1 else read * count

    texts = for_each(texts, "--text")
    others = {name: for_each(values, f"--column {name}=TEXT") for name, values in others.items()}
    paths = [named(file) for file in files] or [None] * count
    memes = [
        NewMeme(path, texts[place], {name: values[place] for name, values in others.items()})
        for place, path in enumerate(paths)
    ]
    # A file's name need not be UTF-8, but an id must be.
    ids = [os.fsencode(without_secrets(file)).decode(errors="backslashreplace") for file in files]
    return ids or [f"text-{n + 1}" for n in range(count)], memes


def _listed(texts: Texts | None) -> list[str]:
    return [texts] if isinstance(texts, str) else list(texts or ())


def _check_inputs(run: Run, images: bool, texts: bool, columns: list[str]) -> None:
    for feature in run.features:
        if not feature.reads:
            raise HmfsError(
                f"{run.name!r} reads your own vectors, {feature.name!r}, which hmfs cannot compute "
                "for a new meme. Ingest the meme with its vectors, then use --where."
            )
    wanted = [name.lower() for name in run.text_columns]
    if strangers := [name for name in columns if name.lower() not in wanted]:
        step = f"{run.name!r} reads no such column. Leave it out."
        raise unknown("column", strangers[0], wanted, step)
    if lacking := [n for n in run.text_columns if n.lower() not in map(str.lower, columns)]:
        option = shlex.quote(f"{lacking[0]}=TEXT")
        raise HmfsError(f"{run.name!r} reads the column {lacking[0]!r}. Add: --column {option}")
    # A text feature with a fallback finds the caption in the image when none is given.
    readers = [f.fallback if f.fallback and images and not texts else f for f in run.features]
    reads = {name for feature in readers for name in feature.reads}
    if not texts and "text" in reads and "image" not in reads:
        only = "" if wanted else " only"
        raise HmfsError(f"{run.name!r} reads captions{only}. Give one with --text.")
    if not images and "image" in reads:
        raise HmfsError(f"{run.name!r} reads images. Give one: hmfs predict RUN IMAGE --text ...")
    if not texts and "text" in reads:
        log.warning(f"{run.name!r} reads captions too, and took them as empty. Give --text.")


def _image_files(image: FileName) -> list[str]:
    """The file as it was typed, or the images in a folder."""
    if is_address(image):
        is_prefix = in_bucket(image) and not is_image(str(image))
        found = BucketPath.parse(str(image)).objects() if is_prefix else ()
        return [str(each.path) for each in found if is_image(each.path.name)] or [str(image)]
    path = Path(image)
    if not os.path.exists(image):  # noqa: PTH110  (To Path, "" is the current folder.)
        raise HmfsError(
            f"there is no file '{image}'. Check the path. A caption goes after --text, and a "
            "stored meme is chosen with --where \"id = '...'\"."
        )
    if not path.is_dir():
        return [os.fspath(image)]
    inside = (file for file in path.rglob("[!.]*") if is_image(file.name) and file.is_file())
    if found := sorted(map(str, inside)):
        return found
    raise HmfsError(f"the folder '{image}' has no images. Name a folder that has, or a file.")
