"""SemEval-2024's files spell a caption's line break as a backslash and `n`."""

from collections.abc import Iterable

from ..hierarchy import Hierarchy
from .hierarchies import persuasion
from .records import Batch


def mend_line_breaks(batches: Iterable[Batch], hierarchy: Hierarchy) -> None:
    """Only in that task's files, known by the store's hierarchy or by their techniques."""
    for batch in batches:
        rows = [row for row in batch.rows if row.text and "\\n" in row.text]
        if rows and (hierarchy == persuasion() or _has_techniques(batch)):
            for row in rows:
                row.text = (row.text or "").replace("\\n", "\n")


def _has_techniques(batch: Batch) -> bool:
    names = {name for row in batch.rows if isinstance(row.label, tuple) for name in row.label}
    return bool(names) and all(map(persuasion().find, names))
