"""The contract that every head keeps, as a check that outsiders can run on theirs."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from ..featurestore import HmfsError
from ..featurestore.paged import Paged
from .measuring.metrics import auroc
from .saved.saving import load_head, save_head
from .training.crossfit import Examples, cross_fit
from .training.plan import Candidate


def check_head(head: Any) -> None:
    """Raises `HmfsError`, naming the rule, if the head would not work in `hmfs fit`."""
    from sklearn.base import clone

    candidate = Candidate.of(head)
    kind = type(candidate.estimator)

    def require(kept: Any, rule: str) -> None:
        if not kept:
            raise HmfsError(f"{kind.__name__} breaks the contract of a head. It must {rule}.")

    clone(candidate.estimator)
    candidate.search_space()

    for classes, widths in ((2, [12]), (3, [8, 60, 4])):
        random, y = np.random.default_rng(0), np.arange(120) % classes
        centres = random.normal(size=(classes, sum(widths)))
        x = (centres[y] + random.normal(size=(len(y), sum(widths)))).astype(np.float32)
        numbers, given = np.arange(len(y)), x.copy()
        examples = Examples(numbers.astype(str), Paged.of(x), y, numbers // 60)
        first, second = (
            cross_fit(candidate.build(widths, 0), examples, True, lambda *_: None) for _ in range(2)
        )
        model = first.fold_models[0]
        scores = np.asarray(model.predict_proba(given))
        require(np.array_equal(given, x), "leave X as it is")
        sums_to_one = scores.min() >= 0 and np.allclose(scores.sum(axis=1), 1, atol=1e-4)
        require(sums_to_one, "give probabilities that sum to 1")
        require(auroc(y, first.out_of_fold) > 0.8, f"learn {classes} classes that lie well apart")
        repeats = np.array_equal(first.out_of_fold, second.out_of_fold)
        require(repeats, "take all its randomness from a setting named random_state")
        alone = model.predict_proba(x[:1])
        require(
            np.allclose(alone, scores[:1], atol=1e-4), "score a row alone as it does in a batch"
        )
        with tempfile.TemporaryDirectory() as folder:
            save_head(model, Path(folder, "model"))
            loaded = load_head(kind, Path(folder, "model"))
        require(
            np.allclose(loaded.predict_proba(x), scores), "score the same once saved and loaded"
        )
