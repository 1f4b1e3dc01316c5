"""What is deleted is gone from every file; what is not is untouched."""

import io
import json
import shutil
from dataclasses import replace

import lance.file
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from kit import draw_memes, holders_of, put
from toys import Toy, vector_of

from hmfs.encoders import embed
from hmfs.featurestore import compact, ingest, status
from hmfs.heads import fit
from hmfs.queries import delete, sql

SECRETS = ["secret-id", "first secret caption", "second secret caption"]


def decoded(store):
    """Every value in every table-like file, whether or not a commit names the file."""
    readers = {
        ".lance": lambda path: lance.file.LanceFileReader(str(path)).read_all().to_table(),
        ".parquet": pq.read_table,
        ".arrow": lambda path: pa.ipc.open_file(path).read_all(),
    }
    files = (path for path in store.path.rglob("*") if path.is_file() and path.suffix in readers)
    return repr([readers[path.suffix](path).to_pylist() for path in files])


def test_a_deleted_meme_is_gone_from_every_file(store, hmfs, tmp_path):
    folder = draw_memes(tmp_path / "memes", 60)
    picture = (draw_memes(tmp_path / "other", 1, seed=9) / "img/00000.png").read_bytes()
    (folder / "img/last.png").write_bytes(picture)
    with (folder / "train.jsonl").open("a") as file:
        meme = {"id": SECRETS[0], "img": "img/last.png", "text": SECRETS[1], "label": 1}
        file.write(json.dumps(meme))
    ingest(store, shutil.make_archive(tmp_path / "memes", "zip", folder))
    embed(store, Toy())
    put(store, {"id": [SECRETS[0]], "text": [SECRETS[2]]})
    embed(store, Toy())
    fit(store, "knn", name="remembers")
    traces = [*SECRETS, *(str(vector_of(text).tolist()) for text in SECRETS[1:])]
    assert all(trace in decoded(store) for trace in traces)
    assert holders_of(store, picture)
    others = sql(store, f"FROM memes WHERE id != '{SECRETS[0]}'")

    done = hmfs("delete", SECRETS[0], "--yes", "--json").json
    assert (done["memes"], done["affected_runs"]) == ([SECRETS[0]], ["remembers"])
    assert [trace for trace in traces if trace in decoded(store)] == []
    for trace in (picture, vector_of(SECRETS[2]).tobytes(), *map(str.encode, SECRETS)):
        assert holders_of(store, trace) == []
    assert sql(store, "FROM memes") == others
    for command in (["runs"], ["evaluate", "remembers"]):
        result = hmfs(*command)
        assert result.code == 0
        assert "deleted" in result.out + result.err


@pytest.mark.parametrize(("answer", "left"), [("y\n", 1), ("n\n", 2), ("", 2)])
def test_delete_says_what_it_will_remove_and_asks(store, hmfs, monkeypatch, answer, left):
    put(store, {"id": ["a", "b"], "label": [1, 0]})
    monkeypatch.setattr("sys.stdin", io.StringIO(answer))
    result = hmfs("delete", "--where", "label = 1")
    assert "1 meme: a" in result.err
    assert (result.code, status(store).memes) == (left - 1, left)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "nothing is named"),
        (["a", "nobody"], "no meme has the id 'nobody'"),
        (["a", "--where", "true"], "Give one of them"),
        (["--where", ""], "empty"),
        (["a", "--feature", "nothing"], "no feature named"),
        (["a", "--run", "../.."], "no run named"),
    ],
)
def test_a_mistake_deletes_nothing(store, hmfs, arguments, message):
    put(store, {"id": ["a"]})
    result = hmfs("delete", *arguments, "--yes")
    assert (result.code, status(store).memes) == (1, 1)
    assert message in result.err


def test_deleting_the_current_version_brings_the_other_back(store):
    put(store, {"id": ["a"], "text": ["one"]})
    old, new = Toy(), replace(Toy(), salt="new")
    embed(store, old, new)
    delete(store, features=[new.feature.column])
    assert store.snapshot().features == {"words": old.feature}
    assert not holders_of(store, vector_of("one", "new").tobytes())
    embed(store, new)
    assert len(delete(store, features=["words"]).features) == 2
    assert "words" not in sql(store, "FROM memes").column_names


def test_a_store_emptied_of_memes_can_be_filled_again(store):
    put(store, {"id": ["a"], "text": ["one"]})
    embed(store, Toy())
    delete(store, where="true")
    assert status(store).memes == 0
    put(store, {"id": ["a"], "text": ["one"]})
    assert embed(store, Toy()).computed == 1


def test_compact_merges_fragments_and_changes_no_row(store):
    for number in range(8):
        put(store, {"id": [str(number)], "text": [f"caption {number}"]})
        embed(store, Toy())
    before = sql(store, "FROM memes")
    done = compact(store)
    assert done.bytes_after < done.bytes_before / 4
    assert len(store.snapshot().spans) == 1
    assert sql(store, "FROM memes") == before
