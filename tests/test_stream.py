"""`hmfs predict --stdin`."""

import io
import json
import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from fitted import fill, fit_run
from kit import put
from lettering import meme

from hmfs.encoders import embed
from hmfs.featurestore import ingest
from hmfs.heads import export, predict

UNKNOWN = "0.5000\t0"


@pytest.fixture
def pictures(store, tiny_models, tmp_path):
    """A good and a bad bare picture, and a run that can tell them apart only by their words."""
    (folder := tmp_path / "bare").mkdir()
    moods = ["what a lovely", "such an awful"]
    texts = [f"{moods[row % 2]} day {row}" for row in range(40)]
    labels = [row % 2 for row in range(40)]
    put(store, {"id": texts, "text": texts, "label": labels, "split": ["train"] * 40})
    for label, mood in enumerate(moods):
        meme(mood, "day 50").save(folder / f"meme {label}.png")
    ingest(store, folder)
    embed(store, "distilbert", exact=True)
    fit_run(store, features="distilbert")
    return sorted(folder.iterdir())


@pytest.fixture
def stream(hmfs, monkeypatch):
    def run(data, *arguments):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
        return hmfs("predict", *arguments, "--stdin")

    return run


def test_every_line_is_answered_in_order(store, pictures, stream, tmp_path):
    good, bad = map(os.fsencode, pictures)
    (broken := tmp_path / "broken.png").write_bytes(pictures[0].read_bytes()[:900])
    unreadable = [b"absent.png", b"", bytes(broken), bytes(tmp_path), b"\xff\x00\x1b[2J"]
    data = b"\r\n".join([b"\xef\xbb\xbf" + good, *unreadable, bad])
    result = stream(data, "run")
    first, last = (each.score for each in predict(store, "run", where="image IS NOT NULL"))
    assert result.code == 0
    assert result.out.splitlines() == [f"{first:.4f}\t0", *[UNKNOWN] * 5, f"{last:.4f}\t1"]
    assert re.findall(r"no score for line (\d)", result.err) == list("23456")
    assert "line 2 ('absent.png'): no such file" in result.err
    assert "\x1b" not in result.err

    rows = map(json.loads, stream(data, "run", "--json", "--threshold", "0").out.splitlines())
    assert [row["label"] for row in rows] == [1, *[None] * 5, 1]
    assert stream(b"", "run").out == ""


def test_an_exported_run_answers_each_line_before_the_next_is_sent(store, pictures, tmp_path):
    export(store, "run", tmp_path / "model")
    shutil.rmtree(store.path)
    command = [Path(sys.executable).with_name("hmfs"), "predict", tmp_path / "model", "--stdin"]
    buffered = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with (
        ThreadPoolExecutor(1) as pool,
        subprocess.Popen(command, env=buffered, text=True, **pipes) as process,
    ):
        try:
            for label, picture in enumerate(pictures):
                print(picture, file=process.stdin, flush=True)
                answer = pool.submit(process.stdout.readline).result(timeout=120)
                assert re.fullmatch(rf"[01]\.\d{{4}}\t{label}\n", answer)
        finally:
            process.stdin.close()
        assert process.wait() == 0


@pytest.mark.parametrize(
    ("target", "arguments", "message"),
    [
        ("label", [], "'signal' cannot be computed"),
        ("kind", [], "has 3 classes"),
        ("label", ["a.png"], "Leave out IMAGE"),
    ],
)
def test_what_the_protocol_cannot_serve_is_refused_at_once(
    store, stream, target, arguments, message
):
    fill(store)
    fit_run(store, target=target)
    result = stream(b"", "run", *arguments)
    assert (result.code, result.out) == (1, "")
    assert message in result.err
