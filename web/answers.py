"""Results and errors as JSON. Every error is `{"detail": "the fact. The next step"}`."""

from collections.abc import Sequence
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic_core import to_json
from starlette.exceptions import HTTPException

from ..featurestore.errors import HmfsError, Unreachable, message_for

_LONGEST_MESSAGE = 2_000  # Messages quote what was sent.


class Answer(JSONResponse):
    """Takes dataclasses too. JSON has no NaN, so that becomes null."""

    def render(self, content: Any) -> bytes:
        return to_json(content, inf_nan_mode="null", fallback=str)


def refusal(status: int, message: str, headers: Any = None) -> Answer:
    text = message[:_LONGEST_MESSAGE].encode(errors="replace").decode()
    return Answer({"detail": text}, status, headers)


def explain_errors(app: FastAPI) -> None:
    @app.exception_handler(HTTPException)
    async def refused(request: Request, error: HTTPException) -> Answer:
        return refusal(error.status_code, error.detail, error.headers)

    @app.exception_handler(RequestValidationError)
    async def malformed(request: Request, error: RequestValidationError) -> Answer:
        return refusal(422, f"{_faults(error.errors())}. The fields are listed at /docs.")

    @app.exception_handler(HmfsError)
    async def bad_input(request: Request, error: HmfsError) -> Answer:
        return refusal(503 if isinstance(error, Unreachable) else 400, str(error))

    @app.exception_handler(OSError)  # Named too, or its traceback would be logged as a bug's is.
    @app.exception_handler(Exception)
    async def failed(request: Request, error: Exception) -> Answer:
        return refusal(
            500, message_for(error) or "hmfs has a bug. The server's log has the details."
        )


def _faults(errors: Sequence[Any]) -> str:
    named = ((error["loc"][-1] if error["loc"] else "the request", error) for error in errors[:5])
    return "; ".join(
        f"there is no field {name!r}"
        if error["type"] == "extra_forbidden"
        else f"{name}: {error['msg']}"
        for name, error in named
    )
