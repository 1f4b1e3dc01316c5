"""Gradient-boosted trees, on a few informative columns made from the features."""

from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Self

import numpy as np

from ...featurestore.paged import Paged
from ..link import indicators, to_probabilities
from ..settings import SHARE, Amount, Count, Share, Width, whole
from .base import SearchSpace
from .components import Compressing, principal_axes
from .devices import Device, boosting_device

_TREES_WITHOUT_VALIDATION = 200
_BATCH_ROWS = 65_536


@dataclass(eq=False, kw_only=True)
class XGBoost(Compressing):
    """XGBoost, with the settings under its own names. It stops early when given `validation`.

    An embedding spreads what it knows over hundreds of values, and a tree reads one at a time.
    So the trees get the leading components, the direction of each class's mean, and the
    `columns` single values that differ most between classes.
    """

    built_in = "xgboost"

    components: Width = 64
    columns: Annotated[int, whole(0, 100_000)] = 8
    n_estimators: Annotated[int | None, whole(1, 100_000)] = None
    learning_rate: Annotated[float | None, SHARE] = None
    max_depth: Annotated[int, whole(1, 20)] = 6
    min_child_weight: Amount = 5
    subsample: Share = 0.5
    colsample_bynode: Share = 0.25
    reg_lambda: Amount = 10
    max_bin: Annotated[int, whole(2, 1024)] = 32
    patience: Count = 30
    device: Device = "auto"

    streams = True
    search_space: ClassVar[SearchSpace] = {
        "learning_rate": (0.02, 0.2),
        "max_depth": (3, 8),
        "min_child_weight": (1.0, 30.0),
        "subsample": (0.4, 1.0),
        "colsample_bynode": (0.1, 0.8),
        "components": (12, 128),
    }

    def fit(self, X: Any, y: Any, sample_weight: Any = None, validation: Any = None) -> Self:
        import xgboost

        z, y, weight = self._begin(X, y, sample_weight)
        self._learn_columns(z, y)
        rows, watched = self._quantised(z, y, weight), []
        if validation is not None and len((held := self._indexed(validation))[1]):
            columns = held[0].apply(self._columns)
            kept = xgboost.DMatrix(columns, held[1], base_margin=self._start(columns))
            watched = [(kept, "validation")]
        booster = xgboost.train(
            self._booster_settings(len(y)),
            rows,
            self.n_estimators or (1000 if watched else _TREES_WITHOUT_VALIDATION),
            evals=watched,
            early_stopping_rounds=self.patience if watched else None,
            verbose_eval=False,
        )
        booster = booster[: booster.best_iteration + 1] if watched else booster
        # These bytes name no device, so what is loaded from them scores on the CPU.
        self.trees_ = np.frombuffer(booster.save_raw("ubj"), np.uint8)
        vars(self).pop("_booster", None)
        return self

    def learned(self) -> dict[str, Any]:
        return {"trees": self._loaded().num_boosted_rounds()}

    def _quantised(self, z: Paged, y: np.ndarray, weight: np.ndarray) -> Any:
        """XGBoost reads the columns in batches, a few times, and keeps a byte for each value."""
        import xgboost

        class Batches(xgboost.DataIter):
            """A class waits for the cycle collector, so it must not close over the rows."""

            def __init__(self, columns: Paged, start: Any, **others: np.ndarray) -> None:
                super().__init__()
                self.columns, self.start, self.others, self.done = columns, start, others, 0

            def reset(self) -> None:
                self.done = 0

            def next(self, input_data: Any) -> bool:
                rows = slice(self.done, self.done + _BATCH_ROWS)
                if len(x := np.asarray(self.columns[rows])):
                    others = {name: array[rows] for name, array in self.others.items()}
                    input_data(data=x, base_margin=self.start(x), **others)
                self.done = rows.stop
                return len(x) > 0

        batches = Batches(z.map(self._columns).kept(), self._start, label=y, weight=weight)
        return xgboost.QuantileDMatrix(batches, max_bin=self.max_bin)

    def _start(self, z: np.ndarray) -> np.ndarray | None:
        """The trees of a list's labels start from each one's log-odds."""
        return None if self.prior_ is None else np.tile(self.prior_, (len(z), 1))

    def _booster_settings(self, rows: int) -> dict[str, Any]:
        names = "max_depth", "subsample", "colsample_bynode", "max_bin"
        classes = 2 if self.lists_ else len(self.classes_)
        # These two are sums over rows, and would forbid every split of a small set.
        small = min(1, rows / 1000)
        return {
            **{name: getattr(self, name) for name in names},
            **({"num_class": classes} if classes > 2 else {}),
            **({"base_score": 0.5} if self.lists_ else {}),
            "objective": "multi:softprob" if classes > 2 else "binary:logistic",
            "min_child_weight": self.min_child_weight * small,
            "reg_lambda": self.reg_lambda * small,
            # More rows bear longer steps, which keeps the number of trees from growing with them.
            "learning_rate": self.learning_rate or 0.05 * min(max(rows / 100_000, 1), 4) ** 0.5,
            "seed": self.random_state,
            "device": boosting_device(self.device, rows),
        }

    def _learn_columns(self, z: Paged, y: np.ndarray) -> None:
        points = self._learn_components(z)
        self.turn_ = principal_axes(points, self.components, self.random_state)[0]
        members = indicators(y, len(self.classes_))
        sums = np.zeros((len(self.classes_), z.width), np.float32)
        for span, page in z.pages():
            sums += members[span].T.astype(np.float32) @ page
        self.directions_ = (sums / len(y)).T[:, int(len(sums) == 2 and not self.lists_) :].copy()
        difference = (np.square(sums) / members.sum(axis=0).clip(1)[:, None]).sum(axis=0)
        narrow = np.flatnonzero(np.repeat(self.widths_ <= self.components, self.widths_))
        self.chosen_ = np.union1d(narrow, np.argsort(-difference, kind="stable")[: self.columns])

    def _columns(self, z: np.ndarray) -> np.ndarray:
        return np.hstack([self._compress(z) @ self.turn_, z @ self.directions_, z[:, self.chosen_]])

    def _loaded(self) -> Any:
        if not hasattr(self, "_booster"):
            import xgboost

            self._booster = xgboost.Booster(model_file=bytearray(self.trees_))
        return self._booster

    def _probabilities(self, z: np.ndarray) -> np.ndarray:
        margins = self._loaded().inplace_predict(
            self._columns(z), predict_type="margin", base_margin=self._start(z)
        )
        if margins.ndim == 1:
            margins = np.column_stack([np.zeros_like(margins), margins])
        return to_probabilities(margins.astype(float), self.lists_)
