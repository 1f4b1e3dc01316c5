"""What every command has in common."""

import json
import subprocess
import sys

import pytest
from fitted import fill
from kit import draw_memes, put

from hmfs.cli import demo


@pytest.mark.parametrize(
    "command",
    [
        "status",
        "embed",
        "fit",
        "runs",
        "evaluate a",
        "predict a --split dev",
        "sql 1",
        "similar 1",
        "compact",
    ],
)
def test_a_missing_store_is_named_and_not_made(hmfs, store, command):
    result = hmfs(*command.split())
    assert result.code == 1
    assert "hmfs ingest" in result.err
    assert not store.path.exists()


def test_a_stray_comma_is_forgiven_but_an_empty_name_is_not_the_default(hmfs, store, tiny_models):
    put(store, {"id": ["a"], "text": ["words"]})
    result = hmfs("embed", "--encoder", " distilbert, ", "--exact", "--json")
    assert [feature["name"] for feature in result.json["features"]] == ["distilbert"]
    assert "no encoder named ''" in hmfs("embed", "--encoder", "").err


def test_a_command_that_trains_with_pytorch_ends_quietly(store):
    fill(store)
    program = ["-c", "from hmfs.cli import main; main()"]
    command = [sys.executable, *program, "fit", "--head", "mlp", "--set", "epochs=1", "--json"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "leaked" not in done.stderr


def test_a_caption_cannot_drive_the_terminal(hmfs, store):
    put(store, {"id": ["a"], "text": ["[red]x[/nope] \x1b[2J\u202e :smile:"]})
    assert r"[red]x[/nope] \x1b[2J\u202e :smile:" in hmfs("sql", "SELECT text FROM memes").out


def test_json_is_strict_and_loses_no_column(hmfs, store):
    put(store, {"id": ["a"]})
    query = "SELECT id, id, 'nan'::FLOAT x, 1.5 y, 2::HUGEINT z, DATE '2020-01-02' d FROM memes"
    expected = {"id": "a", "id_1": "a", "x": None, "y": 1.5, "z": 2, "d": "2020-01-02"}
    assert hmfs("sql", query, "--json").json == [expected]


def test_sql_writes_a_file(hmfs, store, tmp_path):
    put(store, {"id": ["a"]})
    assert hmfs("sql", "SELECT id FROM memes", "--output", tmp_path / "ids.jsonl").code == 0
    assert (tmp_path / "ids.jsonl").read_text().replace(" ", "") == '{"id":"a"}\n'


def test_the_demo_says_that_its_memes_are_synthetic(
    hmfs, store, tiny_models, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(demo, "_DRAWN", 60)
    result = hmfs("demo")
    assert result.code == 0, result.err
    assert "synthetic" in result.out
    assert "$ hmfs predict demo" in result.out
    assert not store.path.exists()


@pytest.mark.parametrize("label", [None, ["a", "b"]])
def test_the_demo_searches_captions_that_it_cannot_train_on(
    hmfs, store, tiny_models, tmp_path, label
):
    rows = [{"id": n, "text": f"caption {n}", "labels": label} for n in range(3)]
    (file := tmp_path / "memes.json").write_text(json.dumps(rows))
    steps = hmfs("demo", file, "--store", store.path, "--json").json["steps"]
    assert [step["command"][0] for step in steps] == ["ingest", "embed", "sql", "similar"]


def test_the_demo_trains_on_lists_with_no_dev(hmfs, store, tiny_models, tmp_path):
    rows = [{"id": n, "text": f"caption {n}", "labels": ["a", "b"][n % 3 :]} for n in range(45)]
    (file := tmp_path / "train.json").write_text(json.dumps(rows))
    steps = hmfs("demo", file, "--store", store.path, "--json").json["steps"]
    results = {step["command"][0]: step["result"] for step in steps}
    assert results["evaluate"]["metrics"]["micro_f1"] == results["fit"]["metrics"]["micro_f1"]
    assert set(results["predict"][0]["labels"]) <= {"a", "b"}


def test_similar_finds_a_new_picture_by_the_image_feature(hmfs, tiny_models, tmp_path):
    memes = draw_memes(tmp_path / "memes", 8)
    hmfs("ingest", memes)
    hmfs("embed", "--encoder", "distilbert", "--encoder", "vit")
    found = hmfs("similar", "--image", memes / "img/00005.png", "-k", 2, "--json").json
    assert [len(found), found[0]["id"]] == [2, "00005"]
    for arguments, message in [
        (["--image", "absent.png"], "no such file"),
        (["--image", memes / "train.jsonl"], "not a JPEG"),
        (["--text", "hello", "--feature", "vit"], "does not read text"),
        (["00005", "--text", "hello"], "give one thing"),
    ]:
        assert message in hmfs("similar", *arguments).err
