"""With the published weights, the exact path gives what the model's own library gives."""

import json
from dataclasses import replace

import numpy as np
import pytest
from kit import draw_memes
from libraries import BUILT_IN_WAYS
from PIL import Image

from hmfs.encoders import Hardware
from hmfs.encoders.catalogue import find_encoder
from hmfs.encoders.images import decode
from hmfs.encoders.runtimes.compiled import compiled_file
from hmfs.encoders.runtimes.gate import WORST, cosines
from hmfs.encoders.runtimes.paths import CPU_ONLY

pytestmark = pytest.mark.real


@pytest.mark.parametrize(
    "name", ["siglip2", "siglip2_text", "vit", "resnet50", "distilbert", "roberta"]
)
def test_the_exact_path_equals_the_library(name, tmp_path):
    recipe, folder = find_encoder(name), draw_memes(tmp_path / "memes", 8)
    rows = [json.loads(line) for line in (folder / "train.jsonl").read_text().splitlines()]
    if recipe.reads == "text":
        inputs = [*(row["text"] for row in rows), "", "ÇA VA?\n猫 😂", "so long " * 400]
    else:
        sizes = [(640, 480), (166, 304), (501, 977)]
        pictures = (decode((folder / row["img"]).read_bytes()) for row in rows)
        inputs = [picture.resize(size) for picture, size in zip(pictures, sizes, strict=False)]
    exact = recipe.load(Hardware("cpu")).encode(inputs)
    assert cosines(exact, BUILT_IN_WAYS[name](recipe.weights(), inputs)).min() >= 0.9999


@pytest.mark.parametrize(("name", "path"), [("vit", None), ("vit", "merged"), ("siglip2", None)])
def test_the_quickest_path_bears_pictures_that_are_unlike_any_meme(name, path):
    recipe, cpu = find_encoder(name), Hardware("cpu")
    checks = [(np.indices((224, 224)) // side).sum(axis=0) % 2 * 255 for side in (1, 4, 16)]
    noise = np.random.default_rng(0).integers(256, size=(224, 224, 3))
    pictures = [Image.fromarray(np.uint8(each)).convert("RGB") for each in (*checks, noise)]
    offered = [path] if path else filter(CPU_ONLY.__contains__, recipe.fast)
    paths = (replace(recipe, precision=each) for each in offered)
    fast = next(each for each in paths if each.runs_on(cpu))
    assert cosines(*(each.load(cpu).encode(pictures) for each in (fast, recipe))).min() >= WORST


def test_fixed_ranges_bear_captions_that_are_unlike_those_they_came_from():
    recipe, cpu = find_encoder("siglip2_text"), Hardware("cpu")
    if not (fixed := replace(recipe, precision="int8f")).runs_on(cpu):
        pytest.skip("needs a CPU with VNNI")
    captions = ["", ".", "😂" * 9, "猫が好きです", "வணக்கம்", "مرحبا", "ha " * 80, "0123456789" * 9]
    assert cosines(*(each.load(cpu).encode(captions) for each in (fixed, recipe))).min() >= 0.99


@pytest.mark.parametrize("name", ["vit", "siglip2_text"])
def test_every_range_that_ships_finds_its_layer(name):
    model = compiled_file(replace(find_encoder(name), precision="int8f")).read_text()
    assert model.count('type="FakeQuantize"') == 23
