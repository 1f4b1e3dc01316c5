"""What a new run writes down about single memes: its training rows, and a score for every meme."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ...featurestore.arrays import mask, positions
from ...featurestore.progress import log
from ...featurestore.views import identifier
from ...queries import Database
from ...queries.reposts.groups import find_groups, read_identities
from ..evaluation.scored import measure_against
from ..measuring.metrics import Metric
from ..predicting.inputs import recorded_inputs
from ..saved.run import HELD_OUT, TRAINING, Run
from ..saved.saving import to_column
from .training_set import TrainingSet


def record_memes(
    db: Database, run: Run, data: TrainingSet, out_of_fold: np.ndarray, judged: str | None
) -> tuple[str, int, dict[str, Metric]] | None:
    """Writes the run's Parquet files. Returns what stands for dev, its size and its metrics.

    `judged` is a condition that narrows dev.
    """
    training = data.rows.append_column("probabilities", to_column(out_of_fold))
    if run.text_columns:
        rows = db.snapshot.rows_of(training["id"])
        for name, hashes in db.snapshot.column_hashes(run.features, rows).items():
            training = training.append_column(name, hashes)
    pq.write_table(training, run.folder / TRAINING)
    if data.held_out:
        pq.write_table(pa.table({"id": data.held_out}), run.folder / HELD_OUT)

    memes = db.select(["id", "split"], expressions={"y": identifier(run.target)})
    probabilities = np.full((len(memes), len(run.classes)), np.nan)
    probabilities[positions(training["id"], memes["id"])] = out_of_fold
    held = np.isfinite(probabilities[:, 0])
    others = np.flatnonzero(~held)
    probabilities[others] = run.probabilities(recorded_inputs(db.snapshot, run, others))

    ids, dev = memes["id"], mask(pc.equal(memes["split"], "dev"))
    if data.held_out:
        dev = mask(pc.is_in(ids, pa.array(data.held_out)))
    for rows in (dev, mask(pc.equal(memes["split"], "test"))) if run.rules else ():
        chosen = ids.filter(rows).to_pylist()
        probabilities[rows] = run.with_rules(db.store, chosen, probabilities[rows])
    scored, decided = np.isfinite(probabilities[:, 0]), run.decide(probabilities)
    predictions = {
        "id": ids,
        "score": run.scores(probabilities),
        "labels" if run.lists else "label": run.labels(decided),
        "out_of_fold": held,
    }
    if run.lists:
        columns = list(np.ascontiguousarray(probabilities.T, np.float32))
        predictions["probabilities"] = pa.StructArray.from_arrays(columns, run.classes)
    pq.write_table(pa.table(predictions).filter(scored), run.folder / "predictions.parquet")

    dev &= (
        mask(memes["y"].is_valid()) if run.lists else run.class_indices(memes["y"].to_pylist()) >= 0
    )
    dev &= mask(pc.is_in(ids, db.select(["id"], where=judged)["id"]))
    if lacking := (dev & ~scored).sum():
        log.warning(f"{lacking:,} of {dev.sum():,} dev memes lack a feature, and are not scored")
    if not (dev := dev & scored).any():
        return None
    groups = find_groups(read_identities(db.store, ids.filter(dev).to_pylist()))
    metrics = measure_against(run, memes["y"].filter(dev).to_pylist(), probabilities[dev], groups)
    return "held-out" if data.held_out else "dev", int(dev.sum()), metrics
