"""The baselines of everything.py: each job as a notebook does it, on .jsonl and .npy files.

    python benchmarks/notebook.py JOB FOLDER

What comes before a job's `yield` is its start-up: imports, and loading a model. The time of the
rest is written to `seconds` in the folder.
"""

import hashlib
import json
import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

VIT = "google/vit-base-patch16-224"


def _memes(file: str = "memes.jsonl") -> list[dict[str, Any]]:
    return [json.loads(line) for line in Path(file).read_bytes().splitlines()]


def _split(name: str) -> tuple[Any, Any]:
    import numpy as np

    memes = _memes()
    rows = [row for row, meme in enumerate(memes) if meme["split"] == name]
    return np.load("vectors.npy")[rows], np.array([memes[row]["label"] for row in rows])


def _vit() -> Any:
    import torch
    import transformers
    from PIL import Image

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    prepare = transformers.AutoImageProcessor.from_pretrained(VIT)
    model = transformers.AutoModel.from_pretrained(VIT)

    @torch.inference_mode()
    def encode(memes: list[dict[str, Any]]) -> Any:
        pictures = [Image.open(meme["image"]).convert("RGB") for meme in memes]
        return model(**prepare(pictures, return_tensors="pt")).last_hidden_state[:, 0].numpy()

    return encode


def help() -> Iterator[None]:
    yield
    import typer  # noqa: F401


def ingest() -> Iterator[None]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    yield
    memes = _memes()
    for meme in memes:
        meme["hash"] = meme["image"] and hashlib.sha256(Path(meme["image"]).read_bytes()).digest()
    pq.write_table(pa.Table.from_pylist(memes), "memes.parquet")


def embed() -> Iterator[None]:
    import numpy as np

    encode, memes = _vit(), _memes("pictures.jsonl")
    yield
    vectors = [encode(memes[start : start + 16]) for start in range(0, len(memes), 16)]
    np.save("new.npy", np.concatenate(vectors))


def sql() -> Iterator[None]:
    import duckdb

    yield
    duckdb.sql("SELECT split, label, count(*) FROM 'memes.jsonl' GROUP BY ALL").fetchall()


status = sql


def similar() -> Iterator[None]:
    import numpy as np

    yield
    memes, vectors = _memes(), np.load("vectors.npy")
    cosines = vectors @ vectors[0] / np.linalg.norm(vectors, axis=1)
    print([memes[row] for row in np.argsort(-cosines)[1:11]])


def logistic() -> Iterator[None]:
    import numpy as np
    from sklearn.linear_model import LogisticRegressionCV
    from sklearn.preprocessing import StandardScaler

    yield
    x, y = _split("train")
    scaler = StandardScaler().fit(x)
    model = LogisticRegressionCV(Cs=[1e-3, 1e-2, 1e-1], max_iter=1000).fit(scaler.transform(x), y)
    np.save("weights.npy", model.coef_[0] / scaler.scale_)


def xgboost() -> Iterator[None]:
    from xgboost import XGBClassifier

    yield
    XGBClassifier().fit(*_split("train")).save_model("trees.ubj")


def evaluate() -> Iterator[None]:
    import numpy as np
    from sklearn.metrics import roc_auc_score

    yield
    x, y = _split("dev")
    scores, random = x @ np.load("weights.npy"), np.random.default_rng(0)
    draws = random.integers(len(y), size=(1000, len(y)))
    print(np.quantile([roc_auc_score(y[rows], scores[rows]) for rows in draws], [0.025, 0.975]))


def predict_split() -> Iterator[None]:
    import numpy as np

    yield
    np.savetxt("scores.csv", _split("dev")[0] @ np.load("weights.npy"))


def predict_file() -> Iterator[None]:
    import numpy as np

    encode, memes = _vit(), _memes("pictures.jsonl")
    yield
    print(encode(memes[:1]) @ np.load("weights.npy"))


def audit() -> Iterator[None]:
    """Every pair of vectors, a block at a time. It finds reposts alone, and by their cosine."""
    import numpy as np

    yield
    vectors = np.load("vectors.npy")
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    for start in range(0, len(vectors), 2048):
        print((vectors[start : start + 2048] @ vectors[start:].T > 0.98).sum())


if __name__ == "__main__":
    os.chdir(sys.argv[2])
    next(job := globals()[sys.argv[1]]())
    began = time.perf_counter()
    next(job, None)
    Path("seconds").write_text(str(time.perf_counter() - began))
