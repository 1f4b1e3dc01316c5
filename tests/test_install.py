"""Installed outside the checkout, hmfs runs the main job with the published weights."""

import json
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest
from kit import draw_memes

ROOT = Path(__file__).parents[1]


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.real
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_runs_the_main_job(source, tmp_path):
    requirement = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        run(sys.executable, "-m", "build", "--outdir", tmp_path, ROOT)
        [requirement] = tmp_path.glob("*.whl")
    venv.create(environment := tmp_path / "environment")
    pip = [sys.executable, "-m", "pip", "--python", environment / "bin/python"]
    run(*pip, "install", "--no-deps", requirement)
    [packages] = environment.glob("lib/*/site-packages")
    assert {path.name.partition("-")[0] for path in packages.iterdir()} == {"hmfs"}
    pages = [{f.name for f in (root / "web/page").iterdir()} for root in (packages / "hmfs", ROOT)]
    assert pages[0] == pages[1]
    # The libraries are borrowed. A folder that is named this way runs none of its own .pth files,
    # so the editable hmfs does not come with them.
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))

    memes = draw_memes(tmp_path / "memes", 120)
    hmfs = environment / "bin/hmfs"
    demo = json.loads(run(hmfs, "demo", memes, "--json", cwd=tmp_path))
    results = {step["command"][0]: step["result"] for step in demo["steps"]}
    assert results["evaluate"]["metrics"]["auroc"]["value"] > 0.7
    assert results["similar"][0]["similarity"] == pytest.approx(1, abs=1e-4)
    meme = results["similar"][0]["id"]
    assert [row["id"] for row in results["sql"]][:4] == [r["id"] for r in results["similar"][1:]]

    store = ["--store", tmp_path / demo["store"]]
    [stored] = json.loads(
        run(hmfs, "predict", "demo", "--where", f"id = '{meme}'", "--json", *store)
    )
    assert results["predict"][0]["score"] == pytest.approx(stored["score"], abs=0.01)
    run(hmfs, "evaluate", "demo", "--report", tmp_path / "report.html", *store)
