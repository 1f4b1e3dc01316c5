"""With weights cached, the main job asks nothing of the network and leaves nothing at home."""

import json
import os
import subprocess
import sys
from pathlib import Path

from kit import draw_memes

WATCHER = """
import os, sys

def watch(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "socket.sendto"):
        with open(os.environ["ATTEMPTS"], "a") as attempts:
            print(event, arguments, file=attempts)
        raise OSError("this test has no network")

sys.addaudithook(watch)
open(os.environ["ATTEMPTS"], "a").close()
"""


def test_the_main_job_is_offline_and_silent(tiny_caches, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(WATCHER)
    # As on a server: a dependency brings OpenCV, but there is no libGL for it.
    (tmp_path / "cv2.py").write_text("raise ImportError('libGL.so.1: cannot open')")
    (home := tmp_path / "home").mkdir()
    # Nothing is inherited, since several libraries go quiet by themselves when `CI` is set.
    environment = {
        "PATH": os.environ["PATH"],
        "HOME": home,
        "PYTHONPATH": tmp_path,
        "ATTEMPTS": tmp_path / "attempts",
        "HF_HUB_CACHE": tiny_caches[0],
        "HMFS_CACHE": tmp_path / "compiled",
    }
    command = [Path(sys.executable).with_name("hmfs"), "demo", draw_memes(tmp_path / "memes", 60)]
    done = subprocess.run(
        [*command, "--json"], env=environment, cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    steps = [step["command"][0] for step in json.loads(done.stdout)["steps"]]
    assert steps == ["ingest", "embed", "fit", "evaluate", "sql", "similar", "predict"]
    assert (tmp_path / "attempts").read_text() == ""
    assert [path for path in home.rglob("*") if path.is_file()] == []
