"""`hmfs finetune`: what comes out is an ordinary run, and getting there survives mishaps."""

import io
import json
import signal
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pyarrow as pa
import pytest
import torch
from drawn_task import SCRATCH, draw_task
from kit import holders_of, put
from lettering import meme as lettered
from toys import Toy

from hmfs.encoders import embed
from hmfs.heads import Run, ensemble, evaluate, finetune, fit, predict
from hmfs.heads.endtoend import checkpoints, machine, scratch
from hmfs.queries import delete

SHORT = SCRATCH | {"epochs": 2, "dropout": 0.2}


def options(settings):
    return [
        part for key, value in settings.items() for part in ("--set", f"{key}={json.dumps(value)}")
    ]


def scores(store, run, where="split = 'dev'"):
    return [each.score for each in predict(store, run, where=where)]


def memes(store):
    return {
        m["id"]: m for m in store.snapshot().memes(["id", "image", "text", "label"]).to_pylist()
    }


@pytest.fixture
def task(store, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return draw_task(store, tmp_path / "img", train=80, dev=20)


def test_a_finetuned_model_is_an_ordinary_run(task, hmfs, tmp_path):
    done = hmfs("finetune", "--model", "cnn-gru", *options(SHORT), "--json")
    assert done.err.index("Expected time") < done.err.index("Epoch 1")
    assert [run["name"] for run in hmfs("runs", "--json").json] == [done.json["run"]] == ["cnn-gru"]
    evaluated = hmfs("evaluate", "cnn-gru", "--precision", "0.5", "--report", "r.html", "--json")
    assert evaluated.json["metrics"]["auroc"] == done.json["metrics"]["auroc"]
    assert len(ElementTree.parse(done.json["plot"]).findall(".//{*}polyline")) == 3
    assert list(task.scratch.iterdir()) == []
    assert len(hmfs("sql", "FROM runs", "--json").json) == 1
    assert "cnn-gru" in hmfs("status").out

    meme = memes(task)["m90"]
    [viewed] = hmfs("sql", "SELECT score FROM predictions WHERE id = 'm90'", "--json").json
    assert hmfs("export", "cnn-gru", "out").code == 0
    assert {file.suffix for file in (tmp_path / "out").iterdir()} == {".json", ".safetensors"}
    arguments = meme["image"], "--text", meme["text"], "--store", "nowhere", "--json"
    [exported] = hmfs("predict", "out", *arguments).json
    assert exported["score"] == pytest.approx(viewed["score"], abs=1e-6)


def test_dev_labels_change_nothing_and_the_best_epoch_of_the_fold_is_kept(task):
    settings = SHORT | {"epochs": 30, "patience": 1, "learning_rate": 0.05}
    first = finetune(task, "cnn-gru", settings=settings)
    dev = [f"m{number}" for number in range(80, 100)]
    put(task, {"id": dev, "label": [1 - memes(task)[id]["label"] for id in dev]})
    second = finetune(task, "cnn-gru", settings=settings)
    assert scores(task, first.run) == scores(task, second.run)
    assert [epoch.kept for epoch in first.curve[-2:]] == [True, False]
    assert first.fold_metrics["auroc"].value == pytest.approx(first.curve[-2].fold_auroc)

    rows = Run.open(task, first.run).training().to_pylist()
    watched = {row["group"] for row in rows if np.isfinite(row["probabilities"][0])}
    assert not watched & {row["group"] for row in rows if np.isnan(row["probabilities"][0])}


def test_an_edited_meme_is_scored_anew_and_the_run_says_what_changed(task, hmfs):
    run = finetune(task, "cnn-gru", settings=SHORT).run
    before = scores(task, run, "id = 'm90'")
    put(task, {"id": ["m0", "m90"], "text": ["other words", "red so we go"]})
    [new] = predict(task, run, memes(task)["m90"]["image"], text="red so we go")
    assert before != scores(task, run, "id = 'm90'") == [new.score]
    assert "1 of its training memes edited" in hmfs("runs").out


KILLED = """
import json, os, signal, sys
from hmfs.heads import finetune
from hmfs.heads.endtoend import checkpoints

def progress(what, done, total):
    if what == "training" and done == 6:
        os.kill(os.getpid(), signal.SIGKILL)

checkpoints.SECONDS_APART = checkpoints.WORK_FOR_EACH_SAVE = 0
finetune(None, "self-attention", settings=json.loads(sys.argv[1]), progress=progress)
"""


def test_a_killed_job_resumes_and_ends_with_the_same_model(task, hmfs):
    settings = SHORT | {"epochs": 3, "accumulation": 2}
    killed = subprocess.run([sys.executable, "-c", KILLED, json.dumps(settings)], check=False)
    assert killed.returncode == -signal.SIGKILL
    resumed = hmfs("finetune", "--model", "self-attention", *options(settings), "--json")
    assert "Resuming in epoch 2, after batch 2" in resumed.err
    whole = hmfs("finetune", "--model", "self-attention", *options(settings), "--json")
    assert resumed.json["curve"] == whole.json["curve"]
    assert scores(task, resumed.json["run"]) == scores(task, whole.json["run"])


def test_no_trace_of_a_deleted_meme_survives_in_runs_caches_or_checkpoints(task, monkeypatch):
    monkeypatch.setattr(checkpoints, "SECONDS_APART", 0)
    secret = {"id": ["secret-id", "secret-dev"], "text": ["red xyzzy", "blue xyzzy a"]}
    images = [memes(task)[id]["image"] for id in ("m0", "m90")]
    put(task, secret | {"image": images, "label": [1, 0], "split": ["train", "dev"]})
    run = finetune(task, "cnn-gru", settings=SHORT).run

    def interrupt(what, done, total):
        if what == "training" and done:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        finetune(task, "cnn-gru", settings=SHORT, progress=interrupt)
    assert list(task.scratch.glob("*/memes-*"))
    assert list(task.scratch.glob("*/*/checkpoint-*"))
    delete(task, *secret["id"])
    assert not list(task.scratch.glob("*"))
    assert holders_of(task, b"secret-") == holders_of(task, b"xyzzy") == []
    assert len(scores(task, run)) == 20


def test_bad_images_are_left_out_and_counted(task, hmfs, tmp_path):
    for number in (1, 2, 95):
        (tmp_path / "img" / f"{number}.png").write_text("not a picture")
    put(task, {"id": ["bare"], "text": ["red"], "label": [1], "split": ["train"]})
    done = hmfs("finetune", "--model", "cnn-gru", *options(SHORT), "--json")
    assert [done.json[key] for key in ("rows", "left_out", "scored_rows")] == [78, 3, 19]
    assert "left out 3 of 81 training memes: not a JPEG" in done.err
    found = predict(task, "cnn-gru", where="id IN ('m95', 'bare')")
    assert [(each.score, each.reason[:8]) for each in found] == [
        (None, "not a JP"),
        (None, "no image"),
    ]


def test_an_absent_caption_is_read_from_the_picture(task, hmfs, tmp_path, monkeypatch):
    lettered("RED", "SO WE GO").save(path := tmp_path / "lettered.png")
    put(task, {"id": ["bare"], "image": [str(path)], "label": [1], "split": ["train"]})
    run = finetune(task, "cnn-gru", settings=SHORT).run
    [row] = hmfs("sql", "SELECT ocr FROM memes WHERE id = 'bare'", "--json").json
    assert row["ocr"].split() == ["RED", "SO", "WE", "GO"]
    [typed] = predict(task, run, path, text="red so we go")
    assert scores(task, run, "id = 'bare'") == [typed.score]
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(f"{path}\nnone\n".encode())))
    answers = hmfs("predict", run, "--stdin").out
    assert answers == f"{typed.score:.4f}\t{typed.label}\n0.5000\t0\n"


@pytest.mark.parametrize("model", ["self-attention", "cross-attention"])
def test_explain_draws_the_attention_over_picture_and_words(task, hmfs, tmp_path, model):
    finetune(task, model, settings=SHORT)
    arguments = memes(task)["m0"]["image"], "--text", "Red <b>", "--explain", "--json"
    [row] = hmfs("predict", model, *arguments).json
    attention = row["explanation"]["attention"]
    assert np.shape(attention["picture"]) == (2, 2)
    words, shares = zip(*attention["words"], strict=True)
    assert words == ("Red", "<", "b", ">")
    assert [np.sum(attention["picture"]), sum(shares)] == pytest.approx([1, 1])
    page = (tmp_path / "hmfs-attention.html").read_text()
    assert "data:image/jpeg" in page
    assert "&lt;</mark>" in page


def test_finetuned_runs_and_heads_blend_into_a_run_that_stands_alone(task, hmfs):
    embed(task, Toy(), Toy(name="looks", reads="image"))
    names = [
        finetune(task, "cnn-gru", settings=SHORT | {"ensemble": True, "folds": 2}).run,
        fit(task, "knn", features="looks,words").run,
        finetune(task, "cross-attention", seed=1, settings=SHORT).run,
        fit(task, "logistic", features="words").run,
    ]
    blended = hmfs("ensemble", *names, "--set", "blend=mean", "--json").json
    assert [head["share"] for head in blended["heads"]] == [0.25] * 4

    def logits(run):
        return np.log(found := np.array(scores(task, run))) - np.log1p(-found)

    parts, whole = np.array([*map(logits, names), np.ones(20)]).T, logits("ensemble")
    assert parts @ np.linalg.lstsq(parts, whole)[0] == pytest.approx(whole, abs=1e-5)
    delete(task, runs=names)
    meme = memes(task)["m80"]
    [new] = predict(task, "ensemble", meme["image"], text=meme["text"], explain=True)
    assert new.score == pytest.approx(scores(task, "ensemble")[0], abs=1e-6)
    assert new.explanation.attention
    assert new.explanation.precedents
    assert evaluate(task, ensemble(task, ["ensemble"]).run).rows == 20
    delete(task, features="words")
    assert "reads 'words'. The store has no version" in hmfs("ensemble", "ensemble").err


def test_several_classes_and_no_splits(store, tmp_path):
    draw_task(store, tmp_path / "img", train=90, dev=0)
    ids = list(memes(store))
    kinds = [f"kind {number % 3}" for number in range(90)]
    put(store, {"id": ids, "kind": kinds, "split": pa.nulls(90, pa.string())})
    result = finetune(store, "cnn-gru", target="kind", settings=SHORT)
    assert (result.scored_on, result.scored_rows + result.rows) == ("held-out", 90)
    [found] = predict(store, result.run, where="id = 'm0'")
    assert found.probabilities.keys() == set(kinds)


def test_running_out_of_memory_names_the_setting(task, hmfs, monkeypatch):
    command = ["finetune", "--model", "cnn-gru", *options(SHORT)]
    with monkeypatch.context() as patch:
        patch.setattr(scratch.Cnn, "forward", lambda *_: torch.empty(2**60, dtype=torch.uint8))
        refused = hmfs(*command)
    assert (
        "ran out of memory. Halve the batches: --set batch_size=8 --set accumulation=2"
        in refused.err
    )
    monkeypatch.setattr(machine.Machine, "memory", lambda _: 2**29)
    assert "this machine has 0.5 GB. Halve the batches" in hmfs(*command).err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--model", "vit_roberta"], "Did you mean 'vit-roberta'?"),
        (["--model", "cnn-gru", "--set", "epoch=3"], "Did you mean 'epochs'?"),
        (["--model", "cnn-gru", "--set", "size=100"], "a multiple of 16"),
        (["--model", "cnn-gru", "--set", "blend=mean"], "`hmfs fit` alone"),
        (["--model", "cnn-gru", "--where", "label = 1"], "label"),
        (["--model", "vit-roberta", "--set", "tune=some"], "one of full, top, lora"),
        (["--model", "self-attention", "--set", "tune=lora"], "--set pretrained=true"),
        (["--model", "self-attention", "--set", "heads=7"], "cannot share a width"),
    ],
)
def test_a_mistake_gets_a_message(task, hmfs, arguments, message):
    refused = hmfs("finetune", *arguments)
    assert refused.code == 1
    assert message in refused.err
