"""Lists of labels, from `fit` to a submission."""

import json
import re

import numpy as np
import pyarrow as pa
import pytest
import torch
from drawn_task import SCRATCH, draw_task
from kit import put

from hmfs.featurestore import HmfsError
from hmfs.heads import Run, ensemble, evaluate, export, find_head, finetune, fit, predict, study
from hmfs.heads.estimators import BUILT_IN, losses
from hmfs.heads.link import to_probabilities
from hmfs.heads.measuring.folds import make_folds
from hmfs.heads.studies import arms
from hmfs.heads.training.blending import blend
from hmfs.queries import delete, sql

PARENTS = {
    "animal": [],
    "cat": ["animal"],
    "toy": [],
    "ball": ["toy"],
    "teddy": ["animal", "toy"],
    "<kite>": ["toy"],
}
LEAVES = ["cat", "ball", "teddy"]
IDS = [f"m{row:03}" for row in range(220)]


def fill(store, parents=PARENTS):
    """Each of three values of `signal` foretells a leaf. One training meme has a fourth."""
    random = np.random.default_rng(0)
    has = random.random((len(IDS), 3)) < [0.5, 0.3, 0.2]
    labels = [[leaf for leaf, own in zip(LEAVES, row, strict=True) if own] for row in has]
    labels[0].append("<kite>")
    vectors = {"signal": 3 * has + random.normal(size=has.shape), "noise": random.random((220, 2))}
    memes = {
        "id": IDS,
        "text": [" ".join([*own, id]) for id, own in zip(IDS, labels, strict=True)],
        "label": labels[:210] + [None] * 10,
        "split": ["train"] * 150 + ["dev"] * 60 + ["test"] * 10,
    }
    put(store, memes, {k: x.astype("f4") for k, x in vectors.items()}, {"hierarchy": parents})
    return memes


def fit_run(store, head="logistic", name="run", **options):
    return fit(store, head, name=name, features="signal,noise", **options)


def has_every_parent(labels):
    return all(set(PARENTS[label]) <= set(labels) for label in labels)


@pytest.mark.parametrize("head", sorted({*BUILT_IN} - {"rgcl"}))
def test_every_head_learns_lists(head):
    random = np.random.default_rng(0)
    y = random.random((200, 4)) < [0.5, 0.3, 0.2, 0]
    x = np.c_[4 * y + random.normal(size=y.shape), random.normal(size=(200, 2))]
    model = find_head(head)(widths=[4, 2])
    model.set_params(**{"epochs": 40} if "epochs" in model.get_params() else {})
    scores = model.fit(x[:150], y[:150]).predict_proba(x[150:])
    for label in range(3):
        own = y[150:, label]
        assert (scores[own, label][:, None] > scores[~own, label]).mean() > 0.85
    assert scores[:, 3].max() < 0.2


@pytest.mark.parametrize(
    "head", ["auto", "xgboost", "hierarchical", "sklearn.naive_bayes:GaussianNB"]
)
def test_a_saved_run_beats_the_constant_guess_and_gives_no_child_without_a_parent(store, head):
    fill(store)
    result = fit_run(store, head, settings={"folds": 3})
    score = evaluate(store, "run").metrics["hierarchical_f1"]
    assert score == result.metrics["hierarchical_f1"]
    assert score.low > score.constant
    for threshold in (None, 0.02, 0.9):
        for each in predict(store, "run", where="true", threshold=threshold):
            assert has_every_parent(each.labels)
            chances = each.probabilities
            assert all(chances[c] <= chances[p] for c in chances for p in PARENTS[c])


def test_no_label_outside_train_changes_a_prediction(store):
    fill(store)
    fit_run(store)
    put(store, {"id": IDS[150:], "label": [["<kite>"]] * 70})
    fit_run(store, name="again")
    assert predict(store, "run", split="dev") == predict(store, "again", split="dev")


def test_predictions_agree_in_json_sql_tables_and_a_submission(store, hmfs, tmp_path):
    memes = fill(store)
    put(store, {"id": IDS, "kind": [len(text) % 2 for text in memes["text"]]})
    fit_run(store)
    fit_run(store, name="binary", target="kind")
    printed = hmfs("predict", "run", "--split", "test", "--json").json
    assert list(printed[0]) == ["id", "score", "labels", "probabilities"]
    expected = [{"id": each["id"], "labels": each["labels"]} for each in printed]

    hmfs("predict", "run", "--split", "test", "--challenge", "-o", tmp_path / "entry.txt")
    assert json.loads((tmp_path / "entry.txt").read_text()) == expected
    stored = "FROM predictions WHERE run = 'run' AND id >= 'm210' ORDER BY id"
    assert sql(store, f"SELECT id, labels {stored}").to_pylist() == expected
    cats = sql(store, f"SELECT probabilities.cat AS p {stored}")["p"].to_pylist()
    assert cats == pytest.approx([each["probabilities"]["cat"] for each in printed], abs=1e-5)
    hmfs("predict", "run", "--split", "test", "-o", tmp_path / "scores.csv")
    assert (tmp_path / "scores.csv").read_text().startswith("id,score,labels,reason,p_animal")
    refused = hmfs("predict", "run", "--split", "test", "--challenge", "-o", tmp_path / "entry.csv")
    assert refused.code and ".json" in refused.err
    assert "Hierarchical F1" in hmfs("runs").out


def test_an_explanation_adds_up_for_each_label(store, hmfs):
    memes = fill(store)
    fit_run(store)
    for each in predict(store, "run", split="dev", explain=True):
        assert list(each.explanation.labels) == each.labels
        for label, own in each.explanation.labels.items():
            total = own.baseline + sum(own.effects.values())
            assert total == pytest.approx(each.probabilities[label])
        for precedent in each.explanation.precedents:
            assert precedent.label == memes["label"][IDS.index(precedent.id)]
    assert "average meme" in hmfs("predict", "run", "--split", "test", "--explain").out


def test_tuned_runs_blend_export_and_forget(store, tmp_path):
    fill(store)
    fit_run(store, "knn", trials=3)
    fit_run(store, name="each", settings={"thresholds": "each"})
    own = Run.open(store, "each").thresholds
    assert own["<kite>"] < own["cat"]
    assert all(has_every_parent(each.labels) for each in predict(store, "each", split="dev"))
    assert ensemble(store, ["run", "each"], name="both").metrics["hierarchical_f1"].value > 0.8
    folder = export(store, "both", tmp_path / "out").folder
    assert predict(store, folder, split="dev") == predict(store, "both", split="dev")
    delete(store, *IDS[:3])
    assert len(Run.open(store, "run").model.members[0].models[0].memory_["label"]) == 147


def test_a_wanted_precision_is_met_on_the_folds(store):
    fill(store)
    result = fit_run(store, settings={"precision": 0.97})
    assert result.fold_metrics["hierarchical_precision"].value >= 0.97
    assert result.threshold > fit_run(store).threshold


def test_a_label_that_train_lacked_counts_against_the_run(store):
    fill(store)
    fit_run(store, where="id != 'm000'")
    before = evaluate(store, "run")
    put(store, {"id": ["m150"], "label": [[*fill(store)["label"][150], "<kite>"]]})
    fit_run(store, name="whole")
    after = evaluate(store, "run", "whole")
    [kite] = [part for part in after.per_class if part.value == "<kite>"]
    assert (kite.rows, kite.metrics["recall"].value) == (1, 0)
    assert after.metrics["micro_f1"].value < before.metrics["micro_f1"].value
    assert after.differences[0].metric == "hierarchical_f1"
    assert fit_run(store, where="id != 'm000'").metrics == after.metrics


def test_the_report_draws_each_node_with_its_score(store, hmfs, tmp_path):
    fill(store)
    fit_run(store)
    options = "--report", tmp_path / "r.html", "--by", "len(label)", "--prevalence", "5%"
    assert "· teddy" in hmfs("evaluate", "run", *options).out
    page = (tmp_path / "r.html").read_text()
    drawing = page[page.index('<svg class="tree"') :]
    for part in evaluate(store, "run").per_class[:-1]:
        assert f"<title>{part.value}: F1 {part.metrics['f1']}</title>" in drawing
    assert len(re.findall('class="link', drawing)) == 5
    assert "<kite>" not in page and "&lt;kite&gt;" in drawing


def test_two_labels_with_no_hierarchy_are_still_a_list(store):
    labels = [own or [] for own in fill(store)["label"]]
    tags = [[LEAVES.index(leaf) for leaf in own if leaf in LEAVES[:2]] for own in labels]
    put(store, {"id": IDS, "tags": tags, "split": pa.nulls(len(IDS), pa.string())})
    result = fit_run(store, target="tags", where="id < 'm210'")
    assert (result.scored_on, next(iter(result.metrics))) == ("held-out", "micro_f1")
    given = {tuple(each.labels) for each in predict(store, "run", where="true")}
    assert given == {(), ("0",), ("1",), ("0", "1")}


def test_a_run_notices_another_hierarchy(store):
    fill(store)
    fit_run(store)
    fill(store, {})
    assert evaluate(store, "run").changes == "the hierarchy changed"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"head": "rgcl"}, "one class a meme"),
        ({"settings": {"class_weight": "balanced"}}, "thresholds=each"),
        ({"settings": {"rules": True}}, "rules needs one class"),
        ({"where": "label = ['cat']"}, "training memes have label = "),
    ],
)
def test_what_lists_cannot_do_is_refused(store, options, message):
    fill(store)
    with pytest.raises(HmfsError, match=message):
        fit_run(store, **options)


def test_a_network_is_finetuned_on_lists(store, tmp_path):
    memes = draw_task(store, tmp_path / "img", train=80, dev=20).snapshot().memes(["id", "text"])
    labels = [["cat"] * (n % 2) + ["ball"] * (n // 2 % 2) for n in range(100)]  # Picture and word.
    put(store, {"id": memes["id"], "label": labels}, meta={"hierarchy": PARENTS})
    result = finetune(store, "cnn-gru", name="run", settings=SCRATCH)
    assert result.metrics["hierarchical_f1"].value > 0.9
    [new] = predict(store, "run", tmp_path / "img" / "81.png", text="red so")
    assert new.labels == ["animal", "cat"]


def test_the_study_compares_designs_on_a_store_of_captions(store, monkeypatch):
    monkeypatch.setattr(arms, "QUICK_FIT", 100)
    fill(store)
    signal = store.snapshot().memes([store.snapshot().feature("signal").column]).column(0)
    put(store, {"id": IDS}, {"siglip2_text": np.float32(signal.to_pylist())})
    result = study(store, "persuasion", only=[2, 4], quick=True)
    assert [arm.arm for arm in result.arms] == ["BCE", "focal", "distribution-balanced"]
    for arm in result.arms:
        [(run, score)] = arm.runs.items()
        assert score == evaluate(store, run).metrics["hierarchical_f1"]
        assert score.low > score.constant and arm.train < 150
    fill(store, {})
    with pytest.raises(HmfsError, match="--hierarchy persuasion"):
        study(store, "persuasion")


def test_each_label_leans_on_the_head_that_knows_it():
    random = np.random.default_rng(0)
    y = random.random((500, 2)) < [0.5, 0.2]
    logits = random.normal(size=(2, 500, 2)) + 2 * y * np.eye(2)[:, None]
    blended = blend(y, list(to_probabilities(logits, True)), "stack")
    assert (blended.weights.diagonal() > 4 * blended.weights[::-1].diagonal()).all()
    added = (blended.weights[:, None] * logits).sum(axis=0) + blended.bias
    assert to_probabilities(added, True) == pytest.approx(blended.probabilities)
    assert blended.probabilities.mean(axis=0) == pytest.approx(y.mean(axis=0), abs=0.01)


def test_folds_spread_a_rare_label():
    y = np.zeros((100, 2), bool)
    y[:60, 0], y[:5, 1] = True, True
    folds = make_folds(y, np.arange(100), 5, seed=0)
    assert sorted(folds[:5]) == [0, 1, 2, 3, 4]
    assert np.ptp(np.bincount(folds)) <= 2


def test_the_penalty_pulls_a_child_down_and_its_parent_up_most_near_the_root():
    logits = torch.tensor([[-1.0, 0, 1], [1, 0, -1]], requires_grad=True)
    penalty = losses.dependency_penalty(logits, torch.tensor([[1, 0], [2, 1]]), torch.arange(3))
    gap = 0.5 - 1 / (1 + np.e)
    assert penalty.tolist() == pytest.approx([gap + gap / 2, 0])
    penalty.sum().backward()
    assert logits.grad.sign().tolist() == [[-1, 1, 1], [0, 0, 0]]


def test_the_penalty_makes_the_network_itself_more_consistent():
    random = np.random.default_rng(0)
    x, child = random.normal(size=(100, 30)), random.random(100) < 0.5

    def excess(penalty):
        head = find_head("hierarchical")(edges=[(1, 0)], penalty=penalty, epochs=30)
        scores = head.fit(x, np.c_[child, child]).predict_proba(x)
        return (scores[:, 1] - scores[:, 0]).clip(0).mean()

    assert excess(5) < excess(0) / 2


def test_the_losses_have_their_published_values():
    logits = torch.zeros(1, 2)
    batch = {"target": torch.tensor([[1.0, 0]]), "prior": torch.tensor([[0.1, 0.5]]).logit()}
    found = {name: loss(logits, batch).item() / np.log(2) for name, loss in losses.LOSSES.items()}
    # The second label is a fifth as rare as the first, which is the middle of the sigmoid.
    balanced = (0.1 + 1 / (1 + np.exp(-8))) + (0.1 + 0.5) / 5
    assert found == pytest.approx({"bce": 2, "focal": 0.5, "balanced": balanced})
