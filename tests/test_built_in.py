"""One new file adds a built-in. The files are the manual's examples."""

import sys
from dataclasses import replace

import pytest
from fitted import fill, fit_run
from kit import draw_memes
from manual import example

from hmfs import encoders
from hmfs.encoders import catalogue, embed
from hmfs.encoders.pretrained import DISTILBERT
from hmfs.featurestore import ingest
from hmfs.heads import endtoend, estimators
from hmfs.heads.built_in import BuiltIn
from hmfs.heads.saved import lookup
from hmfs.heads.studies import published

PAGE = "docs/extending.md"


@pytest.fixture
def add(tmp_path, monkeypatch):
    """Puts files in one of the package's folders, for this test alone."""
    modules = []

    def add(package, **sources):
        (folder := tmp_path / "added").mkdir()
        for name, source in sources.items():
            (folder / f"{name}.py").write_text(source)
            modules.append(f"{package.__name__}.{name}")
        monkeypatch.setattr(package, "__path__", [*package.__path__, str(folder)])
        return BuiltIn(package.__name__)

    monkeypatch.chdir(tmp_path)
    yield add
    for name in modules:
        sys.modules.pop(name, None)


def test_a_head_is_found_without_importing_the_others(add, hmfs, store, monkeypatch):
    source = example(PAGE, "python", "class Centroids") + '\n    built_in = "centroids"\n'
    heavy = 'raise ImportError\nclass Heavy:\n    built_in = "heavy"\n'
    found = add(estimators, shrunken=source, heavy=heavy)
    assert set(found) == {*estimators.BUILT_IN, "centroids", "heavy"}
    monkeypatch.setattr(estimators, "BUILT_IN", found)
    fill(store)
    assert fit_run(store, head="centroids").metrics["auroc"].value > 0.85
    assert len(hmfs("predict", "run", "--split", "test", "--json").json) == 10


def test_an_encoder_is_found_without_importing_the_rest(add, hmfs, store, tmp_path, monkeypatch):
    source = example(PAGE, "python", "class Colours") + "\nENCODERS = [COLOURS]\n"
    add(encoders, colours=source, heavy="raise ImportError\n")
    [(name, found)] = catalogue.built_in(tmp_path / "added").items()
    monkeypatch.setitem(catalogue.BUILT_IN, name, found)
    ingest(store, draw_memes(tmp_path / "memes", 4))
    assert hmfs("embed", "--encoder", "colours", "--json").json["features"][0]["computed"] == 4


def test_a_subclass_does_not_pass_for_the_built_in_head():
    class Mine(estimators.BUILT_IN["logistic"]): ...

    assert lookup.name_of(Mine.__base__) == "logistic"
    with pytest.raises(lookup.HmfsError, match="cannot import the head"):
        lookup.name_of(Mine)


def test_a_fine_tuned_model(add, hmfs, store, tmp_path, monkeypatch):
    found = add(endtoend, tiles=example(PAGE, "python", "class Tiles"))
    monkeypatch.setattr("hmfs.heads.endtoend.model.BUILT_IN", found)
    ingest(store, memes := draw_memes(tmp_path / "memes", 80))
    result = hmfs(*example(PAGE, "", "--model tiles").split()[1:], "--json").json
    assert result["metrics"]["auroc"]["value"] > 0.6  # It sees the storms, but not the complaints.
    [scored] = hmfs("predict", "tiles", memes / "img/00000.png", "--json").json
    assert 0 < scored["score"] < 1


def test_an_experiment(add, hmfs, store, tiny_models, tmp_path):
    add(published, mine=example(PAGE, "python", "STUDY ="))
    ingest(store, draw_memes(tmp_path / "memes", 60))
    assert [row["arm"] for row in hmfs("study", "mine", "--json").json] == ["linear", "RBF"]
    told = hmfs("study", "mine").out + (tmp_path / "hmfs-study-mine.html").read_text()
    assert "published figures" not in told


def test_a_recipe(store, tiny_models, tmp_path):
    exec(example(PAGE, "python", "TextRecipe("), names := {})
    tiny = {name: getattr(DISTILBERT, name) for name in ("repo", "revision")}
    ingest(store, draw_memes(tmp_path / "memes", 4))
    assert embed(store, replace(names["BERT"], **tiny)).computed == 4


def test_a_saved_query(hmfs, store, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "suspects.sql").write_text(example(PAGE, "sql", "suspect"))
    fill(store)
    fit_run(store, "first")
    scored = hmfs("predict", "first", "--split", "test", "--json").json
    found = hmfs(*example(PAGE, "", "suspects.sql").split()[1:], "--json").json
    assert {row["id"] for row in found} == {row["id"] for row in scored if row["score"] >= 0.8}
    assert found
