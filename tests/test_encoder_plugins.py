"""Outsiders' encoders. The example is the one in the docs."""

import re
import sys
import tomllib

import pytest
from kit import draw_memes
from manual import ROOT, example

from hmfs.encoders.catalogue import BUILT_IN
from hmfs.encoders.pretrained import ENCODERS


def block(language):
    return example("docs/extending.md", language, "meme_colours")


@pytest.fixture
def installed(tmp_path, monkeypatch):
    """The example as pip would lay it out, beside entry points that are wrong in three ways."""
    [(group, entries)] = tomllib.loads(block("toml"))["project"]["entry-points"].items()
    entries |= {"absent": "no_such_module:X", "other": "json:loads", "vit": "meme_colours:COLOURS"}
    (about := tmp_path / "site" / "meme_colours-1.0.dist-info").mkdir(parents=True)
    (about / "METADATA").write_text("Name: meme-colours\nVersion: 1.0\n")
    lines = [f"[{group}]", *(f"{name} = {value}" for name, value in entries.items())]
    (about / "entry_points.txt").write_text("\n".join(lines))
    (about.parent / "meme_colours.py").write_text(block("python"))
    monkeypatch.syspath_prepend(about.parent)
    yield
    sys.modules.pop("meme_colours", None)


def test_the_documented_plugin_embeds_fits_and_predicts(hmfs, installed, tmp_path):
    memes = draw_memes(tmp_path / "memes", 40)
    hmfs("ingest", memes)
    [feature] = hmfs("embed", "--encoder", "colours", "--json").json["features"]
    assert (feature["name"], feature["failed"]) == ("colours", 0)
    assert hmfs("fit", "--head", "logistic", "--name", "run").code == 0
    [scored] = hmfs("predict", "run", min((memes / "img").iterdir()), "--json").json
    assert 0 <= scored["score"] <= 1


def test_a_broken_plugin_is_listed_with_its_error_and_hides_nothing(hmfs, installed, tmp_path):
    listed = {row["name"]: row for row in hmfs("encoders", "--json").json}
    assert list(listed) == [*BUILT_IN, "absent", "colours", "other"]
    assert (listed["colours"]["width"], listed["vit"]["width"]) == (12, 768)
    assert "no_such_module" in listed["absent"]["error"]
    assert "is not an hmfs.encoders.Encoder" in hmfs("encoders").out

    hmfs("ingest", draw_memes(tmp_path / "memes", 4))
    assert "Repair or uninstall meme-colours" in hmfs("embed", "--encoder", "absent").err


def test_the_listing_says_which_weights_are_here(hmfs, tiny_models, tmp_path, monkeypatch):
    def cached():
        return {row["cached"] for row in hmfs("encoders", "--json").json if row["name"] in names}

    names = ("vit", "clip", "xlnet")
    assert cached() == {True}
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    assert cached() == {False}


def test_every_pretrained_encoder_is_in_the_docs():
    for recipe in ENCODERS:
        row = rf"`{recipe.name}` \| {recipe.reads} \| {recipe.repo} \|.*\| {recipe.width} \|"
        assert re.search(row, (ROOT / "docs/embedding.md").read_text())
