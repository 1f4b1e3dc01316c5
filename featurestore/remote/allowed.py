"""What the user has allowed for a store.

The record is in the user's own state folder, never in the store, since stores get passed around.
"""

import hashlib
import os
from collections.abc import Iterable
from pathlib import Path

from ..files import Place, replacing
from .addresses import Allowed, host_named
from .bucket import in_bucket


def allowed_by_variable(also: Iterable[str] = ()) -> Allowed:
    listed = os.environ.get("HMFS_ALLOW_HOSTS", "").replace(",", " ").split()
    return Allowed(frozenset(map(host_named, [*listed, *also])))


def allowed_for(store: Place, also: Iterable[str] = ()) -> Allowed:
    """$HMFS_ALLOW_HOSTS, the store's own bucket, and what earlier ingests into it were allowed."""
    own = [str(store)] if in_bucket(store) else []
    return allowed_by_variable([*own, *_recorded(store), *also])


def remember(store: Place, hosts: Iterable[str]) -> None:
    if new := set(map(host_named, hosts)).difference(known := _recorded(store)):
        _record(store).parent.mkdir(parents=True, exist_ok=True)
        with replacing(_record(store)) as file:
            file.write_text("\n".join(sorted([*known, *new])))


def forget(store: Place) -> None:
    if _record(store).exists():
        _record(store).unlink(missing_ok=True)


def _recorded(store: Place) -> list[str]:
    return _record(store).read_text().split() if _record(store).exists() else []


def _record(store: Place) -> Path:
    from platformdirs import user_state_path

    return user_state_path("hmfs") / "hosts" / hashlib.sha256(os.fsencode(str(store))).hexdigest()
