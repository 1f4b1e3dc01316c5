import numpy as np
import pytest
from fitted import KINDS, fill, fit_run
from kit import put
from sklearn import metrics as sk

from hmfs.featurestore.columns import FILES
from hmfs.heads import Run, evaluate, predict
from hmfs.queries import delete

DEV = slice(120, 200)


@pytest.fixture
def memes(store):
    memes, _ = fill(store)
    fit_run(store)
    return memes


def test_the_metrics_are_those_of_the_predictions_and_of_fit(store, hmfs):
    truth = fill(store)[0]["label"][DEV]
    fitted = fit_run(store)
    scored = predict(store, "run", split="dev")
    scores, labels = [each.score for each in scored], [each.label for each in scored]
    result = hmfs("evaluate", "run", "--json").json
    assert (result["run"], result["rows"], result["changes"]) == ("run", 80, None)
    assert result["metrics"]["auroc"] == pytest.approx(vars(fitted.metrics["auroc"]))
    assert result["metrics"]["auroc"]["value"] == pytest.approx(sk.roc_auc_score(truth, scores))
    assert result["metrics"]["f1"]["value"] == pytest.approx(sk.f1_score(truth, labels))
    assert result["confusion"] == sk.confusion_matrix(truth, labels).tolist()
    assert str(fitted.metrics["auroc"]) in hmfs("evaluate", "run").out


def test_several_classes_are_averaged_and_listed_and_a_new_one_is_an_error(store, memes, hmfs):
    fit_run(store, "kinds", target="kind")
    put(store, {"id": ["meme120"], "kind": ["new"]})
    truth = ["new", *memes["kind"][121:200]]
    labels = [each.label for each in predict(store, "kinds", split="dev")]
    result = evaluate(store, "kinds")
    assert result.classes == [*KINDS, "new"]
    assert result.metrics["accuracy"].value == pytest.approx(sk.accuracy_score(truth, labels))
    assert [part.metrics["recall"].value for part in result.per_class] == pytest.approx(
        sk.recall_score(truth, labels, labels=result.classes, average=None)
    )
    assert "very" in hmfs("evaluate", "kinds", "--prevalence", "1%").out


def test_a_real_difference_is_named_and_noise_is_not(store, memes, hmfs):
    fit_run(store, "blind", "noise")
    fit_run(store, "twin", "signal")
    result = evaluate(store, "blind", "run", "twin")
    found = {(d.run, d.against, d.metric): d for d in result.differences}
    gap = result.metrics["auroc"].value - result.others[0].metrics["auroc"].value
    assert found["blind", "run", "auroc"].value == pytest.approx(gap)
    assert found["blind", "run", "auroc"].better == found["blind", "run", "brier"].better == "run"
    assert found["run", "twin", "auroc"].verdict == "no clear difference"
    assert "no clear difference" in hmfs("evaluate", "run", "twin").out


def test_runs_are_paired_on_the_memes_that_both_scored(store):
    put(store, {"id": ["first"], "label": [1], "split": ["dev"]}, {"signal": np.ones((1, 4))})
    memes, vectors = fill(store)
    put(store, {"id": memes["id"]}, {"copy": vectors["signal"]})
    fit_run(store, "run", "signal")
    fit_run(store, "copy", "copy")
    result = evaluate(store, "run", "copy", where="id != 'first'")
    assert {(d.rows, d.value, d.better) for d in result.differences} == {(80, 0, None)}


def test_reposts_of_train_are_counted_and_the_rest_scored_apart(store, memes, hmfs):
    put(store, {"id": memes["id"][120:125], "text": [f"CAPTION{n:03}!" for n in range(5)]})
    result = evaluate(store, "run")
    assert result.in_train == 5
    assert result.without_train == evaluate(store, "run", where="id >= 'meme125'").metrics
    assert "5 of the 80 memes also occur in train" in hmfs("evaluate", "run").out
    assert "say nothing about new ones" in hmfs("evaluate", "run", "--split", "train").out


def test_a_slice_measures_what_a_condition_would(store, memes):
    sql = "CASE WHEN id < 'meme150' THEN 'a' WHEN id < 'meme190' THEN 'b' END"
    slices = evaluate(store, "run", by=[sql, "['all', kind]"]).slices
    assert [(part.value, part.rows) for part in slices[:4]] == [
        ("a", 30),
        ("b", 40),
        (None, 10),
        ("all", 80),
    ]
    assert slices[0].metrics == evaluate(store, "run", where="id < 'meme150'").metrics
    assert [part.metrics["auroc"].value for part in slices[4:]] == [None] * 3


def test_each_file_of_a_split_is_reported(store):
    both = ["dev_seen", "dev_unseen", "labels"]
    files = [["train"]] * 120 + [both[:1]] * 10 + [both] * 50 + [both[1:]] * 20 + [["test"]] * 10
    fill(store, **{FILES: files})
    fit_run(store)
    result, unseen = evaluate(store, "run"), evaluate(store, "run", split="dev_unseen")
    assert [(part.value, part.rows) for part in result.files] == [(both[0], 60), (both[1], 70)]
    assert (result.rows, unseen.files, unseen.metrics) == (80, [], result.files[1].metrics)


def test_prevalence_follows_bayes_rule(store, memes):
    result = evaluate(store, "run", prevalence=0.01)
    (right_no, false_alarms), (misses, hits) = result.confusion
    found, wrong = 0.01 * hits / (hits + misses), 0.99 * false_alarms / (false_alarms + right_no)
    [rare] = result.at_prevalence
    assert rare.review_load.value == pytest.approx(found + wrong)
    assert rare.precision.value == pytest.approx(found / (found + wrong))
    assert rare.precision.low < rare.precision.value < rare.precision.high


def test_a_wanted_recall_is_met_on_train_whatever_dev_says(store, memes, hmfs):
    saved = Run.open(store, "run")
    threshold = hmfs("evaluate", "run", "--recall", "95%", "--json").json["threshold"]
    truth, probabilities = saved.out_of_fold()
    assert np.mean(probabilities[truth == 1, 1] >= threshold) >= 0.95
    put(store, {"id": memes["id"][DEV], "label": [1 - y for y in memes["label"][DEV]]})
    assert evaluate(store, "run", recall=0.95).threshold == threshold != saved.threshold
    assert evaluate(store, "run").threshold == saved.threshold


def test_with_no_splits_the_held_out_memes_are_dev(store):
    fill(store, split=[None] * 210)
    fitted = fit_run(store)
    result = evaluate(store, "run")
    assert (result.rows, result.in_train) == (fitted.held_out, 0)
    assert vars(result.metrics["auroc"]) == pytest.approx(vars(fitted.metrics["auroc"]))
    assert 0 < evaluate(store, "run", where="label = 1").rows < result.rows


def test_it_says_what_happened_to_the_training_memes(store, memes, hmfs):
    put(store, {"id": ["meme000"], "label": [1 - memes["label"][0]]})
    delete(store, "meme001", "meme002")
    for command in (["evaluate", "run"], ["predict", "run", "--split", "test"]):
        result = hmfs(*command)
        assert "2 of its training memes deleted, 1 of its" in result.out + result.err


def test_the_rules_are_marked_everywhere(store, memes, hmfs, tmp_path):
    put(store, {"id": ["meme120", "meme121"], "text": ["twins", "twins"]})
    fit_run(store, "ruled", settings={"rules": True})
    result = evaluate(store, "run", "ruled", report=tmp_path / "r.html")
    assert [each.rules for each in result.runs] == [False, True]
    assert all("rules" in difference.verdict for difference in result.differences)
    assert "pair and triple rules" in (tmp_path / "r.html").read_text()
    assert "pair and triple rules" in hmfs("evaluate", "ruled").out
    assert "pair and triple rules" in hmfs("predict", "ruled", "--split", "dev").out
    twins = hmfs("predict", "ruled", "--split", "dev", "--json").json[:2]
    assert sorted((row["score"], row["rules"]) for row in twins) == [(0, True), (1, True)]


def test_unlabelled_memes_are_counted_and_unembedded_ones_refused(store, memes, hmfs):
    put(store, {"id": ["bare"], "text": ["bare"], "split": ["dev"]})
    assert evaluate(store, "run").left_out == {"no label": 1}
    put(store, {"id": ["bare"], "label": [1]})
    assert "not been computed for 1 of 81" in hmfs("evaluate", "run").err


def test_bad_input_gets_a_message(store, memes, hmfs, tmp_path):
    fit_run(store, "kinds", target="kind")
    for arguments, message in [
        (["rnu"], "Did you mean 'run'"),
        (["run", "run"], "named twice"),
        (["run", "kinds"], "different things"),
        (["run", "--split", "test"], "hmfs predict run --split test"),
        (["run", "--split", "dve"], "no split"),
        (["run", "--where", "false"], "no dev meme meets"),
        (["run", "--by", "nothing"], "nothing"),
        (["run", "--by", "unnest([1, 2])"], "several rows"),
        (["run", "--by", "range(300)"], "more than 200"),
        (["run", "--prevalence", "5"], "between 0 and 1"),
        (["run", "--prevalence", "nan"], "between 0 and 1"),
        (["run", "--recall", "high"], "not a share"),
        (["run", "--recall", "0.9", "--threshold", "0.5"], "Give one"),
        (["kinds", "--threshold", "0.5"], "no threshold"),
        (["run", "--report", tmp_path / "train.jsonl"], "End it in .html"),
    ]:
        result = hmfs("evaluate", *arguments)
        assert (result.code > 0, result.out) == (True, "")
        assert message in result.err
