"""With the published weights, the exact path gives what the model's own library gives."""

import json

import pytest
from kit import draw_memes
from libraries import BUILT_IN_WAYS

from hmfs.encoders import Hardware
from hmfs.encoders.catalogue import find_encoder
from hmfs.encoders.images import decode
from hmfs.encoders.runtimes.gate import cosines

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
