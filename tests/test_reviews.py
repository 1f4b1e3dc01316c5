"""Reviews: what reads them, and what they survive."""

import itertools
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from crashing import dying_at
from fitted import fill, fit_run
from hypothesis import given, settings
from hypothesis import strategies as st
from kit import holders_of, put

from hmfs.featurestore import (
    HmfsError,
    Store,
    compact,
    ingest,
    label_choices,
    review,
    status,
    undo_review,
)
from hmfs.featurestore.reviews import files as review_files
from hmfs.heads import Run
from hmfs.queries import Database, delete


def rows(store, query):
    return [tuple(row.values()) for row in Database(store).query(query).to_pylist()]


def labels(store):
    return dict(rows(store, "SELECT id, label FROM memes"))


def take_in(store, labels, **options):
    file = store.path.parent / "train.csv"
    lines = [f'{id},about {id},"{label}"' for id, label in zip("abcdef", labels, strict=False)]
    file.write_text("\n".join(["id,text,label", *lines]))
    return ingest(store, file, **options)


def test_everything_reads_the_reviewed_label(store):
    memes, _ = fill(store)
    fit_run(store)
    before, flipped = status(store).splits[0].labels, 1 - memes["label"][0]
    review(store, "meme000", flipped)

    assert labels(store)["meme000"] == flipped
    near = "SELECT label FROM nearest('signal', 'meme001', k := 500) WHERE id = 'meme000'"
    assert rows(store, near) == [(flipped,)]
    assert status(store).splits[0].labels[str(flipped)] == before[str(flipped)] + 1
    assert Run.open(store, "run").changes(Database(store)).relabelled == 1
    put(store, {"id": ["new"], "text": ["in no split"]}, {"signal": [[0, 0, 2, 0]]})
    review(store, "new", 1)
    fit_run(store, "again", features="signal")
    learnt = Run.open(store, "again").training().select(["id", "label"]).to_pylist()
    assert (learnt[0]["label"], learnt[-1]) == (flipped, {"id": "new", "label": 1})


def test_the_view_tells_each_reviews_state(store):
    take_in(store, [0, 1])
    review(store, "a", 1, queue="random", reviewer="Ann")
    review(store, "a", 0)
    review(store, "b", None)
    review(store, "b", 0)
    undo_review(store)
    assert rows(store, "SELECT id, label, file_label, queue, reviewer, state FROM reviews") == [
        ("a", 1, 0, "random", "Ann", "replaced"),
        ("a", 0, 0, None, None, "current"),
        ("b", None, 1, None, None, "skipped"),
        ("b", 0, 1, None, None, "undone"),
    ]


def test_undo_takes_back_only_that_reviewers_review(store):
    take_in(store, [0, 1])
    first = review(store, "a", 1, reviewer="Ann")
    second = review(store, "b", 0, reviewer="Bo")
    assert undo_review(store, reviewer="Ann") == first
    assert labels(store) == {"a": 0, "b": 0}
    with pytest.raises(HmfsError, match="no review by 'Ann'"):
        undo_review(store, reviewer="Ann")
    assert undo_review(store, second.review) == second
    with pytest.raises(HmfsError, match="no review"):
        undo_review(store, second.review)


@settings(max_examples=10)
@given(st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from([0, 1, None, "undo"]))))
def test_the_label_is_the_latest_review_that_stands(tmp_path_factory, steps):
    store, filed = Store(tmp_path_factory.mktemp("store")), {"a": 0, "b": 1, "c": None}
    for id, label in filed.items():  # A fragment each.
        put(store, {"id": [id], "text": [id], "label": [label]})
    standing = []
    for id, label in steps:
        if label != "undo":
            standing.append(review(store, id, label))
        elif standing:
            assert undo_review(store) == standing.pop()
    assert labels(store) == filed | {r.id: r.label for r in standing if r.label is not None}


@pytest.mark.parametrize(
    ("filed", "given", "stored", "wrong"),
    [
        (["not hateful", "hateful"], "Hateful", 1, [2, "hate", [0, 1], 0.5, {}]),
        (["cat", "dog", "owl"], "DOG", "dog", [1, "fox", [], ""]),
        (["['cat']", "['dog', 'owl']"], ["owl", "Cat", "owl"], ["owl", "cat"], [["fox"], [None]]),
        (["['cat']", "['dog', 'owl']"], [], [], [1]),
    ],
)
def test_labels_of_each_kind_are_checked(store, filed, given, stored, wrong):
    take_in(store, filed)
    assert review(store, "a", given).label == stored == labels(store)["a"]
    for label in wrong:
        with pytest.raises(HmfsError, match=r"Choose from|Did you mean"):
            review(store, "a", label)
    with pytest.raises(HmfsError, match="no meme has the id"):
        review(store, "z\udc80", given)
    assert len(store.snapshot().reviews) == 1


def test_a_store_with_no_labels_takes_0_and_1(store):
    put(store, {"id": ["a", "b"], "text": ["x", "y"]})
    assert label_choices(store).values == [0, 1]
    review(store, "a", "yes")
    assert labels(store) == {"a": 1, "b": None}


def test_reviews_survive_ingest_and_compact_and_stay_out_of_the_table(store):
    take_in(store, [0, 1])
    review(store, "a", 1)
    assert take_in(store, [0, 1, 1]).updated == 0
    compact(store)
    assert labels(store) == {"a": 1, "b": 1, "c": 1}
    undo_review(store)
    assert labels(store)["a"] == 0


def test_a_review_keeps_its_meaning_when_the_classes_are_renumbered(store):
    filed = ["none", "some", "very"]
    take_in(store, filed)
    review(store, "a", "very")
    take_in(store, filed, positive=["very"])
    assert labels(store) == {"a": 1, "b": 0, "c": 1}
    review(store, "b", 1)
    take_in(store, filed, positive=["none", "some"])
    assert labels(store) == {"a": 0, "b": 0, "c": 0}


def test_reviews_that_new_labels_cannot_express_are_set_aside_only_when_asked(store):
    filed = ["none", "some", "very"]
    take_in(store, filed, positive=["some", "very"])
    review(store, "a", 1)
    with pytest.raises(HmfsError, match=r"1 reviews .* --overwrite"):
        take_in(store, filed, positive=["very"])
    take_in(store, filed, positive=["very"], overwrite=True)
    assert labels(store)["a"] == 0
    assert rows(store, "SELECT state FROM reviews") == [("set aside",)]
    take_in(store, filed, positive=["some", "very"])
    assert labels(store)["a"] == 1


def test_delete_erases_a_memes_reviews(store):
    put(store, {"id": ["takedown", "b"], "text": ["x", "y"], "label": [0, 0]})
    review(store, "takedown", 1)
    undo_review(store)
    review(store, "b", 1)
    delete(store, "takedown")
    assert holders_of(store, b"takedown") == []
    assert labels(store) == {"b": 1}


def test_reviewers_at_once_lose_nothing(store, monkeypatch):
    monkeypatch.setattr(review_files, "_MOST_FILES", 3)
    ids = [f"m{n}" for n in range(40)]
    put(store, {"id": ids, "text": ids})
    with ThreadPoolExecutor(4) as reviewers:
        list(reviewers.map(lambda id: review(store, id, 1), ids))
    assert labels(store) == dict.fromkeys(ids, 1)
    assert len(store.snapshot().reviews) == len(ids)


def test_a_crash_at_any_point_loses_no_acknowledged_review(store, monkeypatch):
    def die():
        raise InterruptedError

    monkeypatch.setattr(review_files, "_MOST_FILES", 1)
    ids = [f"m{n}" for n in range(12)]
    put(store, {"id": ids, "text": ids})
    acknowledged = []
    for id, step in zip(ids, itertools.cycle([0, 1, 2, 3, 5, 99])):
        with suppress(InterruptedError), dying_at(step, die):
            acknowledged.append(review(store, id, 1).id)
        reviewed = store.snapshot().reviews["id"].to_pylist()
        assert set(acknowledged) <= set(reviewed) and len(set(reviewed)) == len(reviewed)
    assert 0 < len(acknowledged) < len(ids)
