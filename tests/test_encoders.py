"""Every built-in recipe, on tiny weights of its architecture."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from kit import draw_memes, put
from libraries import BUILT_IN_WAYS
from PIL import Image

from hmfs.encoders import Hardware, NewMeme, embed, embedding, encode
from hmfs.encoders.catalogue import BUILT_IN, encoder_of
from hmfs.encoders.encoder import encode_all
from hmfs.encoders.pretrained import CLIP, CLIP_TEXT, DISTILBERT, ENCODERS, RESNET50, VIT, XLNET
from hmfs.encoders.runtimes import gate, loading
from hmfs.encoders.runtimes.compiled import compiled_file
from hmfs.encoders.runtimes.cpu import CORE
from hmfs.encoders.runtimes.gate import cosines
from hmfs.encoders.runtimes.paths import CPU_PATHS
from hmfs.featurestore import Feature, HmfsError, ingest
from hmfs.featurestore.arrays import to_matrix
from hmfs.queries import sql

pytestmark = pytest.mark.usefixtures("tiny_models")
every_recipe = pytest.mark.parametrize("recipe", ENCODERS, ids=lambda recipe: recipe.name)
CPU = Hardware("cpu")
CAPTIONS = ["", "a", "same size", "some more", "a much longer caption " * 3, "word " * 900]


def inputs_for(recipe):
    if recipe.reads == "text":
        return CAPTIONS
    noise = np.random.default_rng(1).integers(256, size=(3, 20, 20, 3), dtype=np.uint8)
    return [Image.fromarray(n).resize((300, 90 * (1 + i) ** 2)) for i, n in enumerate(noise)]


@pytest.fixture
def memes(store, tmp_path):
    ingest(store, draw_memes(tmp_path / "memes", 6))


@pytest.fixture
def int8_is_quickest(monkeypatch):
    monkeypatch.setattr(gate, "_worth_using", lambda *_: ["int8"])


@every_recipe
def test_the_exact_path_is_compiled_and_equals_the_models_own_library(recipe):
    inputs = inputs_for(recipe)
    assert compiled_file(recipe).exists()
    exact = encode_all(recipe.load(CPU), inputs)
    reference = BUILT_IN_WAYS[recipe.name](recipe.weights(), inputs)
    assert exact.shape == (len(inputs), recipe.width)
    assert cosines(exact, reference).min() >= 0.9999


@every_recipe
def test_a_fast_vector_is_near_fp32_whatever_its_batch_mates(recipe):
    inputs, fast = inputs_for(recipe), replace(recipe, precision="int8s").load(CPU)
    together = fast.encode(inputs)
    alone = np.concatenate([fast.encode([item]) for item in inputs])
    assert cosines(together, alone).min() >= 0.99999
    assert cosines(together, recipe.load(CPU).encode(inputs)).min() >= gate.MEAN


@pytest.mark.parametrize("encoder", BUILT_IN.values(), ids=BUILT_IN)
def test_a_stored_recipe_gives_its_encoder_back(encoder):
    saved = Feature.from_json(json.loads(json.dumps(encoder.feature.to_json())))
    assert encoder_of(saved).feature == encoder.feature
    assert encoder.about
    assert encoder.licence


@pytest.mark.parametrize("size", [(640, 480), (301, 977), (224, 224), (50, 40), (166, 304)])
def test_cutting_out_the_middle_equals_torchvision(size):
    from torchvision.transforms import functional

    picture = inputs_for(VIT)[0].resize(size)
    scaled = functional.resize(picture, [235], functional.InterpolationMode.BICUBIC)
    expected = np.asarray(functional.center_crop(scaled, [224]), dtype=int)
    np.testing.assert_array_equal(RESNET50.pixels(picture), expected)


@pytest.mark.parametrize("size", [(640, 480), (501, 977), (166, 304)])
def test_scaling_rounds_as_transformers_does(size):
    from torchvision.transforms.v2 import functional

    picture = Image.fromarray(
        np.random.default_rng(0).integers(256, size=(*size[::-1], 3), dtype="B")
    )
    expected = functional.resize(functional.pil_to_tensor(picture), [224, 224]).permute(1, 2, 0)
    assert (VIT.pixels(picture) != expected.numpy()).mean() < 0.02


@pytest.mark.parametrize("size", [(1, 65_535), (65_535, 3)])
def test_a_sliver_of_a_picture_is_not_scaled_whole(size):
    assert (CLIP.pixels(Image.new("RGB", size, "red")) == (255, 0, 0)).all()


def test_white_space_changes_no_vector():
    one, other = DISTILBERT.load(CPU).encode(["two words", "  two \n words "])
    np.testing.assert_array_equal(one, other)


def test_a_new_file_gets_its_stored_vectors(store, memes):
    embed(store, "vit", "distilbert")
    stored = sql(store, "SELECT image, text, vit, distilbert FROM memes LIMIT 1")
    meme = NewMeme(stored["image"][0].as_py(), stored["text"][0].as_py())
    new = encode(list(store.snapshot().features.values()), [meme])
    assert cosines(new.x, np.hstack([to_matrix(c) for c in stored.columns[2:]])) >= 0.99999


def test_the_path_is_picked_once_and_exact_is_another_version(store, memes, int8_is_quickest):
    [fast] = embed(store, "distilbert", device="cpu").features
    put(store, {"id": ["new"], "text": ["more"]})
    [again] = embed(store, "distilbert").features
    assert (fast.precision, again.version, again.computed) == ("int8", fast.version, 1)
    [exact] = embed(store, "distilbert", exact=True).features
    assert (exact.precision, exact.computed) == ("fp32", 7)
    assert embed(store, "distilbert").features[0].version == exact.version != fast.version


def test_a_trial_compiles_nothing_and_does_not_slow_the_real_job(
    store, memes, int8_is_quickest, tmp_path, monkeypatch
):
    monkeypatch.setenv("HMFS_CACHE", str(cache := tmp_path / "cache"))
    monkeypatch.setattr(embedding, "TRIAL", 10)
    monkeypatch.setattr(embedding, "_REAL_JOB", 30)

    def add(count):
        captions = [f"{count} {number}" for number in range(count)]
        put(store, {"id": captions, "text": captions})
        [result] = embed(store, "distilbert", device="cpu").features
        return result.precision, result.computed

    assert [add(1), add(2)] == [("fp32", 7), ("fp32", 2)]
    assert not list(cache.rglob("*.xml"))
    assert [add(30), add(31)] == [("int8", 39), ("int8", 31)]
    assert store.snapshot().feature("distilbert").recipe["precision"] == "int8"


@pytest.mark.parametrize("name", ["vit", "siglip2_text"])
def test_the_last_block_attends_for_only_the_token_that_is_used(name):
    nodes = CORE.read_model(compiled_file(BUILT_IN[name])).get_ordered_ops()
    scores = [n.get_output_partial_shape(0) for n in nodes if n.get_type_name() == "Softmax"]
    assert scores[-1][2] == 1
    assert all(shape[2] == shape[3] for shape in scores[:-1])


@pytest.mark.parametrize(("count", "checked"), [(5, 5), (100, 8), (300, 15), (1000, 24)])
def test_the_gate_checks_more_of_a_larger_store(count, checked, int8_is_quickest, caplog):
    caplog.set_level("INFO", "hmfs")
    DISTILBERT.fastest((f"caption {n}" for n in range(count)), count, CPU)
    assert f"gate on {checked} of your memes" in caplog.text


def test_a_path_that_fails_the_gate_is_not_used(store, memes, int8_is_quickest, monkeypatch):
    monkeypatch.setattr(gate, "WORST", 1.0)
    assert embed(store, "distilbert", device="cpu").features[0].precision == "fp32"


@pytest.mark.parametrize(
    ("seconds", "worth"),
    [
        ({"fp32": 10, "bf16": 6, "int8": 4}, ["int8", "bf16"]),
        ({"fp32": 10, "bf16": 4, "int8": 3.9}, ["bf16"]),
        ({"fp32": 10, "bf16": 30, "int8": 9.5}, []),
        ({"fp32": 10, "int8s": 4, "int8s-bf16": 4.1}, ["int8s-bf16", "int8s"]),
        ({"fp32": 10, "int8s": 4, "int8s-bf16": 4.6}, ["int8s"]),
        ({"fp32": 10, "int8s": 9.8, "merged": 8.5}, ["merged"]),
        ({"fp32": 10, "int8s": 4, "merged": 8.5}, ["int8s"]),
        ({"fp32": 10, "bf16": 4, "int8s": 5, "int8s-bf16": 4}, ["bf16"]),
    ],
)
def test_a_less_exact_path_must_be_clearly_quicker(seconds, worth, tmp_path, monkeypatch):
    (model := tmp_path / "fp32.xml").touch()
    monkeypatch.setattr(gate, "compiled_file", lambda recipe: model)
    monkeypatch.setattr(gate, "_seconds", lambda recipe, *_: seconds[recipe.precision])
    assert gate._worth_using(VIT, list(seconds)[1:], [], CPU) == worth


def test_fp32_stands_in_only_where_it_matches(store, memes, monkeypatch, caplog):
    half = replace(DISTILBERT, precision="fp16")
    with monkeypatch.context() as as_on_a_gpu:
        as_on_a_gpu.setattr(loading, "can_run", lambda *_: True)
        as_on_a_gpu.setitem(CPU_PATHS, "fp16", CPU_PATHS["fp32"])
        embed(store, half.feature, device="cpu")
    put(store, {"id": ["new"], "text": ["more"]})
    with monkeypatch.context() as strict, pytest.raises(HmfsError, match="needs a new version"):
        strict.setattr(gate, "STAND_IN", 1.1)
        embed(store, "distilbert", device="cpu")
    [result] = embed(store, "distilbert", device="cpu").features
    assert (result.version, result.computed) == (half.feature.version, 1)
    assert encode([half.feature], [NewMeme(text="more")], device="cpu").reasons == [None]
    assert "Using fp32" in caplog.text


@pytest.mark.parametrize("recipe", [VIT, DISTILBERT, XLNET, CLIP_TEXT], ids=lambda r: r.name)
def test_the_gpus_batching_and_half_precision_stay_inside_the_gate(recipe):
    device = Hardware().device  # Where there is no GPU, the same code runs on the CPU.
    network = loading._torch_network(replace(recipe, precision="fp16"), device)
    inputs = inputs_for(recipe)[:5]
    half = recipe.around(network, compiled_file(recipe).parent, gpu=True).encode(inputs)
    assert cosines(half, recipe.load(CPU).encode(inputs)).min() >= gate.STAND_IN


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without CUDA")
def test_a_device_that_is_absent_is_refused(store, memes):
    with pytest.raises(HmfsError, match="finds no device 'cuda'"):
        embed(store, "vit", device="cuda")


def test_weights_that_cannot_be_had_are_named(store, memes):
    with pytest.raises(HmfsError, match="cannot download nobody/nothing"):
        embed(store, replace(VIT, repo="nobody/nothing"))
