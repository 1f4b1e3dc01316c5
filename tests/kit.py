"""Small stores and data sets for tests."""

import numpy as np
import pyarrow as pa

from hmfs.cli.drawing import draw_memes
from hmfs.featurestore.intake import intake
from hmfs.featurestore.memes import Upsert

__all__ = ["draw_memes", "holders_of", "put"]


def put(store, columns, vectors=None, meta=None):
    """Adds or edits memes directly. Each matrix in `vectors` has a row for each id."""
    memes = pa.table(columns)
    own = {name: (memes["id"].to_pylist(), np.asarray(x)) for name, x in (vectors or {}).items()}
    with intake(store) as job:
        return job.put(lambda snapshot: Upsert(memes, own, meta or {}))


def holders_of(store, data):
    """The files of the store that contain these bytes."""
    return [path for path in store.path.rglob("*") if path.is_file() and data in path.read_bytes()]
