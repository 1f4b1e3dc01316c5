"""Labels that a model which never saw them is sure are wrong."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...featurestore import Feature, HmfsError, Progress, Snapshot, Store
from ...featurestore.arrays import Column, positions
from ...featurestore.hierarchy import Hierarchy
from ..matrix import page_vectors

FOLDS = 5
_MOST_LEARNT_FROM, _WIDEST = 20_000, 2048
_PENALTIES = (0.3, 3, 30)  # For each value of a vector.
_UNLIKELY, _SKILL = 0.2, 0.4
_PREDICTIONS, _TRAINING = "predictions.parquet", "training.parquet"


@dataclass(frozen=True)
class Scores:
    """Out-of-fold probabilities beside the labels, with a row a meme and a column a class."""

    classes: list[Any]
    truth: np.ndarray
    probabilities: np.ndarray
    """NaN for a meme that has none."""
    lists: bool

    def suspects(self) -> list[tuple[int, float, Any]]:
        """Each doubtful meme, its label's probability and a likelier label; the worst first.

        A low probability counts only in a class that is mostly recognised. Otherwise every meme
        of a rare class would be suspect.
        """
        lowest = np.full(len(self.truth), np.inf)
        likelier = self.truth.copy()
        scored = np.isfinite(self.probabilities[:, 0])
        for column, (has, p) in enumerate(zip(self.truth.T, self.probabilities.T, strict=True)):
            for said, own in [(has, p), *([(~has, 1 - p)] if self.lists else [])]:
                usual = own[said].mean(where=scored[said]) if (said & scored).any() else 0
                if usual >= _SKILL:
                    doubtful = said & (own < min(_UNLIKELY, usual / 3))
                    lowest[doubtful] = np.minimum(lowest[doubtful], own[doubtful])
                    likelier[doubtful, column] ^= True

        def suggestion(meme: int) -> Any:
            if self.lists:
                return [self.classes[column] for column in np.flatnonzero(likelier[meme])]
            return self.classes[np.where(self.truth[meme], -1, self.probabilities[meme]).argmax()]

        worst = np.argsort(lowest, kind="stable")[: np.isfinite(lowest).sum()].tolist()
        return [(meme, float(lowest[meme]), suggestion(meme)) for meme in worst]


def probe_scores(
    snapshot: Snapshot,
    features: Sequence[Feature],
    rows: np.ndarray,
    labels: Column,
    groups: np.ndarray,
    progress: Progress,
) -> Scores:
    """From ridge regression, which needs no tuning to speak of, on folds that keep groups whole."""
    classes = sorted(pc.unique(_items(labels)[1]).to_pylist())
    truth, random = _indicators(labels, classes), np.random.default_rng(0)
    folds = random.permutation(groups.max() + 1)[groups] % FOLDS
    sample = np.sort(random.permutation(len(rows))[:_MOST_LEARNT_FROM])
    x = page_vectors(snapshot, features, rows)
    centre, spread = _moments(np.asarray(x[sample[:: 1 + len(sample) // 4000]]))
    # A meme that lacks one feature is judged on the others.
    z = x.map(lambda page: _zeroed((page - centre) / spread))
    if z.width > _WIDEST:
        mixing = random.standard_normal((z.width, _WIDEST), np.float32) / z.width**0.5
        z = z.map(lambda page: page @ mixing)
    weights = _ridge(np.asarray(z[sample]), truth[sample], folds[sample])

    scores = np.empty(truth.shape, np.float32)
    for span, page in z.pages():
        scores[span] = (page @ weights)[folds[span], np.arange(len(page))]
        progress("scoring labels", span.stop, len(z))
    slope, level = _calibration(scores[sample], truth[sample])
    probabilities = _sigmoid(scores * slope + level)
    if not (lists := pa.types.is_list(labels.type)):
        probabilities /= probabilities.sum(axis=1, keepdims=True) + 1e-9
    return Scores(classes, truth, probabilities, lists)


def require_run_of_label(store: Store, snapshot: Snapshot, name: str) -> None:
    import pyarrow.parquet as pq

    if (target := store.runs.describe(name)["target"]) != "label":
        raise HmfsError(f"{name!r} predicts {target!r}, not the label. Choose another run.")
    then = pq.read_schema(store.runs.folder(name, _TRAINING) / _TRAINING).field("label").type
    if then.id != snapshot.schema.field("label").type.id:
        raise HmfsError(f"{name!r} was fitted on another kind of label. Run: hmfs fit")


def run_scores(store: Store, snapshot: Snapshot, name: str, ids: Column, labels: Column) -> Scores:
    """What a run recorded when it was fitted, less any scores of memes that it had learnt."""
    import pyarrow.parquet as pq

    classes = store.runs.describe(name)["classes"]
    folder = store.runs.folder(name, _PREDICTIONS, _TRAINING)
    recorded = pq.read_table(folder / _PREDICTIONS)
    trained = pc.is_in(recorded["id"], pq.read_table(folder / _TRAINING, columns=["id"])["id"])
    recorded = recorded.filter(pc.or_(recorded["out_of_fold"], pc.invert(trained)))
    score = recorded["score"].to_numpy()[:, None]
    if lists := pa.types.is_list(labels.type):
        known = np.column_stack(recorded["probabilities"].flatten())
        extended = Hierarchy.of(snapshot).extended
        labels = pa.array([list(extended(each)) for each in labels.to_pylist()], labels.type)
    elif len(classes) == 2:
        known = np.hstack([1 - score, score])
    else:  # Only the likeliest class is recorded, so each other gets the most that it could have.
        known = np.where(_indicators(recorded["label"], classes), score, 1 - score)
    known = np.vstack([known, np.full(len(classes), np.nan)])
    return Scores(
        classes, _indicators(labels, classes), known[positions(ids, recorded["id"])], lists
    )


def _items(labels: Column) -> tuple[np.ndarray, Column]:
    """Every label that stands anywhere, and the meme whose it is."""
    if not pa.types.is_list(labels.type):
        return np.arange(len(labels)), labels
    whole = pa.chunked_array(labels).combine_chunks()
    return whole.value_parent_indices().to_numpy(), whole.flatten()


def _indicators(labels: Column, classes: list[Any]) -> np.ndarray:
    memes, items = _items(labels)
    truth = np.zeros((len(labels), len(classes) + 1), bool)
    truth[memes, positions(items, pa.array(classes, items.type))] = True
    return truth[:, :-1]


def _moments(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    counts = np.maximum(np.isfinite(x).sum(axis=0), 1).astype(np.float32)
    centre = _zeroed(x.copy()).sum(axis=0) / counts
    spread = np.sqrt(np.square(_zeroed(x - centre)).sum(axis=0) / counts)
    return centre, np.where(spread > 1e-5 * np.abs(centre), spread, np.inf)


def _zeroed(x: np.ndarray) -> np.ndarray:
    x[~np.isfinite(x)] = 0
    return x


def _ridge(z: np.ndarray, truth: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """For each fold, weights that are learnt from the others, under the best of a few penalties."""
    from scipy.linalg import cho_factor, cho_solve  # NumPy's `solve` would work in doubles.

    y = (truth - truth.mean(axis=0)).astype(np.float32)
    parts = [(z[folds == fold], y[folds == fold]) for fold in range(FOLDS)]
    grams, moments = [x.T @ x for x, _ in parts], [x.T @ y for x, y in parts]
    gram, moment, ridge = sum(grams), sum(moments), z.shape[1] * np.eye(z.shape[1], dtype="f4")

    def fitted(penalty: float) -> np.ndarray:
        others = zip(grams, moments, strict=True)
        return np.stack(
            [cho_solve(cho_factor((gram - g + penalty * ridge).T), moment - m) for g, m in others]
        )

    def error(weights: np.ndarray) -> float:
        return sum(np.square(x @ w - y).sum() for (x, y), w in zip(parts, weights, strict=True))

    return min(map(fitted, _PENALTIES), key=error)


def _calibration(scores: np.ndarray, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each class's slope and level, by logistic regression on its score alone (Platt's method)."""
    scale = scores.std(axis=0) + 1e-9
    inputs = np.stack([(scores / scale).T, np.ones(scores.T.shape)], axis=2)
    fit = np.zeros((len(inputs), 2, 1))
    for _ in range(12):
        p = _sigmoid(inputs @ fit)
        curvature = inputs.transpose(0, 2, 1) @ (inputs * p * (1 - p)) + 0.1 * np.eye(2)
        slopes = inputs.transpose(0, 2, 1) @ (truth.T[..., None] - p) - 0.1 * fit
        fit += np.linalg.solve(curvature, slopes).clip(-2, 2)
    return (fit[:, 0, 0].clip(0) / scale).astype("f4"), fit[:, 1, 0].astype("f4")


def _sigmoid(x: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(x / 2)
