"""The real ultralytics path, on a tiny detector that is trained here."""

import io
import json
import os
import shutil
import subprocess
import sys
import urllib.request
from ctypes.util import find_library
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import shapes
import torch
from kit import put

from hmfs.encoders import Hardware, NewMeme, embed, encode, new_memes
from hmfs.encoders.objects import YOLO, yolo
from hmfs.encoders.objects.checkpoints import contained
from hmfs.encoders.objects.detecting import SIDES, overlaps
from hmfs.encoders.runtimes.compiled import compiled_file
from hmfs.encoders.runtimes.loading import load_torch
from hmfs.featurestore import HmfsError
from hmfs.queries import sql

pytestmark = [
    pytest.mark.skipif(not find_spec("ultralytics"), reason="needs the extra [yolo]"),
    pytest.mark.skipif(sys.platform == "linux" and not find_library("GL"), reason="needs libGL"),
    pytest.mark.usefixtures("tiny_models", "no_download"),
]
SCENES = {
    "both": ((300, 200), [("square", (10, 40, 130, 160)), ("disc", (170, 60, 285, 175))]),
    "tall": ((110, 192), [("disc", (15, 90, 95, 170))]),
    "none": ((96, 96), []),
}


@pytest.fixture
def no_download(monkeypatch):
    def refuse(url, timeout):
        raise OSError("no route")

    monkeypatch.setattr(urllib.request, "urlopen", refuse)


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    folder = tmp_path_factory.mktemp("yolo")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HMFS_CACHE", str(folder))
        with contained():
            return shapes.train(folder / "best.pt")


@pytest.fixture
def memes(store, tmp_path):
    files = [tmp_path / f"{name}.png" for name in SCENES]
    for file, (size, drawn) in zip(files, SCENES.values(), strict=True):
        shapes.draw(drawn, size).save(file)
    put(store, {"id": list(SCENES), "image": list(map(str, files)), "text": list(SCENES)})
    return files


def sides_of(boxes):
    return np.array([[box[side] for side in SIDES] for box in boxes]).reshape(-1, 4)


def test_it_finds_what_was_drawn(hmfs, memes, weights):
    assert hmfs("embed", "--encoder", "attributes_yolo", "--set", f"weights={weights}").code == 0
    for meme in hmfs("sql", "SELECT id, yolo, attributes_yolo FROM memes", "--json").json:
        drawn, found = SCENES[meme["id"]][1], meme["yolo"]
        assert sorted(meme["attributes_yolo"]) == sorted(name for name, _ in drawn)
        for name, sides in drawn:
            best = next(box for box in found if box["class"] == name)
            assert overlaps(np.array(sides), sides_of([best])) > 0.6


@pytest.mark.parametrize("size", [None, 128])
def test_boxes_equal_those_of_ultralytics(weights, size):
    encoder = YOLO.configured({"weights": weights} | ({"size": size} if size else {}))
    pictures = [shapes.draw(drawn, sides) for sides, drawn in SCENES.values()]
    assert compiled_file(encoder.recipe()).exists()
    ours = encoder.load(Hardware("cpu")).encode(pictures)
    with contained():
        import ultralytics

        model = ultralytics.YOLO(weights)
        options = {"iou": 0.45, "imgsz": size or shapes.SIZE, "device": "cpu", "verbose": False}
        theirs = [model(picture, **options)[0].boxes for picture in pictures]
    assert any(ours)
    for boxes, expected in zip(ours, theirs, strict=True):
        assert [box["class"] for box in boxes] == [shapes.CLASSES[int(c)] for c in expected.cls]
        np.testing.assert_allclose([b["confidence"] for b in boxes], expected.conf, atol=0.02)
        np.testing.assert_allclose(sides_of(boxes), expected.xyxy, atol=1.5)


def test_the_path_of_a_gpu_gives_the_same_candidates(weights):
    recipe = YOLO.configured({"weights": weights}).recipe()
    items = [(shapes.draw(drawn, sides), None) for sides, drawn in SCENES.values()]
    compiled = recipe.load(Hardware("cpu")).encode(items)
    for one, other in zip(compiled, load_torch(recipe, Hardware()).encode(items), strict=True):
        np.testing.assert_allclose(one.sides, other.sides, atol=1e-3)
        np.testing.assert_allclose(one.scores, other.scores, atol=1e-3)


def test_other_weights_renew_the_crops_and_nothing_else(store, memes, weights, tmp_path):
    asked = ["vit", "distilbert", "vit_yolo"]
    first = embed(store, asked, exact=True, settings={"weights": weights}).features
    (other := tmp_path / "other.pt").write_bytes(weights.read_bytes() + b"\0")
    second = embed(store, asked, exact=True, settings={"weights": other}).features
    changes = {
        b.name: (a.version != b.version, b.computed) for a, b in zip(first, second, strict=True)
    }
    renewed = {name: change for name, change in changes.items() if change != (False, 0)}
    assert renewed == {"yolo": (True, 3), "vit_yolo": (True, 3)}


def test_weights_are_known_by_their_bytes_and_outlive_their_file(store, memes, weights, tmp_path):
    copy = shutil.copy(weights, tmp_path / "my best.weights")
    embed(store, "vit_yolo", exact=True, settings={"weights": copy})
    Path(copy).unlink()
    assert embed(store, "vit_yolo").computed == 0
    assert embed(store, "vit_yolo", settings={"weights": weights}).computed == 0
    feature = store.snapshot().features["vit_yolo"]
    assert str(tmp_path) not in json.dumps(feature.to_json())
    stored = sql(store, "SELECT vit_yolo FROM memes")["vit_yolo"].to_pylist()
    np.testing.assert_allclose(encode([feature], list(map(NewMeme, memes))).x, stored, atol=1e-4)


def test_another_machine_is_told_where_to_put_the_weights(memes, weights, tmp_path, monkeypatch):
    feature = YOLO.configured({"weights": weights}).feature
    monkeypatch.setenv("HMFS_CACHE", str(tmp_path / "elsewhere"))
    with pytest.raises(HmfsError, match=r"Copy their file to .*elsewhere"):
        new_memes._loaded(feature, Hardware("cpu"))


def test_published_weights_go_to_the_cache_once(hmfs, memes, weights, tmp_path, monkeypatch):
    monkeypatch.setenv("HMFS_CACHE", str(tmp_path / "cache"))
    (here := tmp_path / "here").mkdir()
    monkeypatch.chdir(here)
    assert "--set weights=FILE" in hmfs("embed", "--encoder", "yolo").err
    replies = [weights.read_bytes(), weights.read_bytes()[:1000]]
    monkeypatch.setattr(urllib.request, "urlopen", lambda url, timeout: io.BytesIO(replies.pop()))
    assert "not a whole checkpoint" in hmfs("embed", "--encoder", "yolo").err
    assert not YOLO.is_cached()
    assert YOLO.recipe().weights() == YOLO.recipe().weights() == tmp_path / "cache/yolo/yolov8n.pt"
    assert not list(here.iterdir())


class Trap:
    def __init__(self, folder):
        self.folder = folder

    def __reduce__(self):
        return os.mkdir, (str(self.folder),)


def test_a_checkpoint_runs_no_code(store, memes, tmp_path):
    torch.save({"model": Trap(tmp_path / "ran")}, tmp_path / "trap.pt")
    with pytest.raises(HmfsError, match="runs no code"):
        embed(store, "yolo", settings={"weights": tmp_path / "trap.pt"})
    assert not (tmp_path / "ran").exists()


def test_a_file_that_is_no_detector_is_refused(hmfs, store, memes, tmp_path):
    torch.save({"weight": torch.ones(3)}, tmp_path / "tensors.pt")
    cases = {"tensors.pt": "plain boxes", "none.png": "not a whole PyTorch", "x.pt": "no file"}
    for name, cause in cases.items():
        refused = hmfs("embed", "--encoder", "yolo", "--set", f"weights={tmp_path / name}")
        assert (refused.code, cause in refused.err) == (1, True)
    assert not store.snapshot().features


def test_what_is_missing_is_named(weights, tmp_path, monkeypatch):
    recipe = YOLO.configured({"weights": weights}).recipe()
    (tmp_path / "ultralytics.py").write_text("raise ImportError('libGL.so.1: cannot open')")
    monkeypatch.syspath_prepend(tmp_path)
    for name in [name for name in sys.modules if name.partition(".")[0] == "ultralytics"]:
        monkeypatch.delitem(sys.modules, name)
    with pytest.raises(HmfsError, match="apt install libgl1"):
        recipe.module()
    monkeypatch.setattr(yolo, "find_spec", lambda name: None)
    with pytest.raises(HmfsError, match=r"pip install 'hmfs\[yolo\]'"):
        replace(recipe, revision="yolov8n.pt").module()


_WATCHED = """
import os, sys, torch
from PIL import Image
from hmfs.encoders.objects import YOLO

def forbid(event, arguments):
    if event in ("socket.getaddrinfo", "socket.connect") or (
        event == "subprocess.Popen" and "pip" in str(arguments[1])
    ):
        os._exit(7)

sys.addaudithook(forbid)
before = Image.open, torch.save, dict(os.environ)
YOLO.configured({"weights": sys.argv[1]}).recipe().module()
assert (Image.open, torch.save, dict(os.environ)) == before
"""


def test_ultralytics_stays_offline_and_leaves_no_trace(weights, tmp_path):
    (home := tmp_path / "home").mkdir()
    clean = {"HOME": str(home), "HMFS_CACHE": str(tmp_path / "cache"), "PATH": os.environ["PATH"]}
    subprocess.run([sys.executable, "-c", _WATCHED, weights], env=clean, cwd=home, check=True)
    assert not list(home.iterdir())


@pytest.mark.real
@pytest.mark.parametrize("architecture", ["yolov8n", "yolo26n"])
def test_the_published_architectures_compile(architecture, tmp_path):
    with contained():
        from ultralytics.nn.tasks import DetectionModel

        model = DetectionModel(f"{architecture}.yaml", verbose=False)
    encoder = YOLO.configured({"weights": shapes.save(model, tmp_path / "random.pt", 640)})
    assert compiled_file(encoder.recipe()).exists()
    assert encoder.load(Hardware("cpu")).encode([shapes.draw([], (500, 333))]) == [[]]
