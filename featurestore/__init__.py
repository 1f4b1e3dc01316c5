"""Every stored byte: memes, features, journals, failures, reviews and runs."""

from .erase import CompactResult, compact
from .errors import HmfsError, unknown
from .features import Feature
from .progress import Progress, no_progress
from .reading import IngestResult, ingest
from .reviews.reviewing import LabelChoices, Review, label_choices, review, undo_review
from .snapshot import Snapshot
from .status import Status, status
from .store import Store, StoreLike

__all__ = [
    "CompactResult",
    "Feature",
    "HmfsError",
    "IngestResult",
    "LabelChoices",
    "Progress",
    "Review",
    "Snapshot",
    "Status",
    "Store",
    "StoreLike",
    "compact",
    "ingest",
    "label_choices",
    "no_progress",
    "review",
    "status",
    "undo_review",
    "unknown",
]
