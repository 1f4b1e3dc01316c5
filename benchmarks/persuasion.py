"""Hierarchical F1 on repeated folds of train, against a constant guess and scikit-learn.

    python benchmarks/persuasion.py DATA STORE [--heads auto,hierarchical] [--repeats 3]

STORE is made if it is missing. Each fit, with all its choices, sees four folds and is scored on
the fifth, so unlike a run's own figures on its folds these are not hopeful.
"""

import argparse
from functools import partial

import numpy as np
from measure import HMFS, cpu_name, run
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from hmfs.encoders import embed
from hmfs.featurestore import ingest
from hmfs.featurestore.views import literal
from hmfs.heads import Run, fit
from hmfs.heads.link import lifted
from hmfs.heads.measuring.folds import make_folds
from hmfs.heads.measuring.metrics import measure
from hmfs.queries import Database, read_matrix


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("store")
    parser.add_argument("--heads", default="auto")
    parser.add_argument("--repeats", type=int, default=3)
    given = parser.parse_args()
    ingest(given.store, given.data, hierarchy="persuasion")
    embed(given.store)
    seconds, peak = run([HMFS, "fit", "--name", "benchmark", "--store", given.store])
    whole = Run.open(given.store, "benchmark")
    dev = whole.summary["metrics"]["hierarchical_f1"]
    print(f"{cpu_name()}\nhmfs fit: {seconds:.1f} s, {peak:,.0f} MB; on dev: {dev}")

    memes = read_matrix(Database(given.store), whole.features, ["id", "label"], split="train")
    x, ids = np.asarray(memes.x), np.array(memes.rows["id"].to_pylist(), object)
    y = whole.class_indices(memes.rows["label"].to_pylist())
    groups = whole.training()["group"].to_numpy()

    def by_hmfs(head: str, held: np.ndarray) -> np.ndarray:
        where = f"id NOT IN ({', '.join(map(literal, ids[held]))})"
        part = Run.open(given.store, fit(given.store, head, name="benchmark", where=where).run)
        return whole.class_indices(part.labels(part.decide(part.probabilities(x[held]))).tolist())

    def by_peer(C: float, threshold: float, held: np.ndarray) -> np.ndarray:
        model = make_pipeline(
            StandardScaler(), OneVsRestClassifier(LogisticRegression(alpha=1 / C))
        )
        scores = model.fit(x[~held], y[~held]).predict_proba(x[held])
        return lifted(scores >= threshold, whole.edges)

    arms = {f"`{head}`": partial(by_hmfs, head) for head in given.heads.split(",")}
    arms["scikit-learn, C=1 and threshold 0.5"] = partial(by_peer, 1, 0.5)
    arms["scikit-learn, C=0.002 and threshold 0.35"] = partial(by_peer, 0.002, 0.35)
    print("\n| Model | Mean | Each repeat | Constant guess |\n|---|---|---|---|")
    for name, decide in arms.items():
        scores = []
        for repeat in range(given.repeats):
            folds, decided = make_folds(y, groups, 5, seed=100 + repeat), np.zeros_like(y)
            for fold in range(5):
                decided[folds == fold] = decide(folds == fold)
            scores.append(measure(y, decided * 1.0, decided, edges=whole.edges)["hierarchical_f1"])
        values = np.array([score.value for score in scores])
        row = name, f"{values.mean():.3f}", values.round(3), f"{scores[0].constant:.3f}"
        print("|", " | ".join(map(str, row)), "|", flush=True)


if __name__ == "__main__":
    main()
