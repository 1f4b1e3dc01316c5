"""Memes with known words in known places."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont


def backdrop(size=(640, 480), seed=0):
    """Soft blotches of colour, like a photograph out of focus."""
    colours = np.random.default_rng(seed).integers(40, 200, (5, 5, 3), dtype=np.uint8)
    return Image.fromarray(colours).resize(size, Image.Resampling.BICUBIC)


def write(picture, text, at, size=36, font=None, ink="white", outline="black"):
    """Draws outlined text around a point, and returns the rectangle that it fills."""
    face = ImageFont.truetype(font, size) if font else ImageFont.load_default(size)
    style = {"font": face, "anchor": "mm", "align": "center", "stroke_width": size // 16}
    pen = ImageDraw.Draw(picture)
    pen.text(at, text, ink, stroke_fill=outline, **style)
    return pen.textbbox(at, text, **style)


def meme(top, bottom, size=(640, 480), seed=0, letters=36, **style):
    picture = backdrop(size, seed)
    write(picture, top, (size[0] / 2, size[1] * 0.15), letters, **style)
    write(picture, bottom, (size[0] / 2, size[1] * 0.85), letters, **style)
    return picture


def panels(rows):
    """A comic. Each panel is a pair of texts, top and bottom."""
    page = Image.new("RGB", (400 * len(rows[0]), 320 * len(rows)), "white")
    for y, row in enumerate(rows):
        for x, texts in enumerate(row):
            page.paste(meme(*texts, (392, 312), seed=x + 7 * y), (400 * x + 4, 320 * y + 4))
    return page
