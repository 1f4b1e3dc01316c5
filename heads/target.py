"""The column that a run predicts, and the classes in it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from ..featurestore import HmfsError, Snapshot, unknown
from ..featurestore.hierarchy import Hierarchy
from ..featurestore.scheme import BINARY, key, opposed

MAX_CLASSES = 200


def find_target(snapshot: Snapshot, name: str) -> str:
    """The column's name as it is stored."""
    found = {column.lower(): column for column in snapshot.columns}.get(name.lower())
    if found is None:
        raise unknown("column", name, [c for c in snapshot.columns if c not in ("id", "image")])
    kind = snapshot.schema.field(snapshot.stored_name(found)).type
    item = kind.value_type if pa.types.is_list(kind) else None
    if pa.types.is_nested(kind) and not (
        item and (item == pa.string() or pa.types.is_integer(item))
    ):
        raise HmfsError(
            f"{found!r} holds neither a class nor a list of labels. Choose another --target."
        )
    return found


def find_hierarchy(snapshot: Snapshot, target: str) -> Hierarchy | None:
    """None for one class a meme. Lists have one always, though it may be empty."""
    if not pa.types.is_list(snapshot.schema.field(snapshot.stored_name(target)).type):
        return None
    return Hierarchy.of(snapshot) if target == "label" else Hierarchy()


def labels_in(value: Sequence[Any] | None, hierarchy: Hierarchy) -> set[str]:
    """Those in a cell, with their ancestors."""
    return hierarchy.extended(str(item) for item in value or () if item is not None)


def to_y(values: Sequence[Any], classes: Sequence[Any], hierarchy: Hierarchy | None) -> np.ndarray:
    """The `y` of `link.py`. NULL, or a class that is not given, is -1; in a list it is left out."""
    index = {value: place for place, value in enumerate(classes)}
    if hierarchy is None:
        return np.array([index.get(value, -1) for value in values], np.int64)
    distinct: dict[tuple[Any, ...], int] = {}
    rows = [distinct.setdefault(tuple(value or ()), len(distinct)) for value in values]
    y = np.zeros((len(distinct), len(classes)), bool)
    for row, value in zip(y, distinct, strict=True):
        row[[index[label] for label in labels_in(value, hierarchy) if label in index]] = True
    return y[rows]


def all_classes(values: Sequence[Any], hierarchy: Hierarchy | None) -> list[Any]:
    if hierarchy is None:
        return sorted(set(values))
    return hierarchy.ordered(labels_in(list({item for each in values for item in each}), hierarchy))


def find_classes(
    target: str, values: Sequence[Any], positive: Any, hierarchy: Hierarchy | None = None
) -> list[Any]:
    """The classes in train. Of two, the positive one is second."""
    classes = all_classes(values, hierarchy)
    if hierarchy is not None:
        _check_labels(target, values, classes)
        return classes
    if len(classes) == 1:
        raise HmfsError(
            f"all {len(values):,} training memes have {target} = {classes[0]!r}. "
            "Label some of another class, or loosen --where."
        )
    plain = all(isinstance(value, str | int | float) for value in classes)
    if not plain or len(classes) > min(MAX_CLASSES, max(2, len(values) // 2)):
        raise HmfsError(
            f"{target!r} has {len(classes):,} different values in {len(values):,} training memes, "
            f"so they are not classes. Choose a --target with few values, {MAX_CLASSES} at most."
        )
    keys = _distinct_keys(target, classes)
    if len(classes) > 2:
        if positive is not None:
            raise HmfsError(f"{target!r} has {len(classes)} classes, not two. Leave out positive.")
        return classes
    if positive is not None:
        if key(str(positive)) not in keys:
            raise unknown("class", str(positive), map(str, classes))
        return classes if key(str(positive)) == keys[1] else classes[::-1]
    if not isinstance(classes[0], str):
        return classes
    bits = opposed(keys) or BINARY
    if {bits.get(name) for name in keys} != {0, 1}:
        raise HmfsError(
            f"it is not clear whether {classes[0]!r} or {classes[1]!r} is the positive class of "
            f"{target!r}. Name it: --set positive=VALUE"
        )
    return classes if bits[keys[1]] else classes[::-1]


def _check_labels(target: str, values: Sequence[Any], labels: Sequence[str]) -> None:
    if len({frozenset(value) for value in values}) == 1:
        raise HmfsError(
            f"all {len(values):,} training memes have {target} = {values[0]!r}. "
            "Label some in another way, or loosen --where."
        )
    if len(labels) < 2:
        raise HmfsError(
            f"the lists of {target!r} hold a single label between them. "
            "Make the task binary: hmfs ingest PATH --positive VALUE"
        )
    if len(labels) > MAX_CLASSES:
        raise HmfsError(
            f"{target!r} has {len(labels):,} different labels in train; the limit is "
            f"{MAX_CLASSES}. Leave out the rarest: hmfs ingest PATH --ignore VALUE"
        )
    _distinct_keys(target, labels)


def _distinct_keys(target: str, classes: Sequence[Any]) -> list[str]:
    keys = [key(str(value)) for value in classes]
    if twice := [value for value, k in zip(classes, keys, strict=True) if keys.count(k) > 1]:
        raise HmfsError(
            f"{target!r} spells a class in several ways: {', '.join(map(repr, twice))}. Correct "
            f"the file, or read the column as labels: hmfs ingest PATH --map label={target}"
        )
    return keys


def class_names(snapshot: Snapshot, target: str, classes: Sequence[Any]) -> list[str]:
    names = snapshot.meta.get("classes")
    if target == "label" and names and set(classes) == {0, 1}:
        return [names[value] for value in classes]
    return [str(value) for value in classes]
