"""What `--hierarchy` names: the built-in graph, JSON of parents and children, or a table."""

import json
from collections.abc import Iterable, Iterator
from functools import cache
from graphlib import CycleError, TopologicalSorter
from importlib.resources import files
from os import PathLike
from pathlib import Path
from typing import Any

from ..errors import HmfsError, unknown
from ..hierarchy import Hierarchy, plain
from .cells import to_class
from .grids import read_csv, read_workbook
from .limits import MAX_NESTING
from .records import BadCell
from .roles import fold
from .tables import WORKBOOKS, decoded

MAX_BYTES = 2**20
MAX_NODES = 2_000
_ROOT = "ROOT"
_COLUMNS = ("parent", "child")
_LAYOUTS = 'Give JSON such as {"parent": ["child"]}, or a table with the columns parent and child.'

Edge = tuple[Any, Any]
"""A parent and a child, as the file has them. Either may be blank."""


@cache
def persuasion() -> Hierarchy:
    """The graph of SemEval-2024 Task 4."""
    text = (files(__package__ or "") / "persuasion.json").read_text("utf-8")
    return _graph("persuasion", _from_json("persuasion", text))


def read_hierarchy(source: str | PathLike[str]) -> Hierarchy:
    """`none` gives the empty one."""
    if isinstance(source, str) and source.lower() in ("persuasion", "none"):
        return persuasion() if source.lower() == "persuasion" else Hierarchy()
    path, name = Path(source).expanduser(), str(source)
    if not path.is_file():
        step = "Name a file, or the built-in one: persuasion"
        raise unknown("hierarchy", name, ["persuasion"], step)
    if (size := path.stat().st_size) > MAX_BYTES:
        raise HmfsError(f"{name} has {size:,} bytes; the limit for a hierarchy is {MAX_BYTES:,}.")
    if path.suffix.lower() in WORKBOOKS:
        sheets = read_workbook(name, path.read_bytes(), _COLUMNS)
    else:
        with path.open("rb") as file:
            text = decoded(name, file, size)
        if path.suffix.lower() == ".json" or text.lstrip().startswith("{"):
            return _graph(name, _from_json(name, text))
        sheets = [read_csv(name, text, _COLUMNS)]
    for sheet in sheets:
        columns = {fold(title): cells for title, cells in sheet.columns.items()}
        if columns.keys() >= set(_COLUMNS):
            for row, problem in sheet.problems.items():
                raise HmfsError(f"{sheet.name}, line {sheet.lines[row]}: {problem}. Correct it.")
            return _graph(name, zip(columns["parent"], columns["child"], strict=True))
    raise HmfsError(f"{name} is not a hierarchy. {_LAYOUTS}")


def _from_json(name: str, text: str) -> Iterator[Edge]:
    """Children are a list, or an object of their own children. An object arrives as a tuple of
    its pairs, so that a parent that is given twice keeps all its children."""

    def edges(parent: Any, below: Any, depth: int) -> Iterator[Edge]:
        if depth > 2 * MAX_NESTING:
            raise RecursionError
        if isinstance(below, tuple):
            for child, lower in below:
                yield parent, child
                yield from edges(child, lower, depth + 1)
        elif isinstance(below, list):
            for each in below:
                yield from edges(parent, each, depth + 1)
        else:
            yield parent, below

    try:
        document = json.loads(text, object_pairs_hook=tuple)
        if not isinstance(document, tuple):
            raise HmfsError(f"{name} is not a hierarchy. {_LAYOUTS}")
        yield from edges(None, document, 0)
    except RecursionError:
        raise _too_deep(name) from None
    except ValueError as error:
        raise HmfsError(f"{name} is not valid JSON ({error}). Correct it.") from None


def _graph(name: str, edges: Iterable[Edge]) -> Hierarchy:
    parents = _parents(name, edges)
    try:
        TopologicalSorter(parents).prepare()
    except CycleError as error:
        cycle = " > ".join(map(repr, error.args[1]))
        raise HmfsError(f"{name} has a cycle: {cycle}. Remove one of those links.") from None
    if parents.get(_ROOT):
        raise HmfsError(f"{name} puts the root under {parents[_ROOT][0]!r}. Remove that link.")
    tops = [node for node, own in parents.items() if not own]
    root = _ROOT if _ROOT in parents else tops[0] if len(tops) == 1 else None
    parents = {node: [p for p in own if p != root] for node, own in parents.items() if node != root}
    if not parents:
        raise HmfsError(f"{name} has no labels under its root. {_LAYOUTS}")
    places = {node: place for place, node in enumerate(_from_the_top(parents))}
    hierarchy = Hierarchy({node: sorted(parents[node], key=places.__getitem__) for node in places})
    if max(hierarchy.levels.values()) >= MAX_NESTING:
        raise _too_deep(name)
    return hierarchy


def _parents(name: str, edges: Iterable[Edge]) -> dict[str, list[str]]:
    """A node is spelt as it first was."""
    spellings, parents = {plain(_ROOT): _ROOT}, {}
    for edge in edges:
        try:
            texts = [to_class(cell) for cell in edge]
        except BadCell as error:
            raise HmfsError(f"{name}: {error}. Correct it.") from None
        parent, child = (text and spellings.setdefault(plain(text), text) for text in texts)
        for node in filter(None, (parent, child)):
            parents.setdefault(node, {})
        if parent and child:
            parents[child][parent] = None
        if len(parents) > MAX_NODES:
            raise HmfsError(f"{name} has more than {MAX_NODES:,} nodes. Keep those that you use.")
    return {node: list(own) for node, own in parents.items()}


def _from_the_top(parents: dict[str, list[str]]) -> Iterator[str]:
    """Branch by branch. A node with several parents waits for the last of them."""
    children: dict[str, list[str]] = {node: [] for node in parents}
    for node, own in parents.items():
        for parent in own:
            children[parent].append(node)
    waiting = {node: len(own) for node, own in parents.items()}
    ready = [node for node in reversed(parents) if not waiting[node]]
    while ready:
        yield (node := ready.pop())
        for child in reversed(children[node]):
            waiting[child] -= 1
            if not waiting[child]:
                ready.append(child)


def _too_deep(name: str) -> HmfsError:
    return HmfsError(f"{name} is more than {MAX_NESTING} levels deep. Flatten it.")
