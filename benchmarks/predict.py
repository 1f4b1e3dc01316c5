"""`evaluate` and `predict` at two sizes, against a script that only reads and scores the vectors.

python benchmarks/predict.py SCRATCH_FOLDER
"""

import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
from measure import HMFS, cpu_name, run

from hmfs.featurestore import Store
from hmfs.featurestore.intake import intake
from hmfs.featurestore.memes import Upsert
from hmfs.heads import fit

TRAIN, WIDTH = 8500, 768
BASELINE = """
import sys, lance, numpy as np
from sklearn.metrics import roc_auc_score
table = lance.dataset(sys.argv[1] + "/memes.lance").to_table(["label", *sys.argv[2:]])
x = np.hstack([column.combine_chunks().flatten().to_numpy().reshape(len(table), -1)
               for column in table.columns[1:]])
roc_auc_score(table["label"], x @ np.ones(x.shape[1], np.float32))
"""


def make_store(store: Store, dev: int) -> None:
    rows, random = TRAIN + dev, np.random.default_rng(0)
    ids, labels = [f"{row:07}" for row in range(rows)], random.integers(2, size=rows)
    text = [f"the caption of meme {id}" for id in ids]
    split = ["train"] * TRAIN + ["dev"] * dev
    memes = pa.table({"id": ids, "text": text, "label": labels, "split": split})
    vectors = {name: (ids, random.standard_normal((rows, WIDTH), np.float32)) for name in "ab"}
    vectors["a"][1][:, :8] += labels[:, None]
    with intake(store) as job:
        job.put(lambda _: Upsert(memes, vectors))
    fit(store, "logistic", features="a,b", name="both")
    fit(store, "logistic", features="a", name="one")


def main(folder: Path) -> None:
    print(cpu_name())
    for dev in (10_000, 100_000):
        store = Store(folder / f"predict-{dev}")
        if not store.exists():
            # Apart, since a child's peak memory starts from its parent's.
            run([sys.executable, __file__, store.path, dev])
        columns = [feature.column for feature in store.snapshot().features.values()]
        baseline, memory = run([sys.executable, "-c", BASELINE, store.path, *columns])
        print(f"{dev:,} memes. Baseline: {baseline:.1f} s, {memory:,.0f} MB")
        for command in (
            ["evaluate", "both"],
            ["evaluate", "both", "one", "--by", "id[-1]", "--report", folder / "report.html"],
            ["predict", "both", "--split", "dev"],
            ["predict", "both", "--split", "dev", "--json"],
            ["predict", "both", "--split", "dev", "--output", folder / "scores.csv"],
            ["predict", "both", "--where", "id = '0009000'", "--explain"],
        ):
            seconds, memory = run([HMFS, *command, "--store", store.path])
            words = " ".join(getattr(word, "name", word) for word in command)
            print(f"  {seconds:5.1f} s ({seconds / baseline:.1f} x) {memory:6,.0f} MB  {words}")


if __name__ == "__main__":
    if len(sys.argv) == 3:
        make_store(Store(sys.argv[1]), int(sys.argv[2]))
    else:
        main(Path(sys.argv[1]))
