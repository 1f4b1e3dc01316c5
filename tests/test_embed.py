"""The embed job's promises, with encoders that count their calls."""

import gc
import shutil
import weakref
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pytest
from kit import draw_memes, put
from PIL import Image
from toys import Toy, vector_of

from hmfs.encoders import Encoder, Model, NewMeme, embed, encode, make_thumbnails
from hmfs.featurestore import HmfsError, ingest, status
from hmfs.queries import sql


@pytest.fixture
def memes(store, tmp_path):
    folder = draw_memes(tmp_path / "memes", 8)
    ingest(store, folder)
    return folder


@pytest.fixture
def words():
    return Toy()


@pytest.fixture
def pixels():
    return Toy(name="pixels", reads="image")


def counts(result):
    return result.computed, result.reused, result.failed


def by_id(store, column, table="memes"):
    return dict(
        zip(*sql(store, f"SELECT id, {column} AS v FROM {table}").to_pydict().values(), strict=True)
    )


def test_a_second_embed_loads_no_model_and_commits_nothing(store, memes, pixels):
    assert counts(embed(store, pixels)) == (8, 0, 0)
    version = store.snapshot().dataset.version
    assert counts(embed(store, pixels)) == (0, 8, 0)
    assert len(pixels.loads) == 1
    assert store.snapshot().dataset.version == version
    assert not list(store.journals.glob("*/*"))


def test_a_model_is_freed_as_soon_as_its_job_ends(store, memes):
    models = weakref.WeakSet()

    class Watched(Toy):
        def load(self, hardware):
            models.add(model := Model(lambda inputs: self.encode(inputs)))
            return model

    gc.disable()  # The collector may not run before the next encoder's gigabyte is loaded.
    try:
        assert embed(store, Watched(reads="image")).computed == 8
        assert not models
    finally:
        gc.enable()


def test_identical_inputs_are_encoded_once_even_across_jobs(store, words):
    put(store, {"id": ["a", "b", "c"], "text": ["same", "same", "other"]})
    assert counts(embed(store, words)) == (2, 1, 0)
    put(store, {"id": ["d", "c"], "text": ["same", "new"]})
    assert counts(embed(store, words)) == (1, 3, 0)
    put(store, {"id": ["c"], "text": ["other"]})
    assert counts(embed(store, words)) == (0, 4, 0)
    assert sorted(words.seen) == ["new", "other", "same"]
    assert by_id(store, "words")["c"] == vector_of("other").tolist()


def test_a_change_clears_only_what_depends_on_it(store, memes, words, pixels):
    embed(store, words, pixels)
    put(store, {"id": ["00001"], "text": ["corrected"], "label": [0]})
    assert [f.covered for f in status(store).features] == [7, 8]
    Image.new("RGB", (9, 9), "red").save(memes / "img/00002.png")
    assert [f.computed for f in embed(store, words, pixels).features] == [1, 1]
    assert by_id(store, "pixels")["00002"] == vector_of(Image.new("RGB", (9, 9), "red")).tolist()


def test_a_moved_folder_is_relinked_without_recomputing(store, memes, pixels):
    embed(store, pixels)
    moved = shutil.move(memes, memes.with_name("elsewhere"))
    assert counts(embed(store, pixels)) == (0, 8, 0)
    ingest(store, moved)
    assert counts(embed(store, pixels)) == (0, 8, 0)
    assert all("elsewhere" in image for image in by_id(store, "image").values())


def test_a_bad_image_is_recorded_and_tried_again_once_it_is_mended(store, memes, pixels):
    broken, missing = memes / "img/00000.png", memes / "img/00001.png"
    whole = broken.read_bytes()
    broken.write_bytes(whole[:300])
    kept = missing.rename(memes / "kept")
    put(store, {"id": ["caption only"], "text": ["hello"]})
    assert counts(embed(store, pixels)) == (6, 0, 2)
    reasons = by_id(store, "reason", "failures")
    assert reasons.keys() == {"00000", "00001"}
    assert "truncated" in reasons["00000"]
    assert reasons["00001"] == "no such file"
    assert by_id(store, "pixels")["00000"] is None

    assert counts(embed(store, pixels)) == (0, 6, 2)
    assert len(pixels.loads) == 1
    broken.write_bytes(whole)
    kept.rename(missing)
    assert counts(embed(store, pixels)) == (2, 6, 0)


def test_a_job_in_which_every_meme_fails_is_an_error(store, memes, pixels):
    moved = shutil.move(memes, memes.with_name("elsewhere"))
    with pytest.raises(HmfsError, match="failed for all 8 memes, most often with: no such file"):
        embed(store, pixels)
    ingest(store, moved)
    assert counts(embed(store, pixels)) == (8, 0, 0)


def test_one_bad_input_spares_its_batch_mates(store, words):
    put(store, {"id": ["a", "b"], "text": ["poison", "bread!"]})
    assert counts(embed(store, words)) == (1, 0, 1)
    assert by_id(store, "reason", "failures") == {"a": "it is poison"}
    assert counts(embed(store, words, retry_failed=True)) == (0, 1, 1)
    assert len(words.loads) == 2


@dataclass(frozen=True, kw_only=True)
class Parser(Encoder):
    def encode(self, inputs):
        return [[float(word) for word in caption.split()] for caption in inputs]


def test_a_vector_that_is_not_finite_is_a_failure(store):
    put(store, {"id": ["a", "b", "c"], "text": ["nan", "1", "inf"]})
    assert counts(embed(store, Parser(name="number", reads="text", width=1))) == (1, 0, 2)
    assert by_id(store, "number") == {"a": None, "b": [1], "c": None}
    with pytest.raises(HmfsError, match="a width of 2"):
        embed(store, Parser(name="number", reads="text", width=2))


def test_a_version_becomes_current_when_it_covers_the_current_one(store, words):
    put(store, {"id": ["a", "b"], "text": ["one", "two"]})
    embed(store, words)
    other = replace(words, salt="new")
    assert counts(embed(store, other, where="id = 'a'")) == (1, 0, 0)
    assert by_id(store, "words")["a"] == vector_of("one").tolist()
    embed(store, other)
    assert by_id(store, "words")["a"] == vector_of("one", "new").tolist()
    assert counts(embed(store, words.feature.column)) == (0, 2, 0)
    assert by_id(store, "words")["a"] == vector_of("one").tolist()


def test_only_the_recipe_decides_the_version(words):
    assert replace(words, seconds=1, licence="MIT").feature == words.feature
    assert replace(words, salt="x").feature.version != words.feature.version


def test_an_edit_during_a_job_never_gets_the_old_vector(store):
    put(store, {"id": ["a", "b"], "text": ["old", "kept"]})
    embed(store, Toy(before_batch=lambda: put(store, {"id": ["a"], "text": ["new"]})))
    assert by_id(store, "words") == {"a": None, "b": vector_of("kept").tolist()}


def test_a_job_that_dies_keeps_what_it_did(store):
    put(store, {"id": list("abcdef"), "text": list("uvwxyz")})

    def die_after_four(what, done, total):
        assert done < 4

    with pytest.raises(AssertionError):
        embed(store, Toy(), progress=die_after_four)
    assert counts(embed(store, Toy())) == (2, 4, 0)


def test_thumbnails_are_made_with_any_image_encoder_but_out_of_sight(store, memes, pixels):
    embed(store, pixels)
    version = store.snapshot().dataset.version
    thumbnails = make_thumbnails(store)
    assert store.snapshot().covered(thumbnails).all()
    assert store.snapshot().dataset.version == version
    assert [feature.name for feature in status(store).features] == ["pixels"]


def test_a_store_without_images_skips_or_refuses_image_encoders(store, words, pixels, caplog):
    put(store, {"id": ["a"], "text": ["one"]})
    assert [feature.name for feature in embed(store, pixels, words).features] == ["words"]
    assert "'pixels' is skipped" in caplog.text
    with pytest.raises(HmfsError, match="none of these memes has an image"):
        embed(store, pixels)


@dataclass(frozen=True, kw_only=True)
class Reader(Encoder):
    name: str = "reader"
    reads: str = "image"
    language: str = "en"

    def encode(self, inputs):
        return [{"text": f"{self.language} {picture.width}", "size": 1} for picture in inputs]

    def value_type(self):
        return pa.struct({"text": pa.string(), "size": pa.int64()})


def test_text_is_read_from_the_picture_only_where_there_is_no_caption(store, memes):
    put(store, {"id": ["00000", "00001", "blank"], "text": ["", "", ""]})
    (memes / "img/00001.png").write_bytes(b"not a picture")
    words = Toy(fallback=Reader())
    result = embed(store, words)
    assert [(f.name, f.failed) for f in result.features] == [("reader", 1), ("words", 1)]
    assert {id: text for id, text in by_id(store, "reader").items() if text} == {"00000": "en 320"}
    assert by_id(store, "reader_size")["00000"] == 1
    vectors = by_id(store, "words")
    assert vectors["00000"] == vector_of("en 320").tolist()
    assert vectors["blank"] == vector_of("").tolist()

    new = encode([words.feature], [NewMeme(memes / f"img/0000{n}.png") for n in (0, 1)])
    assert new.x[0].tolist() == vectors["00000"]
    assert np.isnan(new.x[1]).all()
    assert new.reasons == [None, by_id(store, "reason", "failures")["00001"]]

    for number in (0, 2):
        Image.new("RGB", (9, 9)).save(memes / f"img/0000{number}.png")
    assert [f.computed for f in embed(store, words).features] == [1, 1]
    assert by_id(store, "words")["00000"] == vector_of("en 9").tolist()
    assert Toy(fallback=Reader(language="ta")).feature.version != words.feature.version


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--encoder", "vti"], "no encoder named 'vti'. Did you mean 'vit'?"),
        (["--encoder", "vit@abcdef"], "no version named"),
        (["--where", "lable = 1"], "lable"),
        (["--device", "tpu"], "no device named 'tpu'"),
        (["--encoder", "vit", "--set", "colour=red"], "'colour'"),
    ],
)
def test_bad_input_gets_a_message(hmfs, memes, arguments, message):
    result = hmfs("embed", *arguments)
    assert result.code == 1
    assert message in result.err
