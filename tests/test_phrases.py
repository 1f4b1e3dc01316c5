"""A phrase finds pictures through the other tower of their model."""

import numpy as np
import pytest
from kit import draw_memes, put

from hmfs.encoders import embed
from hmfs.featurestore import HmfsError, ingest
from hmfs.queries import similar, sql


@pytest.mark.parametrize("model", ["siglip2", "hf:google/siglip2-base-patch16-224"])
def test_a_phrase_is_compared_with_pictures_as_a_caption_would_be(
    store, tmp_path, tiny_models, model
):
    draw_memes(tmp_path / "memes", 8)
    ingest(store, tmp_path / "memes")
    [name] = [feature.name for feature in embed(store, model, exact=True).features]
    meme = sql(store, "SELECT id, image, text FROM memes LIMIT 1").to_pylist()[0]
    found = similar(store, text=meme["text"], k=8)
    assert sql(store, "FROM search($f, $t, k := 8)", {"f": name, "t": meme["text"]}) == found

    other = model + (":text" if ":" in model else "_text")
    [words] = [feature.name for feature in embed(store, other, exact=True).features]
    cosines = f"""SELECT p.id, array_cosine_similarity(p.{name}, c.{words}) AS similarity
                  FROM memes p, memes c WHERE c.id = $id ORDER BY 2 DESC"""
    expected = sql(store, cosines, {"id": meme["id"]})
    for rows in (found, similar(store, text=meme["text"], feature=name, k=8)):
        assert rows["id"] == expected["id"]
        np.testing.assert_allclose(rows["similarity"], expected["similarity"], atol=1e-4)

    captions = similar(store, image=meme["image"], feature=words, where=f"id = '{meme['id']}'")
    own = expected["id"].to_pylist().index(meme["id"])
    np.testing.assert_allclose(
        captions["similarity"], expected["similarity"][own].as_py(), atol=1e-4
    )


def test_a_feature_with_no_text_tower_says_so(store, tmp_path, tiny_models):
    draw_memes(tmp_path / "memes", 8)
    ingest(store, tmp_path / "memes")
    embed(store, "vit", "distilbert", exact=True)
    with pytest.raises(HmfsError, match=r"'vit' does not read text.*Choose from: distilbert"):
        similar(store, text="a cat", feature="vit")
    with pytest.raises(HmfsError, match="empty"):
        similar(store, text=" ")


def test_a_phrase_searches_the_column_that_a_feature_reads(store, tiny_models):
    put(store, {"id": ["a", "b"], "text": ["one", "two"], "tags": ["two", "one"]})
    [tags] = embed(store, "distilbert", column="tags", exact=True).features
    [found] = similar(store, text="one", feature=tags.name, k=1).to_pylist()
    assert (found["id"], found["similarity"]) == ("b", pytest.approx(1, abs=1e-5))
