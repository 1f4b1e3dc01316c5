"""A fitted head on disk, without pickle.

A built-in head is its settings and its arrays. What it remembers of single memes goes to Parquet,
where `delete` can reach it. Any other estimator is saved by skops, which builds only trusted types.
"""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from safetensors import safe_open
from safetensors.numpy import save

from ...featurestore import HmfsError
from ..estimators.base import Head
from . import trust


def save_head(model: Any, stem: Path) -> None:
    if not isinstance(model, Head):
        _save_estimator(model, stem.with_suffix(".skops"))
        return
    state = {name: value for name, value in vars(model).items() if name.endswith("_")}
    if memory := state.pop("memory_", None):
        columns = {name: to_column(values) for name, values in memory.items()}
        pq.write_table(pa.table(columns), stem.with_suffix(".parquet"))
    tables = [name for name, value in state.items() if isinstance(value, dict)]
    for name in tables:
        state |= {f"{name}/{key}": array for key, array in state.pop(name).items()}
    arrays = {name: np.array(value, order="C") for name, value in state.items()}
    about = {"about": json.dumps({"settings": model.get_params(), "tables": tables})}
    stem.with_suffix(".safetensors").write_bytes(save(arrays, about))


def load_head(head: type, stem: Path) -> Any:
    if not issubclass(head, Head):
        return _load_estimator(head, stem.with_suffix(".skops"))
    with safe_open(stem.with_suffix(".safetensors"), "numpy") as file:
        about = json.loads(file.metadata()["about"])
        state: dict[str, Any] = {name: {} for name in about["tables"]}
        for key in file.keys():  # noqa: SIM118
            table, _, name = key.rpartition("/")
            (state[table] if table else state)[name] = file.get_tensor(key)
    if stem.with_suffix(".parquet").exists():
        memory = pq.ParquetFile(stem.with_suffix(".parquet")).read()
        state["memory_"] = {name: from_column(memory[name]) for name in memory.column_names}
    model = head(**about["settings"])
    vars(model).update(state)
    return model


def to_column(values: np.ndarray) -> pa.Array:
    if values.ndim == 1:
        return pa.array(values)
    return pa.FixedSizeListArray.from_arrays(values.ravel(), values.shape[1])


def from_column(column: pa.ChunkedArray) -> np.ndarray:
    if not pa.types.is_fixed_size_list(column.type):
        return column.to_numpy()
    return column.combine_chunks().flatten().to_numpy().reshape(-1, column.type.list_size)


def _save_estimator(model: Any, path: Path) -> None:
    import skops.io

    try:
        skops.io.dump(model, path)
        types = skops.io.get_untrusted_types(file=path)
        skops.io.load(path, trusted=types)
    except Exception as error:  # It walks the outsider's objects, which may raise anything.
        raise HmfsError(
            f"{type(model).__name__} cannot be saved without pickle: {error}. "
            "Keep its state in arrays, plain values and scikit-learn estimators."
        ) from None
    trust.grant(types)


def _load_estimator(head: type, path: Path) -> Any:
    import skops.io

    types = skops.io.get_untrusted_types(file=path)
    trust.require(name for name in types if name != f"{head.__module__}.{head.__name__}")
    return skops.io.load(path, trusted=types)
