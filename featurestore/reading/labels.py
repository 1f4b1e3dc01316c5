"""From labels as files spell them to the store's: 0 and 1, a class, or a list of classes."""

import re
import shlex
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

from ..errors import HmfsError, unknown
from ..scheme import BINARY, Scheme, is_plainly_binary, key, opposed
from .options import Options
from .records import Label
from .votes import form_of, items_of, majority, separate

_DOUBTS = {
    *("unsure", "not sure", "uncertain", "unclear", "unknown", "maybe", "undecided", "ambiguous"),
    *("?", "??", "-", "-1", "skip", "skipped", "tbd", "todo", "unlabeled", "unlabelled"),
}
_FRACTION = re.compile(r"-?\d*[.,]\d+(e-\d+)?")


@dataclass(frozen=True)
class LabelUse:
    """A value in the files, what it became (None is unlabelled), and how often it stood there."""

    value: str
    label: int | str | None
    count: int


class Labeller:
    """Decides what one ingest's labels mean, or raises an error that asks."""

    def __init__(
        self,
        counts: Mapping[Label, int],
        places: Mapping[Label, str],
        form: str,
        stored: Scheme,
        options: Options,
    ) -> None:
        """`counts` and `places` say how often and where first each distinct cell occurs."""
        self.hierarchy = stored.hierarchy if options.hierarchy is None else options.hierarchy
        form = "labels" if options.hierarchy else form
        names = {*stored.values, *map(key, self.hierarchy.parents)}
        self._cells = separate(counts.keys(), form, names)
        parsed: Counter[Label] = Counter()
        self._spelling: dict[str, str] = {}
        self._place: dict[str, str] = {}
        self._count: Counter[str] = Counter()
        for cell, count in counts.items():
            parsed[self._cells[cell]] += count
            for name in items_of(self._cells[cell]):
                self._spelling.setdefault(key(name), name)
                self._place.setdefault(key(name), places[cell])
                self._count[key(name)] += count
        where = next(iter(places.values()), "").rpartition(",")[0]
        self._as_classes = form == "class"
        self.form = form if form in ("votes", "labels") else form_of(parsed, stored, where)

        self._stored, self._options = stored, options
        self._positive = set(map(key, options.positive))
        self._ignored = (stored.ignored - self._positive) | set(map(key, options.ignore))
        self._keys = [name for name in self._count if name not in self._ignored]
        self._typos: set[str] = set()
        self.scheme = self._decide()
        self.scheme.ignored = self._ignored

    @property
    def changes_meaning(self) -> bool:
        """Whether labels that are already stored would mean something else beside these."""
        old, new = self._stored, self.scheme
        return bool(old.kind) and (
            old.kind != new.kind or any(new.values.get(k) != v for k, v in old.values.items())
        )

    def objections(self) -> dict[Label | None, str]:
        """The cells that spoil their rows, each with the reason."""
        return {
            cell: f"the label {name!r} is neither of the two classes"
            for cell, parsed in (self._cells.items() if self._typos else ())
            for name in items_of(parsed)
            if key(name) in self._typos
        }

    def label(self, cell: Label) -> Any:
        names = list(map(key, items_of(self._cells[cell])))
        values = [
            self.scheme.values[name]
            for name in names
            if name in self.scheme.values and name not in self._ignored
        ]
        if self.form != "labels":
            return majority(values)
        if names and not values:
            return None
        if self.scheme.kind == "lists":
            return list(dict.fromkeys(values))
        return int(1 in values) if self.scheme.kind == "binary" else None

    def uses(self) -> list[LabelUse]:
        return [
            LabelUse(
                self._spelling[k], None if k in self._ignored else self.scheme.values[k], count
            )
            for k, count in self._count.most_common()
            if k not in self._typos
        ]

    def _decide(self) -> Scheme:
        stored, keys = self._stored, self._keys
        if self._options.hierarchy:
            return self._named("lists")
        if self._positive:
            return self._by_positive()
        if self._as_classes:
            return self._named("classes")
        if not keys and (stored.kind or self.form != "labels"):
            return Scheme(stored.kind, stored.values, classes=stored.classes)
        self._require_no_scores()
        familiar = any(name in stored.values for name in keys)
        if self.form == "labels" and not (stored.kind == "binary" and familiar):
            return self._named("lists")
        anew = not familiar and (self._options.label_column or self._options.overwrite)
        if stored.kind == "binary" and not anew:
            return self._by_memory()
        if stored.kind == "classes" and not anew and (familiar or not set(keys) <= BINARY.keys()):
            if doubts := [name for name in keys if name in _DOUBTS and name not in stored.values]:
                raise self._question(doubts)
            return self._named("classes")
        return self._afresh()

    def _afresh(self) -> Scheme:
        keys = self._keys
        recurring = [name for name in keys if self._count[name] > 1]
        # Among many rows of two plain classes, a value that stands once is not a third.
        if len(recurring) > 1 and is_plainly_binary(recurring) and self._count.total() > 20:
            keys = recurring if opposed(recurring) else [name for name in keys if name in BINARY]
        if pair := opposed(keys):
            return self._binary(pair)
        plain = {name: BINARY[name] for name in keys if name in BINARY}
        numbered = "2" in keys and all(name.isdecimal() for name in keys)
        if len(plain) == len(keys) or (len(plain) > 1 and not numbered):
            return self._binary(plain)
        if len(keys) < 3 or _DOUBTS.intersection(keys):
            raise self._question(keys)
        return self._named("classes")

    def _by_memory(self) -> Scheme:
        known = {**(opposed(self._keys) or {}), **self._stored.values}
        flipped = any(BINARY.get(name, value) != value for name, value in known.items())
        if not flipped:
            known |= {name: BINARY[name] for name in self._keys if name in BINARY}
        return self._binary(known)

    def _by_positive(self) -> Scheme:
        seen = {*self._count, *self._stored.values}
        bits = {BINARY[name] for name in self._positive if name in BINARY}
        for name in self._options.positive:
            if key(name) in self._ignored:
                raise HmfsError(f"{name!r} is given to both --positive and --ignore. Drop one.")
            # A first batch may hold nothing but the negative class.
            if (
                len(self._keys) > 1
                and key(name) not in seen
                and bits.isdisjoint(map(BINARY.get, seen))
            ):
                raise unknown("label", name, self._spelling.values())
        values = {k: int(k in self._positive or BINARY.get(k) in bits) for k in self._keys}
        for name in self._options.positive:
            self._spelling.setdefault(key(name), name)
        return self._binary(values | dict.fromkeys(self._positive, 1))

    def _binary(self, values: Mapping[str, int | str]) -> Scheme:
        strays = [name for name in self._keys if name not in values]
        rest = sum(self._count[name] for name in self._keys if name in values)
        # A value that stands once is a slip, which spoils its row; one that recurs is meant.
        if any(self._count[n] > 1 or n in _DOUBTS for n in strays) or rest < 2 * len(strays):
            raise self._question(strays, known=bool(values))
        self._typos = set(strays)

        old = self._stored if self._stored.kind == "binary" else Scheme()
        if any(old.values.get(name, value) != value for name, value in values.items()):
            old = Scheme()
        names = [
            [self._spelling.get(k, k) for k in values if values[k] == bit and k not in BINARY]
            for bit in (0, 1)
        ]
        classes = old.classes
        if names[1] and not classes:
            positive = " / ".join(names[1])
            classes = [names[0][0] if len(names[0]) == 1 else f"not {positive}", positive]
        return Scheme("binary", {**old.values, **values}, classes=classes)

    def _named(self, kind: str) -> Scheme:
        known = self._stored.values if self._stored.kind == kind else {}
        new = {name: self._spelling[name] for name in self._keys}
        if kind == "lists" and self.hierarchy:
            stored = {self.hierarchy.find(str(name)): name for name in known.values()}
            new = {name: stored.get(node := self._node(name), node) for name in new}
        return Scheme(kind, {**new, **known})

    def _node(self, name: str) -> str:
        spelt = self._spelling[name]
        if node := self.hierarchy.find(spelt):
            return node
        close = get_close_matches(spelt, self.hierarchy.parents, n=1)
        raise HmfsError(
            f"the label {spelt!r} ({self._place[name]}) is not in the hierarchy. "
            + (f"Did you mean {close[0]!r}? " if close else "")
            + "Correct it, add it under ROOT or another parent in a --hierarchy file, or leave "
            f"it out with --ignore {shlex.quote(spelt)}"
        )

    def _require_no_scores(self) -> None:
        for name in filter(_FRACTION.fullmatch, self._keys):
            if name not in self._stored.values:
                raise HmfsError(
                    f"the label {name} ({self._place[name]}) is a score, not a class. Round it, "
                    "or keep the column without labels: --map label="
                )

    def _question(self, keys: Collection[str], known: bool = False) -> HmfsError:
        names = [self._spelling[name] for name in keys]
        listed = ", ".join(map(repr, names[:8])) + (", ..." if len(names) > 8 else "")
        doubt = next((name for name in keys if name in _DOUBTS), None)
        example = doubt or next(iter(keys))
        fact = f"{listed} could be 0 or 1" if known else f"the labels are {listed}"
        ignored = shlex.quote(self._spelling[doubt]) if doubt else "VALUE"
        return HmfsError(
            f"the positive class is not clear: {fact} ({self._place[example]}). Name each positive "
            f"value with --positive VALUE, or leave one unlabelled with --ignore {ignored}. "
            "To keep them as classes, pass --map class=COLUMN; to read no labels, --map label="
        )
