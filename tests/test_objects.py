"""DETR, and all that is made from boxes or said about a picture."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pytest
import shapes
import torch
import transformers
from fitted import fill
from kit import draw_memes, put
from PIL import Image

from hmfs.encoders import Hardware, Model, NewMeme, embed, encode
from hmfs.encoders.catalogue import BUILT_IN
from hmfs.encoders.objects import DESCRIPTION, DETR
from hmfs.encoders.objects.detecting import SIDES, Candidates, Detector
from hmfs.encoders.objects.detr import scaled_size
from hmfs.encoders.pretrained import DISTILBERT, VIT
from hmfs.encoders.runtimes import gate
from hmfs.encoders.runtimes.compiled import compiled_file
from hmfs.featurestore import ingest
from hmfs.heads import find_head
from hmfs.queries import sql

tiny = pytest.mark.usefixtures("tiny_models")
CPU = Hardware("cpu")
SMALL = {"size": 64, "confidence": 0.3}
NOISE = np.random.default_rng(0).integers(256, size=(9, 12, 3), dtype=np.uint8)
PICTURE = Image.fromarray(NOISE).resize((280, 140))


def box(name, confidence, *sides):
    return {"class": name, "confidence": confidence, **dict(zip(SIDES, sides, strict=True))}


FOUND = [box("cat", 0.9, 20, 10, 60, 50), box("dog", 0.8, 100, 0, 280, 140)]
FOUND += [box("cat", 0.7 - step / 10, step * 20, 70, step * 20 + 30, 100) for step in range(5)]


def value(name, found, **changes):
    return replace(BUILT_IN[name], **changes).load(CPU).encode([(PICTURE, found)])[0]


def cut(found):
    return [PICTURE.crop([each[side] for side in SIDES]) for each in found]


def assert_equals_the_pipeline(encoder, pictures):
    assert compiled_file(encoder.network).exists()
    folder, size = encoder.network.weights(), encoder.size
    sizes = {"shortest_edge": size, "longest_edge": round(size * 1333 / 800)}
    processor = transformers.DetrImageProcessor(size=sizes)
    pipeline = transformers.pipeline("object-detection", str(folder), image_processor=processor)
    for picture, ours in zip(pictures, encoder.load(CPU).encode(pictures), strict=True):
        theirs = pipeline(picture, threshold=encoder.confidence)
        assert len(ours) == len(theirs) > 0
        for expected in theirs:
            sides = np.clip(list(expected["box"].values()), 0, picture.size * 2)
            assert any(
                found["class"] == expected["label"]
                and abs(found["confidence"] - expected["score"]) < 0.02
                and np.abs(sides - [found[side] for side in SIDES]).max() < 2
                for found in ours
            )


@tiny
def test_detr_equals_the_pipeline_of_transformers():
    assert_equals_the_pipeline(DETR.configured(SMALL), [PICTURE, PICTURE.resize((90, 120))])


@pytest.mark.real
def test_published_detr_equals_the_pipeline_of_transformers():
    drawn = shapes.draw([("disc", (60, 60, 200, 200)), ("square", (260, 90, 370, 230))], (400, 300))
    assert_equals_the_pipeline(DETR.configured({"confidence": 0.2}), [drawn])


@pytest.mark.parametrize("sides", [(640, 480), (333, 1000), (800, 800), (1500, 700), (31, 47)])
def test_detr_scales_as_transformers_does(sides):
    pixels = transformers.DetrImageProcessor()(Image.new("RGB", sides))["pixel_values"][0]
    assert scaled_size(sides, 800) == (pixels.shape[2], pixels.shape[1])


@tiny
@pytest.mark.parametrize("sides", [(1, 1), (1, 3000), (3000, 2)])
def test_a_sliver_of_a_picture_is_encoded(sides, tmp_path):
    Image.new("RGB", sides, "red").save(tmp_path / "sliver.png")
    uses = DETR.configured(SMALL)
    features = [replace(BUILT_IN[name], uses=uses).feature for name in ("vit_detr", "regions")]
    assert np.isfinite(encode(features, [NewMeme(tmp_path / "sliver.png")]).x).all()


def test_boxes_are_confident_apart_within_a_class_and_inside_the_picture():
    sides = [(0, 0, 0.5, 0.5), (0, 0, 0.5, 0.6), (0, 0, 0.5, 0.6), (0.75, -1, 2, 1), (2, 2, 3, 3)]
    scores = [(0.5, 0), (0.75, 0), (0, 0.625), (0.375, 0), (1, 0), (0.125, 0)]
    found = Candidates(np.array([*sides, (0, 0, 1, 1)]), np.array(scores), ["cat", "dog"])
    assert BUILT_IN["yolo"].value(PICTURE, lambda _: [found]) == [
        box("cat", 0.75, 0, 0, 140, 84),
        box("dog", 0.625, 0, 0, 140, 84),
        box("cat", 0.375, 210, 0, 280, 140),
    ]


@tiny
def test_crops_are_the_largest_box_the_mean_of_five_or_the_whole_picture():
    vit = VIT.load(CPU).encode
    np.testing.assert_array_equal(value("vit_detr", FOUND), vit(cut(FOUND[1:2]))[0])
    np.testing.assert_array_equal(value("vit_detr_top5", FOUND), vit(cut(FOUND[:5])).mean(axis=0))
    for name in ("vit_detr", "vit_detr_top5"):
        np.testing.assert_array_equal(value(name, []), vit([PICTURE])[0])


@tiny
def test_crops_take_the_fast_path_through_the_gate(store, tmp_path, monkeypatch):
    ingest(store, draw_memes(tmp_path / "memes", 4))
    monkeypatch.setattr(gate, "_worth_using", lambda *_: ["int8"])
    _, crops = embed(store, "vit_detr", settings=SMALL, device="cpu").features
    assert (crops.precision, crops.computed) == ("int8", 4)
    assert embed(store, "vit_detr").computed == 0


@tiny
def test_a_repost_that_was_not_chosen_hides_no_boxes(store, tmp_path):
    PICTURE.save(tmp_path / "a.png")
    put(store, {"id": ["first", "repost"], "image": [str(tmp_path / "a.png")] * 2})
    embed(store, "resnet50_grid", settings={"size": 32})
    result = embed(store, "attributes", where="id = 'repost'", settings=SMALL)
    assert (result.computed, result.failed) == (2, 0)


@tiny
def test_the_grid_is_the_last_layer_of_timm_and_a_region_is_the_mean_under_its_box(store, tmp_path):
    PICTURE.save(tmp_path / "a.png")
    put(store, {"id": ["a"], "image": [str(tmp_path / "a.png")]})
    embed(store, "resnet50_grid", settings={"size": 448})
    manual, names = (Path(__file__).parents[1] / "docs/objects.md").read_text(), {"store": store}
    exec(manual.partition("```python")[2].partition("```")[0], names)
    grid = names["grid"]
    whole = replace(BUILT_IN["resnet50"], size=448, shortest_side=None)
    with torch.inference_mode():
        pooled = whole.module()(torch.tensor(whole.pixels(PICTURE))[None])[0]
    np.testing.assert_allclose(grid.mean(axis=0), pooled, atol=1e-4)

    grid, regions = grid.reshape(14, 14, -1), value("regions", FOUND[:2])
    cat, dog = regions["boxes"]
    assert (cat["class"], cat["confidence"]) == ("cat", 0.9)
    np.testing.assert_allclose(cat["geometry"], np.divide([1, 1, 3, 5, 2, 4, 8 / 14], 14))
    np.testing.assert_allclose(cat["vector"], grid[1:5, 1:3].mean(axis=(0, 1)), atol=1e-5)
    np.testing.assert_allclose(regions["vector"], (cat["vector"] + dog["vector"]) / 2)
    [only] = value("regions", [])["boxes"]
    assert (only["class"], only["geometry"]) == (None, [0, 0, 1, 1, 1, 1, 1])
    np.testing.assert_allclose(only["vector"], pooled, atol=1e-4)


@tiny
def test_attributes_are_distinct_words_and_their_vector():
    attributes = value("attributes", FOUND)
    assert (attributes["words"], value("attributes", [])["words"]) == (["cat", "dog"], [])
    np.testing.assert_array_equal(
        attributes["vector"], DISTILBERT.load(CPU).encode(["cat, dog"])[0]
    )


@tiny
@pytest.mark.parametrize("setting", ["confidence=25", "confidence=high", "size=50", "size=none"])
def test_a_bad_setting_is_refused(setting, hmfs, store):
    put(store, {"id": ["a"], "image": ["/a.png"]})
    refused = hmfs("embed", "--encoder", "vit_detr", "--set", setting)
    assert (refused.code, f"{setting.partition('=')[0]} cannot be" in refused.err) == (1, True)


@tiny
def test_a_description_is_one_sentence_of_allowed_words(store, tmp_path):
    ingest(store, draw_memes(tmp_path / "memes", 4))
    embed(store, "distilbert_description")
    assert compiled_file(DESCRIPTION).exists()
    for meme in sql(store, "SELECT description, distilbert_description FROM memes").to_pylist():
        sentence, vector = meme.values()
        assert sentence
        assert set(sentence.replace(".", " ").split()) <= {"a", "person", "cat", "holding"}
        np.testing.assert_allclose(vector, DISTILBERT.load(CPU).encode([sentence])[0], atol=1e-5)


@pytest.mark.parametrize("token", [" black", " Asian", " woman", " boys", " her", " old", "ian"])
def test_a_description_cannot_name_a_trait_or_spell_one_in_pieces(token):
    assert not DESCRIPTION.may_say(token)


@pytest.mark.real
def test_the_published_description_equals_that_of_transformers():
    picture = shapes.draw([("disc", (100, 100, 400, 400))], (512, 512))
    [ours] = DESCRIPTION.load(CPU).encode([picture])
    folder = DESCRIPTION.weights()
    processor = transformers.AutoProcessor.from_pretrained(folder, do_image_splitting=False)
    model = transformers.AutoModelForImageTextToText.from_pretrained(folder, dtype=torch.float32)
    ask = [
        {"type": "image"},
        {"type": "text", "text": "Describe the picture in one short sentence."},
    ]
    chat = processor.apply_chat_template(
        [{"role": "user", "content": ask}], add_generation_prompt=True
    )
    inputs = processor(text=f"{chat} The picture shows", images=[picture], return_tensors="pt")
    tokens = processor.batch_decode([[id] for id in range(len(processor.tokenizer))])
    barred = [id for id, token in enumerate(tokens) if not DESCRIPTION.may_say(token)]
    said = model.generate(**inputs, max_new_tokens=32, suppress_tokens=barred)
    assert processor.decode(said[0, inputs.input_ids.shape[1] :]).strip().startswith(ours)
    assert "red" in ours


@dataclass(frozen=True, kw_only=True)
class Weather(Detector):
    """Finds a storm in a dark sky, and nothing in a bright one."""

    def load(self, hardware):
        storm = [box("storm", 0.9, 0, 0, 320, 200)]
        return Model(lambda pictures: [storm * (p.getpixel((0, 0))[2] < 160) for p in pictures])


@tiny
def test_momenta_fits_evaluates_predicts_and_exports(hmfs, store, tmp_path):
    folder = draw_memes(tmp_path / "memes", 40)
    ingest(store, folder)
    (folder / "img/00000.png").write_bytes(b"broken")
    weather = Weather(name="weather", network=DETR.network, confidence=0.5)
    regions = replace(BUILT_IN["regions"], uses=weather, size=64)
    embed(store, "siglip2", "siglip2_text", exact=True)
    fit = ["fit", "--head", "momenta", "--set", "folds=2", "--set", "projection=16", "--json"]
    assert "hmfs embed --encoder regions,attributes" in hmfs(*fit, "--set", "epochs=1").err

    embed(store, replace(BUILT_IN["attributes"], uses=weather), regions)
    run = hmfs(*fit, "--name", "m").json
    assert run["features"] == ["siglip2", "siglip2_text", "regions", "attributes"]
    assert (run["left_out"], run["heads"][0]["settings"]["sides"]) == (1, [0, 1, 0, 1])
    assert run["fold_metrics"]["auroc"]["value"] > 0.6
    assert hmfs("evaluate", "m", "--json").json["metrics"]["auroc"] == run["metrics"]["auroc"]
    assert len(hmfs("similar", "00001", "--feature", "regions", "--json").json) == 10

    [meme] = hmfs("sql", "SELECT image, text FROM memes WHERE id = '00003'", "--json").json
    [stored] = hmfs("predict", "m", "--where", "id = '00003'", "--json").json
    assert hmfs("export", "m", tmp_path / "out").code == 0
    for name in ("m", tmp_path / "out"):
        [new] = hmfs("predict", name, meme["image"], "--text", meme["text"], "--json").json
        assert new["score"] == pytest.approx(stored["score"], abs=1e-4)


def test_momenta_wants_a_side_for_each_feature(hmfs, store):
    fill(store)
    refused = hmfs("fit", "--head", "momenta", "--set", "sides=[0,1,0,1,0]")
    assert (refused.code, "sides has 5 entries" in refused.err) == (1, True)


def test_momenta_pairs_features_by_what_they_read_in_any_order():
    features = [BUILT_IN[name].feature for name in ("attributes", "roberta", "regions", "vit")]
    head = find_head("momenta")(widths=[2] * 4, epochs=1)
    head.set_params(**head.settings_for(features)).fit(np.eye(8), np.arange(8) % 2)
    assert head._network.fusion.groups == [[2, 3], [0, 1]]
    assert len(head._network.fusion.units) == 3
