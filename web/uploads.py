"""A request that may hold a picture, as a form or as JSON. It can never name a file or a URL."""

import base64
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from fastapi import Request
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic_core import from_json
from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from ..featurestore.reading.limits import MAX_CAPTION, MAX_NAME
from .limits import Limits

_FORMS = ("multipart/form-data", "application/x-www-form-urlencoded")
_DATA_URL = re.compile(r"data:[\w/+.-]*;base64,")


class Asking(BaseModel):
    """The fields that `/predict` and `/similar` share."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    image: str | None = Field(None, description="A picture: a form's file or, in JSON, base64.")
    text: str | None = Field(None, max_length=MAX_CAPTION, description="A caption or a phrase.")
    id: str | None = Field(None, max_length=MAX_NAME, description="A stored meme, instead.")


@dataclass(frozen=True)
class Upload:
    name: str
    data: bytes


def documented(fields: type[Asking]) -> dict[str, Any]:
    """OpenAPI for a route that calls `read_request`, since FastAPI takes one kind of body."""
    schema = fields.model_json_schema()
    picture = {"type": "string", "format": "binary", "description": "The picture's file."}
    form = schema | {"properties": schema["properties"] | {"image": picture}}
    content = {_FORMS[0]: {"schema": form}, "application/json": {"schema": schema}}
    return {"requestBody": {"required": True, "content": content}}


async def read_request[A: Asking](
    request: Request, fields: type[A], limits: Limits
) -> tuple[A, Upload | None]:
    try:
        given, upload = await _read_body(request)
        asked = fields.model_validate({**request.query_params, **given})
    except ValidationError as error:
        raise RequestValidationError(error.errors()) from None
    except ClientDisconnect:
        raise HTTPException(400, "the upload was cut short. Send it again.") from None
    if asked.image is not None:
        upload, asked.image = Upload("image", _decoded(asked.image)), None
    if upload and len(upload.data) > limits.upload_bytes:
        raise HTTPException(413, limits.too_large)
    return asked, upload


async def _read_body(request: Request) -> tuple[dict[str, Any], Upload | None]:
    kind = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    if kind == "application/json":
        try:
            given = from_json(await request.body())
        except ValueError as error:
            raise HTTPException(400, f"the body is not JSON ({error}). Correct it.") from None
        if not isinstance(given, dict):
            raise HTTPException(422, "the body is not a JSON object. Send one meme a request.")
        return given, None
    if kind not in _FORMS:
        raise HTTPException(415, f"the body is not JSON or a form. Send it as {_FORMS[0]}.")
    async with request.form(max_files=1, max_fields=20) as form:
        if any(name.startswith("{") for name in form):
            raise HTTPException(415, "JSON was sent as a form. Set Content-Type: application/json")
        # A browser sends the fields that were left empty too.
        given = {name: value for name, value in form.items() if value != ""}
        if not isinstance(file := given.get("image"), UploadFile):
            return given, None
        del given["image"]
        data = await file.read()
        return given, Upload(file.filename or "image", data) if data or file.filename else None


def _decoded(image: str) -> bytes:
    try:
        return base64.b64decode("".join(_DATA_URL.sub("", image, 1).split()), validate=True)
    except ValueError:
        raise HTTPException(
            422,
            "image is neither a file nor base64, and paths and URLs are never read. "
            "Send the picture itself, as in: curl -F image=@meme.jpg",
        ) from None


@contextmanager
def as_file(upload: Upload | None) -> Iterator[Path | None]:
    """Encoders read files. This one lasts for the request, and only this user can read it."""
    if upload is None:
        yield None
        return
    with TemporaryDirectory(prefix="hmfs-") as folder:
        (file := Path(folder, "image")).write_bytes(upload.data)
        yield file
