"""How `fit`, `evaluate` and `predict` grow, on synthetic memes with 768 values each.

    python benchmarks/large.py FOLDER [--memes 100000 1000000] [--heads logistic xgboost mlp auto]

Each step is a process of its own. The stores are kept in FOLDER. The baseline reads the vectors
into memory, fits scikit-learn's logistic regression once, with no folds, and scores dev.
"""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path

from measure import HMFS, cpu_name, run
from synthetic import build

from hmfs.featurestore import Store
from hmfs.heads import Run

BASELINE = """
import sys, lance, numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
memes, column, result = sys.argv[1:]
def read(split):
    table = lance.dataset(memes).to_table(["label", column], filter=f"split = '{split}'")
    x = table[column].combine_chunks().flatten().to_numpy().reshape(len(table), -1)
    return x, table["label"].to_numpy()
model = make_pipeline(StandardScaler(), LogisticRegression()).fit(*read("train"))
x, y = read("dev")
open(result, "w").write(str(roc_auc_score(y, model.decision_function(x))))
"""


def measured(
    store: Store, heads: list[str], folder: Path
) -> Iterator[tuple[str, str, float, float]]:
    """Each step's name, dev AUROC, seconds and peak memory."""
    column, result = store.snapshot().feature("vectors").column, folder / "baseline.txt"
    figures = run([sys.executable, "-c", BASELINE, store.table, column, result])
    yield "baseline", f"{float(result.read_text()):.4f}", *figures
    for head in heads:
        figures = run([HMFS, "fit", "--head", head, "--name", head, "--store", store.path])
        auroc = Run.open(store, head).summary["metrics"]["auroc"]["value"]
        yield f"fit --head {head}", f"{auroc:.4f}", *figures
    for command, *options in (
        ["evaluate"],
        ["evaluate", "--split", "train"],
        ["predict", "--split", "test"],
        ["predict", "--where", "true"],
        ["predict", "--where", "true", "--json"],
        ["predict", "--where", "true", "-o", folder / "scores.csv"],
    ):
        name = " ".join(getattr(word, "name", word) for word in [command, heads[0], *options])
        yield name, "", *run([HMFS, command, heads[0], *options, "--store", store.path])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--memes", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--heads", nargs="+", default=["logistic", "xgboost", "mlp", "auto"])
    options = parser.parse_args()

    print(cpu_name())
    first: dict[str, float] = {}
    for count in options.memes:
        if not (store := Store(options.folder / f"large-{count}")).exists():
            build(store, count)
        print(f"{count:,} memes: seconds, growth, against the baseline, memory, dev AUROC")
        baseline = 0
        for step, auroc, seconds, peak in measured(store, options.heads, options.folder):
            baseline, growth = baseline or seconds, seconds / first.setdefault(step, seconds)
            figures = (
                f"{seconds:7.1f} s {growth:5.1f} x {seconds / baseline:5.1f} x {peak:7,.0f} MB"
            )
            print(f"  {step:46}{figures}  {auroc}", flush=True)


if __name__ == "__main__":
    main()
