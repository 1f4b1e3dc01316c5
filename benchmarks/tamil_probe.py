"""Fits the probe that tells `ocr` which lines are Tamil, and writes it to encoders/ocr.

    python benchmarks/tamil_probe.py DATA

Lines in Tamil and in other scripts are drawn over HarMeme's training pictures, in this machine's
fonts and with the words of its message catalogues. The unreadable lines of real memes join the
other scripts. On Debian it needs fontconfig, libgtk-3-common, fonts-noto-core and fonts-taml.
Afterwards, name the new file in encoders/ocr/recipe.py, and keep the old one for existing stores.
"""

import argparse
import io
import json
import random
import re
import subprocess
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, cross_val_predict

from hmfs.encoders import Hardware, ocr
from hmfs.encoders.images import decode
from hmfs.featurestore.fingerprints import digest

OTHERS = ["hi", "bn", "gu", "pa", "ml", "te", "kn", "si", "my", "th", "ar", "he", "ru", "ko", "ka"]
INKS = ["white", "white", "white", "black", "black", "yellow", "yellow", "red", "cyan", "blue"]


def words_of(language: str) -> list[str]:
    catalogues = sorted(Path(f"/usr/share/locale/{language}/LC_MESSAGES").glob("g*.mo"))
    text = b" ".join(path.read_bytes() for path in catalogues).decode(errors="replace")
    return re.findall(r"[\u0400-\u1fff\uac00-\ud7a3]{2,12}", text)


def fonts_of(language: str) -> list[str]:
    listed = subprocess.check_output(["fc-list", f":lang={language}", "-f", "%{file}\n"], text=True)
    return sorted(file for file in listed.splitlines() if file.endswith((".ttf", ".ttc")))


def draw_line(chance: random.Random, text: str, font: str, behind: Image.Image) -> Image.Image:
    size, ink = chance.randint(14, 50), chance.choice(INKS)
    face, other = ImageFont.truetype(font, size), "white" if ink in ("black", "blue") else "black"
    left, top, right, bottom = face.getbbox(text)
    x, y = (chance.uniform(0, 0.3) * size for _ in range(2))
    shape = (int(right - left + 2 * x) + 1, int(bottom - top + 2 * y) + 1)
    if chance.random() < 0.35:
        line = Image.new("RGB", shape, other)
    else:
        start = chance.randrange(behind.height // 4, behind.height // 2)
        line = behind.resize(shape, box=(0, start, behind.width / 2, start + behind.height / 16))
    outline = chance.randint(0, size // 10)
    ImageDraw.Draw(line).text(
        (x - left, y - top), text, ink, face, stroke_width=outline, stroke_fill=other
    )
    line = line.resize((int(line.width * chance.uniform(0.7, 1.1)) + 1, line.height))
    line.save(jpeg := io.BytesIO(), "JPEG", quality=chance.randint(30, 95))
    return decode(jpeg.getvalue())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    folder = parser.parse_args().data / "harmeme"
    chance, reader = random.Random(0), ocr.OCR.reader(Hardware())
    rows = [json.loads(row) for row in (folder / "train.jsonl").read_text().splitlines()]
    pictures = [decode((folder / row["img"]).read_bytes()) for row in chance.sample(rows, 400)]

    examples = []  # The line, its script, and what keeps it in one fold with others.
    for language, count in {"ta": 1200, **dict.fromkeys(OTHERS, 90), "ml": 300}.items():
        words, fonts = words_of(language), fonts_of(language)
        for _ in range(count):
            text = " ".join(chance.choices(words, k=chance.randint(1, 3)))
            font = chance.choice(fonts)
            line = draw_line(chance, text, font, chance.choice(pictures))
            examples.append((line, "Tamil" if language == "ta" else "other scripts", font))
    for number, picture in enumerate(pictures):
        lines = (box.cut(picture) for box in reader.detect(picture))
        doubtful = (line for line in lines if reader.recognise(line).confidence < 0.95)
        examples += [(line, "real memes", str(number)) for line in doubtful]

    lines, kinds, groups = zip(*examples, strict=True)
    x, kinds = np.array([reader.spot_tamil.strokes(line) for line in lines]), np.array(kinds)
    mean, spread = x.mean(axis=0), x.std(axis=0) + 1e-6
    x, y, probe = (
        (x - mean) / spread,
        kinds == "Tamil",
        LogisticRegression(alpha=1 / 0.3, max_iter=2000),
    )
    odds = cross_val_predict(
        probe, x, y, groups=groups, cv=GroupKFold(), method="decision_function"
    )
    for kind in np.unique(kinds):
        taken = odds[kinds == kind] > 0
        print(f"{kind}: {taken.sum()} of {len(taken)} lines taken for Tamil, fonts held out")

    weights = probe.fit(x, y).coef_[0] / spread
    bias = float(probe.intercept_[0] - weights @ mean)
    saved = {"bias": round(bias, 4), "weights": [round(float(w), 4) for w in weights]}
    data = json.dumps(saved).encode()
    file = Path(ocr.__file__).with_name(f"tamil-{digest(data)[:8]}.json")
    file.write_bytes(data)
    print(f"Wrote {file}")


if __name__ == "__main__":
    main()
