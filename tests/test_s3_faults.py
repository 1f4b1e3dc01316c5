"""A store in a bucket keeps its promises when jobs race or die, and when the server goes away."""

import itertools
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
import s3
from hosting import picture
from kit import put
from test_faults import (  # noqa: F401
    EMBED_WORDS,
    captions,
    finish,
    start,
    wait_for_journal,
    whole_rows,
)

from hmfs.featurestore import HmfsError, compact, ingest, status
from hmfs.featurestore.draft import Draft
from hmfs.featurestore.errors import message_for
from hmfs.featurestore.remote import leases
from hmfs.queries import sql

pytestmark = pytest.mark.real


def test_two_machines_write_at_once(s3_store, start, tmp_path, monkeypatch):  # noqa: F811
    captions(s3_store, 200)
    jobs = []
    for machine in "ab":
        (home := tmp_path / machine).mkdir()
        for name in ("TMPDIR", "HMFS_CACHE", "XDG_STATE_HOME"):
            monkeypatch.setenv(name, str(home))
        rows = [f"{machine}{n},{machine} says {n}" for n in range(20)]
        (home / "new.csv").write_text("\n".join(["id,text", *rows, f"7,text 7 by {machine}"]))
        jobs += [
            start("--slow", 0.01, *EMBED_WORDS),
            start("ingest", home / "new.csv", "--overwrite", "--json"),
        ]
    outputs = [json.loads(finish(job)[0]) for job in jobs]
    outputs.append(json.loads(finish(start(*EMBED_WORDS))[0]))
    rows = whole_rows(s3_store)
    assert (len(rows), all(row["words"] for row in rows)) == (240, True)
    # Meme 7 may have been embedded with up to three captions.
    assert 240 <= sum(out["features"][0]["computed"] for out in outputs[::2]) <= 242


def test_no_commit_is_lost_in_a_race(s3_store):
    together = threading.Barrier(4)

    def write(writer):
        together.wait()
        for n in range(3):
            put(s3_store, {"id": [f"{writer}-{n}", "shared"], "text": ["a", "b"]})

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(4)))
    assert len(whole_rows(s3_store)) == 13


def test_a_commit_whose_answer_is_lost_keeps_its_files(s3_store, monkeypatch):
    captions(s3_store, 2)
    commit = Draft.commit
    monkeypatch.setattr(Draft, "commit", lambda draft: [commit(draft), commit(draft)])
    put(s3_store, {"id": ["new"], "text": ["new"]})
    assert len(whole_rows(s3_store)) == 3


def test_a_killed_job_resumes_and_blocks_nothing(s3_store, start):  # noqa: F811
    captions(s3_store, 300)
    wait_for_journal(s3_store, job := start("--slow", 0.2, *EMBED_WORDS))
    with pytest.raises(TimeoutError), s3_store.alone(wait=False):
        pass
    job.kill()
    job.wait()
    with s3_store.alone(wait=False):
        pass
    [feature] = json.loads(finish(start(*EMBED_WORDS))[0])["features"]
    assert 0 < feature["reused"] == 300 - feature["computed"]
    assert all(row["words"] for row in whole_rows(s3_store))


def test_a_lease_from_another_machine_holds_until_it_is_stale(s3_store, monkeypatch):
    captions(s3_store, 2)
    monkeypatch.setattr(leases, "LEASE_SECONDS", 3600)
    (theirs := s3_store.path / "locks/store/theirs.shared").touch()
    with s3_store.writing():
        pass
    with pytest.raises(TimeoutError), s3_store.alone(wait=False):
        pass
    monkeypatch.setattr(leases, "LEASE_SECONDS", 1)
    compact(s3_store)
    assert not theirs.exists()


def test_a_lease_is_renewed_while_its_job_lives(s3_store, monkeypatch):
    captions(s3_store, 2)
    monkeypatch.setattr(leases, "LEASE_SECONDS", 0.3)
    renewals = threading.Semaphore(0)
    with s3_store.writing():
        with s3.watching(lambda call, key: call == "PutObject" and renewals.release()):
            assert all(renewals.acquire(timeout=60) for _ in range(3))
        put(s3_store, {"id": ["new"], "text": ["new"]})


def test_a_job_that_slept_through_its_lease_changes_nothing(s3_store, monkeypatch):
    captions(s3_store, 2)
    monkeypatch.setattr(leases, "LEASE_SECONDS", 3600)
    with s3_store.writing():
        [lease] = s3_store.path.glob("locks/store/*")
        lease.unlink()  # As a `compact` elsewhere does, once it is stale.
        monkeypatch.setattr(leases, "LEASE_SECONDS", 0)
        with pytest.raises(HmfsError, match="another took its place"):
            s3_store.change(lambda draft: draft.meta.update(late=True))
        with pytest.raises(HmfsError, match="another took its place"):
            (s3_store.journals / "late").touch()
    assert "late" not in s3_store.snapshot().meta


def test_a_run_is_the_old_one_or_the_new_one_wherever_its_saving_stops(s3_store):
    captions(s3_store, 2)

    def save(mark):
        with s3_store.runs.saving("run") as folder:
            for name in ("run.json", "model", f"only-{mark}"):
                (folder / name).write_text(str(mark))

    save(last := -1)
    for step in itertools.count():
        writes = itertools.count()

        def dying(call, key, step=step, writes=writes):
            if call in ("PutObject", "DeleteObject") and next(writes) >= step:
                raise InterruptedError

        with suppress(InterruptedError), s3.watching(dying):
            save(step)
        files = {file.name: file.read_text() for file in s3_store.runs.folder("run").iterdir()}
        mark = files["run.json"]
        assert int(mark) in (last, step)
        assert files == dict.fromkeys(["run.json", "model", f"only-{mark}"], mark)
        if next(writes) <= step:
            break
        last = int(mark)
        if step % 2:  # The next is cut short on top of a whole run, or else on top of this one.
            save(last := -2 - step)
    assert (step > 8, int(mark)) == (True, step)
    assert [folder.name for folder in s3_store.runs.path.glob("*")] == ["run"]


def test_when_the_server_goes_away_jobs_say_so_and_then_resume(
    s3_store,
    store,
    bucket,
    s3_server,
    start,  # noqa: F811
):
    captions(s3_store, 3000)
    for number in range(40):
        (bucket / f"pictures/{number}.png").write_bytes(picture(number))
    ingest(store, f"{bucket}/pictures")
    pixels = ["embed", "--encoder", "pixels", "--store", store.path, "--json"]
    opened = s3_store.snapshot()

    wait_for_journal(s3_store, job := start("--slow", 0.2, *EMBED_WORDS))
    s3_server.kill()
    try:
        for each in (job, start(*pixels)):
            _, err = finish(each, code=1)
            assert "does not answer" in err
            assert s3.KEY not in err
        with pytest.raises(ValueError, match="S3") as fault:
            opened.memes(["text"])
        assert "does not answer" in message_for(fault.value)
    finally:
        s3_server.start()

    [feature] = json.loads(finish(start(*EMBED_WORDS))[0])["features"]
    assert 0 < feature["reused"] == 3000 - feature["computed"]
    assert all(row["words"] for row in whole_rows(s3_store))
    finish(start(*pixels))
    assert (status(store).features[0].covered, len(sql(store, "FROM failures"))) == (40, 0)
