"""What each spelling of a label means in a store."""

import re
import unicodedata
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from .hierarchy import Hierarchy
from .snapshot import Snapshot

BINARY = {
    **dict.fromkeys(("0", "false", "no", "n"), 0),
    **dict.fromkeys(("1", "true", "yes", "y"), 1),
}
TYPES = {"binary": pa.int64(), "classes": pa.string(), "lists": pa.list_(pa.string())}

_NEGATION = re.compile(r"(not|non|no) ?")
# `safe` against `not safe` does not say which of them is to be found.
_GOOD = {"safe", "ok", "okay", "clean", "benign", "normal", "acceptable", "appropriate", "allowed"}


def key(name: str) -> str:
    """`Not Hateful`, `not_hateful` and `non-hateful` are one class. `-1` is not `1`."""
    plain = unicodedata.normalize("NFKC", name).strip().casefold().replace("_", " ")
    words = re.sub(r"(?<=\w)[\s-]+(?=\w)", " ", plain)
    return re.sub("^non ", "not ", words)


def opposed(keys: Collection[str]) -> dict[str, int] | None:
    """0 and 1 for two names of which one denies the other."""
    if len(keys) == 2:
        short, long = sorted(keys, key=len)
        if _NEGATION.fullmatch(long.removesuffix(short)) and long.endswith(short):
            return None if short in _GOOD else {long: 0, short: 1}
    return {"negative": 0, "positive": 1} if set(keys) == {"negative", "positive"} else None


def is_plainly_binary(keys: Collection[str]) -> bool:
    return all(name in BINARY for name in keys) or opposed(keys) is not None


@dataclass
class Scheme:
    kind: str | None = None  # A key of TYPES, once there are labels.
    values: dict[str, int | str] = field(default_factory=dict)  # By `key`.
    ignored: set[str] = field(default_factory=set)
    classes: list[str] | None = None  # The names of 0 and 1.
    hierarchy: Hierarchy = field(default_factory=Hierarchy)  # It bears on lists alone.

    @classmethod
    def of(cls, snapshot: Snapshot) -> "Scheme":
        scheme, hierarchy = cls._of_labels(snapshot), Hierarchy.of(snapshot)
        scheme.hierarchy = hierarchy
        if hierarchy and snapshot.schema.field("label").type == TYPES["lists"]:
            used = {hierarchy.find(str(name)) for name in scheme.values.values()}
            scheme.values |= {key(node): node for node in hierarchy.parents if node not in used}
            scheme.kind = "lists"
        return scheme

    @classmethod
    def _of_labels(cls, snapshot: Snapshot) -> "Scheme":
        saved = snapshot.meta.get("labels") or {}
        ignored = set(saved.get("ignored", ()))
        labels = snapshot.memes(["label"])["label"].drop_null()
        if not len(labels) and not saved.get("values"):
            return cls(ignored=ignored)
        if pa.types.is_integer(labels.type):
            return cls("binary", saved.get("values", {}), ignored, snapshot.meta.get("classes"))
        listed = pa.types.is_list(labels.type)
        names = (labels.combine_chunks().flatten() if listed else labels).unique().to_pylist()
        return cls("lists" if listed else "classes", {key(name): name for name in names}, ignored)

    def meta(self) -> dict[str, Any]:
        """Text labels spell their own classes, so only a binary mapping needs keeping."""
        values = self.values if self.kind == "binary" else {}
        return {
            "labels": {"values": values, "ignored": sorted(self.ignored)},
            "classes": self.classes,
        }
