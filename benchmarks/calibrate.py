"""Adds an image encoder's activation ranges to those that ship with hmfs, for the `int8f` paths.

    python benchmarks/calibrate.py IMAGE_FOLDER ENCODER...

It reads a seeded sample of the pictures, a crop of each, and some plain ones. Ranges that the file
has already stay as they are. Check the result on other memes, with parity.py, and on pictures
unlike any meme, as tests/test_published_weights.py does.
"""

import argparse
import random
from collections.abc import Iterator
from pathlib import Path

from PIL import Image
from safetensors.numpy import load_file, save_file

from hmfs.encoders.catalogue import find_encoder
from hmfs.encoders.images import decode
from hmfs.encoders.runtimes.compiled import compiled_file
from hmfs.encoders.runtimes.cpu import CORE
from hmfs.encoders.runtimes.ranges import FILE, measure_ranges


def pictures(folder: Path, count: int) -> Iterator[Image.Image]:
    chance = random.Random(0)
    for file in chance.sample(sorted(folder.iterdir()), count):
        yield (picture := decode(file.read_bytes()))
        left, top = (chance.uniform(0, 0.5) * side for side in picture.size)
        width, height = (chance.uniform(0.1, 0.5) * side for side in picture.size)
        yield picture.crop((left, top, left + width, top + height))
    yield from (Image.new("RGB", (64, 64), colour) for colour in ("white", "black", "grey", "red"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path)
    parser.add_argument("encoders", nargs="+")
    parser.add_argument("--count", type=int, default=96)
    given = parser.parse_args()
    for recipe in map(find_encoder, given.encoders):
        inputs = ((recipe.pixels(each)[None],) for each in pictures(given.images, given.count))
        found = measure_ranges(CORE.read_model(compiled_file(recipe)), inputs)
        save_file(found | (load_file(FILE) if FILE.exists() else {}), FILE)
        print(f"{recipe.name}: {len(found)} inputs")


if __name__ == "__main__":
    main()
