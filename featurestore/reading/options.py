"""What the user asked of one ingest."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from ..hierarchy import Hierarchy
from .roles import LABEL_FORMS, fold


@dataclass(frozen=True)
class Options:
    split: str | None
    mapping: Mapping[str, str]
    positive: tuple[str, ...]
    ignore: tuple[str, ...]
    prefix: str
    overwrite: bool
    hierarchy: Hierarchy | None = None
    """None keeps the store's."""

    @property
    def label_column(self) -> str | None:
        """The column that --map gives for the label. The empty string asks for no labels."""
        return next((self.mapping[r] for r in ("label", *LABEL_FORMS) if r in self.mapping), None)

    def unmapped(self) -> "Options":
        return replace(self, mapping={})

    def recalling(
        self, earlier: Mapping[str, str], columns: Iterable[str] | None = None
    ) -> "Options":
        """With an earlier --map for the other roles, if the file has those columns."""
        present = None if columns is None else set(map(fold, columns))
        taken = {*self.mapping, *(("label", *LABEL_FORMS) if self.label_column is not None else ())}
        recalled = {
            role: column
            for role, column in earlier.items()
            if role not in taken
            and column not in self.mapping.values()
            and (present is None or {fold(column), fold(column.split(",")[0])} & present)
        }
        return replace(self, mapping={**recalled, **self.mapping})
