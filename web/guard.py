"""What every request passes first: Host, Origin, the token, and the size of its body."""

import asyncio
import hashlib
import hmac
import re
import secrets
import socket
from collections.abc import Sequence
from ipaddress import IPv4Address, IPv6Address, ip_address
from pathlib import Path

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ..featurestore import HmfsError
from .answers import Answer, refusal
from .limits import SMALL_BODY, UPLOAD_SECONDS, Limits

MIN_TOKEN = 16
PAGE = Path(__file__).with_name("page")
LINKABLE = ("/", "/docs")
UPLOADS = ("/predict", "/similar", "/api/search")

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'"
)
_HEADERS = {
    b"content-security-policy": _POLICY.encode(),
    b"cross-origin-opener-policy": b"same-origin",
    b"cross-origin-resource-policy": b"same-origin",
    b"referrer-policy": b"same-origin",
    b"x-content-type-options": b"nosniff",
    b"cache-control": b"no-store",
}
_HOST = re.compile(r"(?:\[([\da-f:.]+)]|([\w.-]+))(?::\d+)?")


def _address(name: str) -> IPv4Address | IPv6Address | None:
    try:
        return ip_address(name)
    except ValueError:
        return None


def is_loopback(host: str) -> bool:
    address = _address(host)
    return address.is_loopback if address else host.lower() == "localhost"


def _host_name(header: str) -> str:
    found = _HOST.fullmatch(header.lower())
    return (found[1] or found[2]) if found else ""


def _same(given: str, secret: str) -> bool:
    """Takes as long whatever the two have in common, their lengths included."""
    one, other = (hashlib.sha256(text.encode()).digest() for text in (given, secret))
    return hmac.compare_digest(one, other)


class Access:
    """Who may use the server: this machine alone, or whoever has the token."""

    def __init__(self, host: str, token: str | None, allowed_hosts: Sequence[str]) -> None:
        make = "Set one: export HMFS_TOKEN=$(openssl rand -hex 16)"
        if token is None and (allowed_hosts or not is_loopback(host)):
            option = "--allow-host" if is_loopback(host) else f"--host {host}"
            raise HmfsError(f"{option} lets other machines in, which needs a token. {make}")
        if token is not None and not re.fullmatch(f"[!-~]{{{MIN_TOKEN},}}", token):
            raise HmfsError(
                f"a token needs {MIN_TOKEN} or more ASCII characters, and no spaces. {make}"
            )
        if wrong := [name for name in allowed_hosts if not _host_name(name)]:
            raise HmfsError(f"{wrong[0]!r} is not a host name. Give one like memes.example.org.")
        self._token, self._public = token, not is_loopback(host)
        own = [host, socket.gethostname()] if self._public else []
        self._names = set(map(_host_name, [*own, *allowed_hosts])) - {""}
        # Browsers send a cookie to every port of a host, so it holds a stand-in for the token.
        self._cookie, self._session = f"hmfs-{secrets.token_hex(4)}", secrets.token_urlsafe(32)

    def knows(self, host: str) -> bool:
        """A stranger's name that resolves here would make their page this server's own."""
        name = _host_name(host)
        return is_loopback(name) or name in self._names or bool(self._public and _address(name))

    def admits(self, request: Request) -> bool:
        if self._token is None:
            return True
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            return _same(given.strip(), self._token)
        return _same(request.cookies.get(self._cookie, ""), self._session)

    def sign_in(self, request: Request) -> Response:
        answer = Answer({})
        secure = request.headers.get("origin", "").startswith("https:")
        answer.set_cookie(
            self._cookie, self._session, httponly=True, samesite="strict", secure=secure
        )
        return answer


class Guard:
    def __init__(self, app: ASGIApp, access: Access, limits: Limits) -> None:
        self._app, self._access, self._limits = app, access, limits

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
            return

        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = list((_HEADERS | dict(message["headers"])).items())
            await send(message)

        most, why = SMALL_BODY, f"the request is over the limit of {SMALL_BODY >> 20} MB."
        if scope["path"] in UPLOADS:
            # In JSON, a picture is base64, which is a third larger.
            most, why = most + self._limits.upload_bytes * 4 // 3, self._limits.too_large
        request = Request(scope)
        refused = self._refusal(request)
        if not refused and int(request.headers.get("content-length", 0)) > most:
            refused = refusal(413, why)
        await (refused or self._app)(scope, _bounded(receive, most, why), with_headers)

    def _refusal(self, request: Request) -> Response | None:
        headers, path = request.headers, request.scope["path"]
        host = headers.get("host", "").lower()
        if not self._access.knows(host):
            step = "Use its address, or start it with --allow-host NAME."
            return refusal(400, f"this server does not answer to {host!r}. {step}")
        # Another site may link to a page, and nothing more.
        linked = path in LINKABLE and request.method == "GET"
        origins = (None, f"http://{host}", f"https://{host}")
        foreign = headers.get("sec-fetch-site") in ("cross-site", "same-site") and not linked
        if foreign or headers.get("origin") not in origins:
            return refusal(403, "pages of other sites may not use this server. Open its own page.")
        if path == "/health" or path.startswith("/page/") or self._access.admits(request):
            return None
        challenge = {"WWW-Authenticate": "Bearer"}
        if linked:
            form = PAGE / "sign-in.html"
            return HTMLResponse(form.read_bytes(), 401, challenge)
        step = "Send the header 'Authorization: Bearer TOKEN'."
        return refusal(401, f"the token is missing or wrong. {step}", challenge)


def _bounded(receive: Receive, most: int, why: str) -> Receive:
    """Ends a body that runs past its limit, or that trickles in to keep its place in a queue."""
    deadline, size, more = asyncio.get_running_loop().time() + UPLOAD_SECONDS, 0, True

    async def bounded() -> Message:
        nonlocal size, more
        try:
            async with asyncio.timeout_at(deadline if more else None):
                message = await receive()
        except TimeoutError:
            late = f"the upload took over {UPLOAD_SECONDS} seconds. Send it again."
            raise HTTPException(408, late) from None
        size, more = size + len(message.get("body", b"")), message.get("more_body", False)
        if size > most:
            raise HTTPException(413, why)
        return message

    return bounded
