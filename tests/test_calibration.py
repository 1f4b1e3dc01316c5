import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from hmfs.featurestore import HmfsError
from hmfs.heads.link import softmax, to_logits
from hmfs.heads.measuring.metrics import auroc
from hmfs.heads.thresholds import choose_threshold
from hmfs.heads.training.blending import blend

SCORED = st.lists(st.tuples(st.integers(0, 1), st.integers(1, 20)), min_size=2, max_size=40)


def draw(classes, rows=6000):
    """Logits, and labels drawn with exactly those odds."""
    random = np.random.default_rng(0)
    logits = random.normal(size=(rows, classes)) - np.arange(classes)
    return logits, (logits + random.gumbel(size=logits.shape)).argmax(axis=1), random


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("scale", [0.02, 3])
def test_calibration_recovers_the_true_odds(classes, scale):
    logits, y, _ = draw(classes)
    skewed = softmax(scale * logits + np.arange(classes))
    assert np.abs(blend(y, [skewed], "stack").probabilities - softmax(logits)).mean() < 0.012


@pytest.mark.parametrize("method", ["stack", "search", "mean"])
def test_a_blend_beats_its_members_and_is_what_its_weights_say(method):
    logits, y, random = draw(2)
    noisy = [logits + random.normal(size=logits.shape) for _ in range(2)]
    members = [softmax(own) for own in (*noisy, 9 * random.normal(size=logits.shape))]
    blended = blend(y, members, method)
    assert auroc(y, blended.probabilities) > max(auroc(y, own) for own in members) + 0.02
    added = sum(w * to_logits(own, False) for w, own in zip(blended.weights, members, strict=True))
    assert softmax(added + blended.bias) == pytest.approx(blended.probabilities)


def test_a_few_separable_labels_do_not_buy_certainty():
    y = np.arange(10) % 2
    assert 0.8 < blend(y, [np.eye(2)[y]], "stack").probabilities.max() < 0.9


@given(SCORED, st.sampled_from([0.3, 0.5, 0.8, 1]))
def test_a_threshold_is_the_best_that_meets_the_wish(rows, wanted):
    y, scores = np.array(rows).T
    assume(y.any())
    scores = scores / 21
    every = [scores >= level for level in set(scores)]

    flagged = scores >= choose_threshold(y, scores, recall=wanted)
    assert flagged.sum() == min(f.sum() for f in every if y[f].sum() / y.sum() >= wanted)
    if precise := [y[f].sum() for f in every if y[f].mean() >= wanted]:
        flagged = scores >= choose_threshold(y, scores, precision=wanted)
        assert y[flagged].mean() >= wanted
        assert y[flagged].sum() == max(precise)
    else:
        with pytest.raises(HmfsError, match="the best is"):
            choose_threshold(y, scores, precision=wanted)


def test_the_default_threshold_flags_some_of_a_rare_class():
    random = np.random.default_rng(0)
    scores = random.beta(1, 20, size=4000)
    flagged = scores >= choose_threshold(random.random(4000) < scores, scores)
    assert 0.02 < flagged.mean() < 0.15
