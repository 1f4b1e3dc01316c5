"""Synthetic memes for the demo, in the Hateful Memes layout.

A meme is "gloomy" (label 1) if its picture is a storm or its caption a complaint, so neither input
is enough alone. A few labels are flipped, as in real data.
"""

import json
import random
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

_SIDE = 320
_OPENINGS = ["when", "that feeling when", "me after", "nobody told me", "every monday", "again:"]
_SUBJECTS = ["the bus", "my cat", "the printer", "lunch", "the meeting", "my code", "the wifi"]
_CHEERS = ["is wonderful", "makes my day", "works perfectly", "is a gift", "brings pure joy"]
_COMPLAINTS = ["is awful", "ruins my day", "fails miserably", "is a disaster", "makes me cry"]
_FLIPPED = 0.05


def draw_memes(folder: Path, count: int, seed: int = 0) -> Path:
    """Writes `train.jsonl`, `dev.jsonl` (every fourth meme) and `img/`, and returns the folder."""
    chance = random.Random(seed)
    (folder / "img").mkdir(parents=True, exist_ok=True)
    lines: dict[str, list[str]] = {"train": [], "dev": []}
    for number in range(count):
        storm, complaint = chance.random() < 0.3, chance.random() < 0.3
        parts = (_OPENINGS, _SUBJECTS, _COMPLAINTS if complaint else _CHEERS)
        text = " ".join(chance.choice(words) for words in parts)
        meme = {"id": f"{number:05}", "img": f"img/{number:05}.png", "text": text}
        _picture(chance, storm, text).save(folder / meme["img"])
        label = int((storm or complaint) != (chance.random() < _FLIPPED))
        lines["dev" if number % 4 == 3 else "train"].append(json.dumps(meme | {"label": label}))
    for split, rows in lines.items():
        (folder / f"{split}.jsonl").write_text("".join(f"{row}\n" for row in rows))
    return folder


def _picture(chance: random.Random, storm: bool, text: str) -> Image.Image:
    def near(*colour: int) -> tuple[int, ...]:
        return tuple(min(255, max(0, value + chance.randint(-25, 25))) for value in colour)

    picture = Image.new("RGB", (_SIDE, _SIDE), near(70, 75, 90) if storm else near(130, 195, 245))
    pen = ImageDraw.Draw(picture)
    x, y = chance.randint(50, _SIDE - 50), chance.randint(70, 140)
    if storm:
        bolt = [(x, y), (x - 25, y + 50), (x + 10, y + 50), (x - 15, y + 110)]
        pen.line(bolt, near(250, 230, 60), width=7)
        pen.ellipse((x - 70, y - 30, x + 70, y + 15), near(35, 35, 45))
    else:
        pen.circle((x, y), chance.randint(25, 45), near(250, 220, 60))
    for _ in range(4):
        hill = (chance.randint(0, _SIDE), _SIDE + chance.randint(0, 40))
        pen.circle(hill, chance.randint(60, 150), near(70, 140, 70))
    font = ImageFont.load_default(14)
    pen.text((_SIDE / 2, 20), text, "white", font, "mm", stroke_width=2, stroke_fill="black")
    return picture
