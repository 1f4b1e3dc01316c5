"""The vector index changes how quickly memes are found, and nothing else."""

import shutil

import lance
import lancedb
import numpy as np
import pytest
from kit import put
from toys import Toy

from hmfs.encoders import embed
from hmfs.featurestore import Store, compact, draft, erase, indexing, memes
from hmfs.featurestore.index import VectorIndex
from hmfs.queries import delete, neighbours, similar, sql

RANDOM = np.random.default_rng(0)
TOPICS = RANDOM.integers(30, size=1500)
VECTORS = RANDOM.normal(size=(30, 16))[TOPICS] + 0.3 * RANDOM.normal(size=(1500, 16))
FAR = 5 * RANDOM.normal(size=(1, 16))


@pytest.fixture(autouse=True)
def small(monkeypatch):
    """Fragments of 500 memes, and an index from two of them."""
    for module in (draft, erase, memes):
        monkeypatch.setattr(module, "FRAGMENT_ROWS", 500)
    monkeypatch.setattr(indexing, "LEAST_ROWS", 1000)
    monkeypatch.setattr(indexing, "LEAST_LOOSE_ROWS", 600)
    monkeypatch.setattr(neighbours, "_READS_A_RESULT", 0)


@pytest.fixture
def filled(store):
    columns = {"id": [str(n) for n in range(1500)], "topic": TOPICS, "label": TOPICS % 2}
    put(store, columns, vectors={"own": VECTORS})
    return store


@pytest.fixture
def indexed(filled):
    compact(filled)
    return filled


def index_of(store, name="own"):
    snapshot = store.snapshot()
    return VectorIndex(snapshot, snapshot.feature(name))


def segments(store, name="own"):
    return [segment.uuid for segment in index_of(store, name).segments]


def on_disk(store):
    return sorted(folder.name for folder in store.table.glob("_indices/*"))


def assert_as_exact(store, *asked, **options):
    found, exact = (similar(store, *asked, **options, exact=e) for e in (False, True))
    assert found["id"] == exact["id"]
    assert found["similarity"].to_pylist() == pytest.approx(
        exact["similarity"].to_pylist(), abs=1e-6
    )
    return found["id"].to_pylist()


def test_searches_use_it_unless_exact_and_agree_with_exact_ones(indexed, hmfs, monkeypatch):
    table = lancedb.connect(indexed.path).open_table("memes")
    [index] = table.list_indices()
    assert table.search(VECTORS[7], index.name).limit(1).to_list()[0]["id"] == "7"
    answers, nearest = [], VectorIndex.nearest
    monkeypatch.setattr(
        VectorIndex, "nearest", lambda *a: answers.append(nearest(*a)) or answers[-1]
    )
    for where in (None, "label = 1", f"topic != {TOPICS[7]}", """"topic" != 3 AND id LIKE '1_'"""):
        assert_as_exact(indexed, 7, where=where, k=5)
    assert [answer is not None for answer in answers] == [True] * 4

    query = "SELECT meme, id FROM neighbours('own', 'topic = 4', k := 3) ORDER BY meme, rank"
    assert sql(indexed, query).to_pylist() == hmfs("sql", query, "--exact", "--json").json
    assert len(hmfs("similar", 7, "--exact", "--json").json) == 10
    assert len(answers) == 5


@pytest.mark.parametrize(
    ("where", "count"), [("id IN ('1', '900')", 2), ("false", 0), (None, 1499)]
)
def test_it_gives_every_meme_that_there_is_to_give(indexed, where, count):
    assert len(assert_as_exact(indexed, 7, where=where, k=2000)) == count


def test_new_and_changed_vectors_are_found_and_old_ones_are_not(indexed):
    [closest, *_] = similar(indexed, 7)["id"].to_pylist()
    put(indexed, {"id": [closest, "new"]}, vectors={"own": [FAR[0], 2 * FAR[0]]})
    assert len(index_of(indexed).loose) == 2
    assert closest not in assert_as_exact(indexed, 7)
    assert assert_as_exact(indexed, "new")[0] == closest


def test_a_vector_that_changes_during_the_build_is_not_served_stale(filled, monkeypatch):
    commit = lance.LanceDataset.commit_existing_index_segments

    def overtaken(*arguments):
        put(filled, {"id": ["0", "1200"]}, vectors={"own": [FAR[0], 2 * FAR[0]]})
        return commit(*arguments)

    monkeypatch.setattr(lance.LanceDataset, "commit_existing_index_segments", overtaken)
    indexing.index_features(filled, filled.snapshot().features.values())
    assert index_of(filled).loose == [0, 2]
    assert assert_as_exact(filled, "0")[0] == "1200"


def test_an_edit_that_the_build_overtakes_is_not_served_stale(filled):
    def edit(changes):
        upsert = memes.Upsert(filled.snapshot().memes(["id"])[:1], {"own": (["0"], FAR)})
        memes.put_memes(filled, changes, upsert)
        indexing.index_features(filled, filled.snapshot().features.values())

    filled.change(edit)
    assert index_of(filled).loose == [0]


def test_embed_indexes_only_what_is_loose_and_only_when_it_pays(store):
    def add(numbers):
        put(store, {"id": list(map(str, numbers)), "text": [f"caption {n}" for n in numbers]})
        embed(store, Toy(width=16))
        return segments(store, "words")

    assert add(range(900)) == []
    [first] = add(range(900, 1000))
    assert add(range(1000, 1010)) == [first]
    assert first in add(range(1010, 1700))
    assert (len(segments(store, "words")), index_of(store, "words").loose) == (2, [])
    assert assert_as_exact(store, text="caption 1005", k=1) == ["1005"]

    put(store, {"id": ["3"], "text": ["edited"]})
    assert "3" not in assert_as_exact(store, text="caption 3", k=3)
    embed(store, Toy(width=16))
    assert assert_as_exact(store, text="edited", k=1) == ["3"]
    compact(store)
    assert on_disk(store) == segments(store, "words")
    assert len(on_disk(store)) == 1


def test_delete_leaves_no_segment_that_knew_the_meme(indexed):
    [closest, *_], before = similar(indexed, 7)["id"].to_pylist(), on_disk(indexed)
    delete(indexed, closest)
    assert on_disk(indexed) == segments(indexed) != before
    assert index_of(indexed).loose == []
    assert closest not in assert_as_exact(indexed, 7)
    delete(indexed, features="own")
    assert on_disk(indexed) == []


def test_a_killed_build_is_swept_and_an_index_moves_with_its_store(filled, monkeypatch, tmp_path):
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(lance.LanceDataset, "commit_existing_index_segments", lambda *_: 1 / 0)
        compact(filled)
    assert (len(on_disk(filled)), segments(filled)) == (1, [])
    compact(filled)
    moved = Store(shutil.move(filled.path, tmp_path / "moved"))
    assert on_disk(moved) == segments(moved) != []
    assert_as_exact(moved, 7)


@pytest.mark.parametrize("vector", [np.zeros(16), np.ones(16)])
def test_vectors_that_are_all_alike_do_no_harm(store, vector):
    put(store, {"id": list(map(str, range(1000)))}, vectors={"own": np.tile(vector, (1000, 1))})
    compact(store)
    assert similar(store, 7)["similarity"].to_pylist() == pytest.approx([vector[0]] * 10, abs=1e-6)
