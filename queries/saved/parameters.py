"""What a saved query declares with a line such as `-- $k integer = 10: how many`."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import pyarrow as pa

from ...featurestore import HmfsError, Snapshot, Store, label_choices, unknown

_KINDS = "text|integer|number|label|run"
_LINE = re.compile(rf"\$(\w+)(?:\s+({_KINDS}))?\s*(?:=\s*(.*?))?\s*(?::(?:\s+(.*))?)?")


@dataclass(frozen=True)
class Parameter:
    name: str
    kind: str
    default: str | None
    """As the file spells it. None if a value must be given."""
    about: str

    @classmethod
    def parse(cls, line: str, path: Path) -> Self:
        if not (match := _LINE.fullmatch(line)):
            raise HmfsError(
                f"'{path}' declares a parameter as {line!r}. "
                f"Write: -- $NAME [{_KINDS}] [= DEFAULT][: what it is]"
            )
        name, kind, default, about = match.groups()
        return cls(name.lower(), kind or "text", default, about or "")

    def bind(
        self, given: Mapping[str, Any], text: str, store: Store, snapshot: Snapshot
    ) -> dict[str, Any]:
        """Its value. A run also gives `$NAME_target`, its target column, if `text` asks for it."""
        if self.name not in given and self.default is None:
            about = f" ({self.about})" if self.about else ""
            raise HmfsError(f"the query needs ${self.name}{about}. Give --set {self.name}=VALUE")
        default = None if str(self.default).upper() == "NULL" else str(self.default).strip("'")
        if (value := given.get(self.name, default)) is None:
            return {self.name: None}
        if self.kind == "run" and f"${self.name}_target" in text.lower():
            return {self.name: value, f"{self.name}_target": _target(value, store, snapshot)}
        return {self.name: self._typed(str(value), store, snapshot)}

    def _typed(self, value: str, store: Store, snapshot: Snapshot) -> Any:
        if self.kind == "label":
            return _label(value, self.name, snapshot)
        if self.kind == "run":
            store.runs.describe(value)
        try:
            return {"integer": int, "number": float}.get(self.kind, str)(value)
        except ValueError:
            kind = "a whole number" if self.kind == "integer" else "a number"
            raise HmfsError(f"{self.name} is {value!r}. Give {kind}.") from None


def _label(typed: str, parameter: str, snapshot: Snapshot) -> Any:
    choices = label_choices(snapshot)
    if choices.kind == "lists":
        raise HmfsError("this query needs one label a meme, and the store has lists of labels.")
    for value, name in zip(choices.values, choices.names, strict=True):
        if typed.strip().lower() in (str(value).lower(), name.lower()):
            return value
    step = f"Give --set {parameter}= and one of: {', '.join(choices.names)}."
    raise unknown("label", typed, choices.names, step)


def _target(run: str, store: Store, snapshot: Snapshot) -> str:
    target = store.runs.describe(run).get("target", "label")
    if target not in snapshot.columns:
        raise HmfsError(f"run {run!r} learnt the column {target!r}, which the store lacks.")
    if pa.types.is_list(snapshot.schema.field(snapshot.stored_name(target)).type):
        raise HmfsError(
            f"this query needs one label a meme, and run {run!r} gives lists. "
            f"To see its errors, run: hmfs evaluate {run} --report FILE"
        )
    return target
