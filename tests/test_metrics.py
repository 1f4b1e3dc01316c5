import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import binomtest
from sklearn import metrics as sk

from hmfs.heads.measuring.metrics import LOWER_IS_BETTER, auroc, estimate, measure

quick = settings(derandomize=True, max_examples=40, deadline=None)


@st.composite
def samples(draw, classes=(2, 3, 5)):
    """Labels, probabilities with many ties, decisions and groups."""
    count = draw(st.sampled_from(classes))
    index = st.integers(0, count - 1)
    weights = st.lists(st.integers(1, 4), min_size=count, max_size=count)
    rows = draw(st.lists(st.tuples(index, weights, index, st.integers(0, 9)), min_size=1))
    truth, scores, predicted, groups = map(np.array, zip(*rows, strict=True))
    return truth, scores / scores.sum(axis=1, keepdims=True), predicted, groups


def binary(truth, scores):
    scores = np.asarray(scores, float)
    return np.asarray(truth, int), np.c_[1 - scores, scores], (scores >= 0.5).astype(int)


@quick
@given(samples())
@pytest.mark.filterwarnings("ignore")
def test_values_are_scikit_learns(sample):
    truth, probabilities, predicted, _ = sample
    count = probabilities.shape[1]
    how = {"average": "binary" if count == 2 else "macro", "zero_division": 0}
    expected = {
        "accuracy": sk.accuracy_score(truth, predicted),
        "precision": sk.precision_score(truth, predicted, **how),
        "recall": sk.recall_score(truth, predicted, **how),
        "f1": sk.f1_score(truth, predicted, **how),
        "brier": sk.brier_score_loss(truth, probabilities, labels=range(count), scale_by_half=True),
    }
    if len(set(truth)) > 1:
        pairs = [(truth == c, probabilities[:, c]) for c in ([1] if count == 2 else set(truth))]
        expected["auroc"] = np.mean([sk.roc_auc_score(*pair) for pair in pairs])
        expected["average_precision"] = np.mean([sk.average_precision_score(*p) for p in pairs])
        assert auroc(truth, probabilities) == pytest.approx(expected["auroc"])
    found = measure(*sample)
    assert {name: found[name].value or 0 for name in expected} == pytest.approx(expected)


@quick
@given(samples())
def test_an_interval_holds_its_value_and_is_never_a_point(sample):
    for metric in measure(*sample).values():
        if metric.value is not None:
            assert 0 <= metric.low <= metric.value <= metric.high <= 1
            assert metric.high - metric.low > 0.01


@quick
@given(samples())
def test_copies_of_a_meme_add_no_certainty(sample):
    copied = measure(*(np.repeat(part, 5, axis=0) for part in sample))
    for name, metric in measure(*sample).items():
        assert vars(copied[name]) == pytest.approx(vars(metric), abs=1e-9)


@quick
@given(samples(classes=[2]))
def test_a_share_of_lone_rows_gets_wilsons_interval(sample):
    truth, probabilities, predicted, _ = sample
    accuracy = measure(truth, probabilities, predicted)["accuracy"]
    wilson = binomtest(int((truth == predicted).sum()), len(truth)).proportion_ci(method="wilson")
    assert (accuracy.low, accuracy.high) == pytest.approx(tuple(wilson), abs=1e-6)


@pytest.mark.parametrize("count", [2, 4])
def test_the_constant_guess_is_the_best_single_answer(count):
    truth = np.repeat(np.arange(count), [7, 3, 12, 2][:count])
    shares = np.tile(np.bincount(truth) / len(truth), (len(truth), 1))
    guesses = [measure(truth, shares, np.full(len(truth), answer)) for answer in range(count)]
    for name, metric in guesses[0].items():
        best = min if name in LOWER_IS_BETTER else max
        assert metric.constant == pytest.approx(best(guess[name].value or 0 for guess in guesses))


@pytest.mark.parametrize("count", [2, 3])
def test_a_rows_influence_is_what_a_copy_of_it_would_change(count):
    random = np.random.default_rng(0)
    truth = random.integers(count, size=3000)
    probabilities = random.dirichlet([1] * count, 3000) + 0.3 * np.eye(count)[truth]
    sample = truth, probabilities / 1.3, probabilities.argmax(axis=1)
    before = estimate(*sample)
    for row in range(8):
        after = estimate(*(np.concatenate([part, part[row : row + 1]]) for part in sample))
        for name, figure in before.items():
            assert after[name].value - figure.value == pytest.approx(
                figure.influence[row], rel=0.01, abs=5e-7
            )


def test_what_cannot_be_measured_is_none():
    found = measure(*binary([0, 0, 0], [0.1, 0.2, 0.3]))
    assert [name for name, metric in found.items() if metric.value is not None] == [
        "accuracy",
        "brier",
    ]


def test_a_small_perfect_sample_is_not_certain():
    perfect = measure(*binary([0] * 5 + [1] * 5, np.linspace(0, 1, 10)))["auroc"]
    assert perfect.value == 1
    assert 0.55 < perfect.low < 0.75


def test_a_rare_class_that_was_missed_leaves_the_average_unsure_upwards_only():
    truth = np.repeat([0, 1, 2], [500, 500, 1])
    recall = measure(truth, np.eye(3)[truth % 2], truth % 2)["recall"]
    assert (recall.low, recall.value) == pytest.approx((2 / 3, 2 / 3), abs=0.01)
    assert recall.high > 0.9
