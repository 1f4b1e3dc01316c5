"""A feature: one column, whose version follows from the recipe that fills it."""

import hashlib
import json
import os
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import pyarrow as pa
import pyarrow.compute as pc

from .columns import IMAGE_HASH, INTERNAL, TEXT_HASH
from .fingerprints import digest
from .texts import OF_COLUMN, text_hashes

KEY_COLUMNS = ["image", IMAGE_HASH, TEXT_HASH]
"""What every feature's `key_columns` begin with."""

DONE = ""
"""The outcome of a meme that has its value. A failure's is the reason; until then it is null."""

SCHEMES = ("hf:", "timm:", "openai:")
"""How users name a model that is not built in, unless they give its folder."""

_NO_CAPTION = digest(b"")
_SOURCES = ("uses", "fallback")
_METADATA = b"hmfs:feature"


def uncaptioned(memes: pa.Table) -> pa.ChunkedArray:
    """Which memes are a bare picture."""
    return pc.and_(pc.equal(memes[TEXT_HASH], _NO_CAPTION), pc.is_valid(memes["image"]))


def origin_of(typed: str) -> str:
    """One spelling for each such model, which its recipe keeps as `origin`."""
    if typed.lower().startswith(SCHEMES):
        return typed.lower()
    return os.path.abspath(os.path.expanduser(typed))  # noqa: PTH100, PTH111


@dataclass(frozen=True)
class Feature:
    name: str
    recipe: dict[str, Any] = field(hash=False)
    reads: tuple[str, ...] = ()
    """What decides its value: `image`, `text` or `column:NAME`. Users' own vectors read none."""
    uses: "Feature | None" = None
    """A feature of the image that it is made from, as crops are from boxes."""
    fallback: "Feature | None" = None
    """The feature of the image whose text stands in where a meme has no caption."""

    @property
    def sources(self) -> "dict[str, Feature]":
        return {role: source for role in _SOURCES if (source := getattr(self, role))}

    @cached_property
    def version(self) -> str:
        sources = {role: source.version for role, source in self.sources.items()}
        spelt = json.dumps([self.recipe, self.reads, sources], sort_keys=True)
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

    @property
    def text_columns(self) -> list[str]:
        """The data files' columns that it reads, besides the caption."""
        return [name.removeprefix(OF_COLUMN) for name in self.reads if name.startswith(OF_COLUMN)]

    @property
    def key_columns(self) -> list[str]:
        """What `keys` needs of a table."""
        return [*KEY_COLUMNS, *self.text_columns]

    def keys(self, memes: pa.Table) -> pa.ChunkedArray:
        """What each meme's value depends on. Equal keys share a value; null means no input."""
        if not self.reads:
            return pa.chunked_array([pa.nulls(len(memes), pa.string())])
        # An image that was never readable has no hash, but its failure needs a key too.
        image, text = pc.coalesce(memes[IMAGE_HASH], memes["image"]), memes[TEXT_HASH]
        if self.fallback:
            text = pc.if_else(uncaptioned(memes), image, text)
        hashes = {"image": image, "text": text}
        hashes |= {OF_COLUMN + name: text_hashes(memes[name]) for name in self.text_columns}
        return pc.binary_join_element_wise(*(hashes[name] for name in self.reads), "+")

    def to_json(self) -> dict[str, Any]:
        sources = {role: source.to_json() for role, source in self.sources.items()}
        return {"name": self.name, "recipe": self.recipe, "reads": list(self.reads), **sources}

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Self:
        sources = {role: cls.from_json(saved[role]) for role in _SOURCES if role in saved}
        return cls(saved["name"], saved["recipe"], tuple(saved["reads"]), **sources)

    def fields(self, kind: pa.DataType) -> list[pa.Field]:
        """Its two columns. The recipe rides on the first."""
        recipe = {_METADATA: json.dumps(self.to_json())}
        return [pa.field(self.column, kind, metadata=recipe), pa.field(self.outcome, pa.string())]

    @classmethod
    def from_field(cls, stored: pa.Field) -> Self | None:
        saved = (stored.metadata or {}).get(_METADATA)
        return cls.from_json(json.loads(saved)) if saved else None
