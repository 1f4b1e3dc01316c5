"""Logistic regression that picks its own penalty, and solves all its folds together."""

from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Self

import numpy as np

from ...featurestore.paged import Paged
from ..link import indicators, is_lists, priors, to_probabilities
from ..measuring.folds import make_folds
from ..measuring.metrics import auroc
from ..minimising import minimise
from ..settings import POSITIVE
from .base import Head, SearchSpace
from .components import principal_axes

# Values of C for rows of unit length. Embeddings mostly want one of the first few.
_PATH = (0.1, 0.4, 1.5, 6, 25, 100, 400, 1600)


@dataclass(eq=False, kw_only=True)
class Logistic(Head):
    """L2-penalised logistic regression. `C` is the penalty's inverse; None lets folds choose."""

    built_in = "logistic"

    C: Annotated[float | None, POSITIVE] = None

    search_space: ClassVar[SearchSpace] = {"C": (1e-5, 1.0)}
    streams = True

    def fit(self, X: Any, y: Any, sample_weight: Any = None, folds: Any = None) -> Self:
        """`folds` numbers each row's fold; a row in fold -1 is never held out."""
        z, y, weight = self._begin(X, y, sample_weight)
        if folds is None:
            folds = make_folds(y, np.arange(len(y)), 5, self.random_state)
        z, length = self._learn_inputs(z)
        solver = _Solver(z, y, weight, np.asarray(folds), self.random_state)
        self._held, best = solver.folds >= 0, -np.inf
        for C in [self.C] if self.C else [step / length for step in _PATH]:
            coefficients, out_of_fold = solver.solve(C)
            score = auroc(y[self._held], out_of_fold)
            if score < best:
                break
            gain, best = score - best, score
            self.C_, self.coefficients_, self._out_of_fold = np.array(C), coefficients, out_of_fold
            if gain < 1e-4:
                break
        return self

    def out_of_fold(self) -> np.ndarray:
        """Each training row's probabilities, from the model that did not see its fold, or NaN."""
        probabilities = np.full((len(self._held), len(self.classes_)), np.nan)
        probabilities[self._held] = self._out_of_fold
        return probabilities

    def learned(self) -> dict[str, Any]:
        return {"C": float(self.C_)}

    def _learn_inputs(self, z: Paged) -> tuple[Paged, float]:
        """The centred rows that the regression reads, and their typical squared length."""
        return z.cached(), z.shape[1]

    def _probabilities(self, z: np.ndarray) -> np.ndarray:
        return _from_logits(z @ self.coefficients_[:-1] + self.coefficients_[-1], self.lists_)


def _from_logits(logits: np.ndarray, lists: bool) -> np.ndarray:
    """Probabilities from a logit for each class or, for two classes, from the second's alone."""
    if lists or logits.shape[-1] > 1:
        return to_probabilities(logits.astype(float), lists)
    positive = to_probabilities(logits.astype(float), True)
    return np.concatenate([1 - positive, positive], axis=-1)


class _Solver:
    """One model for each fold and a last one for all rows, as a single L-BFGS problem.

    A step costs what reading the rows costs, however many models share it. Steps are few since
    the variables are scaled by the curvature along the principal axes, and start where the
    previous penalty ended.
    """

    def __init__(
        self, z: Paged, y: np.ndarray, weight: np.ndarray, folds: np.ndarray, seed: int
    ) -> None:
        models, truth, self.lists = folds.max() + 2, indicators(y).astype(np.float32), is_lists(y)
        self.z, self.folds = z, folds
        self.outputs = 1 if truth.shape[1] == 2 and not self.lists else truth.shape[1]
        self.truth = truth[:, None, -self.outputs :]
        self.weight = (weight[:, None] * (folds[:, None] != np.arange(models)))[:, :, None]
        self.axes, self.variances = principal_axes(z, 48, seed)
        self.coefficients = np.zeros((z.shape[1] + 1, models * self.outputs), np.float32)
        # For each output: the loss's usual curvature in one logit, and what multiplies C.
        self.curvature, self.slack = np.full(1, 1 / 6, np.float32), np.ones(1, np.float32)
        if self.lists:
            self.coefficients[-1] = np.tile(priors(y), models)
            shares = to_probabilities(self.coefficients[-1], True)
            # A rare label's gradients are small, and the same penalty would silence it.
            self.curvature, self.slack = shares * (1 - shares), (4 * shares * (1 - shares)) ** -0.5
            # Half a meme either way keeps a label that a fold lacks from sinking for ever.
            self.truth = (self.truth * len(y) + 0.5) / (len(y) + 1)

    def solve(self, looseness: float) -> tuple[np.ndarray, np.ndarray]:
        """The coefficients for all rows, intercept last, and the held rows' probabilities."""
        C, start = looseness * self.slack, self.coefficients
        bend = float(self.weight[:, -1].sum()) * self.curvature
        rest = (1 / C + bend * float(self.variances[-1]) / 2) ** -0.5
        along = (1 / C + bend * self.variances[:, None]) ** -0.5 - rest

        def scaled(flat: np.ndarray) -> np.ndarray:
            step = flat.astype(np.float32).reshape(start.shape)
            slopes = rest * step[:-1] + self.axes @ (along * (self.axes.T @ step[:-1]))
            return np.vstack([slopes, step[-1] * bend**-0.5])

        def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
            loss, gradient = self._loss(start + scaled(flat), C)
            return loss, scaled(gradient).ravel().astype(float)

        options = {"gtol": 2e-3, "ftol": 1e-5, "maxiter": 200}
        found = minimise(objective, np.zeros(start.size), options=options)
        self.coefficients = start + scaled(found)
        held, logits = self.folds >= 0, []
        folds = self.folds[held]
        for span, page in self.z[held].pages():
            logits.append(self._logits(page, self.coefficients)[np.arange(len(page)), folds[span]])
        out_of_fold = _from_logits(np.concatenate(logits), self.lists)
        return self.coefficients[:, -self.outputs :].copy(), out_of_fold

    def _logits(self, page: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
        logits = page @ coefficients[:-1] + coefficients[-1]
        return logits.reshape(len(page), -1, self.outputs)

    def _loss(self, coefficients: np.ndarray, C: np.ndarray) -> tuple[float, np.ndarray]:
        slopes, gradient = coefficients[:-1], np.zeros(coefficients.shape)
        loss, gradient[:-1] = (np.square(slopes) / (2 * C)).sum(dtype=float), slopes / C
        # Few enough rows to be still in the processor's cache for the second product.
        for span, page in self.z.pages(1024):
            own, errors = self._errors(self._logits(page, coefficients), span)
            loss += own
            gradient += np.vstack([(errors.T @ page).T, errors.sum(axis=0)])
        return loss, gradient

    def _errors(self, logits: np.ndarray, span: slice) -> tuple[float, np.ndarray]:
        """The loss of some rows, and its slope in each of their logits."""
        truth, weight = self.truth[span], self.weight[span]
        right = logits * truth
        if self.lists or self.outputs == 1:
            normaliser = np.logaddexp(0, logits)
        else:
            top = logits.max(axis=2, keepdims=True)
            normaliser = top + np.log(np.exp(logits - top).sum(axis=2, keepdims=True))
            right = right.sum(axis=2, keepdims=True)
        errors = weight * (np.exp(logits - normaliser) - truth)
        return (weight * (normaliser - right)).sum(dtype=float), errors.reshape(len(logits), -1)
