import pickle
import subprocess
import sys

import numpy as np
import pyarrow.parquet as pq
import pytest
from fitted import fill
from kit import put

from hmfs.featurestore import Store
from hmfs.heads import Run, fit, runs
from hmfs.heads.saved.run import Changes
from hmfs.queries import Database, delete, sql


def scores(store, name, vectors):
    run = Run.open(store, name)
    x = np.hstack([vectors[feature.name] for feature in run.features])
    return run.probabilities(x).tolist(), run.threshold


def test_fit_reports_dev_and_runs_lists_it(store, hmfs):
    fill(store)
    done = hmfs("fit", "--json")
    result = done.json
    assert "Features: signal, noise" in done.err
    assert (result["run"], result["rows"], result["scored_on"]) == ("auto", 120, "dev")
    assert result["metrics"]["auroc"]["low"] > 0.8
    assert hmfs("evaluate", "auto", "--json").json["metrics"]["auroc"] == result["metrics"]["auroc"]
    [listed] = hmfs("runs", "--json").json
    assert (listed["name"], listed["metrics"]) == ("auto", result["metrics"])
    assert "on dev" in hmfs("runs").out


def test_only_a_named_run_replaces_another(store, hmfs):
    fill(store)
    for naming in ([], [], ["--name", "logistic", "--seed", 7]):
        assert "AUROC" in hmfs("fit", "--head", "logistic", *naming).out
    assert [(run.name, run.seed) for run in runs(store)] == [("logistic-2", 0), ("logistic", 7)]


def test_nothing_about_dev_or_test_changes_a_prediction(store, tmp_path):
    memes, vectors = fill(store, train=300)
    other = Store(tmp_path / "other")
    changed = {
        "label": memes["label"][:300] + [1, None, 0] * 30,
        "text": memes["text"][:300] + memes["text"][:90],
    }
    put(other, memes | changed, {n: np.r_[x[:300], -x[300:]] for n, x in vectors.items()})
    for each in (store, other):
        result = fit(each, name="run", settings={"epochs": 2, "precision": 0.8})
    assert {"xgboost", "align"} < {head.head for head in result.heads}
    assert scores(store, "run", vectors) == scores(other, "run", vectors)


def test_the_seed_decides_the_run(store):
    _, vectors = fill(store)
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        fit(store, "rgcl,xgboost,kernel", name=name, seed=seed, settings={"epochs": 2})
    assert scores(store, "a", vectors) == scores(store, "b", vectors) != scores(store, "c", vectors)


def test_reposts_do_not_flatter_the_folds_or_the_held_out_split(store, hmfs):
    random, meme = np.random.default_rng(0), np.arange(600) // 4
    columns = {
        "id": list(map(str, range(600))),
        "text": [f"Joke {number}" + "!" * (row % 4) for row, number in enumerate(meme)],
        "label": random.integers(2, size=150)[meme],
    }
    put(store, columns, {"noise": random.normal(size=(150, 200))[meme]})
    done = hmfs("fit", "--head", "logistic", "--json")
    assert "120 of 600 are held out" in done.err
    assert done.json["scored_on"] == "held-out"
    assert done.json["fold_metrics"]["auroc"]["value"] < 0.65
    run = Run.open(store, "logistic")
    trained = {int(id) // 4 for id in run.training()["id"].to_pylist()}
    assert trained.isdisjoint(int(id) // 4 for id in run.held_out())
    fit(store, "knn", seed=5)
    assert Run.open(store, "knn").held_out() == run.held_out()
    assert fit(store, "knn", settings={"holdout": 0}).rows == 600


@pytest.mark.parametrize("train", [16, 40])
def test_auto_works_with_few_labels(store, train):
    fill(store, train=train)
    assert fit(store, features="signal").metrics["auroc"].value > 0.75


def test_a_class_of_one_template_is_fitted_with_a_warning(store, hmfs):
    label = np.arange(40) < 8
    text = np.where(label, "the same words", np.arange(40).astype(str))
    columns = {"id": list(map(str, range(40))), "text": text, "label": label * 1}
    put(store, columns, {"x": np.random.default_rng(0).normal(size=(40, 3)) + 3 * label[:, None]})
    done = hmfs("fit", "--json")
    assert (done.json["rows"], done.json["scored_on"]) == (40, "folds")
    assert "had to split them" in done.err


def test_features_that_never_vary_give_the_base_rate(store):
    memes, _ = fill(store, train=300)
    flat = {"flat": np.ones((390, 70))}
    put(store, {"id": memes["id"]}, flat)
    fit(store, features="flat", settings={"epochs": 1})
    rate = np.mean(memes["label"][:300])
    assert scores(store, "auto", flat)[0][0][1] == pytest.approx(rate, abs=0.03)


def test_a_class_spelt_two_ways_is_not_two_classes(store, hmfs):
    fill(store, harm=["Very harmful", "very_harmful", "none"] * 70)
    assert "'Very harmful', 'very_harmful'" in hmfs("fit", "--target", "harm").err


def test_another_target_with_three_classes_one_of_them_all_but_absent(store):
    memes, _ = fill(store)
    put(store, {"id": memes["id"][:1], "kind": ["odd"]})
    result = fit(store, "logistic,xgboost,gated", target="KIND", settings={"epochs": 20})
    assert result.classes == ["none", "odd", "some", "very"]
    assert result.threshold is None
    assert result.metrics["accuracy"].value > 0.75


def test_gated_reports_its_weights(store):
    fill(store)
    weights = fit(store, "gated", settings={"folds": 2}).heads[0].learned["weights"]
    assert weights["signal"] > weights["noise"]
    assert sum(weights.values()) == pytest.approx(1, abs=1e-4)


def test_the_positive_class_is_read_from_its_name_or_asked_for(store, hmfs):
    fill(store, harm=["harmful", "not harmful"] * 105, pet=["cat", "dog"] * 105)
    assert fit(store, "logistic", target="harm").classes == ["not harmful", "harmful"]
    assert "--set positive=" in hmfs("fit", "--target", "pet").err
    assert fit(store, "knn", target="pet", settings={"positive": "Cat"}).classes == ["dog", "cat"]


def test_where_narrows_train_and_never_adds_dev(store):
    fill(store)
    assert fit(store, "logistic", where="id >= 'meme060' -- the later ones").rows == 60


@pytest.mark.parametrize(
    "settings",
    [
        {"class_weight": "balanced"},
        {"class_weight": 1.8},
        {"confounders": 3},
        {"ensemble": True},
        {"folds": 3},
        {"blend": "search"},
        {"pseudo_labels": 0.5, "pseudo_split": "test"},
        {"knn.k": 3},
        {"emphasis": [1, 0]},
    ],
    ids=str,
)
def test_each_setting_changes_the_run_and_it_still_learns(store, settings):
    _, vectors = fill(store, text=[f"caption {row % 90}" for row in range(210)])
    fit(store, "logistic, knn,", name="plain")
    assert fit(store, "logistic,knn", name="set", settings=settings).metrics["auroc"].value > 0.85
    assert scores(store, "set", vectors) != scores(store, "plain", vectors)


@pytest.mark.parametrize("classes", [2, 3])
def test_balanced_weights_find_a_rare_class_and_leave_scores_calibrated(store, classes):
    random = np.random.default_rng(0)
    y = np.where(np.arange(600) % 20, np.arange(600) % (classes - 1), classes - 1)
    vectors = {"x": random.normal(size=(600, 3)) + np.eye(3)[y]}
    put(store, {"id": list(map(str, range(600))), "label": y, "split": ["train"] * 600}, vectors)
    found = []
    for settings in ({}, {"class_weight": "balanced"}):
        run = Run.open(store, fit(store, "logistic", settings=settings).run)
        probabilities = run.probabilities(vectors["x"])
        assert probabilities[:, -1].mean() == pytest.approx(0.05, abs=0.015)
        found.append((run.decide(probabilities)[y == classes - 1] == classes - 1).mean())
    assert found[1] > found[0] + 0.2


def test_pseudo_labels_read_no_dev_label(store):
    memes, vectors = fill(store)
    settings = {"pseudo_labels": 0.5, "pseudo_split": "dev"}
    fit(store, "logistic", name="before", settings=settings)
    put(store, {"id": memes["id"][120:200], "label": [None, 1] * 40})
    fit(store, "logistic", name="after", settings=settings)
    assert scores(store, "before", vectors) == scores(store, "after", vectors)


@pytest.mark.parametrize("wish", ["precision", "recall"])
def test_a_wanted_precision_or_recall_is_met_on_the_folds(store, wish):
    fill(store)
    result = fit(store, "logistic", settings={wish: 0.95})
    assert result.fold_metrics[wish].value >= 0.95


def test_the_rules_are_marked(store, hmfs):
    fill(store, text=[f"caption {row // 2}" for row in range(210)])
    assert "rules" in hmfs("fit", "--head", "logistic", "--set", "rules=true").out
    assert "rules" in hmfs("runs").out
    dev = "SELECT DISTINCT score FROM predictions JOIN memes USING (id) WHERE split = 'dev'"
    assert sorted(sql(store, dev)["score"].to_pylist()) == [0, 1]


def test_an_interrupted_search_resumes_to_the_same_run(store, tmp_path):
    other, started = Store(tmp_path / "other"), []
    _, vectors = fill(store)
    fill(other)

    def interrupt(what, done, total):
        if done == 6:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fit(store, "knn", trials=9, progress=interrupt)
    assert runs(store) == []
    tuned = fit(store, "knn", trials=9, progress=lambda what, done, total: started.append(done))
    assert started == [6, 7, 8, 9]
    fit(other, "knn", trials=9)
    assert scores(store, "knn", vectors) == scores(other, "knn", vectors)
    assert tuned.heads[0].auroc > fit(store, "knn").heads[0].auroc
    assert fit(store, "knn", trials=9, settings={"k": 4}).heads[0].settings["k"] == 4


def test_a_run_says_what_has_changed_and_forgets_deleted_memes(store):
    memes, vectors = fill(store)
    fit(store, "knn")
    assert runs(store)[0].changed is None
    put(store, {"id": ["meme000"], "label": [1 - memes["label"][0]]})
    put(store, {"id": ["meme001", "meme150"], "text": ["new", "not in train"]})
    delete(store, "meme002", "meme003")
    assert Run.open(store, "knn").changes(Database(store)) == Changes(2, 1, 1)
    assert "2 of its training memes deleted" in runs(store)[0].changed
    for file in store.runs.folder("knn").iterdir():
        assert b"meme002" not in file.read_bytes()
        assert file.suffix != ".parquet" or "meme002" not in pq.read_table(file)["id"].to_pylist()
    assert np.isfinite(scores(store, "knn", vectors)[0]).all()


def test_no_pickle_is_loaded(store, monkeypatch):
    _, vectors = fill(store)
    fit(store, "xgboost,mlp,knn", name="run", settings={"epochs": 1, "blend": "mean"})
    for name in ("load", "loads", "Unpickler"):
        monkeypatch.delattr(pickle, name)
    assert np.isfinite(scores(store, "run", vectors)[0]).all()
    suffixes = {file.suffix for file in store.runs.folder("run").iterdir()}
    assert suffixes == {".json", ".parquet", ".safetensors"}


def test_scoring_without_trees_or_networks_imports_nothing_heavy(store):
    fill(store)
    fit(store, "logistic,kernel,knn", name="run", settings={"blend": "mean"})
    script = (
        "import sys, numpy; from hmfs.heads import Run;"
        "Run.open(None, 'run').probabilities(numpy.ones((1, 7)));"
        "print({'torch', 'sklearn', 'scipy', 'xgboost'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_features_that_do_not_cover_train_are_passed_over_or_refused(store, hmfs):
    memes, _ = fill(store)
    put(store, {"id": memes["id"][:100]}, {"partial": np.ones((100, 2))})
    assert fit(store, "logistic").features == ["signal", "noise"]
    assert "20 of 120 training memes" in hmfs("fit", "--features", "partial").err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--head", "xgbost"], "Did you mean 'xgboost'?"),
        (["--head", "nowhere:Head"], "cannot import"),
        (["--head", "os:system"], "is not a head"),
        (["--features", "signl"], "Did you mean 'signal'?"),
        (["--target", "lable"], "Did you mean 'label'?"),
        (["--target", "text"], "not classes"),
        (["--where", "label = 1"], "Label some of another class"),
        (["--where", "split = 'dev'"], "no training meme"),
        (
            ["--where", "label = 0 OR id = (SELECT min(id) FROM memes WHERE label = 1)"],
            "Label more",
        ),
        (["--where", "nothing = 1"], "nothing"),
        (["--name", "../up"], "cannot name a run"),
        (["--seed", "-1"], "--seed"),
        (["--set", "fold=3"], "Did you mean 'folds'?"),
        (["--set", "folds=1"], "from 2 to 50"),
        (["--set", "C=nan"], "from 1e-9"),
        (["--set", "emphasis=[1]"], "Give 2"),
        (["--set", "blend"], "KEY=VALUE"),
        (["--set", "precision=0.9", "--set", "recall=0.9"], "one of them"),
        (["--set", "recall=0.9", "--target", "kind"], "need two"),
        (["--set", "pseudo_labels=0.5"], "pseudo_split=test"),
        (["--head", "logistic", "--set", "C=1", "--trials", "3"], "Leave out --trials"),
        (["--head", "mlp", "--set", "learning_rate=1e6", "--set", "epochs=20"], "other settings"),
    ],
)
def test_bad_input_gets_a_message_and_saves_nothing(store, hmfs, arguments, message):
    fill(store)
    result = hmfs("fit", *arguments)
    assert result.code != 0
    assert message in result.err
    assert store.runs.names() == []


def test_a_damaged_run_gets_a_message(store, hmfs):
    fill(store)
    fit(store, "logistic")
    (store.runs.folder("logistic") / "model-0-0.safetensors").write_bytes(b"cut")
    assert "damaged" in hmfs("evaluate", "logistic").err
