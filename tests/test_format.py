"""What users stored with a release opens, whole, in every later one.

Each fixture is a zip of a small store and of what its release read from it. To add the fixture of a
new format, run this file. An old one is never rebuilt.
"""

import json
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest
from kit import draw_memes, put
from PIL import Image
from toys import Toy

from hmfs.encoders import embed
from hmfs.encoders.catalogue import BUILT_IN, encoder_of
from hmfs.featurestore import Feature, Store, compact, ingest
from hmfs.featurestore.store import FORMAT
from hmfs.heads import fit, predict
from hmfs.queries import delete, sql

FIXTURES = Path(__file__).with_name("fixtures")
WORDS, PIXELS = Toy(), Toy(name="pixels", reads="image")
RUNS = {"logistic": {}, "kernel": {}, "knn": {}, "xgboost": {}, "mlp": {"hidden": 8}}


def contents(store):
    tables = {
        "memes": "SELECT * REPLACE (parse_filename(image) AS image) FROM memes",
        "features": "SELECT name, version, current, covered, failed FROM features",
        "failures": "SELECT id, feature, reason FROM failures",
        "files": "FROM files",
        "runs": "SELECT name, head, target, created FROM runs",
    }
    return {name: sql(store, query).to_pylist() for name, query in tables.items()}


def scores(store):
    return {run: [each.score for each in predict(store, run, split="dev")] for run in RUNS}


@pytest.mark.parametrize("number", range(1, FORMAT + 1))
def test_a_released_store_opens_whole_and_takes_more_work(number, tmp_path):
    shutil.unpack_archive(FIXTURES / f"format-{number}.zip", tmp_path)
    store, then = Store(tmp_path / "store"), json.loads((tmp_path / "then.json").read_text())
    for name, rows in contents(store).items():
        old = then["contents"][name]
        assert [{column: row[column] for column in old[0]} for row in rows] == old
    for run, now in scores(store).items():
        assert now == pytest.approx(then["scores"][run], abs=1e-4)
    for column, recipe in then["recipes"].items():
        assert encoder_of(Feature.from_json(recipe)).feature.column == column

    assert embed(store, WORDS, PIXELS).computed == 0
    put(store, {"id": ["00000"], "text": [then["journalled caption"]]})
    assert embed(store, WORDS).computed == 0
    delete(store, "00001")
    assert fit(store, "logistic").rows > 0


def make_fixture(folder):
    store, memes = Store(folder / "fixture/store"), draw_memes(folder / "memes", 40)
    for file in memes.glob("img/*"):
        Image.open(file).resize((8, 8)).save(file)
    (memes / "img/00002.png").write_bytes(b"broken")
    ingest(store, shutil.make_archive(folder / "memes", "zip", memes))
    ids = [f"{number:05}" for number in range(40)]
    own = np.random.default_rng(0).normal(size=(40, 3))
    put(store, {"id": ids, "source.site": ["drawn"] * 40}, vectors={"own": own})
    embed(store, Toy(salt="older"), WORDS, PIXELS)
    compact(store)
    for caption in ("kept in the journal", "edited"):
        put(store, {"id": ["00000"], "text": [caption]})
        embed(store, WORDS)
    for head, settings in RUNS.items():
        fit(store, head, name=head, settings=settings)
    then = {
        "contents": contents(store),
        "scores": scores(store),
        "recipes": {e.feature.column: e.feature.to_json() for e in BUILT_IN.values()},
        "journalled caption": "kept in the journal",
    }
    (folder / "fixture/then.json").write_text(json.dumps(then))
    shutil.make_archive(FIXTURES / f"format-{FORMAT}", "zip", folder / "fixture")


if __name__ == "__main__":
    assert not (FIXTURES / f"format-{FORMAT}.zip").exists(), "this format has its fixture"
    with tempfile.TemporaryDirectory() as temporary:
        make_fixture(Path(temporary))
