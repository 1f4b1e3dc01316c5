"""The error that means "bad input", as opposed to a bug."""

import re
from collections.abc import Iterable
from difflib import get_close_matches


class HmfsError(Exception):
    """Something that the user can put right. The message gives the fact, then the next step."""


class Unreachable(HmfsError):
    """A server that the job depends on has gone away."""


class BadImage(Exception):
    """An image that cannot be used. The message is the reason, fit to be recorded and shown."""


PASSING = "not fetched: "
"""How a reason starts if the fault is not the meme's. Every `embed` tries such a meme again."""


class NotReached(BadImage):
    """An image whose server did not answer, even after some retries."""

    def __init__(self, reason: str) -> None:
        super().__init__(PASSING + reason)


class NotAllowed(BadImage):
    """An image at an address that the user has not let hmfs call."""

    def __init__(self, reason: str, host: str) -> None:
        super().__init__(f"{PASSING}{reason}; to allow it, set HMFS_ALLOW_HOSTS={host}")
        self.reason, self.host = reason, host


def unknown(kind: str, name: str, known: Iterable[str], otherwise: str = "") -> HmfsError:
    """The error for a name that does not exist. `otherwise` is the step when nothing is close."""
    known = list(known)
    if close := get_close_matches(name.lower(), known, n=1):
        step = f"Did you mean {close[0]!r}?"
    else:
        step = otherwise or f"Choose from: {', '.join(known)}."
    return HmfsError(f"no {kind} named {name!r}. {step}")


def s3_fault(error: BaseException) -> HmfsError | None:
    """What an error of Lance's own S3 client means. Its text can quote credentials."""
    if not re.search("Generic S3 error|Error performing [A-Z]+ http", text := str(error)):
        return None
    if "404 Not Found" in text:
        return HmfsError(
            "a file of the store's table is missing. If a delete or compact has just run, try "
            "again; otherwise restore the store from a backup."
        )
    if re.search("status code: 40[013]|credential", text):
        return HmfsError(
            "S3 denies access to the store's table. Check your AWS credentials and their policy."
        )
    return Unreachable(
        "the store's S3 server does not answer. Nothing is lost. Check the network and "
        "AWS_ENDPOINT_URL, then run the same command again."
    )


def message_for(error: Exception) -> str | None:
    """What to tell the user about an error, or None if it is a bug."""
    if isinstance(error, HmfsError):
        return str(error)
    # Lance, Arrow and SQLite each wrap the system's error in a type of their own.
    if re.search("No space left|quota exceeded|File too large|disk is full", str(error)):
        return (
            "the disk is full. The store is whole. "
            "Free some space, then run the same command again."
        )
    if re.search("unable to open database file|readonly database", str(error)):
        return "the store cannot be written to. Check its permissions, or work on a copy."
    if fault := s3_fault(error):
        return str(fault)
    if "memes.lance" in str(error) and re.search("not found|corrupt", str(error), re.IGNORECASE):
        return (
            "a file of the store's table is missing or damaged. If a delete or compact has just "
            "run, try again; otherwise restore the store from a backup."
        )
    if isinstance(error, OSError):
        reason = error.strerror or str(error).split(", location:")[0]
        return f"{error.filename}: {reason}" if error.filename else reason
    return None
