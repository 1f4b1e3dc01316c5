"""What streams at a million rows gives the same as what fits in memory. The limits are tiny."""

import itertools
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kit import put
from toys import Toy, vector_of

from hmfs.encoders import embed
from hmfs.encoders.jobs import job, worker
from hmfs.featurestore import HmfsError, Store, ingest, memes, values
from hmfs.featurestore.arrays import to_matrix, to_vectors
from hmfs.featurestore.journal import Journal, entries
from hmfs.featurestore.reading import parquet, vectors
from hmfs.queries import sql

WORDS = Toy()
X = np.random.default_rng(0).normal(size=(700, 6))
IDS = [f"m{number}" for number in range(len(X))]


@pytest.fixture(autouse=True)
def tiny_limits(monkeypatch):
    monkeypatch.setattr(memes, "FRAGMENT_ROWS", 300)
    monkeypatch.setattr(values, "_WINDOW_BYTES", 70 * 4 * 6)
    monkeypatch.setattr(parquet, "_HELD_BYTES", 0)
    monkeypatch.setattr(vectors, "_HELD_BYTES", 100)
    monkeypatch.setattr(worker, "_JOURNAL_BYTES", 400)


def stored(store, feature):
    rows = sql(store, f"SELECT id, {feature} FROM memes").to_pydict()
    return dict(zip(*rows.values(), strict=True))


def save(folder, form, x):
    """The files to ingest. Where they have ids, their order is not the table's."""
    table = pa.table({"id": IDS, "text": IDS})
    pq.write_table(table, memes := folder / "memes.parquet")
    if form == "npy":
        np.save(file := folder / "own.npy", np.asfortranarray(x))
    elif form == "npz":
        np.savez_compressed(file := folder / "own.npz", ids=IDS[::-1], own=x[::-1])
    else:
        own = pa.table({"id": IDS[::-1], "own": x[::-1].tolist()})
        pq.write_table(own, file := folder / "own.parquet")
    return memes, file


@pytest.mark.parametrize("form", ["npy", "npz", "parquet"])
def test_own_vectors_that_stay_on_disk_reach_their_memes(store, tmp_path, form):
    x = X.copy()
    x[5, 1], x[650, 0] = np.nan, 1e300
    result = ingest(store, *save(tmp_path, form, x))
    assert [r.reason for r in result.rejections] == ["'own' holds NaN or infinity"] * 2
    expected = dict(zip(IDS, X.astype(np.float32).tolist(), strict=True))
    good = {meme: row for meme, row in stored(store, "own").items() if row}
    assert good == {meme: row for meme, row in expected.items() if meme not in ("m5", "m650")}

    x[400] += 1
    assert ingest(store, *save(tmp_path, form, x)).updated == 1
    assert stored(store, "own")["m400"] == x[400].astype(np.float32).tolist()
    assert stored(store, "own")["m399"] == expected["m399"]


def test_odd_cells_among_spilled_vectors_are_treated_as_ever(store, tmp_path):
    own = X.tolist()
    own[300], own[600] = None, [1.0, 2.0]
    table = pa.table({"id": IDS, "text": IDS, "own": own, "box": X[:, :4].tolist()})
    pq.write_table(table, file := tmp_path / "memes.parquet")
    result = ingest(store, file)
    assert ([r.line for r in result.rejections], result.features) == ([601], ["own"])
    assert stored(store, "own")["m300"] is None
    assert stored(store, "own")["m699"] == X[699].astype(np.float32).tolist()
    assert stored(store, "box")["m699"] == X[699, :4].tolist()


def test_a_large_array_of_python_objects_is_never_loaded(store, tmp_path):
    np.savez(file := tmp_path / "own.npz", ids=np.array(IDS, dtype=object), own=X)
    with pytest.raises(HmfsError, match="Python objects"):
        ingest(store, file)


@dataclass(frozen=True, kw_only=True)
class Letters(Toy):
    def value_type(self):
        return pa.list_(pa.string())

    def encode(self, inputs):
        super().encode(inputs)
        return [list(text) for text in inputs]


@pytest.mark.parametrize("commit_seconds", [0, 60])
@pytest.mark.parametrize("toy", [WORDS, Letters()], ids=["vectors", "lists"])
def test_values_and_failures_reach_twins_in_later_fragments(
    store, monkeypatch, toy, commit_seconds
):
    monkeypatch.setattr(job, "COMMIT_SECONDS", commit_seconds)
    monkeypatch.setattr(job, "_WORK_A_COMMIT", 0)
    monkeypatch.setattr(worker, "FRAGMENT_ROWS", 300)
    texts = [f"text {number % 650}" for number in range(len(IDS))]
    texts[100] = texts[690] = "poison"
    put(store, {"id": IDS, "text": texts})
    embed(store, toy, where="id IN ('m3', 'm333')")
    before = store.snapshot().dataset.version
    result = embed(store, toy)
    assert (result.computed, result.reused, result.failed) == (647, 51, 2)
    assert (store.snapshot().dataset.version > before + 1) == (commit_seconds == 0)
    right = (lambda text: vector_of(text).tolist()) if toy is WORDS else list
    assert [*stored(store, "words").values()] == [
        None if t == "poison" else right(t) for t in texts
    ]
    assert list(store.journals.glob("*/*")) == []


@settings(max_examples=15)
@given(sizes=st.lists(st.integers(1, 5), min_size=1, max_size=4), data=st.data())
def test_a_journal_gives_each_key_its_value(tmp_path_factory, sizes, data):
    store = Store(tmp_path_factory.mktemp("store"))
    for start, end in itertools.pairwise(np.cumsum([0, *sizes])):
        errors = [None if number % 3 else "bad" for number in range(start, end)]
        rows = entries(IDS[start:end], to_vectors(X[start:end]), errors)
        Journal(store, WORDS.feature).append(rows)
    journal = Journal(store, WORDS.feature).load()
    numbers = np.array([int(key[1:]) for key in journal.keys().to_pylist()], int)
    assert sorted(numbers) == [number for number in range(sum(sizes)) if number % 3]
    places = np.array(data.draw(st.permutations([*range(len(numbers))] * 2)), int)
    found = journal.values(places, pa.list_(pa.float32(), 6))
    assert np.array_equal(to_matrix(found), X[numbers[places]].astype(np.float32))


def test_a_journal_file_that_goes_in_mid_commit_costs_only_its_own_values(store):
    put(store, {"id": IDS[:200], "text": IDS[:200]})
    store.change(lambda draft: draft.declare_feature(WORDS.feature, WORDS.value_type()))
    keys, journal = store.snapshot().state(WORDS.feature)["key"], Journal(store, WORDS.feature)
    journal.append(entries(keys[:190], to_vectors(X[:190, :4])))
    gone = journal.append(entries(keys[190:], to_vectors(X[190:200, :4])))
    (store.journals / WORDS.feature.column / gone).unlink()
    values.fill(store, WORDS.feature, journal, pa.array(IDS))
    assert [*stored(store, "words").values()] == X[:190, :4].astype("f").tolist() + [None] * 10
