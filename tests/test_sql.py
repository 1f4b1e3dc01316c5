import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kit import put

from hmfs.featurestore import HmfsError, Store
from hmfs.featurestore.columns import FILES
from hmfs.queries import Database, read_matrix, similar, sql

VECTORS = np.random.default_rng(0).normal(size=(60, 8)).astype(np.float32)


def fill(store):
    """Three fragments of twenty memes, and two memes with no vector."""
    for start in range(0, 60, 20):
        numbers = range(start, start + 20)
        memes = {
            "id": [str(n) for n in numbers],
            "text": [f"caption {n}" for n in numbers],
            "label": [n % 2 for n in numbers],
            "split": ["dev" if n % 10 == 0 else "train" for n in numbers],
            FILES: [["dev_seen" if n == 0 else "other"] for n in numbers],
        }
        put(store, memes, vectors={"own": VECTORS[start : start + 20]})
    put(store, {"id": ["x", "y"], "split": ["test", "test"]})
    return store


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    return fill(Store(tmp_path_factory.mktemp("sql")))


def column(store, query):
    return sql(store, query).column(0).to_pylist()


def brute_force(meme, among, k):
    unit = VECTORS / np.linalg.norm(VECTORS, axis=1, keepdims=True)
    ranked = sorted((n for n in among if n != meme), key=lambda n: -unit[n] @ unit[meme])[:k]
    return [str(n) for n in ranked], [unit[n] @ unit[meme] for n in ranked]


@settings(max_examples=15)
@given(st.integers(0, 59), st.integers(1, 70), st.sampled_from([0, 1]))
def test_nearest_equals_brute_force(filled, meme, k, label):
    found = sql(filled, f"FROM nearest('own', '{meme}', k := {k}, filter := 'label = {label}')")
    ids, cosines = brute_force(meme, range(label, 60, 2), k)
    assert found.column_names == ["id", "similarity", "text", "label", "split"]
    assert found["id"].to_pylist() == ids
    assert found["similarity"].to_pylist() == pytest.approx(cosines, abs=1e-6)
    assert similar(filled, meme, where=f"label = {label}", k=k).to_pylist() == found.to_pylist()


def test_nearest_joins_to_many_memes(filled):
    query = """SELECT m.id, n.id AS near FROM memes m, nearest('own', m.id, k := 1) n
               WHERE m.split = 'dev'"""
    found = {row["id"]: [row["near"]] for row in sql(filled, query).to_pylist()}
    assert found == {str(n): brute_force(n, range(60), 1)[0] for n in range(0, 60, 10)}


def test_nearest_warns_of_memes_that_have_no_vector(filled, caplog):
    assert len(sql(filled, "FROM nearest('own', 7)")) == 10
    assert caplog.text.count("2 memes have no 'own' vector yet") == 1
    assert len(sql(filled, "FROM nearest('own', 7, filter := 'false')")) == 0


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("""SELECT count(*) FROM memes WHERE "split" != 'train'""", [8]),
        ("SELECT id FROM memes WHERE own IS NULL", ["x", "y"]),
        ("SELECT count(*) FROM memes a, memes b WHERE a.id = b.id AND b.label = 1", [30]),
        ("SELECT id FROM memes ORDER BY id DESC LIMIT 1", ["y"]),
        ("SELECT id FROM memes WHERE id IN (SELECT id FROM files WHERE file = 'dev_seen')", ["0"]),
        ("SELECT typeof(own) FROM memes LIMIT 1", ["FLOAT[8]"]),
        ("SELECT covered FROM features WHERE name = 'own'", [60]),
        ("SELECT count(*) FROM failures, runs, predictions", [0]),
        ("PIVOT (SELECT split FROM memes) ON split USING count(*)", [6]),
    ],
)
def test_sql_is_duckdbs(filled, query, expected):
    assert column(filled, query) == expected


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("SELECT lable FROM memes", "lable"),
        ("SELEC 1", "syntax error"),
        ("", "empty"),
        ("FROM nearest('onw', '1')", "Did you mean 'own'"),
        ("FROM nearest('vit', '1')", "hmfs embed --encoder vit"),
        ("FROM nearest('own', 'nobody')", "no meme has the id 'nobody'"),
        ("FROM nearest('own', 'x')", "has no 'own' vector"),
        ("FROM nearest('own', '1', k := 0)", "at least 1"),
        ("FROM nearest('own', '1', filter := 'lable = 1')", "lable"),
        ("DELETE FROM memes", "only read"),
        ("COPY memes TO 'anywhere.csv'", "only read"),
        ("EXPLAIN ANALYZE COPY memes TO 'anywhere.csv'", "only read"),
        ("INSTALL httpfs", "only read"),
    ],
)
def test_bad_sql_is_explained(filled, query, message):
    with pytest.raises(HmfsError, match=message):
        sql(filled, query)


def test_a_condition_stays_inside_its_split(filled):
    db = Database(filled)
    assert len(db.select(["id"], where="label = 0 OR label = 1 -- any", split="val")) == 6
    assert db.select(["id"], split="dev_seen")["id"].to_pylist() == ["0"]
    with pytest.raises(HmfsError, match="syntax error"):
        db.select(["id"], where="true) OR (true", split="dev")
    with pytest.raises(HmfsError, match="no split or data file named 'dev_unseen'"):
        db.select(["id"], split="dev_unseen")


def test_a_matrix_keeps_rows_aligned_past_nulls(filled):
    db = Database(filled)
    matrix = read_matrix(db, [db.feature("own")] * 2, where="id IN ('x', '41', '3')")
    assert matrix.rows["id"].to_pylist() == ["3", "41", "x"]
    np.testing.assert_array_equal(matrix.x[:2], np.hstack([VECTORS[[3, 41]]] * 2))
    assert np.isnan(matrix.x[2]).all()
    assert matrix.reasons == [None, None, "not embedded"]
    with pytest.raises(HmfsError, match="1 of 3 training memes"):
        matrix.require_embedded("training")
    matrix.take(matrix.present).require_embedded()


def test_a_files_column_keeps_its_name_from_a_feature(store):
    put(store, {"id": ["a"], "Own": ["mine"]}, vectors={"own": [[1, 2]]})
    assert sql(store, "SELECT own AS a, own_feature AS b FROM memes").to_pylist() == [
        {"a": "mine", "b": [1, 2]}
    ]


def test_neighbours_ranks_many_memes_and_passes_over_those_with_no_vector(filled, caplog):
    query = "FROM neighbours('own', $$split != 'train'$$, k := 3, filter := 'label = 1')"
    found = [(row["meme"], row["rank"], row["id"]) for row in sql(filled, query).to_pylist()]
    assert found == [
        (str(n), rank, id)
        for n in range(0, 60, 10)
        for rank, id in enumerate(brute_force(n, range(1, 60, 2), 3)[0], 1)
    ]
    assert "2 memes get no neighbours" in caplog.text
    assert len(sql(filled, "FROM neighbours('own', 'false')")) == 0


def test_a_kept_database_reads_its_vectors_no_more(filled, monkeypatch):
    db = Database(filled)
    similar(db, 1)
    expected = [similar(db, 7, where=where) for where in (None, "label = 1", "id = '3'")]
    read, memes = [], db.snapshot.memes
    monkeypatch.setattr(db.snapshot, "memes", lambda c, *a: read.extend(c) or memes(c, *a))
    assert [similar(db, 7, where=where) for where in (None, "label = 1", "id = '3'")] == expected
    assert db.feature("own").column not in read


@pytest.mark.parametrize(
    "query",
    [
        "SELECT 1; COPY memes TO 'FILE'",
        "WITH x AS (COPY memes TO 'FILE') SELECT 1",
        "WITH é AS /* */ MATERIALIZED ( -- \n cOpY memes TO 'FILE') FROM é",
        "CREATE TABLE t AS WITH x AS (COPY memes TO 'FILE') FROM x",
        "/* */ EXPLAIN ANALYZE WITH x AS (COPY memes TO 'FILE') FROM x",
        "FROM json_execute_serialized_sql(json_serialize_sql($$"
        "WITH x AS (COPY (SELECT 1) TO 'FILE') FROM x$$))",
        "FROM nearest('own', '1', filter := $$1; WITH x AS (COPY memes TO 'FILE') FROM x$$)",
        "FROM enable_logging(storage = 'file', storage_path = 'FILE'); SELECT 1",
        "FROM enable_profiling(format = 'json', save_location = 'FILE'); SELECT 1",
        "ATTACH 'FILE' AS other",
        "EXPORT DATABASE 'FILE'",
        "SET log_query_path = 'FILE'; SELECT 1",
        "CREATE PERSISTENT SECRET (TYPE http)",
    ],
)
def test_no_query_writes_a_file(filled, tmp_path, query):
    with pytest.raises(HmfsError, match=r"only read|locked"):
        sql(filled, query.replace("FILE", str(tmp_path / "a.csv")))
    assert list(tmp_path.iterdir()) == []


def test_harmless_sql_is_not_taken_for_writing(filled, tmp_path):
    (file := tmp_path / "mine.csv").write_text("copy,query\n1,AS (COPY x)\n")
    query = (
        f"CREATE MACRO twice(x) AS 2 * x; SELECT twice(copy) FROM '{file}' WHERE query != 'query('"
    )
    assert column(filled, query) == [2]
    assert len(sql(filled, "-- why\nEXPLAIN SELECT 'AS (COPY '")) == 1


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("count(*)", r"count\(\*\) gives one value for many memes"),
        ("onw", "not found"),
        ("hmfs", "not found"),
        ("COLUMNS(*)", "several columns"),
    ],
)
def test_an_error_names_no_internal_column(filled, expression, message):
    with pytest.raises(HmfsError, match=message) as error:
        Database(filled).select(["id"], expressions={"by": expression})
    assert not re.search("hmfs:|@", str(error.value))
