"""Which outside code a run may load: what this user has fitted with, or lists in $HMFS_TRUST.

The record is in the user's own state folder, never in a store, since stores get passed around.
"""

import hashlib
import os
from collections.abc import Iterable
from pathlib import Path

from ...featurestore import HmfsError


def grant(names: Iterable[str]) -> None:
    """Trusts these names from now on, and notes where they were imported from."""
    for name in names:
        _record(name).parent.mkdir(parents=True, exist_ok=True)
        _record(name).write_bytes(os.fsencode(Path.cwd()))


def require(names: Iterable[str]) -> None:
    listed = [name for name in os.environ.get("HMFS_TRUST", "").split(",") if name]
    if strange := [name for name in names if name not in listed and not _record(name).exists()]:
        raise HmfsError(
            f"this run needs code that you have not used here: {', '.join(strange)}. "
            f"If you trust it, set HMFS_TRUST to {','.join(listed + strange)!r}."
        )


def folder_of(name: str) -> Path:
    record = _record(name)
    noted = Path(os.fsdecode(record.read_bytes())) if record.exists() else None
    return noted if noted and noted.is_dir() else Path.cwd()


def _record(name: str) -> Path:
    from platformdirs import user_state_path

    return user_state_path("hmfs") / "trusted" / hashlib.sha256(name.encode()).hexdigest()
