"""Two towers of one model share a space, so a phrase can be compared with pictures."""

import re
from dataclasses import replace

from ..featurestore import Feature, HmfsError, Snapshot
from .catalogue import encoder_names, find_encoder
from .origins import resolve
from .recipes import Recipe


def is_paired(feature: Feature) -> bool:
    return _partner(feature) is not None


def reader_for(feature: Feature, reads: str, snapshot: Snapshot) -> Feature:
    """The feature that turns an `image` or a `text` into a vector of this feature's space."""
    if not feature.reads or reads == ("text" if feature.text_columns else feature.reads[0]):
        return feature
    if (partner := _partner(feature)) is None:
        usable = [f.name for f in snapshot.features.values() if f.reads == (reads,) or is_paired(f)]
        step = f"Choose from: {', '.join(usable)}." if usable else "Run: hmfs embed"
        raise HmfsError(
            f"{feature.name!r} does not read {reads}, nor has a tower that does. {step}"
        )
    # A stored version is compiled already, and on a path that has passed the parity gate.
    for stored in (*snapshot.current.values(), *snapshot.versions.values()):
        named = partner in (stored.name, stored.recipe.get("origin"))
        if named and stored.recipe.get("revision") == feature.recipe.get("revision"):
            return stored
    encoder = resolve(partner, snapshot)
    if isinstance(encoder, Recipe):
        encoder = replace(encoder, revision=feature.recipe["revision"])
    return encoder.feature


def _partner(feature: Feature) -> str | None:
    """What a user would type for the other tower."""
    recipe = feature.recipe
    if "text_column" in recipe:
        return None
    if "origin" in recipe and recipe.get("pooling") == "features":
        other = ":text" if feature.reads == ("image",) else ":image"
        return re.sub(":(image|text)$", "", recipe["origin"]) + other
    if feature.reads and feature.name in encoder_names():
        known = find_encoder(feature.name)
        same = all(known.feature.recipe.get(key) == recipe.get(key) for key in ("kind", "repo"))
        return known.paired if same else None
    return None
