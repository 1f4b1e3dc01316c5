"""What the user asked of one ingest."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from .roles import LABEL_FORMS


@dataclass(frozen=True)
class Options:
    split: str | None
    mapping: Mapping[str, str]
    positive: tuple[str, ...]
    ignore: tuple[str, ...]
    prefix: str
    overwrite: bool

    @property
    def label_column(self) -> str | None:
        """The column that --map gives for the label. The empty string asks for no labels."""
        return next((self.mapping[r] for r in ("label", *LABEL_FORMS) if r in self.mapping), None)

    def unmapped(self) -> "Options":
        return replace(self, mapping={})
