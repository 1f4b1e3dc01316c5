"""The application: its routes, its page, and the guard around them."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from importlib.metadata import version

from fastapi import FastAPI, Request, Response
from fastapi.responses import FileResponse, RedirectResponse
from fastapi.staticfiles import StaticFiles
from starlette.types import ASGIApp

from ..featurestore import StoreLike
from ..heads.predicting.scoring import RunLike
from . import browsing, pictures, reviewing, scoring
from .answers import explain_errors
from .guard import PAGE, Access, Guard
from .limits import Limits
from .service import Service

_ABOUT = (
    "Scores memes and finds their neighbours. A body is a form, with the picture as a file, or "
    "JSON, with it as base64. If the server has a token, send `Authorization: Bearer TOKEN`."
)


def create_app(
    store: StoreLike = None,
    run: RunLike | None = None,
    *,
    host: str = "127.0.0.1",
    token: str | None = None,
    allowed_hosts: Sequence[str] = (),
    limits: Limits | None = None,
) -> ASGIApp:
    """What `serve` runs, for another ASGI server. `host` is the address that it will be bound to.

    The models are loaded by the time it returns.
    """
    access, limits = Access(host, token, allowed_hosts), limits or Limits()
    service = Service(store, run, limits)
    try:
        service.warm()
    except BaseException:
        service.close()
        raise

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        try:
            yield
        finally:
            service.close()

    app = FastAPI(
        title="hmfs",
        version=version("hmfs"),
        description=_ABOUT,
        lifespan=lifespan,
        # FastAPI's own reference pages load their scripts from other sites.
        docs_url=None,
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.state.service = service
    explain_errors(app)
    app.include_router(scoring.router)
    for routes in (browsing, pictures, reviewing):
        app.include_router(routes.router, prefix="/api", include_in_schema=False)
    app.mount("/page", StaticFiles(directory=PAGE))

    @app.api_route("/", methods=["GET", "HEAD"], include_in_schema=False)
    async def page() -> Response:
        return FileResponse(PAGE / "index.html") if service.has_store else RedirectResponse("docs")

    @app.get("/docs", include_in_schema=False)
    async def reference() -> Response:
        return FileResponse(PAGE / "reference.html")

    @app.post("/session", include_in_schema=False)
    async def session(request: Request) -> Response:
        return access.sign_in(request)

    if token:
        bearer = {"token": {"type": "http", "scheme": "bearer"}}
        app.openapi().setdefault("components", {})["securitySchemes"] = bearer
        app.openapi()["security"] = [{"token": []}]
    return Guard(app, access, limits)
