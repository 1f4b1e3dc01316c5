"""Lays out the hierarchy for the report: a column for each level, and a row for each leaf."""

from dataclasses import dataclass
from itertools import accumulate

from ...featurestore.hierarchy import Hierarchy
from ..measuring.metrics import Metric
from .results import Evaluation

_ROW, _GAP = 31, 46
_LETTER, _FIGURES = 6.6, 92  # The width of a character, and of the count and score beside a name.
_LONGEST_NAME = 56


@dataclass(frozen=True)
class Box:
    name: str
    shown: str
    x: int
    y: float  # of its middle
    width: int
    rows: int
    f1: Metric


@dataclass(frozen=True)
class Tree:
    width: int
    height: int
    boxes: list[Box]
    links: list[tuple[str, bool]]  # an SVG path, and whether it leaves the child's own branch


def draw_tree(result: Evaluation) -> Tree | None:
    if not (hierarchy := Hierarchy(result.hierarchy or {})):
        return None
    nodes, last = hierarchy.parents, max(hierarchy.levels.values())
    column = {node: hierarchy.levels[node] if node in hierarchy.inner else last for node in nodes}
    shown = {node: _short(node) for node in nodes}
    widths = [
        round(_FIGURES + _LETTER * max(len(shown[node]) for node in nodes if column[node] == at))
        for at in range(last + 1)
    ]
    lefts, middles = [0, *accumulate(width + _GAP for width in widths)], _middles(hierarchy)
    boxes = {
        part.value: Box(
            part.value,
            shown[part.value],
            lefts[column[part.value]],
            middles[part.value],
            widths[column[part.value]],
            part.rows,
            part.metrics["f1"],
        )
        for part in result.per_class
    }
    links = [
        (_path(boxes[parent], boxes[node], second), second)
        for node, parents in nodes.items()
        for parent in parents
        for second in [parent != parents[-1]]
    ]
    height = round(max(middles.values()) + _ROW / 2)
    return Tree(lefts[-1] - _GAP + 2, height, list(boxes.values()), links)


def _middles(hierarchy: Hierarchy) -> dict[str, float]:
    """A node lies halfway along the rows of its branch, so no two boxes overlap."""
    below: dict[str, list[str]] = {node: [] for node in hierarchy.parents}
    for node, parents in hierarchy.parents.items():
        if parents:
            below[parents[-1]].append(node)
    ends = [node for node, children in below.items() if not children]
    middles = {node: _ROW * (row + 0.5) for row, node in enumerate(ends)}
    for node, children in reversed(below.items()):
        if children:
            middles[node] = (middles[children[0]] + middles[children[-1]]) / 2
    return middles


def _path(parent: Box, child: Box, second: bool) -> str:
    """In its own branch, a link bends at once and then runs along the child's row."""
    start = parent.x + parent.width
    end = child.x if second else start + _GAP
    bend = (start + end) / 2
    return f"M{start} {parent.y}C{bend} {parent.y} {bend} {child.y} {end} {child.y}H{child.x}"


def _short(name: str) -> str:
    return name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 1] + "…"
