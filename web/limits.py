"""What one request may cost. docs/serving.md lists these."""

from dataclasses import dataclass

from ..featurestore import HmfsError

MAX_NEIGHBOURS = 1_000
MAX_CONDITION = 10_000
MAX_CONNECTIONS = 1_000
MAX_RUNS_COMPARED = 6
SMALL_BODY = 2**20
"""All that a request may hold besides a picture."""
UPLOAD_SECONDS = 60


@dataclass(frozen=True)
class Limits:
    upload_mb: float = 20
    query_seconds: float = 10
    queue: int = 64
    """Requests of one kind that may be under way or waiting."""

    def __post_init__(self) -> None:
        for option, value, most in (
            ("--max-upload", self.upload_mb, 100),
            ("--query-seconds", self.query_seconds, 3_600),
            ("--max-queue", self.queue, MAX_CONNECTIONS),
        ):
            if not 0 < value <= most:
                raise HmfsError(f"{option} is {value:g}. Give a number above 0, up to {most:,}.")

    @property
    def upload_bytes(self) -> int:
        return int(self.upload_mb * 2**20)

    @property
    def too_large(self) -> str:
        return f"the upload is over the limit of {self.upload_mb:g} MB. Send a smaller picture."
