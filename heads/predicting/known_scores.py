"""A run's score for each stored meme, for browsing: what `fit` recorded, while that still holds."""

import threading
from datetime import datetime

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ...featurestore import HmfsError, Snapshot
from ...featurestore.arrays import mask, positions, scatter
from ..saved.run import Run
from .inputs import recorded_inputs, stored_part


class KnownScores:
    """Training memes keep their out-of-fold scores. The rest are scored again when asked for, if
    the store has changed since the fit. Threads may share it."""

    def __init__(self, snapshot: Snapshot, run: Run) -> None:
        self._snapshot, self._run, self._lock = snapshot, run, threading.Lock()
        label, ids = "labels" if run.lists else "label", snapshot.ids
        columns = ["id", "score", label, "out_of_fold"]
        recorded = pq.read_table(run.folder / "predictions.parquet", columns=columns)
        found = positions(ids, recorded["id"])
        recorded = recorded.drop_columns("id").take(pa.array(found, mask=found < 0))
        self._scores = recorded["score"].to_numpy().copy()
        self._labels = recorded[label].combine_chunks()
        self._out_of_fold = mask(recorded["out_of_fold"])
        self._due = np.zeros(len(ids), bool)
        readable = all(feature.column in snapshot.versions for feature in stored_part(run)[0])
        if readable and snapshot.committed > datetime.fromisoformat(run.created):
            self._out_of_fold[run.edited(snapshot, *run.still_stored(snapshot))] = False
            # The pair and triple rules need a whole split, so their scores cannot be redone here.
            self._due = found < 0 if run.rules else ~self._out_of_fold

    def of(self, rows: np.ndarray) -> pa.Table:
        """The `score`, `predicted` and `out_of_fold` of these rows. Null where there is none."""
        with self._lock:
            if len(due := np.unique(rows[self._due[rows]])):
                self._compute(due)
        scores = self._scores[rows]
        absent = np.isnan(scores)
        predicted = self._labels.take(pa.array(rows, mask=absent))
        columns = [pa.array(scores, mask=absent), predicted, self._out_of_fold[rows]]
        return pa.table(columns, names=["score", "predicted", "out_of_fold"])

    def ranked(self, rows: np.ndarray, order: str, labelled: Snapshot) -> np.ndarray:
        """These rows by `highest` or `lowest` score, or the worst `errors` first. Unscored last.

        `labelled` is the same commit with the latest reviews.
        """
        known = self.of(rows)
        scores = known["score"].to_numpy()
        if order == "errors":
            run = self._run
            labels = labelled.memes([run.target])[run.target].take(rows)
            if run.lists != pa.types.is_list(labels.type):
                raise HmfsError(f"{run.name!r} was fitted on other labels. Run: hmfs fit")
            truth = run.class_indices(labels.to_pylist())
            said = run.class_indices(known["predicted"].to_pylist())
            misses = (truth != said).sum(axis=tuple(range(1, truth.ndim)))
            sureness = np.abs(scores - truth) if run.binary else scores
            scores = np.where(mask(labels.is_valid()), misses + sureness * (misses > 0), np.nan)
        return rows[np.argsort(scores if order == "lowest" else -scores, kind="stable")]

    def _compute(self, rows: np.ndarray) -> None:
        run = self._run
        probabilities = run.probabilities(recorded_inputs(self._snapshot, run, rows))
        self._scores[rows], self._due[rows] = run.scores(probabilities), False
        self._labels = scatter(self._labels, rows, run.labels(run.decide(probabilities)))
