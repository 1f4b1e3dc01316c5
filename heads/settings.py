"""Kinds of setting. Annotating a dataclass field with one is what lets `--set` check its value."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, get_args, get_type_hints

from ..featurestore import HmfsError


@dataclass(frozen=True)
class Kind:
    wanted: str
    allows: Callable[[Any], bool]


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < 1e30


def whole(low: int, high: int) -> Kind:
    return Kind(
        f"a whole number from {low:,} to {high:,}",
        lambda value: is_number(value) and isinstance(value, int) and low <= value <= high,
    )


def one_of(*choices: str) -> Kind:
    return Kind(f"one of {', '.join(choices)}", choices.__contains__)


POSITIVE = Kind("a number from 1e-9 to 1e6", lambda v: is_number(v) and 1e-9 <= v <= 1e6)
SHARE = Kind("above 0 and at most 1", lambda value: is_number(value) and 0 < value <= 1)

Count = Annotated[int, whole(1, 100_000)]
Width = Annotated[int, whole(1, 4096)]
Positive = Annotated[float, POSITIVE]
Share = Annotated[float, SHARE]
Amount = Annotated[float, Kind("a number from 0 to 1e6", lambda v: is_number(v) and 0 <= v <= 1e6)]
Chance = Annotated[float, Kind("from 0 to below 1", lambda v: is_number(v) and 0 <= v < 1)]
Flag = Annotated[bool, Kind("true or false", lambda value: isinstance(value, bool))]


def check_settings(owner: type, settings: Mapping[str, Any]) -> None:
    """Refuses a value that is not of the kind that `owner` annotates its field with."""
    hints = get_type_hints(owner, include_extras=True)
    for name, value in settings.items():
        if value is None and getattr(owner, name, ...) is None:
            continue
        for kind in get_args(hints.get(name)):
            if isinstance(kind, Kind) and not kind.allows(value):
                raise HmfsError(f"{name} cannot be {value!r}. It must be {kind.wanted}.")
