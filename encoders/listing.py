"""`hmfs encoders`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from ..featurestore import Store, StoreLike
from .catalogue import encoder_names, encoder_of, find_encoder
from .encoder import Encoder


@dataclass(frozen=True)
class EncoderInfo:
    name: str
    input: str | None = None
    width: int | None = None
    megabytes: int | None = None
    """The size of the download."""
    licence: str = ""
    cached: bool | None = None
    about: str = ""
    error: str | None = None
    """Why it cannot be used, if it is a broken plug-in."""


def list_encoders(store: StoreLike = None) -> list[EncoderInfo]:
    """The built-in encoders, those of installed plug-ins, and other models that the store uses."""
    found = [_info(name, partial(find_encoder, name)) for name in encoder_names()]
    if (store := Store(store)).exists():
        for name, feature in store.snapshot().features.items():
            if origin := feature.recipe.get("origin"):
                found.append(_info(name, partial(encoder_of, feature), origin))
    return found


def _info(name: str, find: Callable[[], Encoder], origin: str = "") -> EncoderInfo:
    try:
        e = find()
        about = origin or e.about
        return EncoderInfo(name, e.reads, e.width, e.megabytes, e.licence, e.is_cached(), about)
    except Exception as error:  # One broken plug-in must not hide the rest.
        return EncoderInfo(name, error=str(error))
