"""Pointing a text encoder at a column other than the caption."""

import re
from dataclasses import replace

from ..featurestore import HmfsError, Snapshot, unknown
from ..featurestore.columns import SCHEMA
from ..featurestore.fingerprints import digest
from ..featurestore.texts import holds_text
from .catalogue import BUILT_IN, encoder_names, encoder_of, find_encoder
from .encoder import Encoder


def text_columns(snapshot: Snapshot) -> dict[str, Encoder | None]:
    """By their names in SQL: the files' columns, and then the encoders that write text."""
    own = [name for name in snapshot.columns if name not in SCHEMA.names]
    kinds = {name: snapshot.schema.field(snapshot.stored_name(name)).type for name in own}
    found: dict[str, Encoder | None] = {name: None for name in own if holds_text(kinds[name])}
    for name, encoder in BUILT_IN.items():
        if holds_text(encoder.value_type()):
            found[f"{name}_feature" if name in map(str.lower, own) else name] = encoder
    return found


def find_text_column(snapshot: Snapshot, typed: str) -> tuple[str, Encoder | None]:
    """The column as the store spells it, and the encoder that fills it, if one does."""
    known = text_columns(snapshot)
    for name, source in known.items():
        if name.lower() == typed.strip().lower():
            return name, source
    step = f"Choose among: {', '.join(['text', *known])}."
    if typed.strip().lower() in map(str.lower, snapshot.columns):
        raise HmfsError(f"the column {typed!r} is no text that a model can read. {step}")
    raise unknown("column", typed, map(str.lower, known), step)


def reading(encoder: Encoder, typed: str, snapshot: Snapshot) -> Encoder:
    """The same encoder on that column, named after both. An encoder of images is left as it is."""
    if encoder.reads != "text" or encoder.text_column or typed.strip().lower() == "text":
        return encoder
    column, source = find_text_column(snapshot, typed)
    name = _name(encoder.name, column, snapshot)
    return replace(encoder, name=name, text_column=column, uses=source, fallback=None)


def named_after_column(name: str, snapshot: Snapshot) -> Encoder | None:
    """What a name such as `roberta_attributes` stands for, if anything."""
    if (known := snapshot.features.get(name)) and "text_column" in known.recipe:
        return encoder_of(known)
    for base in filter(name.startswith, encoder_names()):
        for column in text_columns(snapshot):
            if name == _name(base, column, snapshot) and find_encoder(base).reads == "text":
                return reading(find_encoder(base), column, snapshot)
    return None


def _name(base: str, column: str, snapshot: Snapshot) -> str:
    """One that SQL needs no quotes for. It has a suffix if it could mean something else."""
    name = f"{base}_{_slug(column)}"
    if known := snapshot.features.get(name):
        free = known.recipe.get("text_column") == column
    else:
        alike = [other for other in snapshot.columns if _slug(other) == _slug(column)]
        free = name not in encoder_names() and column in (alike[:1] or [column])
    return name if free else f"{name}_{digest(column.encode())[:6]}"


def _slug(column: str) -> str:
    return "_".join(re.findall(r"\w+", column.lower()))
