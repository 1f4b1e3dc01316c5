"""Joining a Ray cluster, or starting one on this machine, without Ray calling anybody."""

import logging
import math
import os
import socket
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from types import ModuleType
from unittest.mock import patch
from urllib.parse import urlsplit

from ...featurestore import HmfsError

RETRIES = 5
"""Of one call. Without a limit, a meme that crashes its decoder would be tried for ever."""
_MOST_CORES = 8
"""Of a worker on CPUs. A larger one would save little memory, and wait longer for Python's lock."""


def check_address(address: str) -> None:
    if address not in ("local", "auto"):
        _host_and_port(address)
    if not all(map(find_spec, ("ray", "pandas"))):
        raise HmfsError("--ray needs Ray Data. With Python 3.14, run: pip install 'hmfs[ray]'")


def import_ray() -> ModuleType:
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    # Every actor pool of Ray Data's makes Ray's core print a false alarm.
    os.environ.setdefault("RAY_BACKEND_LOG_LEVEL", "fatal")
    import ray

    return ray


@contextmanager
def on_loopback() -> Iterator[None]:
    """Nodes that start in this block listen only on this machine, and ask nothing of any other."""
    import_ray()
    with (
        warnings.catch_warnings(),
        # Whatever its name, this makes the node's address loopback, found without a look-up.
        patch.dict(os.environ, RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0"),
        patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
        # The dashboard's process starts even when it is turned off, and asks three clouds' metadata
        # addresses even when usage statistics are. No setting stops it, so Ray's version is pinned.
        patch("ray._private.node.Node.start_api_server"),
    ):
        warnings.filterwarnings("ignore", "lance is not fork-safe")  # Ray forks only to exec.
        yield


@contextmanager
def connected(address: str) -> Iterator[None]:
    ray = import_ray()
    with ExitStack() as stack:
        stack.callback(ray.shutdown)
        try:
            if address == "local":
                stack.enter_context(on_loopback())
            elif address != "auto":  # Ray itself would keep trying for minutes.
                socket.create_connection(_host_and_port(address), timeout=10).close()
            ray.init(address, logging_level=logging.CRITICAL, log_to_driver=False)
        except (OSError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
            reason = getattr(error, "strerror", None) or str(error).strip().partition("\n")[0]
            raise HmfsError(
                f"cannot use Ray at {address!r}: {reason.rstrip('.')}. "
                "Run hmfs on a node of a running cluster, and give --ray its head's HOST:PORT."
            ) from None
        yield


def _host_and_port(address: str) -> tuple[str, int]:
    try:
        parts = urlsplit(f"//{address}")
        if parts.hostname and parts.port and parts.netloc == address:
            return parts.hostname, parts.port
    except ValueError:
        pass
    raise HmfsError(
        f"{address!r} is not the address of a Ray cluster. Give --ray local, auto, or the "
        "HOST:PORT that `ray start` prints. Ray Data cannot run through a ray:// client."
    )


@dataclass(frozen=True)
class Shape:
    """Workers that are all alike."""

    count: int
    cores: int
    gpus: int


def shape_for(nodes: Sequence[Mapping[str, float]], gpus: bool) -> Shape | None:
    """A worker on each GPU, or else workers that fill every core. None if there is no room."""
    sizes = [(int(node.get("CPU", 0)), int(node.get("GPU", 0))) for node in nodes]
    if gpus:
        usable = [(cpus, cards) for cpus, cards in sizes if cpus >= cards > 0]
        cores = min((cpus // cards for cpus, cards in usable), default=0)
        return Shape(sum(cards for _, cards in usable), cores, 1) if usable else None
    if not (common := math.gcd(*(cpus for cpus, _ in sizes))):
        return None
    cores = max(size for size in range(1, _MOST_CORES + 1) if common % size == 0)
    return Shape(sum(cpus for cpus, _ in sizes) // cores, cores, 0)
