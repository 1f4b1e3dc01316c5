"""The column that a run predicts, and the classes in it."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from ..featurestore import HmfsError, Snapshot, unknown
from ..featurestore.reading.scheme import BINARY, key, opposed

MAX_CLASSES = 200


def find_target(snapshot: Snapshot, name: str) -> str:
    """The column's name as it is stored."""
    found = {column.lower(): column for column in snapshot.columns}.get(name.lower())
    if found is None:
        raise unknown("column", name, [c for c in snapshot.columns if c not in ("id", "image")])
    kind = snapshot.schema.field(snapshot.stored_name(found)).type
    if pa.types.is_nested(kind):
        raise HmfsError(
            f"{found!r} holds several values a meme, and heads predict one class. Choose another "
            "--target, or make it binary: hmfs ingest PATH --positive VALUE"
        )
    return found


def find_classes(target: str, values: Sequence[Any], positive: Any) -> list[Any]:
    """The classes in train. Of two, the positive one is second."""
    classes = sorted(set(values))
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
    keys = [key(str(value)) for value in classes]
    if twice := [value for value, k in zip(classes, keys, strict=True) if keys.count(k) > 1]:
        raise HmfsError(
            f"{target!r} spells a class in several ways: {', '.join(map(repr, twice))}. Correct "
            f"the file, or read the column as labels: hmfs ingest PATH --map label={target}"
        )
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


def class_names(snapshot: Snapshot, target: str, classes: Sequence[Any]) -> list[str]:
    names = snapshot.meta.get("classes")
    if target == "label" and names and set(classes) == {0, 1}:
        return [names[value] for value in classes]
    return [str(value) for value in classes]
