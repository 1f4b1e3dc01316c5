"""A feature: one column, whose version follows from the recipe that fills it."""

import hashlib
import json
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import pyarrow as pa
import pyarrow.compute as pc

from .columns import IMAGE_HASH, INTERNAL, TEXT_HASH

KEY_COLUMNS = ["image", IMAGE_HASH, TEXT_HASH]
"""What `Feature.keys` needs of a table."""

DONE = ""
"""The outcome of a meme that has its value. A failure's is the reason; until then it is null."""

_METADATA = b"hmfs:feature"


@dataclass(frozen=True)
class Feature:
    name: str
    recipe: dict[str, Any] = field(hash=False)
    reads: tuple[str, ...] = ()
    """The inputs (`image`, `text`) that decide its value. Users' own vectors read none."""

    @cached_property
    def version(self) -> str:
        spelt = json.dumps([self.recipe, self.reads], sort_keys=True)
        return hashlib.sha256(spelt.encode()).hexdigest()[:6]

    @property
    def column(self) -> str:
        slug = "".join(c if c.isalnum() or c == "-" else "_" for c in self.name)
        return f"{slug.lstrip('_')}@{self.version}"

    @property
    def outcome(self) -> str:
        """The column that says how each meme fared, so that planning a job reads no vectors."""
        return f"{INTERNAL}outcome:{self.column}"

    @property
    def hidden(self) -> bool:
        """Whether hmfs keeps it for its own use, out of `status` and the SQL views."""
        return bool(self.recipe.get("hidden"))

    def keys(self, memes: pa.Table) -> pa.ChunkedArray:
        """What each meme's value depends on. Equal keys share a value; null means no input."""
        if not self.reads:
            return pa.chunked_array([pa.nulls(len(memes), pa.string())])
        # An image that was never readable has no hash, but its failure needs a key too.
        hashes = {
            "image": pc.coalesce(memes[IMAGE_HASH], memes["image"]),
            "text": memes[TEXT_HASH],
        }
        return pc.binary_join_element_wise(*(hashes[name] for name in self.reads), "+")

    def to_json(self) -> dict[str, Any]:
        return {"name": self.name, "recipe": self.recipe, "reads": list(self.reads)}

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Self:
        return cls(saved["name"], saved["recipe"], tuple(saved["reads"]))

    def fields(self, kind: pa.DataType) -> list[pa.Field]:
        """Its two columns. The recipe rides on the first."""
        recipe = {_METADATA: json.dumps(self.to_json())}
        return [pa.field(self.column, kind, metadata=recipe), pa.field(self.outcome, pa.string())]

    @classmethod
    def from_field(cls, stored: pa.Field) -> Self | None:
        saved = (stored.metadata or {}).get(_METADATA)
        return cls.from_json(json.loads(saved)) if saved else None
