"""`hmfs serve`."""

import errno
import socket
from collections.abc import Callable, Sequence
from contextlib import suppress

import uvicorn

from ..featurestore import HmfsError, StoreLike
from ..heads.predicting.scoring import RunLike
from .app import create_app
from .guard import Access
from .limits import MAX_CONNECTIONS, Limits

_SECONDS_TO_FINISH = 5


def serve(
    store: StoreLike = None,
    run: RunLike | None = None,
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    token: str | None = None,
    allowed_hosts: Sequence[str] = (),
    limits: Limits | None = None,
    ready: Callable[[str], None] = lambda url: None,
) -> None:
    """Serves the page and the API until it is interrupted.

    `run` is what `/predict` uses: a name in the store, or an exported folder, which needs no store.
    `ready` is called with the address once requests can be sent. Port 0 picks a free one.
    """
    host = host.strip("[]")
    Access(host, token, allowed_hosts)  # Refuses before anything is bound or loaded.
    with _bound(host, port) as bound:
        guards = {"host": host, "token": token, "allowed_hosts": allowed_hosts, "limits": limits}
        config = uvicorn.Config(
            create_app(store, run, **guards),
            ws="none",
            log_level="warning",
            access_log=False,  # Addresses hold ids and SQL.
            proxy_headers=False,
            server_header=False,
            limit_concurrency=MAX_CONNECTIONS,
            timeout_graceful_shutdown=_SECONDS_TO_FINISH,
        )
        bound.listen(config.backlog)
        name = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        ready(f"http://{f'[{name}]' if ':' in name else name}:{bound.getsockname()[1]}")
        with suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([bound])


def _bound(host: str, port: int) -> socket.socket:
    """Bound but not listening, so a port in use is told at once, and nobody waits on a cold one."""
    # Without the protocol, asyncio leaves Nagle's algorithm on, and each answer waits 40 ms.
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    bound = socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        bound.bind((host, port))
    except (OSError, OverflowError, UnicodeError) as error:
        bound.close()
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            raise HmfsError(
                f"port {port} is in use. Choose another --port, or 0 for any."
            ) from None
        why = getattr(error, "strerror", None) or error
        raise HmfsError(
            f"cannot listen on {host}:{port} ({why}). Check --host and --port."
        ) from None
    return bound
