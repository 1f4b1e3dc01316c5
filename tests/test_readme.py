"""The README's commands and Python run as they are written, on drawn memes."""

import re
import shlex
import shutil

import pytest
from kit import draw_memes
from manual import example, examples

TRANSCRIPT = example("README.md", "console", "$ hmfs")


@pytest.fixture(autouse=True)
def folder(store, tiny_models, tmp_path, monkeypatch):
    """What the reader is taken to have: memes, one with the id that is shown, and a new file."""
    monkeypatch.chdir(tmp_path)
    memes = draw_memes(tmp_path / "memes", 60)
    shutil.copy(memes / "img/00001.png", "some.jpg")
    [shown] = re.findall(r"nearest\('\w+', '(\w+)'", TRANSCRIPT)
    train = memes / "train.jsonl"
    train.write_text(train.read_text().replace('"00000"', f'"{shown}"'))


def headers(output):
    """The words above each table's rule."""
    return [line.split() for line in re.findall(r"^(.*)\n─+$", output, re.M)]


def test_the_commands_run_and_print_the_tables_of_the_transcript(hmfs, monkeypatch):
    monkeypatch.setattr("uvicorn.Server.run", lambda self, sockets: None)
    typed = [(line, None) for line in example("README.md", "sh", "hmfs").splitlines()]
    recorded = [step.split("\n", 1) for step in re.split(r"(?m)^\$ ", TRANSCRIPT)[1:]]
    for line, shown in typed + recorded:
        program, *arguments = shlex.split(line, comments=True)
        result = hmfs(*arguments, *["--port", 0] * (arguments[0] == "serve"))
        assert (program, result.code) == ("hmfs", 0), result.err
        if shown:
            assert headers(result.out)[0] == headers(shown)[0]


def test_the_python_runs(capsys):
    for code in examples("README.md", "python"):
        exec(code, {})
    assert re.fullmatch(r"[\d.]+ \([\d.]+ to [\d.]+\)\n", capsys.readouterr().out)
