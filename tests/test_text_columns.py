"""A text encoder can read any text column, and the store's promises hold for it."""

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kit import put
from toys import Toy, vector_of

from hmfs.encoders import NewMeme, embed, encode
from hmfs.encoders.tweets import normalise_tweet
from hmfs.featurestore import HmfsError, compact
from hmfs.heads import Run, fit, predict
from hmfs.queries import Database, sql

TAGS = [["dog", "grass"], ["dog", "grass"], [], None, ["cat", None]]
READ = ["dog, grass", "dog, grass", "", "", "cat"]


@pytest.fixture
def tagged(store):
    put(store, {"id": list("abcde"), "text": list("vwxyz"), "Tags": TAGS, "likes": range(5)})
    return store


def vectors(store, name):
    return sql(store, f"SELECT {name} FROM memes ORDER BY id")[name].to_pylist()


def of(texts):
    return [None if text is None else vector_of(text).tolist() for text in texts]


def test_a_list_of_words_is_encoded_once_for_each_distinct_value(tagged):
    toy = Toy()
    [result] = embed(tagged, toy, column="tags").features
    assert (result.name, result.computed, result.reused) == ("words_tags", 3, 2)
    assert sorted(toy.seen) == sorted(set(READ))
    assert vectors(tagged, "words_tags") == of(READ)
    compact(tagged)
    assert embed(tagged, "words_tags").computed == 0


def test_an_edit_clears_only_the_features_of_that_column(tagged):
    embed(tagged, Toy(), column=["text", "tags"])
    put(tagged, {"id": ["a"], "Tags": [["bird"]]})
    put(tagged, {"id": ["b"], "text": ["other"], "likes": [9]})
    assert vectors(tagged, "words_tags") == of([None, *READ[1:]])
    assert vectors(tagged, "words") == of(["v", None, *"xyz"])
    assert embed(tagged, Toy(), column="tags").computed == 1


def test_a_column_that_changes_type_keeps_just_the_values_whose_text_is_the_same(tagged):
    embed(tagged, Toy(), column="tags")
    put(tagged, {"id": list("abcde"), "Tags": ["dog, grass", None, "new", None, None]})
    assert vectors(tagged, "words_tags") == of(["dog, grass", None, None, "", None])
    embed(tagged, Toy(), column="tags")
    assert vectors(tagged, "words_tags") == of(["dog, grass", "", "new", "", ""])


def test_columns_with_like_names_get_features_of_their_own(store):
    put(store, {"id": ["a"], "text": ["x"], "Alt text": ["one"], "alt.text": ["two"]})
    first, second = embed(store, Toy(), column=["alt text", "alt.text"]).features
    assert vectors(store, first.name) + vectors(store, second.name) == of(["one", "two"])


@pytest.mark.parametrize(
    ("toy", "column", "message"),
    [
        (Toy(), "tagz", "Did you mean 'tags'"),
        (Toy(), "likes", "'likes' is no text"),
        (Toy(), "label", "'label' is no text"),
        (Toy(reads="image"), "tags", "Name a text encoder"),
    ],
)
def test_what_cannot_be_read_is_refused(tagged, toy, column, message):
    with pytest.raises(HmfsError, match=message):
        embed(tagged, toy, column=column)


def test_a_new_meme_gets_the_stored_vector_or_is_told_what_it_lacks(tagged):
    embed(tagged, Toy(), column="tags")
    feature = tagged.snapshot().feature("words_tags")
    new = [NewMeme(columns={"tags": value}) for value in (["dog", "grass"], "dog, grass")]
    assert encode([feature], new).x.tolist() == of(READ[:2])
    with pytest.raises(HmfsError, match="--column Tags=TEXT"):
        encode([feature], [NewMeme(text="a caption")])


@pytest.fixture
def fitted(store):
    """The label follows the column `kind`."""
    ids, kinds = [f"m{n}" for n in range(40)], ["cat", "dog"] * 20
    put(store, {"id": ids, "text": ids, "kind": kinds, "label": [0, 1] * 20})
    embed(store, Toy(), column=["text", "kind"])
    return fit(store, "logistic", name="run", trials=0).run


def test_a_run_scores_new_memes_with_their_columns_and_notices_an_edit(store, fitted, hmfs):
    texts, kinds = ("--text", "a", "--text", "b"), ("--column", "Kind=dog", "--column", "kind=cat")
    scored = hmfs("predict", fitted, *texts, *kinds, "--explain", "--json").json
    assert [each["label"] for each in scored] == [1, 0]
    assert list(scored[0]["explanation"]["effects"]) == ["caption", "kind"]
    edited = Run.open(store, fitted).training()["id"][0].as_py()
    put(store, {"id": [edited], "kind": ["bird"]})
    assert Run.open(store, fitted).changes(Database(store)).edited == 1


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"text": "a"}, "Add: --column kind=TEXT"),
        ({"columns": {"kind": "dog"}}, "Give one with --text"),
        ({"text": "a", "columns": {"knd": "dog"}}, "Did you mean 'kind'"),
        ({"text": "a", "columns": {"kind": ["dog", "cat"]}}, "for each meme"),
    ],
)
def test_predict_says_what_a_new_meme_lacks(store, fitted, given, message):
    with pytest.raises(HmfsError, match=message):
        predict(store, fitted, **given)


def test_no_head_learns_a_column_from_that_columns_own_vector(store, fitted):
    result = fit(store, "logistic", target="kind", trials=0, settings={"positive": "dog"})
    assert result.features == ["words"]
    with pytest.raises(HmfsError, match="made from the target"):
        fit(store, "logistic", target="kind", features=["words_kind"])


@pytest.mark.usefixtures("tiny_models")
def test_the_command_and_the_features_name_mean_the_same(tagged, hmfs):
    put(tagged, {"id": ["a", "b"], "tweet": ["@Bob WOW, #Great", "<user> wow , # great"]})
    where = ("--store", tagged.path, "--exact", "--json")
    done = hmfs(
        "embed", "--encoder", "roberta", "--column", "tweet", "--set", "tweets=true", *where
    )
    assert [each["name"] for each in done.json["features"]] == ["roberta_tweet"]
    raw, normalised, *_ = vectors(tagged, "roberta_tweet")
    assert raw == pytest.approx(normalised, abs=1e-5)
    assert hmfs("embed", "--encoder", "roberta_tweet", *where).json["features"][0]["computed"] == 0
    assert hmfs("embed", "--encoder", "roberta_tags", *where).json["features"][0]["computed"] == 3


def test_the_text_that_an_encoder_wrote_can_be_read_and_follows_the_image(
    store, tmp_path, monkeypatch
):
    from PIL import Image

    from hmfs.encoders.catalogue import BUILT_IN

    class Namer(Toy):
        def value_type(self):
            return pa.string()

        def encode(self, inputs):
            return [f"grey {np.asarray(picture).max()}" for picture in inputs]

    monkeypatch.setitem(BUILT_IN, "shade", Namer(name="shade", reads="image"))
    put(store, {"id": ["a", "b"], "text": ["x", "y"], "image": [str(tmp_path / "a.png"), None]})
    for shade in (7, 200):
        Image.new("L", (8 + shade, 8), shade).save(tmp_path / "a.png")
        embed(store, Toy(), column="shade")
        assert vectors(store, "words_shade") == of([f"grey {shade}", None])
    feature = store.snapshot().feature("words_shade")
    assert encode([feature], [NewMeme(tmp_path / "a.png")]).x.tolist() == of(["grey 200"])


@pytest.mark.parametrize(
    ("tweet", "normalised"),
    [
        ("@Delta Thanks for NOTHING!! #BestDay", "<user> thanks for nothing ! ! # bestday"),
        ("We\u2019re late... can't wait :)", "we 're late ... can 't wait :)"),
        ("mail a@b.com, 3.5 stars", "mail a @ b . com , 3.5 stars"),
        ("<user> that extra <num> miles", "<user> that extra <num> miles"),
    ],
)
def test_tweets_are_normalised_as_in_the_paper(tweet, normalised):
    assert normalise_tweet(tweet) == normalised


@settings(derandomize=True, max_examples=200)
@given(st.text("aS1@#'.-_<> \n"))
def test_a_normalised_tweet_stays_as_it_is(tweet):
    assert normalise_tweet(once := normalise_tweet(tweet)) == once
