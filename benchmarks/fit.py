"""Times `hmfs fit` against plain scikit-learn, XGBoost and Optuna scripts on the same vectors.

    python benchmarks/fit.py DATA STORE [logistic xgboost search auto]

DATA is the Hateful Memes captions: 8,500 training rows, embedded here as 2 x 768 values. STORE is
made if it is missing. Every time is a whole process, start-up included.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
from measure import HMFS, cpu_name, run

from hmfs.featurestore import Store
from hmfs.heads import Run
from hmfs.heads.measuring.metrics import auroc
from hmfs.queries import Database, read_matrix

FEATURES = ["distilbert", "roberta"]
SEARCH_SECONDS = 100

LOAD = """
import json, sys, time
import numpy as np
from sklearn.metrics import roc_auc_score
x, y, fold, dev_x, dev_y = np.load(sys.argv[1]).values()
def report(**figures): json.dump(figures, open(sys.argv[2], "w"))
def score(model, x, y): return roc_auc_score(y, model.predict_proba(x)[:, 1])
"""
LOGISTIC = """
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
model = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
report(auroc=score(model.fit(x, y), dev_x, dev_y))
"""
TREES = """
from xgboost import XGBClassifier
model = XGBClassifier(n_estimators=300).fit(x[fold > 0], y[fold > 0])
report(auroc=score(model, dev_x, dev_y), fold=score(model, x[fold == 0], y[fold == 0]))
"""
# The published study's space. One held-out fold, not five, is the quickest that it could be.
SEARCH = f"""
import optuna
from xgboost import XGBClassifier
def objective(trial):
    model = XGBClassifier(
        n_estimators=trial.suggest_int("trees", 100, 500),
        max_depth=trial.suggest_int("depth", 3, 8),
        learning_rate=trial.suggest_float("rate", 1e-3, 0.3, log=True),
        subsample=trial.suggest_float("rows", 0.6, 1),
        colsample_bytree=trial.suggest_float("columns", 0.6, 1),
    )
    return score(model.fit(x[fold > 0], y[fold > 0]), x[fold == 0], y[fold == 0])
study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=0))
study.optimize(objective, timeout={SEARCH_SECONDS})
took = study.best_trial.datetime_complete - study.trials[0].datetime_start
report(fold=study.best_value, reached=took.total_seconds(), trials=len(study.trials))
"""


class Bench:
    def __init__(self, store: Store, folder: Path) -> None:
        self.store, self.folder = store, folder
        self.ours("logistic")
        db = Database(store)
        features = list(map(db.feature, FEATURES))
        train, dev = (read_matrix(db, features, ["label"], split=s) for s in ("train", "dev"))
        self.fold = Run.open(store, "benchmark").training()["fold"].to_numpy()
        arrays = train.x, train.rows["label"], self.fold, dev.x, dev.rows["label"]
        np.savez(folder / "data.npz", *arrays)

    def ours(self, head: str, *options: object) -> dict[str, float]:
        command = [HMFS, "fit", "--store", self.store.path, "--head", head, "--name", "benchmark"]
        seconds, memory = run([*command, "--features", ",".join(FEATURES), *options])
        fitted = Run.open(self.store, "benchmark")
        first = fitted.training()["fold"].to_numpy() == 0
        return {
            "seconds": seconds,
            "MB": memory,
            "auroc": fitted.summary["metrics"]["auroc"]["value"],
            "fold": auroc(*(part[first] for part in fitted.out_of_fold())),
        }

    def peer(self, script: str) -> dict[str, float]:
        data, result = self.folder / "data.npz", self.folder / "result.json"
        seconds, memory = run([sys.executable, "-c", LOAD + script, data, result])
        return {"seconds": seconds, "MB": memory, **json.loads(result.read_text())}

    def logistic(self) -> None:
        pairs = [(self.ours("logistic"), self.peer(LOGISTIC)) for _ in range(3)]
        ours, peer = (
            sorted(each, key=lambda r: r["seconds"])[1] for each in zip(*pairs, strict=True)
        )
        show("fit --head logistic", ours)
        show("scikit-learn", peer)
        print(f"{ours['seconds'] / peer['seconds']:.2f} x the script's time")

    def xgboost(self) -> None:
        show("fit --head xgboost", ours := self.ours("xgboost"))
        show("300 default trees, on four folds", peer := self.peer(TREES))
        print(f"{peer['seconds'] / ours['seconds']:.1f} x quicker")

    def search(self) -> None:
        show("plain Optuna", peer := self.peer(SEARCH))
        for trials in (1, 3, 10, 30):
            shutil.rmtree(self.store.scratch, ignore_errors=True)
            show(f"--trials {trials}", ours := self.ours("xgboost", "--trials", trials))
            if ours["fold"] >= peer["fold"]:
                print(f"reached its score {peer['reached'] / ours['seconds']:.1f} x sooner")
                return
        print("did not reach its score")

    def auto(self) -> None:
        show("fit", self.ours("auto"))


def show(title: str, figures: dict[str, float]) -> None:
    print(f"{title}: " + ", ".join(f"{name} {value:.4g}" for name, value in figures.items()))


def main(data: str, path: str, *parts: str) -> None:
    store = Store(path)
    # In processes of their own, since a child's peak memory starts from its parent's.
    run([HMFS, "ingest", data, "--store", path])
    run([HMFS, "embed", "--store", path, *(f"--encoder={name}" for name in FEATURES)])
    print(f"{cpu_name()}\n`auroc` is on dev, and `fold` is AUROC on the first fold of train.")
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(store, Path(folder))
        for part in parts or ("logistic", "xgboost", "search", "auto"):
            getattr(bench, part)()


if __name__ == "__main__":
    main(*sys.argv[1:])
