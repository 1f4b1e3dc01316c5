"""What the built-in heads share: scikit-learn's conventions and standardised inputs."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Annotated, Any, ClassVar, Self

import numpy as np

from ...featurestore.paged import Paged
from ..link import is_lists, priors
from ..settings import Kind, is_number

# A list is a choice. A pair is a range: of integers if both ends are, and logarithmic if it spans
# a factor of ten or more.
SearchSpace = dict[str, list[Any] | tuple[float, float]]

_WEIGHTS = Kind(
    "a list with a weight for each feature, such as [1,0.5]",
    lambda value: (
        isinstance(value, list | tuple)
        and all(is_number(weight) and weight >= 0 for weight in value)
        and any(value)
    ),
)


@dataclass(eq=False, kw_only=True)
class Head:
    """A scikit-learn classifier whose settings are dataclass fields, and whose state is arrays.

    It does not inherit from BaseEstimator, so that scoring need not import scikit-learn.
    """

    widths: Sequence[int] | None = None
    """The width of each feature, as they lie side by side in `X`."""
    emphasis: Annotated[Sequence[float] | None, _WEIGHTS] = None
    random_state: int = 0

    built_in: ClassVar[str]
    """What `--head` takes, for a class in this folder."""
    search_space: ClassVar[SearchSpace] = {}
    takes_lists: ClassVar[bool] = True
    streams: ClassVar[bool] = False
    """Whether `fit` takes `X` as a `Paged`, and never holds all of it."""
    prior_ = None
    """Once fitted on lists of labels, the log-odds of each."""

    def predict_proba(self, X: Any) -> np.ndarray:
        return self._standardised(X).apply(self._probabilities)

    def predict(self, X: Any) -> np.ndarray:
        scores = self.predict_proba(X)
        return (scores >= 0.5) * 1 if self.lists_ else self.classes_[scores.argmax(axis=1)]

    def score(self, X: Any, y: Any) -> float:
        return float(np.mean((self.predict(X) == y).reshape(len(y), -1).all(axis=1)))

    def learned(self) -> dict[str, Any]:
        """Figures worth showing after a fit: numbers, or arrays with one for each feature."""
        return {}

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def set_params(self, **params: Any) -> Self:
        if strangers := params.keys() - self.get_params().keys():
            raise ValueError(f"{type(self).__name__} has no setting {strangers.pop()!r}.")
        vars(self).update(params)
        return self

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags, Tags, TargetTags

        kinds = ClassifierTags(multi_label=self.takes_lists)
        return Tags("classifier", TargetTags(required=True), classifier_tags=kinds)

    @property
    def lists_(self) -> bool:
        return self.prior_ is not None

    @property
    def n_features_in_(self) -> int:
        return len(self.center_)

    def _probabilities(self, z: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _begin(self, X: Any, y: Any, weight: Any) -> tuple[Paged, np.ndarray, np.ndarray]:
        """Learns the classes and the scaling; gives standardised rows, class indices and weights.

        Each value is standardised. Each feature then gets the same total variance, however wide
        it is, times its `emphasis`.
        """
        X, y = Paged.of(X), self._learn_classes(np.asarray(y))
        self.widths_ = widths = np.array(self.widths or [X.shape[1]])
        emphasis = np.array(self.emphasis or [1] * len(widths), float)
        if len(emphasis) != len(widths) or widths.sum() != X.shape[1]:
            raise ValueError(
                f"emphasis and widths need one entry for each of {len(widths)} features"
            )
        self.center_, spread = _moments(X)
        share = np.repeat(emphasis / emphasis.sum() * widths.sum() / widths, widths)
        varies = spread > 1e-6 * np.abs(self.center_)
        self.scale_ = (varies * np.sqrt(share) / np.where(varies, spread, 1)).astype(np.float32)
        weight = np.ones(len(y)) if weight is None else weight
        return self._standardised(X), y, np.asarray(weight, np.float32)

    def _learn_classes(self, y: np.ndarray) -> np.ndarray:
        if not is_lists(y):
            vars(self).pop("prior_", None)
            self.classes_, y = np.unique(y, return_inverse=True)
            return y
        if not self.takes_lists:
            raise ValueError(f"{type(self).__name__} needs one class a meme, not lists of labels.")
        self.classes_, self.prior_ = np.arange(y.shape[1]), priors(y)
        return y.astype(np.uint8)

    def _standardised(self, X: Any) -> Paged:
        if (X := Paged.of(X)).width != self.n_features_in_:
            raise ValueError(f"X has shape {X.shape}, not (rows, {self.n_features_in_}).")

        def standardise(page: np.ndarray) -> np.ndarray:
            z = page - self.center_
            z *= self.scale_
            return z

        return X.map(standardise)

    def _indexed(self, validation: tuple[Any, Any]) -> tuple[Paged, np.ndarray]:
        """Validation rows, standardised, less those of a class that training lacks."""
        X, y = validation
        if self.lists_:
            return self._standardised(X), np.asarray(y, np.uint8)
        known = np.isin(y, self.classes_)
        return self._standardised(X)[known], np.searchsorted(self.classes_, np.asarray(y)[known])


def _moments(x: Paged) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean and standard deviation, in one pass."""
    # Measured from a first guess at the mean, the squares lose nothing to rounding.
    guess = x[:: len(x) // 256 + 1].mean().astype(np.float32)
    sums, squares = np.zeros((2, x.width))
    for _, page in x.pages():
        offsets = page - guess
        sums += offsets.sum(axis=0)
        squares += np.einsum("ij,ij->j", offsets, offsets)
    variance = squares / len(x) - np.square(sums / len(x))
    return (guess + sums / len(x)).astype(np.float32), np.sqrt(variance.clip(0))
