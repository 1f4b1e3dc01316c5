"""How much memory this process may use."""

import math
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from .errors import HmfsError

_GROUPS, _MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
_SIZE = re.compile(r"\s*(\d+\.?\d*)\s*([kmgt])(i?)b?\s*", re.IGNORECASE)


def memory_limit() -> float:
    """In bytes: the least of the machine's memory, its control groups' limits and $HMFS_MEMORY."""
    limits = [math.inf, *_group_limits()]
    with suppress(AttributeError, ValueError):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    if given := os.environ.get("HMFS_MEMORY"):
        if not (size := _SIZE.fullmatch(given)):
            raise HmfsError(f"HMFS_MEMORY is {given!r}. Set it to a size, such as 4GB or 500MB.")
        number, unit, binary = size.groups()
        limits.append(float(number) * (1024 if binary else 1000) ** " kmgt".index(unit.lower()))
    return min(limits)


def _group_limits() -> Iterator[int]:
    """Of our group and each above it, in either version of cgroups. No limit is spelt `max`."""
    for line in _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else ():
        _, controllers, path = line.split(":", 2)
        if controllers in ("", "memory"):
            name, own = "memory.limit_in_bytes" if controllers else "memory.max", Path(path[1:])
            for group in (own, *own.parents):
                with suppress(OSError, ValueError):
                    yield int((_GROUPS / controllers / group / name).read_text())
