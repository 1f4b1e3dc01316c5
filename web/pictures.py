"""The store's pictures, by meme. They are drawn again as JPEG, so no file's own bytes leave."""

import io
from typing import Literal

from fastapi import APIRouter, Request, Response
from PIL import Image, ImageFilter
from starlette.exceptions import HTTPException

from ..encoders.images import decode
from ..featurestore import Store
from ..featurestore.columns import IMAGE_HASH
from ..featurestore.errors import BadImage
from ..featurestore.fingerprints import digest
from .service import Served, Service

_SIDES = {"blurred": 16, "small": 480, "large": 1400}

router = APIRouter()


@router.get("/picture")
async def picture(
    request: Request,
    service: Served,
    id: str,
    size: Literal["blurred", "small", "large"] = "small",
    v: str = "",
) -> Response:
    """`v` is a card's `picture`. The many that follow one page share a look at the store."""
    with service.drawing.place():
        data = await service.drawing.run(_picture, service, id, size, bool(v), asker=request)
    return Response(data, 200, {"Cache-Control": "private, max-age=600"} if v else {}, "image/jpeg")


def _picture(service: Service, id: str, size: str, on_a_card: bool) -> bytes:
    view = service.live.view(seconds_old=1 if on_a_card else 0)
    [meme] = view.snapshot.take(["image", IMAGE_HASH], view.commit.row_of(id)).to_pylist()
    cell, known = meme.values()
    if cell is None or known is None:
        raise HTTPException(404, f"meme {id!r} has no picture that could be read.")

    def draw() -> bytes:
        return _drawn(service.live.store, cell, known, size)

    return draw() if size == "large" else service.pictures.get((known, size), draw)


def _drawn(store: Store, cell: str, known: str, size: str) -> bytes:
    side = _SIDES[size]
    try:
        data = store.read_image(cell)
        # Or a file that was swapped, or linked to another, would be served under the meme's name.
        if digest(data) != known:
            raise BadImage("the file has changed since it was ingested")
        image = decode(data, side)
    except BadImage as error:
        raise HTTPException(404, f"the picture cannot be shown: {error}.") from None
    image.thumbnail((side, side), Image.Resampling.BICUBIC)
    if size == "blurred":
        image = image.filter(ImageFilter.GaussianBlur(1))
    image.info.clear()  # Or the file's comment would go with it.
    image.save(drawn := io.BytesIO(), "JPEG", quality=85)
    return drawn.getvalue()
