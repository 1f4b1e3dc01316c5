"""Reposts and re-captioned templates of real memes, made from a seed."""

import io
import random
import textwrap
from collections.abc import Callable

from PIL import Image, ImageDraw, ImageFont, ImageOps

Change = Callable[[Image.Image, random.Random], Image.Image]
Lettering = Callable[[Image.Image, str, random.Random], Image.Image]


def _through(picture: Image.Image, form: str, **options: int) -> Image.Image:
    picture.save(file := io.BytesIO(), form, **options)
    return Image.open(file).convert("RGB")


def resized(picture: Image.Image, chance: random.Random) -> Image.Image:
    scale = chance.uniform(0.35, 1.3)
    way = chance.choice(["BILINEAR", "BICUBIC", "LANCZOS"])
    size = round(picture.width * scale), round(picture.height * scale)
    return picture.resize(size, Image.Resampling[way])


def recompressed(picture: Image.Image, chance: random.Random) -> Image.Image:
    return _through(picture, "JPEG", quality=chance.randint(20, 70))


def converted(picture: Image.Image, chance: random.Random) -> Image.Image:
    if chance.random() < 0.5:
        return _through(picture, "WEBP", quality=chance.randint(40, 80), method=0)
    return _through(picture.quantize(method=Image.Quantize.FASTOCTREE), "GIF")


def cropped(picture: Image.Image, chance: random.Random) -> Image.Image:
    """Up to 5% off each side."""
    return ImageOps.crop(picture, _margins(picture, chance, 0.05))


def padded(picture: Image.Image, chance: random.Random) -> Image.Image:
    """Up to 10% on each side."""
    colour = chance.choice(["black", "white", "grey", "navy"])
    return ImageOps.expand(picture, _margins(picture, chance, 0.1), colour)


def _margins(picture: Image.Image, chance: random.Random, most: float) -> tuple[int, ...]:
    return tuple(round(side * chance.uniform(0, most)) for side in picture.size * 2)


def mangled(picture: Image.Image, chance: random.Random) -> Image.Image:
    """Cropped or padded, then resized and recompressed."""
    for change in (chance.choice([cropped, padded]), resized, recompressed):
        picture = change(picture, chance)
    return picture


def retyped(caption: str, chance: random.Random) -> str:
    """The same, in another case, with other spacing, or missing."""
    spaced = "  ".join(caption.split()) + " "
    return chance.choice([caption, caption.swapcase(), spaced, ""])


def _lines(width: int, caption: str, chance: random.Random) -> tuple[str, ImageFont.FreeTypeFont]:
    letters = chance.randint(24, 44)
    font = ImageFont.load_default(max(8, round(1.8 * width / letters)))
    assert isinstance(font, ImageFont.FreeTypeFont)
    return "\n".join(textwrap.wrap(caption, letters)[:2]), font


def overlaid(picture: Image.Image, caption: str, chance: random.Random) -> Image.Image:
    """Outlined letters at the top or the bottom."""
    picture, (text, font) = picture.copy(), _lines(picture.width, caption, chance)
    y, anchor = chance.choice([(0.02, "ma"), (0.98, "md")])
    at, pen = (picture.width / 2, picture.height * y), ImageDraw.Draw(picture)
    pen.text(at, text, "white", font, anchor, stroke_width=2, stroke_fill="black")
    return picture


def _band(width: int, caption: str, chance: random.Random) -> Image.Image:
    text, font = _lines(width, caption, chance)
    paper, ink = chance.choice([("white", "black"), ("black", "white")])
    band = Image.new("RGB", (width, round(3.2 * font.size)), paper)
    ImageDraw.Draw(band).text((width / 2, band.height / 2), text, ink, font, "mm")
    return band


def covered(picture: Image.Image, caption: str, chance: random.Random) -> Image.Image:
    """A band of text over the top or the bottom."""
    picture, band = picture.copy(), _band(picture.width, caption, chance)
    picture.paste(band, (0, chance.choice([0, picture.height - band.height])))
    return picture


def banded(picture: Image.Image, caption: str, chance: random.Random) -> Image.Image:
    """A band of text added above."""
    band = _band(picture.width, caption, chance)
    picture = ImageOps.expand(picture, (0, band.height, 0, 0))
    picture.paste(band)
    return picture


REPOSTS: list[Change] = [resized, recompressed, converted, cropped, padded, mangled]
TEMPLATES: list[Lettering] = [overlaid, covered, banded]
