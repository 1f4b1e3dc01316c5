"""Which stored meme a row is about."""

from collections.abc import Iterator

from ..errors import HmfsError
from ..remote.addresses import is_address
from .paths import file_name, is_absolute, is_image, stem
from .records import Batch, Row
from .roster import Memes

Match = tuple[Row, int | None]
"""A row, and its meme's position, or None for a new meme."""


def match(memes: Memes, batch: Batch, prefix: str) -> list[Match]:
    """By id, else by path or file name. A row that can be neither matched nor added is rejected."""
    matches = list(_matches(memes, batch, prefix))
    if batch.images_missing and not any(at is not None and memes.image[at] for _, at in matches):
        example = next(row.reference for row in batch.rows if row.reference)
        fetch = f"Fetching failed: {batch.fetch_fault}. Or pass" if batch.fetch_fault else "Pass"
        raise HmfsError(
            f"none of the images that {batch.name} names was found, such as {example!r}. {fetch} "
            "their folder with --images DIR, or read only the captions with --map image="
        )
    kept = []
    for row, at in matches:
        if at is None and batch.images_missing:
            batch.reject(row, f"no meme and no file is named {row.reference or row.id!r}")
        elif at is None and not (row.picture or row.text):
            batch.reject(row, f"no image and no caption, and no stored meme is {row.id!r}")
        else:
            if batch.images_missing or (at is not None and _keeps_its_image(memes, at, row, batch)):
                row.picture = None
            kept.append((row, at))
    return kept


def _matches(memes: Memes, batch: Batch, prefix: str) -> Iterator[Match]:
    by_id = [memes.position.get(prefix + row.id) for row in batch.rows]
    claimed = set(by_id)
    for row, at in zip(batch.rows, by_id, strict=True):
        if at is None and memes.id:
            found = _candidates(memes, row, prefix)
            if row.id_is_content or (row.picture and row.picture.hash):
                found = [at for at in found if at not in claimed]
            if len(found) > 1:
                found = [at for at in found if row.text and memes.text[at] == row.text] or found
            if len(found) > 1:
                ids = " or ".join(repr(memes.id[at]) for at in found[:2])
                batch.reject(row, f"it could be {ids}; give its id or its whole path")
                continue
            at = next((at for at in found if at not in claimed), None)
            claimed.add(at)
        yield row, at


def _candidates(memes: Memes, row: Row, prefix: str) -> list[int]:
    """The memes that a row may be about, though their ids differ."""
    picture = row.picture if row.picture and row.picture.hash else None
    stands_alone = bool(row.has_own_id and (picture or row.text))

    def could_be(at: int) -> bool:
        same_image = picture and (picture.hash == memes.hash[at] or picture.path == memes.image[at])
        same_text = (row.text or "") == (memes.text[at] or "")
        if not memes.id[at].startswith(prefix) or (picture and memes.hash[at] and not same_image):
            return False
        if not same_image and is_address(row.reference) and is_address(memes.image[at]):
            return False  # Many an address ends in the same name.
        if row.id_is_content and memes.text[at] and not same_text:
            return False
        if not stands_alone or is_image(memes.id[at]):
            return True
        # Both have ids of their own, so they are one meme only if a spreadsheet dropped zeros.
        if memes.id[at].removeprefix(prefix).lstrip("0") != row.id or (row.text and not same_text):
            return False
        image = memes.image[at] or ""
        if row.reference and is_absolute(image):
            return file_name(row.reference) == file_name(image)
        return bool(same_image or not row.reference)

    if row.id_is_content and not (row.reference or picture):
        return list(filter(could_be, memes.having("text", row.text)))
    found = list(
        filter(could_be, memes.named(row.reference or row.id, loose_ids_only=stands_alone))
    )
    if found or not picture or row.has_own_id:
        return found
    # A caption that has waited for its image, as 1235 does for 01235.png.
    number = memes.position.get(prefix + stem(row.id))
    if number is not None and not memes.image[number] and could_be(number):
        return [number]
    # The same bytes under the same name in another folder: a file that was moved.
    copies = filter(could_be, memes.having("hash", picture.hash))
    name = file_name(row.id)
    return [at for at in copies if row.id_is_content or file_name(memes.id[at]) == name]


def _keeps_its_image(memes: Memes, at: int, row: Row, batch: Batch) -> bool:
    """A stored image gives way neither to a guess nor to its own name in the wrong folder."""
    if not (row.picture and memes.image[at]) or (row.picture.hash and not batch.images_guessed):
        return False
    same_name = stem(row.picture.path) == stem(memes.image[at])
    if row.picture.hash is None:
        return bool(memes.hash[at]) and (same_name or not is_absolute(memes.image[at]))
    return not same_name and row.picture.hash != memes.hash[at]
