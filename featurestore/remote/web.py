"""Fetching one image over HTTP, from where the user allows.

A name is resolved once, every answer is checked, and the connection goes to a checked number. So
neither an odd spelling, nor a name that changes its answer, nor a proxy's own resolver leads
anywhere else. Each redirect starts afresh. No cookie or ~/.netrc is ever sent.
"""

import http.client
import io
import random
import socket
import ssl
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any
from urllib.parse import unquote, urljoin
from urllib.request import getproxies, proxy_bypass

import urllib3
from urllib3 import exceptions
from urllib3.util import Url, parse_url

from ..errors import BadImage, NotAllowed, NotReached
from ..fingerprints import MAX_IMAGE_BYTES, require_small
from .addresses import Allowed, is_public
from .s3 import ATTEMPTS, CONNECT_SECONDS, SILENT_SECONDS, THREADS

MAX_REDIRECTS = 5
MAX_SECONDS = 120.0
"""For one answer, however steadily it trickles in."""
FIRST_PAUSE = 0.5
_LONGEST_PAUSE = 20
_PORTS = {"http": 80, "https": 443}
_HEADERS = {"User-Agent": "hmfs", "Accept": "image/*, */*;q=0.1"}


class _Passing(Exception):
    def __init__(self, reason: str, pause: float = 0) -> None:
        super().__init__(reason)
        self.pause = pause


def fetch(address: str, allowed: Allowed, method: str = "GET") -> tuple[bytes, str]:
    """The bytes, and what the server offers to tell this version by. Raises `BadImage`."""
    attempt = 0
    while True:
        try:
            return _follow(address, allowed, method)
        except _Passing as fault:
            if (attempt := attempt + 1) == ATTEMPTS or fault.pause > _LONGEST_PAUSE:
                raise NotReached(str(fault)) from None
            backoff = FIRST_PAUSE * 2 ** (attempt - 1) * random.SystemRandom().uniform(0.5, 1)
            time.sleep(max(fault.pause, backoff))


def _follow(address: str, allowed: Allowed, method: str) -> tuple[bytes, str]:
    for _ in range(MAX_REDIRECTS + 1):
        url = _parsed(address)
        with _request(method, url, allowed) as response:
            if not (onward := response.get_redirect_location()):
                return _read(url, response, method)
        try:
            address = urljoin(url.url, onward)  # A password goes along only to the same server.
        except ValueError:
            address = ""
    raise BadImage(f"the address redirects more than {MAX_REDIRECTS} times")


def _parsed(address: str) -> Url:
    with suppress(ValueError):
        if (url := parse_url(address)).scheme in _PORTS and url.host:
            return url
    raise BadImage("not a valid http:// or https:// address")


def _read(url: Url, response: urllib3.BaseHTTPResponse, method: str) -> tuple[bytes, str]:
    headers, answer = response.headers, f"{url.host} answers HTTP {response.status}"
    if response.status in (408, 425, 429) or (response.status >= 500 and response.status != 501):
        asked = headers.get("Retry-After", "")
        raise _Passing(answer, float(asked) if asked.isdecimal() else 0)
    if response.status != 200:
        raise BadImage(answer)
    length = headers.get("Content-Length", "")
    if method == "GET" and length.isdecimal():
        require_small(int(length[:18]))
    data = bytearray()
    for chunk in response.stream(2**16):
        data += chunk
        if len(data) > MAX_IMAGE_BYTES:
            raise BadImage(f"the file has more than the limit of {MAX_IMAGE_BYTES >> 20} MB")
    modified = headers.get("Last-Modified")
    return bytes(data), headers.get("ETag") or (f"{modified} {length}" if modified else "")


@contextmanager
def _request(method: str, url: Url, allowed: Allowed) -> Iterator[urllib3.BaseHTTPResponse]:
    try:
        response = _send(method, url, allowed)
        try:
            yield response
        finally:
            response.close()  # Only what is unread: a finished connection is back in its pool.
            response.release_conn()
    except exceptions.SSLError as error:
        if isinstance(error.args[0], ssl.SSLCertVerificationError):
            raise NotReached(f"the certificate of {url.host} is not trusted") from None
        raise _Passing(f"the secure connection to {url.host} failed") from None
    except (exceptions.HTTPError, OSError):  # Their text quotes the whole address.
        raise _Passing(f"{url.host} does not answer") from None


def _send(method: str, url: Url, allowed: Allowed) -> urllib3.BaseHTTPResponse:
    scheme, host = url.scheme or "", url.host or ""
    port = url.port or _PORTS[scheme]
    proxy = None if proxy_bypass(url.netloc or "") else getproxies().get(scheme)
    headers = {**_HEADERS, "Host": url.netloc or ""}
    if url.auth:
        headers |= urllib3.make_headers(basic_auth=unquote(url.auth), basic_auth_encoding="utf-8")
    named = {"server_hostname": host.strip("[]").rstrip(".")} if scheme == "https" else {}

    def send(target: str) -> urllib3.BaseHTTPResponse:
        pool = _pools(proxy).connection_from_host(target, port, scheme, named)
        whole = f"http://{target}:{port}" if proxy and scheme == "http" else ""
        options: Any = {"preload_content": False, "redirect": False, "assert_same_host": False}
        return pool.urlopen(method, whole + url.request_uri, headers=headers, **options)

    *others, last = [host] if allowed.host(host, port) else _public_numbers(host, port)[:4]
    for target in others:
        with suppress(exceptions.ConnectTimeoutError):
            return send(target)
    return send(last)


def _public_numbers(host: str, port: int) -> list[str]:
    try:
        answers = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)
    except socket.gaierror:  # Being offline looks the same as a name that is gone.
        raise _Passing(f"the name {host} is not found") from None
    except ValueError:
        raise BadImage("not a valid http:// or https:// address") from None
    numbers = sorted({str(answer[4][0]) for answer in answers}, key=lambda n: (":" in n, n))
    if not all(map(is_public, numbers)):
        raise NotAllowed(f"{host} is on a private network", host)
    return [f"[{number}]" if ":" in number else number for number in numbers]


@cache
def _pools(proxy: str | None) -> urllib3.PoolManager:
    settings: dict[str, Any] = {
        "num_pools": 4 * THREADS,
        "maxsize": THREADS,
        "retries": False,
        "timeout": urllib3.Timeout(connect=CONNECT_SECONDS, read=SILENT_SECONDS),
        "ssl_context": ssl.create_default_context(),
    }
    if proxy:
        via = parse_url(proxy if "://" in proxy else f"http://{proxy}")
        login = urllib3.make_headers(proxy_basic_auth=via.auth and unquote(via.auth))
        pools = urllib3.ProxyManager(via.url, proxy_headers=login, **settings)
    else:
        pools = urllib3.PoolManager(**settings)
    pools.pool_classes_by_scheme = {s: _hurried(p) for s, p in pools.pool_classes_by_scheme.items()}
    return pools


def _hurried(pool: Any) -> Any:
    """The same kind of pool, whose answers must end within `MAX_SECONDS`."""
    connection = type("Connection", (pool.ConnectionCls,), {"response_class": _Response})
    return type("Pool", (pool,), {"ConnectionCls": connection})


class _Response(http.client.HTTPResponse):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.fp: Any = io.BufferedReader(_Deadline(self.fp.detach()))


class _Deadline(io.RawIOBase):
    def __init__(self, raw: Any) -> None:
        self._raw, self._end = raw, time.monotonic() + MAX_SECONDS

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if time.monotonic() > self._end:
            raise NotReached(f"the server took more than {MAX_SECONDS:.0f} seconds")
        return self._raw.readinto(buffer)

    def close(self) -> None:
        self._raw.close()
        super().close()
