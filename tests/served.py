"""A small store to serve, with awkward ids and captions, and ways to serve it."""

import json
import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from fastapi.testclient import TestClient
from kit import draw_memes
from toys import Toy

from hmfs.encoders import Encoder, embed
from hmfs.featurestore import Store, ingest
from hmfs.heads import fit
from hmfs.web import Limits, create_app

PATIENCE = 300  # Seconds, so that a loaded machine fails no test.
TOKEN = "a-token-for-the-tests"
MARKUP = "<img src=x onerror=\"document.title='run'\"><b>bold</b> & {{7*7}}"
AWKWARD_IDS = ["../../etc/passwd", 'it\'s "quoted"?#&a=b%2F+ ü', "<script>alert(1)</script>"]


@dataclass(frozen=True, kw_only=True)
class Shades(Encoder):
    """Enough to tell a storm from sunshine."""

    name: str = "shades"
    reads: str = "image"
    width: int = 12

    def encode(self, inputs):
        return np.stack([np.asarray(picture.resize((2, 2))).ravel() / 255 for picture in inputs])


def make_store(folder, count=80):
    """The first memes have the awkward ids, and the very first has markup for a caption."""
    memes = draw_memes(folder / "memes", count)
    rows = [json.loads(line) for line in (memes / "train.jsonl").read_text().splitlines()]
    for row, id in zip(rows, AWKWARD_IDS, strict=False):
        row["id"] = id
    rows[0]["text"] = MARKUP
    (memes / "train.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    store = Store(folder / "store")
    ingest(store, memes / "train.jsonl", memes / "dev.jsonl")
    embed(store, Shades(), Toy())
    fit(store, "logistic", features="words", name="words")
    fit(store, "logistic", features="shades,words", name="both")
    return store, memes


def client_of(*arguments, **options):
    options = {"limits": Limits(query_seconds=PATIENCE)} | options
    return TestClient(create_app(*arguments, **options), base_url="http://localhost:8000")


@contextmanager
def serving(*arguments, **variables):
    """Runs `hmfs serve` on a free port of loopback, and yields its address and its process."""
    script = "import served, hmfs.cli; hmfs.cli.main()"
    command = [sys.executable, "-c", script, "serve", "--port", "0", "--json", *map(str, arguments)]
    command += ["--query-seconds", str(PATIENCE)]
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parent), **variables}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=environment, **pipes) as server:
        try:
            line = server.stdout.readline()
            assert line, server.stderr.read()
            yield json.loads(line)["url"], server
        finally:
            server.send_signal(signal.SIGINT)
            server.wait()
