"""The error that means "bad input", as opposed to a bug."""

from collections.abc import Iterable
from difflib import get_close_matches


class HmfsError(Exception):
    """Something that the user can put right. The message gives the fact, then the next step."""


def unknown(kind: str, name: str, known: Iterable[str], otherwise: str = "") -> HmfsError:
    """The error for a name that does not exist. `otherwise` is the step when nothing is close."""
    known = list(known)
    if close := get_close_matches(name.lower(), known, n=1):
        step = f"Did you mean {close[0]!r}?"
    else:
        step = otherwise or f"Choose from: {', '.join(known)}."
    return HmfsError(f"no {kind} named {name!r}. {step}")
