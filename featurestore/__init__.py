"""Every stored byte: memes, features, journals, failures and runs."""

from .erase import CompactResult, compact
from .errors import HmfsError, unknown
from .features import Feature
from .progress import Progress, no_progress
from .reading import IngestResult, ingest
from .snapshot import Snapshot
from .status import Status, status
from .store import Store, StoreLike

__all__ = [
    "CompactResult",
    "Feature",
    "HmfsError",
    "IngestResult",
    "Progress",
    "Snapshot",
    "Status",
    "Store",
    "StoreLike",
    "compact",
    "ingest",
    "no_progress",
    "status",
    "unknown",
]
