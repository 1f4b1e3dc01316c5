"""A store whose labels follow from its vectors, for the tests of what comes after `fit`."""

import numpy as np
from kit import put

from hmfs.heads import fit

KINDS = ["none", "some", "very"]


def fill(store, train=120, dev=80, test=10, **columns):
    """`signal` foretells `label` and `kind`, and `noise` nothing. Returns columns and vectors."""
    count, random = train + dev + test, np.random.default_rng(0)
    kind = random.integers(3, size=count)
    signal = random.normal(size=(count, 4)) + 2 * np.eye(4)[kind]
    vectors = {"signal": signal, "noise": random.normal(size=(count, 3))}
    vectors = {name: x.astype(np.float32) for name, x in vectors.items()}
    known = np.arange(count) < train + dev
    memes = {
        "id": [f"meme{row:03}" for row in range(count)],
        "text": [f"caption{row:03}" for row in range(count)],
        "label": np.where(known, (kind == 2) * 1, None).tolist(),
        "kind": np.where(known, np.array(KINDS, object)[kind], None).tolist(),
        "split": ["train"] * train + ["dev"] * dev + ["test"] * test,
    } | columns
    put(store, memes, vectors)
    return memes, vectors


def fit_run(store, name="run", features="signal,noise", head="logistic", **options):
    return fit(store, head, name=name, features=features, **options)
