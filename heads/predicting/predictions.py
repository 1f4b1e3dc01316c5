"""What `predict` returns: a prediction for each meme, held as arrays."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, overload

import numpy as np
import pyarrow as pa

from ..saved.run import Run
from .explain import Explanation

_MADE_AT_ONCE = 4096


@dataclass(frozen=True, slots=True)
class Prediction:
    """A meme that cannot be scored has no `score` or `label`, and has the `reason`.

    From a run on lists, `label` is a list with every ancestor, and `score` its highest probability.
    """

    id: str
    score: float | None  # the probability of the positive class or, among several, of `label`
    label: Any
    reason: str | None = None
    probabilities: dict[str, float] | None = None  # by class, unless the run is binary
    rules: bool = False  # whether the pair and triple rules were applied
    explanation: Explanation | None = None
    lists: bool = False

    @property
    def labels(self) -> list[str] | None:
        return self.label if self.lists else None

    @property
    def column(self) -> str:
        """What `label` is called in JSON and in tables."""
        return "labels" if self.lists else "label"

    def to_json(self) -> dict[str, Any]:
        """What `--json` prints: `id`, `score`, the label, and those of the rest that are filled."""
        rest = ("reason", "probabilities", "rules", "explanation")
        filled = {name: value for name in rest if (value := getattr(self, name))}
        return {"id": self.id, "score": self.score, self.column: self.label, **filled}


@dataclass(frozen=True, eq=False, repr=False)
class Predictions(Sequence[Prediction]):
    """Reads like a list. A `Prediction` is made when it is asked for, so millions fit in memory."""

    run: Run
    ids: Sequence[str]
    probabilities: np.ndarray
    reasons: Sequence[str | None]
    rules: bool = False
    explanations: Sequence[Explanation | None] = ()

    def __len__(self) -> int:
        return len(self.ids)

    @overload
    def __getitem__(self, index: int) -> Prediction: ...
    @overload
    def __getitem__(self, index: slice) -> list[Prediction]: ...
    def __getitem__(self, index: int | slice) -> Prediction | list[Prediction]:
        rows = range(len(self))[index]
        return self._made(rows) if isinstance(rows, range) else self._made([rows])[0]

    def __iter__(self) -> Iterator[Prediction]:
        for start in range(0, len(self), _MADE_AT_ONCE):
            yield from self[start : start + _MADE_AT_ONCE]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    def __repr__(self) -> str:
        rest = [f"... {len(self):,} in all"] * (len(self) > 10)
        return f"[{', '.join([*map(repr, self[:10]), *rest])}]"

    def to_table(self, challenge: bool = False) -> pa.Table:
        """Flat columns, as a spreadsheet needs them; with `challenge`, just `id,proba,label`."""
        run, unscored = self.run, np.array(self.reasons, bool)
        rows = pa.array(np.arange(len(self)), mask=unscored)
        labels = run.labels(run.decide(self.probabilities)).take(rows)
        scores = pa.array(run.scores(self.probabilities), mask=unscored)
        columns = {
            "id": pa.array(self.ids, pa.string()),
            "proba" if challenge else "score": scores,
            "labels" if run.lists else "label": labels,
        }
        if challenge:
            return pa.table(columns)
        columns["reason"] = pa.array(self.reasons, pa.string())
        for place, name in enumerate([] if run.binary else run.class_names):
            columns[f"p_{name}"] = pa.array(self.probabilities[:, place], mask=unscored)
        if self.rules:
            columns["rules"] = pa.repeat(True, len(self))
        details = [_flattened(each) if each else {} for each in self.explanations]
        for name in dict.fromkeys(name for row in details for name in row):
            columns[name] = pa.array([row.get(name) for row in details])
        return pa.table(columns)

    def _made(self, rows: Sequence[int]) -> list[Prediction]:
        run, probabilities = self.run, self.probabilities[np.array(rows, int)]
        scores, labels = run.scores(probabilities), run.labels(run.decide(probabilities))
        binary, lists, made = run.binary, run.lists, []
        for row, score, label in zip(rows, scores.tolist(), labels.to_pylist(), strict=True):
            id, each = self.ids[row], None
            if reason := self.reasons[row]:
                made.append(Prediction(id, None, None, reason, rules=self.rules, lists=lists))
                continue
            if not binary:
                each = dict(zip(run.class_names, self.probabilities[row].tolist(), strict=True))
            explanation = self.explanations[row] if self.explanations else None
            made.append(Prediction(id, score, label, None, each, self.rules, explanation, lists))
        return made


def _flattened(explanation: Explanation) -> dict[str, Any]:
    row: dict[str, Any] = {"baseline": explanation.baseline}
    row |= {f"effect_{name}": effect for name, effect in explanation.effects.items()}
    if explanation.precedents:
        row["precedents"] = [vars(precedent) for precedent in explanation.precedents]
    return row
