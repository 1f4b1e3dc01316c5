"""The hierarchical figures: on paper, and against sets, a graph search and scikit-learn."""

import json
from importlib.resources import files
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import f1_score, roc_auc_score

from hmfs.featurestore.reading.hierarchies import persuasion
from hmfs.heads.measuring.metrics import auroc, measure
from hmfs.heads.target import to_y

CHILDREN = json.loads((files("hmfs.featurestore.reading") / "persuasion.json").read_bytes())
NODES = list(persuasion().parents)
LEAVES = [node for node in NODES if node not in CHILDREN]
HIERARCHICAL = ["hierarchical_precision", "hierarchical_recall", "hierarchical_f1"]


def measured(gold, guesses):
    truth, predicted = (to_y(lists, NODES, persuasion()) for lists in (gold, guesses))
    return measure(truth, predicted * 1.0, predicted, edges=persuasion().edges(NODES))


def with_ancestors(labels):
    found = set(labels)
    while more := {p for p, below in CHILDREN.items() if found & set(below)} - found:
        found |= more
    return found - {"ROOT"}


def by_sets(gold, guesses):
    true, said = (
        {(meme, node) for meme, labels in enumerate(lists) for node in with_ancestors(labels)}
        for lists in (gold, guesses)
    )
    tops = [len(true & said)] * 2 + [2 * len(true & said)]
    bottoms = len(said), len(true), len(said) + len(true)
    return [top / bottom if bottom else None for top, bottom in zip(tops, bottoms, strict=True)]


@pytest.mark.parametrize(
    ("gold", "guesses", "expected"),
    [
        # Siblings share Ad Hominem and Ethos.
        ([["Smears"]], [["Doubt"]], [2 / 3, 2 / 3, 2 / 3]),
        # An ancestor is right, but not all of the answer.
        ([["Smears"]], [["Ethos"]], [1, 1 / 3, 1 / 2]),
        # Whataboutism has Ad Hominem and Ethos, and also Distraction, Reasoning and Logos.
        ([["Whataboutism"]], [["Smears"]], [2 / 3, 2 / 6, 4 / 9]),
        # The root earns nothing.
        ([["Repetition"]], [["Loaded Language"]], [0, 0, 0]),
        # Memes are pooled, not averaged: 3 right, of 3 + 2 said and 3 + 0 + 2 true.
        ([["Doubt"], [], ["Repetition"]], [["Doubt"], ["Loaded Language"], []], [0.6, 0.6, 0.6]),
    ],
)
def test_examples_worked_out_on_paper(gold, guesses, expected):
    assert [measured(gold, guesses)[name].value for name in HIERARCHICAL] == pytest.approx(expected)


@settings(max_examples=40)
@given(st.lists(st.tuples(*[st.lists(st.sampled_from(NODES), max_size=4)] * 2), min_size=1))
def test_figures_match_independent_ones(memes):
    gold, guesses = zip(*memes, strict=True)
    found = measured(gold, guesses)
    assert [found[name].value for name in HIERARCHICAL] == pytest.approx(by_sets(gold, guesses))
    if len(used := [leaf for leaf in LEAVES if any(leaf in own for own in gold + guesses)]) > 1:
        true, said = ([[leaf in own for leaf in used] for own in each] for each in (gold, guesses))
        for mean in ("micro", "macro"):
            expected = f1_score(true, said, average=mean, zero_division=0)
            assert found[f"{mean}_f1"].value == pytest.approx(expected)
    assert all(0 <= m.low <= m.value <= m.high <= 1 for m in found.values() if m.value is not None)


SOME = ["Ethos", "Ad Hominem", "Smears", "Pathos", "Transfer"]


@settings(max_examples=25)
@given(st.lists(st.lists(st.sampled_from(SOME), min_size=1, max_size=2), min_size=1, max_size=6))
def test_no_constant_list_beats_the_constant_guess(gold):
    lists = (guess for size in range(1, 4) for guess in combinations(SOME, size))
    best = max(by_sets(gold, [guess] * len(gold))[2] for guess in lists)
    assert measured(gold, gold)["hierarchical_f1"].constant == pytest.approx(best)


def test_auroc_weighs_each_label_by_its_pairs():
    random = np.random.default_rng(0)
    truth = random.random((80, 3)) < [0.5, 0.1, 0]
    scores = truth + random.normal(size=truth.shape)
    each = [roc_auc_score(truth[:, label], scores[:, label]) for label in range(2)]
    assert auroc(truth, scores) == pytest.approx(np.average(each, weights=truth.var(axis=0)[:2]))


def test_the_interval_of_hierarchical_f1_covers_the_truth():
    random = np.random.default_rng(0)

    def sample(rows):
        # Ancestors make one meme's nodes right or wrong together.
        truth = random.random((rows, 1)) < [0.6, 0.6, 0.3]
        predicted = truth ^ (random.random((rows, 1)) < 0.25)
        return measure(truth, predicted * 1.0, predicted, edges=[(1, 0)])["hierarchical_f1"]

    true = sample(100_000).value
    assert 0.91 < np.mean([m.low <= true <= m.high for m in map(sample, [100] * 300)]) < 0.99
