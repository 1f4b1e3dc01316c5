"""Fitting and scoring more vectors than memory holds, shown with small pages and a small limit."""

import json
import tracemalloc

import numpy as np
import pytest
from fitted import fill
from kit import put

from hmfs.featurestore import paged
from hmfs.heads import Run, ensemble, evaluate, fit, predict
from hmfs.heads.estimators import components, loop, trees
from hmfs.heads.measuring import folds
from hmfs.heads.measuring.folds import lone_fold, make_folds
from hmfs.queries import sql

QUICK = {"mlp": {"epochs": 2}, "rgcl": {"epochs": 2}, "hierarchical": {"epochs": 2}}
QUICK |= {"xgboost": {"n_estimators": 20}, "kernel": {"centres": 32}}


@pytest.fixture(autouse=True)
def small_pages(monkeypatch):
    monkeypatch.setattr(paged, "PAGE", 64)
    monkeypatch.setattr(loop, "_WINDOW", 128)
    monkeypatch.setattr(loop, "_RUN", 4)
    monkeypatch.setattr(trees, "_BATCH_ROWS", 100)
    monkeypatch.setattr(components, "_SAMPLE", 100)


@pytest.fixture
def small_is_large(monkeypatch):
    monkeypatch.setattr(folds, "_MEMES_TO_JUDGE", 100)
    monkeypatch.setattr(folds, "_RARER_TO_JUDGE", 10)


@pytest.mark.parametrize(
    ("head", "target", "settings"),
    [
        ("logistic", "label", {"pseudo_labels": 0.5, "pseudo_split": "test"}),
        ("kernel", "kind", {}),
        ("xgboost", "label", {"class_weight": 2}),
        ("xgboost", "tags", {"tune_on": "dev"}),
        ("mlp", "kind", {}),
        ("rgcl", "label", {}),
        ("hierarchical", "tags", {}),
    ],
)
def test_a_run_is_the_same_however_little_memory_there_is(
    head, target, settings, store, monkeypatch
):
    fill(store, train=400, tags=[["a", "b"][: row % 3] for row in range(490)])
    settings = {"folds": 2, **QUICK.get(head, {}), **settings}
    roomy = fit(store, head, target=target, settings=settings)
    monkeypatch.setenv("HMFS_MEMORY", "1kB")
    tight = fit(store, head, target=target, settings=settings)
    assert tight.metrics == roomy.metrics
    assert target == "tags" or tight.metrics["auroc"].value > 0.6
    first, second = (predict(store, run.run, where="true", explain=True) for run in (roomy, tight))
    assert first == second


def test_no_step_holds_all_the_vectors(store, monkeypatch):
    y = np.arange(3000) % 2
    x = np.random.default_rng(0).standard_normal((3000, 2048), np.float32) + np.float32(y[:, None])
    put(store, {"id": list(map(str, range(3000))), "label": y, "split": ["train"] * 3000}, {"v": x})
    monkeypatch.setenv("HMFS_MEMORY", "10MB")

    def work(where):
        settings = {"folds": 2, "n_estimators": 3, "epochs": 1, "projection": 8}
        run = fit(store, "logistic,xgboost,mlp", where=where, settings=settings).run
        assert evaluate(store, run, split="train", where=where).metrics["auroc"].value > 0.99
        predict(store, run, where=where)

    work("id < '11'")  # So that imports are not counted.
    tracemalloc.start()
    try:
        work("true")
        assert tracemalloc.get_traced_memory()[1] < x.nbytes / 2
    finally:
        tracemalloc.stop()


def test_a_head_that_cannot_stream_says_so_and_auto_does_without_it(store, hmfs, monkeypatch):
    fill(store)
    monkeypatch.setenv("HMFS_MEMORY", "1kB")
    for head in ("knn", "logistic,knn"):
        refused = hmfs("fit", "--head", head)
        assert refused.code == 1
        assert "knn holds all its training memes in memory" in refused.err
        assert "--head that streams" in refused.err
    assert [each.head for each in fit(store).heads] == ["logistic", "kernel"]


def test_a_large_set_is_judged_on_one_fold_and_every_meme_is_scored(store, small_is_large):
    fill(store, train=600, text=[f"caption {row // 3}" for row in range(690)])
    settings = {"n_estimators": 20, "recall": 0.9}
    result = fit(store, "logistic,xgboost", name="one", trials=2, settings=settings)
    training = Run.open(store, "one").training()
    fold = training["fold"].to_numpy()
    assert (result.rows, set(fold)) == (600, {0, -1})
    assert 90 < (fold == 0).sum() < 110
    assert (fold.reshape(-1, 3) == fold[::3, None]).all()

    scored = sql(store, "SELECT * FROM predictions ORDER BY id").to_pydict()
    assert scored["out_of_fold"] == [*(fold == 0), *[False] * 90]
    truth = training["label"].to_numpy()[fold == 0]
    assert 0.9 <= np.array(scored["label"])[:600][fold == 0][truth == 1].mean() < 0.95

    five = fit(store, "logistic,xgboost", name="five", settings=settings | {"folds": 5})
    assert set(Run.open(store, "five").training()["fold"].to_numpy()) == set(range(5))
    for metric in ("auroc", "brier"):
        assert result.metrics[metric].value == pytest.approx(five.metrics[metric].value, abs=0.02)


def test_runs_on_lists_and_of_any_seed_share_their_one_fold(store, small_is_large):
    memes, _ = fill(store, train=600)
    tags = [kind and [kind, "any"][: 1 + (kind != "none")] for kind in memes["kind"]]
    put(store, {"id": memes["id"], "tags": tags})
    for seed, head in enumerate(["logistic", "hierarchical"]):
        fit(store, head, target="tags", seed=seed, settings={"thresholds": "each"})
    first, second = (Run.open(store, name).training() for name in ("logistic", "hierarchical"))
    assert first["fold"] == second["fold"]
    assert set(first["fold"].to_pylist()) == {0, -1}
    assert ensemble(store, ["logistic", "hierarchical"]).metrics["auroc"].value > 0.85
    assert sql(store, "SELECT count(*) AS n FROM predictions")["n"].to_pylist() == [3 * 690]


def test_a_large_set_has_three_folds_unless_its_class_is_rare_or_more_are_set(store, monkeypatch):
    rows = np.arange(60_000)
    counts = [folds.usual_fold_count(y * 1) for y in (rows % 2, rows[:40_000] % 2, rows < 900)]
    assert counts == [3, 5, 5]
    monkeypatch.setattr(folds, "_MEMES_FOR_THREE", 100)
    monkeypatch.setattr(folds, "_RARER_FOR_THREE", 10)
    fill(store, train=200)
    for settings, count in (({}, 3), ({"folds": 5}, 5), ({"ensemble": True}, 5)):
        run = Run.open(store, fit(store, "logistic", settings=settings).run)
        assert set(run.training()["fold"].to_pylist()) == set(range(count))


def test_one_fold_must_be_varied_and_hold_enough_of_the_rarer_class(small_is_large):
    rows = np.arange(1000)
    assert lone_fold((rows < 40) * 1, rows) is None
    template = np.where(rows < 100, 0, rows)
    assert (lone_fold(rows % 2, template)[:100] == -1).all()
    for row in np.flatnonzero(lone_fold(rows % 2, rows) == 0)[:20]:
        assert lone_fold(np.where(rows == row, 2, rows % 2), rows)[row] == -1


def test_folds_of_many_groups_are_whole_and_even(monkeypatch):
    monkeypatch.setattr(folds, "_DEALT_ONE_BY_ONE", 20)
    random = np.random.default_rng(0)
    y, groups = np.sort(random.choice(3, 5000, p=[0.02, 0.28, 0.7])), random.zipf(1.05, 5000)
    dealt = make_folds(y, groups, 5, 0)
    assert len(set(zip(groups, dealt, strict=True))) == len(set(groups))
    for index in range(3):
        assert np.bincount(dealt[y == index]) == pytest.approx((y == index).sum() / 5, rel=0.1)


def test_an_epoch_shows_each_row_once_and_mixes_a_sorted_file():
    rows = np.arange(1001)
    batches = loop.Shuffled({"x": paged.Paged.of(rows[:, None])}, 50, np.random.default_rng(0))
    epoch = [batch["x"][:, 0] for batch in batches]
    assert len(epoch) == len(batches)
    assert sorted(np.concatenate(epoch)) == rows.tolist()
    assert all(0.2 < (batch < 500).mean() < 0.8 for batch in epoch)


def test_long_results_are_printed_in_parts_and_read_as_one(store, hmfs, monkeypatch):
    fill(store)
    fit(store, "logistic", name="run")
    commands = [["predict", "run", "--where", "true", *extra] for extra in ([], ["--json"])]
    whole = [hmfs(*command).out.replace("─", "").split() for command in commands]
    monkeypatch.setattr("hmfs.cli.output._ROWS_AT_ONCE", 7)
    monkeypatch.setattr("hmfs.heads.predicting.predictions._MADE_AT_ONCE", 9)
    assert [hmfs(*command).out.replace("─", "").split() for command in commands] == whole
    predictions = predict(store, "run", where="true")
    assert json.loads("".join(whole[1])) == [each.to_json() for each in predictions]
    assert predictions[-2:] == [predictions[208], predictions[-1]]
