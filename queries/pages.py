"""What every report shares: its style, its pictures, and being written whole or not at all."""

from __future__ import annotations

import io
import os
from base64 import b64encode
from collections.abc import Callable
from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING, Any

from ..featurestore import HmfsError, Store
from ..featurestore.errors import BadImage
from .output import check_destination, writing

if TYPE_CHECKING:
    from jinja2 import Template
    from PIL import Image

PICTURE_PIXELS = 420


def check_report(path: str | os.PathLike[str]) -> None:
    if check_destination(path).suffix.lower() not in (".html", ".htm"):
        raise HmfsError(f"the report is a web page, but its name is '{path}'. End it in .html.")


def template(package: str | None, name: str) -> Template:
    from jinja2 import Environment, StrictUndefined

    pages = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    return pages.from_string((files(package or "") / name).read_text("utf-8"))


def write_page(
    package: str | None, path: str | os.PathLike[str], form: str, /, **values: Any
) -> None:
    """Fills in a package's template, which opens by calling `head`."""
    head = vars(template(__package__, "head.html").module)["head"]
    page = template(package, form).render(head=head, **values)
    with writing(path) as draft:
        draft.write_text(page, "utf-8", errors="replace")


def pictures_of(store: Store) -> Callable[[str], str | None]:
    """From an `image` cell to a small copy for a page, or None if it cannot be read."""
    from ..encoders.images import decode

    @cache
    def picture(image: str) -> str | None:
        try:
            small = decode(store.read_image(image), PICTURE_PIXELS)
        except BadImage:
            return None
        small.thumbnail((PICTURE_PIXELS, PICTURE_PIXELS))
        return inline_jpeg(small)

    return picture


def inline_jpeg(picture: Image.Image) -> str:
    picture.info.clear()  # Or the file's comment would travel with the page.
    picture.save(data := io.BytesIO(), "JPEG", quality=75)
    return "data:image/jpeg;base64," + b64encode(data.getvalue()).decode()
