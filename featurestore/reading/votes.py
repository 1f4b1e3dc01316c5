"""Telling the lists in a label column apart: several classes, or several people's votes."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping

from ..errors import HmfsError
from ..scheme import BINARY, Scheme, key
from .records import Label

_MOST_PARTS = 5  # Of a name that holds the separator.


def separate(cells: Collection[Label], form: str, names: Collection[str]) -> dict[Label, Label]:
    """Each distinct cell, as a list where it is one written as `a|b`, `a; b` or `a, b`.

    `names` are the keys of the classes that are known already, which stay whole.
    """
    texts = [cell for cell in cells if isinstance(cell, str)]
    known = {*map(key, texts), *names}

    def separates(mark: str) -> bool:
        pieces = {key(piece) for text in texts if mark in text for piece in text.split(mark)}
        # A class's own name may hold a comma.
        sure = mark != "," or form in ("labels", "votes") or pieces & known
        return bool(pieces and (sure or pieces <= BINARY.keys()))

    mark = None if form == "class" else next(filter(separates, "|;,"), None)
    parsed = {cell: cell for cell in cells}
    for text in texts:
        if mark and mark in text and key(text) not in names:
            parsed[text] = tuple(filter(None, _pieces(text.split(mark), mark, names)))
    return parsed


def _pieces(parts: list[str], mark: str, names: Collection[str]) -> Iterator[str]:
    while parts:
        spans = range(min(len(parts), _MOST_PARTS), 1, -1)
        span = next((n for n in spans if key(mark.join(parts[:n])) in names), 1)
        yield mark.join(parts[:span]).strip()
        del parts[:span]


def form_of(counts: Mapping[Label, int], stored: Scheme, where: str) -> str:
    """`labels` or `votes` for a column that has lists, else `label`."""
    lists = {tuple(map(key, cell)): n for cell, n in counts.items() if isinstance(cell, tuple)}
    names = {key(name) for cell in counts for name in items_of(cell)}
    binary = (
        bool(names)
        and names <= BINARY.keys()
        and not (stored.kind == "lists" and names & stored.values.keys())
    )
    if stored.kind == "lists" and not binary:
        return "labels"
    if not lists:
        return "label"
    several = {items: n for items, n in lists.items() if len(items) > 1}
    if binary:
        _require_votes(several, where)
        return "votes"
    # People agree often; a class that is listed twice is a slip.
    repeating = sum(n for items, n in several.items() if len(set(items)) < len(items))
    if repeating > sum(several.values()) / 4:
        return "votes"
    return "votes" if stored.kind == "classes" and not several else "labels"


def _require_votes(lists: Mapping[tuple[str, ...], int], where: str) -> None:
    yeses = [sum(BINARY[item] for item in items) for items in lists]
    rows = sum(lists.values())
    one_hot = set(yeses) == {1} and len(lists) > 1 and rows > 2
    never_all = rows >= 20 and all(0 in map(BINARY.get, items) for items in lists)
    if len(set(map(len, lists))) == 1 and (one_hot or never_all):
        raise HmfsError(
            f"the labels of {where} are lists of 0 and 1 that never agree on 1, as if each place "
            "stood for a class. List the classes' names instead; or, if these are people's votes, "
            "pass --map votes=COLUMN"
        )


def majority[T](votes: Iterable[T]) -> T | None:
    """The commonest vote, or None for a tie."""
    top = Counter(votes).most_common(2)
    return top[0][0] if len(top) == 1 or (top and top[0][1] > top[1][1]) else None


def items_of(cell: Label) -> tuple[str, ...]:
    return (cell,) if isinstance(cell, str) else cell
