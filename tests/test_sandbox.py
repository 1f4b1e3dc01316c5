"""SQL that is typed in the page reads the views, and nothing else."""

import select
import socket
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from kit import put

from hmfs.featurestore import HmfsError, Store, review
from hmfs.featurestore.views import ROW
from hmfs.queries import Limits, Sandbox, similar, sql

PATIENT = Limits(seconds=120, rows=50)
ENDLESS = "SELECT sum(a.range * b.range) FROM range(10000000) a, range(10000000) b"


@pytest.fixture(scope="module")
def sandbox(tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("sandbox"))
    memes = {"id": list(map(str, range(60))), "label": [n % 2 for n in range(60)]}
    put(store, memes, vectors={"own": np.random.default_rng(0).normal(size=(60, 8))})
    with store.runs.saving("first") as folder:
        (folder / "run.json").write_text("{}")
        scores = pa.table({"id": ["7"], "score": [0.9], "label": [1]})
        pq.write_table(scores, folder / "predictions.parquet")
    with Sandbox(store, PATIENT) as sandbox:
        yield sandbox


@pytest.mark.parametrize(
    "query",
    [
        "FROM predictions JOIN memes USING (id)",
        "FROM nearest('own', '3', filter := 'id IN (SELECT id FROM predictions)')",
        "SELECT name, covered FROM features",
    ],
)
def test_it_answers_as_sql_does(sandbox, query):
    rows = sandbox.database().query(query)
    assert len(rows) == 1
    assert rows == sql(sandbox.store, query)


@pytest.mark.parametrize(
    "condition",
    [
        "text IN (SELECT content FROM read_text('{folder}/secret.csv'))",
        "text IN (FROM '{folder}/secret.csv')",
        "text IN (FROM glob('{folder}/*'))",
        "text IN (FROM read_csv('http://127.0.0.1:{port}/a.csv'))",
        "EXISTS (FROM enable_logging(storage = 'file', storage_path = '{folder}/log.csv'))",
        "true; PRAGMA import_database('{folder}')",
        "true; COPY memes TO '{folder}/out.csv'",
        "true; WITH x AS (COPY memes TO '{folder}/out.csv') FROM x",
        "true; ATTACH '{folder}/out.db'",
        "true; SET enable_external_access = true",
        "true; LOAD json",
        "true; CREATE TABLE t AS SELECT 1",
    ],
)
def test_no_way_in_reaches_a_file_the_network_or_a_setting(sandbox, tmp_path, condition):
    (tmp_path / "secret.csv").write_text("word\nswordfish\n")
    (tmp_path / "schema.sql").write_text("swordfish")
    db = sandbox.database()
    with socket.create_server(("127.0.0.1", 0)) as server:
        where = condition.format(folder=tmp_path, port=server.getsockname()[1])
        for attempt in (
            lambda: db.query(f"SELECT id FROM memes WHERE {where}"),
            lambda: db.query("FROM nearest('own', '1', filter := $where)", {"where": where}),
            lambda: similar(db, "1", where=where),
        ):
            with pytest.raises(HmfsError, match=r"cannot reach|refused|locked|one SELECT") as error:
                attempt()
            assert "swordfish" not in str(error.value)
        assert not select.select([server], [], [], 0)[0]
    assert {path.name for path in tmp_path.iterdir()} == {"secret.csv", "schema.sql"}


def test_rows_are_limited_but_a_filter_may_choose_every_meme(sandbox):
    db = sandbox.database()
    with pytest.raises(HmfsError, match="over 50 rows"):
        db.query("FROM range(1000000000000)")
    assert len(db.select([ROW], where="true")) == 60
    with pytest.raises(HmfsError, match="100,000 characters"):
        db.select([ROW], where="true" + " " * 100_000)
    with pytest.raises(HmfsError, match="cannot run an encoder"):
        db.query("FROM search('own', 'a cat')")


@pytest.mark.parametrize(
    ("limit", "query", "message"),
    [
        ({"seconds": 0.2}, ENDLESS, "stopped after 0.2 seconds"),
        ({"megabytes": 500}, f"SELECT repeat('x', 1000000000), ({ENDLESS})", "over 500 MB"),
    ],
)
def test_a_query_is_stopped_at_a_limit_and_the_next_one_runs(sandbox, limit, query, message):
    with Sandbox(sandbox.store, replace(PATIENT, **limit)) as strict:
        with pytest.raises(HmfsError, match=message):
            strict.database().query(query)
        strict.limits = PATIENT
        assert strict.database().query("SELECT count(*) AS n FROM memes")["n"][0].as_py() == 60


def test_threads_get_their_own_answers_from_the_commit_that_they_hold(sandbox):
    db = sandbox.database()
    put(sandbox.store, {"id": ["0"], "label": [1]})

    def ask(number):
        return similar(db, 1, where=f"id = '{number}' AND label = 0")["id"].to_pylist()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(ask, range(0, 16, 2))) == [[str(n)] for n in range(0, 16, 2)]


def test_labels_are_reviewed_as_the_snapshots_are(sandbox):
    review(sandbox.store, "58", 1)
    snapshot = sandbox.store.snapshot()
    for commit, label in ((snapshot, 1), (snapshot.unreviewed, 0)):
        rows = sandbox.database(commit).select(["label"], where="id = '58'")
        assert rows["label"].to_pylist() == [label]
