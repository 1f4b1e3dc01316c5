import sys
from pathlib import Path

import numpy as np
import pytest
from fitted import fill
from manual import example
from sklearn.base import clone, is_classifier
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from hmfs.featurestore import HmfsError
from hmfs.heads import Run, check_head, evaluate, find_head, fit
from hmfs.heads.estimators import BUILT_IN
from hmfs.heads.measuring.metrics import auroc

PAGE = "docs/extending.md"


@pytest.fixture(autouse=True)
def own_state(tmp_path, monkeypatch):
    monkeypatch.setattr("platformdirs.user_state_path", lambda name: tmp_path / "state")


@pytest.fixture
def plugin(tmp_path, monkeypatch):
    """The manual's example head, in the working folder."""
    (tmp_path / "shrunken.py").write_text(example(PAGE, "python", "class Centroids"))
    monkeypatch.chdir(tmp_path)
    yield "shrunken:Centroids"
    sys.modules.pop("shrunken", None)


def blobs(classes, rows=300, width=20):
    random, y = np.random.default_rng(0), np.arange(rows) % classes
    return np.float32(random.normal(size=(rows, width)) + np.eye(classes, width)[y]), y


@pytest.mark.parametrize("name", BUILT_IN)
def test_built_in_heads_keep_the_contract(name):
    check_head(name)
    head = find_head(name)(random_state=3)
    assert is_classifier(head)
    assert head.search_space
    assert clone(head).get_params() == head.get_params()


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("C", [0.01, 1])
def test_logistic_equals_scikit_learn_on_all_rows_and_on_each_fold(classes, C):
    x, y = blobs(classes, width=80)
    z, folds, weight = (x - x.mean(0)) / x.std(0), np.arange(300) // 100, 1 + y % 2
    ours = find_head("logistic")(C=C).fit(x, y, weight, folds)
    theirs = LogisticRegression(alpha=1 / C, tol=1e-8, max_iter=1000)
    assert ours.predict_proba(x) == pytest.approx(
        theirs.fit(z, y, weight).predict_proba(z), abs=0.02
    )
    rest = folds != 1
    blind = theirs.fit(z[rest], y[rest], weight[rest]).predict_proba(z[~rest])
    assert ours.out_of_fold()[~rest] == pytest.approx(blind, abs=0.03)


@pytest.mark.parametrize("name", ["kernel", "knn", "xgboost", "mlp", "align", "cross"])
def test_heads_learn_what_only_two_features_together_tell(name):
    x = np.random.default_rng(0).normal(size=(900, 6))
    y = (x[:, 0] * x[:, 3] > 0) * 1
    head = find_head(name)(widths=[3, 3]).fit(x[:600], y[:600])
    assert auroc(y[600:], head.predict_proba(x[600:])) > 0.85


def test_a_slight_change_to_the_rows_does_not_give_the_kernel_other_centres():
    random = np.random.default_rng(0)
    x = random.normal(size=(600, 30))
    changed, y = x + 0.02 * random.normal(size=x.shape), (x[:, 0] > 0) * 1
    for seed in range(20):
        heads = (find_head("kernel")(centres=100, C=1, random_state=seed) for _ in range(2))
        one, other = (h.fit(z, y).centres_ for h, z in zip(heads, (x, changed), strict=True))
        assert np.corrcoef(one.ravel(), other.ravel())[0, 1] > 0.7


def test_trees_find_a_signal_that_the_leading_components_miss():
    x = np.random.default_rng(0).normal(size=(900, 600))
    y = (x[:, 7] > 0) * 1
    head = find_head("xgboost")().fit(x[:600], y[:600])
    assert auroc(y[600:], head.predict_proba(x[600:])) > 0.95


def test_heads_take_class_names_and_constant_columns():
    x, y = blobs(3)
    x[:, -2:] = [0, 0.1]
    names = np.array(["c", "a", "b"])[y]
    assert find_head("logistic")().fit(x, names).score(x, names) > 0.6


def test_rgcl_takes_new_examples_without_training():
    x, y = blobs(2, rows=60)
    head = find_head("rgcl")(vote=1, k=5, epochs=3).fit(x, y)
    for label in (0, 1):
        new = x[label : label + 1] + 3
        assert head.remember(new.repeat(5, axis=0), [label] * 5).predict(new) == [label]


def test_the_loop_takes_any_batches_and_keeps_the_best_epoch():
    import torch

    from hmfs.heads.estimators.loop import Schedule, train

    network, seen, losses = torch.nn.Linear(1, 1), [], iter([3, 1, 2, 2, 0])
    batches = [{"pixels": np.ones((2, 1), np.float32)}] * 2

    def validation_loss():
        seen.append(network.bias.item())
        return next(losses)

    def loss(batch):
        return network(batch["pixels"]).sum()

    kept = train(
        network, batches, loss, Schedule(9, 0.1, patience=2), validation_loss=validation_loss
    )
    assert (kept, len(set(seen)), network.bias.item()) == (2, 4, seen[1])


class Restless(GaussianNB):
    calls = 0

    def fit(self, X, y):
        Restless.calls += 1
        return super().fit(X + Restless.calls / 100, y)


class Overconfident(GaussianNB):
    def predict_proba(self, X):
        return 2 * super().predict_proba(X)


class Lost(GaussianNB):
    search_space = {"depth": (1, 3)}  # noqa: RUF012


@pytest.mark.parametrize(
    ("head", "rule"), [(Restless, "random_state"), (Overconfident, "sum to 1"), (Lost, "'depth'")]
)
def test_the_check_names_the_broken_rule(head, rule):
    with pytest.raises(HmfsError, match=rule):
        check_head(head)


def test_the_manual_s_examples_run(plugin, store, hmfs):
    exec(example(PAGE, "python", "check_head"), {})
    exec(example("docs/training.md", "python", "cross_val_score"), {})
    fill(store)
    result = hmfs("fit", "--head", plugin, "--trials", 3, "--json").json
    assert result["metrics"]["auroc"]["value"] > 0.85
    assert len(hmfs("predict", result["run"], "--split", "test", "--json").json) == 10


def test_an_entry_point_names_a_head(plugin, store, hmfs, tmp_path, monkeypatch):
    about = tmp_path / "shrunken-1.dist-info"
    about.mkdir()
    (about / "METADATA").write_text("Name: shrunken\nVersion: 1\n")
    (about / "entry_points.txt").write_text(f"[hmfs.heads]\ncentroids = {plugin}\n")
    monkeypatch.syspath_prepend(tmp_path)
    fill(store)
    assert hmfs("fit", "--head", "centroids", "--set", "shrink=0.2", "--json").json["run"]
    assert hmfs("evaluate", "centroids").code == 0


def test_a_stranger_s_run_imports_nothing_until_it_is_trusted(plugin, store, hmfs, monkeypatch):
    fill(store)
    hmfs("fit", "--head", plugin, "--name", "theirs")
    monkeypatch.setattr("platformdirs.user_state_path", lambda name: Path("someone else"))
    del sys.modules["shrunken"]
    refused = hmfs("evaluate", "theirs")
    assert refused.code == 1
    assert "HMFS_TRUST" in refused.err
    assert "shrunken" not in sys.modules
    monkeypatch.setenv("HMFS_TRUST", plugin)
    assert hmfs("evaluate", "theirs").code == 0


def test_fit_takes_an_estimator(store):
    fill(store)
    pipeline = make_pipeline(StandardScaler(), LogisticRegression())
    for estimator, name in ((pipeline, "pipeline"), (find_head("knn")(k=9), "knn")):
        assert fit(store, estimator).run == name
        assert evaluate(store, name).metrics["auroc"].value > 0.85
    assert Run.open(store, "knn").model.members[0].models[0].k == 9


def test_a_scikit_learn_forest_is_a_head(store, hmfs):
    fill(store)
    head = ["--head", "sklearn.ensemble:ExtraTreesClassifier", "--set", "n_estimators=10"]
    fitted = hmfs("fit", *head, "--json").json
    assert (
        hmfs("evaluate", fitted["run"], "--json").json["metrics"]["auroc"]
        == fitted["metrics"]["auroc"]
    )
    assert "n_estimators" in hmfs("fit", *head, "--set", "n_estimators=-1").err


@pytest.mark.parametrize("chance", [0, 0.3, 0.999])
def test_dropout_drops_its_share_and_keeps_the_mean(chance):
    import torch

    from hmfs.heads.estimators.networks import Dropout

    torch.manual_seed(0)
    dropped = Dropout(chance)(ones := torch.ones(999, 1001))
    assert (dropped == 0).float().mean() == pytest.approx(chance, abs=0.005)
    assert dropped.mean() == pytest.approx(1, abs=0.05)
    assert Dropout(chance).eval()(ones).equal(ones)
