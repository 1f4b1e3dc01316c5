"""`hmfs encoders`."""

from dataclasses import dataclass
from importlib.metadata import entry_points

from .catalogue import BUILT_IN, ENTRY_POINTS, find_encoder


@dataclass(frozen=True)
class EncoderInfo:
    name: str
    input: str
    width: int | None
    licence: str
    cached: bool | None
    about: str


def list_encoders() -> list[EncoderInfo]:
    """The built-in encoders and those of installed plug-ins."""
    names = [*BUILT_IN, *sorted(entry_points(group=ENTRY_POINTS).names)]
    return [
        EncoderInfo(e.name, e.reads, e.width, e.licence, e.is_cached(), e.about)
        for e in map(find_encoder, names)
    ]
