"""Saved queries, their parameters, and the ways in which rows come out."""

import io
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from kit import put

from hmfs.featurestore import HmfsError, Store
from hmfs.queries import saved_queries, sql, sql_batches

MEMES = {
    "01": ("a skunk", 1, [1, 0, 0]),
    "same picture": ("a rose", 0, [1, 0.01, 0]),
    "same caption": ("A skunk!", 0, [0, 0, 1]),
    "same both": ("a skunk", 0, [1, 0, 0.02]),
    "near": ("a rat", 1, [0.1, 1, 0]),
    "nearer": ("a pest", 1, [0.2, 1, 0]),
    "lonely": ("a mouse", 0, [0, 1, 1.1]),
    "lost": ("a hamster", 0, [-0.5, 1, 0]),
}
SCORES = {"a": [0.2, 0.6, 0.1, 0.95, 0.9, 0.9, 0.1, 0.1], "b": [0.6, 0.6, 0.8, 0.7] + [0.9] * 4}


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("saved") / "store")
    texts, labels, vectors = map(list, zip(*MEMES.values(), strict=True))
    memes = {"id": [*MEMES], "image": [*MEMES], "text": texts, "label": labels}
    put(store, memes | {"split": ["dev"] * 2 + ["train"] * 6}, vectors={"own": vectors})
    put(store, {"id": ["no vector"], "label": [0]})
    for name, scores in SCORES.items():
        with store.runs.saving(name) as folder:
            (folder / "run.json").write_text('{"target": "label"}')
            rows = {"id": [*MEMES], "score": scores, "label": [int(s > 0.5) for s in scores]}
            pq.write_table(pa.table(rows), folder / "predictions.parquet")
    return store


@pytest.mark.parametrize(
    ("name", "given", "ids"),
    [
        ("nearest-hateful", {"id": "same picture", "k": "2"}, ["01", "nearer"]),
        ("Nearest_Hateful.sql", {"$ID": "01", "k": 1, "hateful": 0}, ["same picture"]),
        ("benign-among-hateful", {"k": 2}, ["lost"]),
        ("worst-errors", {"run": "a"}, ["same both", "01", "same picture"]),
        ("worst-errors", {"run": "a", "split": "Dev", "limit": 1}, ["01"]),
        ("disagreements", {"run": "a", "other": "b"}, ["lonely", "lost", "same caption", "01"]),
    ],
)
def test_a_saved_query_finds_what_it_says(filled, name, given, ids):
    assert sql(filled, name, given)["id"].to_pylist() == ids


def test_confounders_share_one_half(filled):
    pairs = sql(filled, "confounders").select(["shares", "hateful_id", "benign_id"])
    assert [tuple(pair.values()) for pair in pairs.to_pylist()] == [
        ("caption", "01", "same caption"),
        ("picture", "01", "same picture"),
    ]


def test_a_class_is_named_in_any_case_and_stays_a_value(hmfs, store):
    classes = ["it's bad", "fine", "it's bad"]
    put(store, {"id": ["a", "b", "c"], "label": classes}, vectors={"own": [[1, 0], [1, 1], [0, 1]]})
    asked = ["sql", "nearest-hateful", "--set", "id=a", "--json"]
    assert "one of: fine, it's bad" in hmfs(*asked).err
    assert [row["id"] for row in hmfs(*asked, "--set", "hateful=It's BAD").json] == ["c"]


@pytest.mark.parametrize(
    ("query", "given", "message"),
    [
        ("confunders", {}, "Did you mean 'confounders'"),
        ("mine.sql", {}, "there is no file"),
        ("worst-errors", {}, "--set run=VALUE"),
        ("worst-errors", {"run": "aa"}, "no run named 'aa'"),
        ("worst-errors", {"run": "a", "limt": 3}, "Did you mean 'limit'"),
        ("worst-errors", {"run": "a", "limit": "few"}, "a whole number"),
        ("nearest-hateful", {"id": "01' OR true --"}, "no meme has the id"),
        ("SELECT $a", {}, "--set a=VALUE"),
        ("SELECT 1", {"a": 1}, "takes none"),
    ],
)
def test_bad_names_and_parameters_are_explained(filled, query, given, message):
    with pytest.raises(HmfsError, match=message):
        sql(filled, query, given)


def test_a_users_file_runs_by_path_or_name_and_is_listed(filled, hmfs, tmp_path, monkeypatch):
    text = "-- Mine.\r\n-- $id: which\r\n-- $n integer = 2\r\nSELECT id, $n + 1 AS n FROM memes"
    (file := tmp_path / "My query.SQL").write_text(text + " WHERE id = $id;", "utf-8-sig")
    options = ["--set", "id=01", "--store", filled.path, "--json"]
    assert hmfs("sql", file, *options).json == [{"id": "01", "n": 3}]
    file.rename(tmp_path / "mine.sql")
    monkeypatch.setenv("HMFS_QUERIES", str(tmp_path))
    assert hmfs("sql", "mine", "--set", "n=5", *options).json == [{"id": "01", "n": 6}]
    assert {q["name"]: q["about"] for q in hmfs("sql", "--list", "--json").json}["mine"] == "Mine."
    assert "$n + 1" in hmfs("sql", "mine", "--show").out
    assert all(saved.about and saved.parameters for saved in saved_queries())


def test_every_format_prints_and_writes_the_same_rows(filled, hmfs, tmp_path):
    query = "SELECT '01' AS id, sum(label) AS n, 'nan'::DOUBLE AS id FROM memes"
    row = {"id": "01", "n": 3, "id_1": None}
    printed = {
        "csv": "id,n,id_1\r\n01,3,nan\r\n",
        "jsonl": json.dumps(row) + "\n",
        "json": json.dumps([row]) + "\n",
    }
    for format, text in printed.items():
        assert hmfs("sql", query, "--store", filled.path, "--format", format).out == text
        assert hmfs("sql", query, "--store", filled.path, "-o", tmp_path / f"a.{format}").code == 0
        assert (tmp_path / f"a.{format}").read_bytes() == text.encode()
    hmfs("sql", "FROM memes", "--store", filled.path, "-o", tmp_path / "a.parquet")
    written = pq.read_table(io.BytesIO((tmp_path / "a.parquet").read_bytes()))
    assert written.to_pylist() == sql(filled, "FROM memes").to_pylist()
    assert hmfs("sql", "FROM memes LIMIT 0", "--store", filled.path, "--json").json == []


def test_a_result_streams_and_a_late_error_leaves_no_file(filled, hmfs, tmp_path):
    endless = "SELECT range AS n FROM range($n)"
    assert next(sql_batches(filled, endless, {"n": 10**14}))["n"][5].as_py() == 5
    shown = hmfs("sql", endless.replace("$n", str(10**14)), "--store", filled.path)
    assert "first 1,000 rows" in shown.err
    late = "SELECT if(range < 5000000, 1, error('too far')) FROM range(6000000)"
    failed = hmfs("sql", late, "--store", filled.path, "-o", tmp_path / "a.parquet")
    assert (failed.code, failed.err, list(tmp_path.iterdir())) == (1, "error: too far\n", [])


def test_output_cannot_go_inside_a_store(filled, hmfs, tmp_path):
    (tmp_path / "link").symlink_to(filled.path / "runs")
    scores = tmp_path / "link" / "a" / "predictions.parquet"
    assert "inside the store" in hmfs("sql", "SELECT 1", "--store", filled.path, "-o", scores).err
    assert pq.read_table(scores)["score"].to_pylist() == SCORES["a"]
