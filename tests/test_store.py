import lancedb
import numpy as np
import pyarrow as pa
import pytest
from kit import put

from hmfs.featurestore import HmfsError, compact, status
from hmfs.featurestore.intake import intake
from hmfs.queries import sql

ODD_NAMES = [
    "a.b",
    "`tick`",
    "_rowid",
    "50%2E",
    "v@123abc",
    'say "hi"',
    "two words",
    "größe",
    "a:b",
]


def rows(store, query="FROM memes"):
    return sql(store, query).to_pylist()


@pytest.mark.parametrize("asked", [[], ["7"], ["x", "7", "0", "7"], [*"9876543210x7"]])
def test_ids_give_their_rows_however_many_are_asked_for(store, asked):
    put(store, {"id": [str(n) for n in range(40)]})
    found = store.snapshot().rows_of(pa.array(asked, pa.string()))
    assert found.tolist() == [-1 if id == "x" else int(id) for id in asked]


def test_put_counts_and_leaves_other_columns_alone(store):
    assert put(store, {"id": ["1", "01"], "text": ["a", None], "label": [1, 0]}) == (2, 0, 0)
    assert put(store, {"id": ["01", "1", "2"], "label": [1, 1, None]}) == (1, 1, 1)
    assert rows(store, "SELECT id, text, label FROM memes") == [
        {"id": "1", "text": "a", "label": 1},
        {"id": "01", "text": "", "label": 1},
        {"id": "2", "text": "", "label": None},
    ]


def test_putting_the_same_again_commits_nothing(store):
    memes = {"id": ["a", "b"], "score": [float("nan"), 1.0], "tags": [["x"], None]}
    put(store, memes, vectors={"own": np.eye(2)})
    version = store.snapshot().dataset.version
    assert put(store, memes, vectors={"own": np.eye(2)}) == (0, 0, 2)
    assert store.snapshot().dataset.version == version


def test_any_column_name_survives(store):
    put(store, {"id": ["a"], **{name: [name] for name in ODD_NAMES}})
    put(store, {"id": ["b"]})
    compact(store)
    assert {name: rows(store)[0][name] for name in ODD_NAMES} == {name: name for name in ODD_NAMES}


@pytest.mark.parametrize(
    ("old", "new", "both"),
    [
        (1, 2.5, [1.0, 2.5]),
        (1, "x", ["1", "x"]),
        (2**53 + 1, 0.5, [str(2**53 + 1), "0.5"]),
        (None, ["x"], [None, ["x"]]),
        ([], [1], [[], ["1"]]),
        ({"a": [1]}, {"a": [2], "b": "x"}, [{"a": [1], "b": None}, {"a": [2], "b": "x"}]),
    ],
)
def test_a_column_widens_to_hold_old_and_new(store, old, new, both):
    put(store, {"id": ["a"], "extra": [old]})
    put(store, {"id": ["b"], "Extra": [new]})
    assert [row["extra"] for row in rows(store)] == both
    store.snapshot().dataset.validate()


def test_labels_of_two_kinds_are_refused_unless_all_are_replaced(store):
    put(store, {"id": ["a"], "label": [1]})
    with pytest.raises(HmfsError, match="'label' holds int64"):
        put(store, {"id": ["b"], "label": ["cat"]})
    put(store, {"id": ["a", "b"], "label": [["dog"], ["cat"]]})
    assert [row["label"] for row in rows(store)] == [["dog"], ["cat"]]


def test_plain_lancedb_reads_and_searches_the_table(store):
    put(store, {"id": ["a", "b", "c"]}, vectors={"own": np.eye(3)})
    column = store.snapshot().features["own"].column
    table = lancedb.connect(store.path).open_table("memes")
    assert table.search([0, 1, 0], vector_column_name=column).limit(1).to_list()[0]["id"] == "b"


def test_rows_deleted_by_another_program_are_never_written_over(store):
    put(store, {"id": ["a", "b", "c"], "text": ["1", "2", "3"]})
    lancedb.connect(store.path).open_table("memes").delete("id = 'a'")
    with pytest.raises(HmfsError, match="hmfs compact"):
        put(store, {"id": ["c"], "text": ["new"]})
    compact(store)
    put(store, {"id": ["c"], "text": ["new"]})
    assert [row["text"] for row in rows(store)] == ["2", "new"]


def test_a_failed_first_ingest_leaves_no_store(store):
    with pytest.raises(ZeroDivisionError), intake(store) as job:
        job.unpack(b"picture")
        job.put(lambda snapshot: 1 / 0)
    assert not store.path.exists()


def test_a_folder_with_other_files_does_not_become_a_store(store):
    (store.path / "scratch").mkdir(parents=True)
    with pytest.raises(HmfsError, match="is not a store"):
        put(store, {"id": ["a"]})


def test_a_newer_format_is_refused_untouched(store, hmfs):
    put(store, {"id": ["a"]})
    (store.path / "hmfs.json").write_text('{"format": 99}')
    for command in (["status"], ["sql", "FROM memes"], ["compact"], ["delete", "a", "--yes"]):
        result = hmfs(*command)
        assert result.code == 1
        assert "format 99" in result.err
    with pytest.raises(HmfsError, match="Upgrade hmfs"):
        put(store, {"id": ["b"]})


def test_status_counts_splits_labels_and_coverage(store):
    put(store, {"id": ["a", "b"], "split": ["dev", "train"], "label": [1, 0]}, {"own": np.eye(2)})
    put(store, {"id": ["c"], "split": ["train"], "label": pa.nulls(1)})
    found = status(store)
    assert [(s.split, s.memes, s.unlabelled, s.labels) for s in found.splits] == [
        ("train", 2, 1, {"0": 1}),
        ("dev", 1, 0, {"1": 1}),
    ]
    [own] = found.features
    assert (own.name, own.width, own.covered, own.missing) == ("own", 2, 2, 1)
    assert own.bytes > 0
