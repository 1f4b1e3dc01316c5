"""Kills, interrupts, full disks and races, with real processes."""

import itertools
import json
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from crashing import PIXELS, WORDS
from kit import draw_memes, holders_of, put
from toys import vector_of

from hmfs.encoders import embed
from hmfs.featurestore import Store, compact, ingest, status
from hmfs.featurestore.journal import Journal
from hmfs.queries import delete, sql

EMBED_WORDS = ["embed", "--encoder", "words", "--json"]


@pytest.fixture
def start(store):
    started = []

    def start(*arguments):
        command = [sys.executable, Path(__file__).with_name("crashing.py"), *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        started.append(subprocess.Popen(command, text=True, **pipes))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


def finish(process, code=0):
    out, err = process.communicate(timeout=300)
    assert process.returncode == code, err
    assert "Traceback" not in err
    return out, err


def captions(store, count):
    put(store, {"id": [str(n) for n in range(count)], "text": [f"text {n}" for n in range(count)]})


def wait_for_journal(store, process):
    while not any(store.journals.glob("*/*.arrow")):
        assert process.poll() is None, process.communicate()
        time.sleep(0.01)


def whole_rows(store):
    """All rows, having checked that no id is there twice and no vector is another caption's."""
    rows = sql(store, "FROM memes ORDER BY id").to_pylist()
    assert len({row["id"] for row in rows}) == len(rows)
    for row in rows:
        assert row.get("words") in (None, vector_of(row["text"], width=64).tolist())
    return rows


def killed_at_every_step(store, start, *command):
    """Yields after each kill, and puts the store back as it was before the next."""
    saved = store.path.with_name("saved")
    if store.path.exists():
        shutil.copytree(store.path, saved)
    for step in itertools.count():
        process = start("--die-at", step, *command)
        if process.wait() != -signal.SIGKILL:
            finish(process)
            assert step >= 4
            return
        yield
        shutil.rmtree(store.path)
        if saved.exists():
            shutil.copytree(saved, store.path)


@pytest.fixture
def archive(tmp_path):
    return shutil.make_archive(tmp_path / "memes", "zip", draw_memes(tmp_path / "drawn", 4))


def test_an_ingest_killed_at_any_step_is_all_or_nothing(store, start, archive):
    for _ in killed_at_every_step(store, start, "ingest", archive):
        assert not store.exists() or status(store).memes in (0, 4)
        ingest(store, archive)
        assert [Path(row["image"]).is_file() for row in whole_rows(store)] == [True] * 4


def test_an_embed_killed_at_any_step_resumes_to_the_same_vectors(store, start, archive, tmp_path):
    query = "SELECT id, pixels FROM memes"
    for each in (store, undisturbed := Store(tmp_path / "undisturbed")):
        ingest(each, archive)
    embed(undisturbed, PIXELS)
    for _ in killed_at_every_step(store, start, "embed", "--encoder", "pixels"):
        assert status(store).memes == 4
        journalled = len(Journal(store, PIXELS.feature).load())
        assert embed(store, PIXELS).computed <= 4 - journalled
        assert sql(store, query) == sql(undisturbed, query)


def test_a_delete_killed_at_any_step_is_finished_by_the_same_command(store, start):
    put(store, {"id": ["a", "b"], "text": ["a secret caption", "stays"]})
    embed(store, WORDS)
    for _ in killed_at_every_step(store, start, "delete", "--where", "id = 'a'", "--yes"):
        assert [row["id"] for row in whole_rows(store)] in (["a", "b"], ["b"])
        delete(store, where="id = 'a'")
        assert [(row["id"], bool(row["words"])) for row in whole_rows(store)] == [("b", True)]
        assert not holders_of(store, b"a secret caption")


def test_a_kill_in_mid_job_keeps_what_was_journalled(store, start):
    captions(store, 2000)
    wait_for_journal(store, process := start("--slow", 0.05, *EMBED_WORDS))
    process.kill()
    process.wait()
    journalled = len(Journal(store, WORDS.feature).load())
    result = embed(store, WORDS)
    assert (result.computed, result.reused) == (2000 - journalled, journalled)
    assert journalled > 0
    assert all(row["words"] for row in whole_rows(store))


def test_ctrl_c_commits_what_is_done_and_says_so(store, start):
    captions(store, 2000)
    wait_for_journal(store, process := start("--slow", 0.05, *EMBED_WORDS))
    process.send_signal(signal.SIGINT)
    assert "Interrupted" in finish(process, 130)[1]
    done = sum(bool(row["words"]) for row in whole_rows(store))
    assert 0 < done < 2000
    assert embed(store, WORDS).computed == 2000 - done


@pytest.mark.parametrize("slow", [0, 0.001], ids=["in the journal", "in the table"])
def test_a_full_disk_ends_an_embed_with_a_message(store, start, slow):
    captions(store, 1000)
    process = start("--file-limit", 100_000, "--slow", slow, *EMBED_WORDS)
    assert "the disk is full" in finish(process, 1)[1]
    assert len(whole_rows(store)) == 1000
    assert embed(store, WORDS).reused == (1000 if slow else 0)


def test_a_full_disk_ends_an_ingest_with_the_store_as_it_was(store, start, tmp_path):
    captions(store, 3)
    lines = (json.dumps({"id": f"new {n}", "text": str(vector_of(str(n)))}) for n in range(5000))
    (file := tmp_path / "more.jsonl").write_text("\n".join(lines))
    assert "the disk is full" in finish(start("--file-limit", 100_000, "ingest", file), 1)[1]
    assert len(whole_rows(store)) == 3
    assert ingest(store, file).added == 5000


def test_embeds_at_once_lose_nothing_and_compute_nothing_twice(store, start, tmp_path):
    ingest(store, draw_memes(tmp_path / "memes", 40))
    names = ["words", "words", "pixels"]
    jobs = [start("--slow", 0.02, "embed", "--encoder", name, "--json") for name in names]
    computed = [json.loads(finish(job)[0])["features"][0]["computed"] for job in jobs]
    rows = whole_rows(store)
    assert all(row["words"] and row["pixels"] for row in rows)
    assert sum(computed) == len({row["text"] for row in rows}) + 40


def test_first_ingests_at_once_give_each_id_one_row(store, start, tmp_path):
    files = [tmp_path / f"{number}.jsonl" for number in range(3)]
    for number, file in enumerate(files):
        ids = range(10 * number, 10 * number + 20)
        file.write_text("\n".join(json.dumps({"id": n, "text": f"text {n}"}) for n in ids))
    jobs = [start("ingest", file, "--json") for file in files]
    assert sum(json.loads(finish(job)[0])["added"] for job in jobs) == 40
    assert len(whole_rows(store)) == 40


def test_edits_and_readers_during_an_embed(store, start):
    captions(store, 200)
    wait_for_journal(store, process := start("--slow", 0.01, *EMBED_WORDS))
    edits = 0
    while process.poll() is None or not edits:
        edits += 1
        put(store, {"id": ["0", f"new {edits}"], "text": [f"edit {edits}", "another"]})
        assert len(whole_rows(store)) == 200 + edits
    finish(process)
    assert embed(store, WORDS).computed == 2
    rows = whole_rows(store)
    assert all(row["words"] for row in rows)
    assert rows[0]["text"] == f"edit {edits}"


def test_compact_waits_for_a_running_embed(store, start):
    captions(store, 100)
    wait_for_journal(store, process := start("--slow", 0.01, *EMBED_WORDS))
    compact(store)
    assert all(row["words"] for row in whole_rows(store))
    finish(process)
