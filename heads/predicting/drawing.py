"""A page that shows where a network looked, in each picture and in each caption."""

import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from PIL import Image

from ...encoders.images import decode
from ...featurestore.errors import BadImage
from ...featurestore.images import Located, read_image
from ...queries.pages import PICTURE_PIXELS, check_report, inline_jpeg
from ..pages import write_page
from ..saved.outputs import Attention
from .predict import Prediction

MEMES_SHOWN = 200
_GLOW = (255, 110, 0)


def draw_attention(
    run: str,
    predictions: Sequence[Prediction],
    path: str | os.PathLike[str],
    locate: Callable[[str], Located],
) -> None:
    check_report(path)
    looks = [(p, p.explanation.attention) for p in predictions if p.explanation]
    looks = [(prediction, attention) for prediction, attention in looks if attention]
    memes = [_shown(*look, locate) for look in looks[:MEMES_SHOWN]]
    write_page(__package__, path, "attention.html", run=run, memes=memes, count=len(looks))


def _shown(
    prediction: Prediction, attention: Attention, locate: Callable[[str], Located]
) -> dict[str, Any]:
    return {
        "prediction": prediction,
        "picture": _glowing(attention, locate),
        "peak": np.max(attention.picture, initial=0) * np.size(attention.picture),
        "words": _marked(attention.words),
        "attributes": _marked(attention.attributes),
        "inputs": attention.inputs,
    }


def _marked(words: list[tuple[str, float]]) -> list[tuple[str, float, float]]:
    """The deepest colour takes twice an even share, so that even attention stays pale."""
    most = max((max(share, 2 / len(words)) for _, share in words), default=1)
    return [(word, share, share / most) for word, share in words]


def _glowing(attention: Attention, locate: Callable[[str], Located]) -> str | None:
    """The picture in grey, and in orange where the attention is above an even share."""
    if not (attention.image and attention.picture):
        return None
    try:
        picture = decode(read_image(locate(attention.image)), PICTURE_PIXELS)
    except BadImage:
        return None
    picture.thumbnail((PICTURE_PIXELS, PICTURE_PIXELS))
    excess = (np.array(attention.picture) - np.mean(attention.picture)).clip(0)
    strength = Image.fromarray((210 * excess / max(excess.max(), 1e-9)).astype(np.uint8))
    strength = strength.resize(picture.size, Image.Resampling.BILINEAR)
    glow, grey = Image.new("RGB", picture.size, _GLOW), picture.convert("L").convert("RGB")
    return inline_jpeg(Image.composite(glow, grey, strength))
