"""Adds an encoder's activation ranges to those that ship with hmfs, for the `int8f` paths.

    python benchmarks/calibrate.py PROPAGANDA ENCODER...

It reads a seeded sample of that set's captions, or of its pictures, with a crop of each and some
plain ones. Ranges that the file has already stay as they are. Check the result on other memes, with
parity.py, and on inputs unlike any meme, as tests/test_published_weights.py does.
"""

import argparse
import json
import random
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image
from safetensors.numpy import load_file, save_file

from hmfs.encoders.catalogue import find_encoder
from hmfs.encoders.images import decode
from hmfs.encoders.recipes import Recipe
from hmfs.encoders.runtimes.compiled import compiled_file
from hmfs.encoders.runtimes.cpu import CORE
from hmfs.encoders.runtimes.ranges import FILE, measure_ranges

PICTURES, CAPTIONS = 96, 400


def pictures(folder: Path, count: int) -> Iterator[Image.Image]:
    chance = random.Random(0)
    for file in chance.sample(sorted(folder.iterdir()), count):
        yield (picture := decode(file.read_bytes()))
        left, top = (chance.uniform(0, 0.5) * side for side in picture.size)
        width, height = (chance.uniform(0.1, 0.5) * side for side in picture.size)
        yield picture.crop((left, top, left + width, top + height))
    yield from (Image.new("RGB", (64, 64), colour) for colour in ("white", "black", "grey", "red"))


def captions(file: Path, count: int) -> list[str]:
    rows = random.Random(0).sample(file.read_bytes().splitlines(), count)
    return [json.loads(row)["text"] for row in rows]


def network_inputs(recipe: Recipe, folder: Path) -> list[tuple[np.ndarray, ...]]:
    """What the recipe's own preprocessing makes of the sample."""
    seen = []

    def note(*inputs: np.ndarray) -> np.ndarray:
        seen.append(inputs)
        return np.zeros((len(inputs[0]), recipe.width))

    if recipe.reads == "text":
        sample = captions(folder / "train.jsonl", CAPTIONS)
    else:
        sample = list(pictures(folder / "images", PICTURES))
    recipe.around(note, compiled_file(recipe).parent, gpu=False).encode(sample)
    return seen


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("encoders", nargs="+")
    given = parser.parse_args()
    for recipe in map(find_encoder, given.encoders):
        inputs = network_inputs(recipe, given.data)
        found = measure_ranges(CORE.read_model(compiled_file(recipe)), inputs)
        save_file(found | (load_file(FILE) if FILE.exists() else {}), FILE)
        print(f"{recipe.name}: {len(found)} inputs")


if __name__ == "__main__":
    main()
