"""The bytes of an image, wherever it is. Safe to call from many threads."""

import os
import stat
from pathlib import Path

from .errors import BadImage
from .fingerprints import require_small
from .remote.addresses import is_address
from .remote.allowed import allowed_by_variable
from .remote.fetching import Remote

Located = Path | Remote
"""What `Store.locate` makes of an `image` cell."""


def locate(image: str | os.PathLike[str] | Remote) -> Located:
    """An image that is in no store. An address is as little trusted as one in a data file."""
    if isinstance(image, Remote):
        return Remote(image.address, image.allowed)  # It joins the job that is under way.
    return Remote(str(image), allowed_by_variable()) if is_address(image) else Path(image)


def named(image: str | os.PathLike[str]) -> Located:
    """An image that the user typed. If it is an address, that allows its host."""
    if is_address(image):
        return Remote(str(image), allowed_by_variable([str(image)]))
    return Path(image)


def read_image(image: str | os.PathLike[str] | Remote) -> bytes:
    """A regular file, or what is at an address, of at most `MAX_IMAGE_BYTES`. Raises `BadImage`."""
    if isinstance(image, Remote):
        return image.read()
    try:
        # Checked before opening, since opening a pipe waits for a writer.
        status = os.stat(image)  # noqa: PTH116
        if not stat.S_ISREG(status.st_mode):
            raise BadImage("not a regular file")
        require_small(status.st_size)
        with open(image, "rb") as file:  # noqa: PTH123
            return file.read(status.st_size)
    except FileNotFoundError:
        raise BadImage("no such file") from None
    except (OSError, ValueError) as error:
        raise BadImage(f"cannot read the file: {getattr(error, 'strerror', error)}") from None
