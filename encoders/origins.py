"""From what a user types (`vit`, `hf:ORG/MODEL`, `timm:NAME`, a folder) to a pinned encoder."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from ..featurestore import Feature, HmfsError, Snapshot
from ..featurestore.features import SCHEMES, origin_of
from ..featurestore.fingerprints import digest
from .catalogue import encoder_names, encoder_of, find_encoder
from .encoder import Encoder
from .endpoints import named_endpoint
from .ocr import OCR
from .recipes import Recipe
from .text_columns import named_after_column
from .weights import current_revision

_CHOICES = ("image", "text", "cls", "mean", "max", "last")


def resolve(asked: str | Encoder, snapshot: Snapshot) -> Encoder:
    """The encoder, with the weights that this store has used so far, or else today's."""
    if isinstance(asked, Encoder):
        return _with_revision(asked, snapshot)
    if {asked, asked.lower()} & {*encoder_names()}:
        return _with_revision(find_encoder(asked), snapshot)
    if on_column := named_after_column(asked.lower(), snapshot):
        return _with_revision(on_column, snapshot)
    if (known := snapshot.features.get(asked.lower())) and (origin := known.recipe.get("origin")):
        # Only a folder is looked at anew: a stored origin must not count as naming a service.
        folder = Path(origin).is_absolute()
        return _from_origin(origin, snapshot) if folder else encoder_of(known)
    if asked.lower().startswith(SCHEMES) or (asked and Path(_split(origin_of(asked))[0]).is_dir()):
        return _from_origin(asked, snapshot)
    if "/" in asked:
        hint = f"For a model on Hugging Face, give hf:{asked}" if asked[0].isalnum() else ""
        raise HmfsError(f"there is no folder {asked!r}. {hint or 'Check the path.'}")
    return find_encoder(asked)


def named_apart(encoder: Encoder, together: list[Encoder]) -> Encoder:
    """Two new models of one job may want the same name, which the store cannot yet tell them."""
    first = next(other for other in together if other.name == encoder.name)
    origin = getattr(encoder, "origin", None)
    if origin in (None, getattr(first, "origin", None)):
        return encoder
    return replace(encoder, name=_suffixed(encoder.name, str(origin)))


def _with_revision(encoder: Encoder, snapshot: Snapshot) -> Encoder:
    if not isinstance(encoder, Recipe) or encoder.revision:
        return encoder
    # Two towers of one model must have the same weights, so any feature's revision will do.
    stored = (f.recipe for f in _newest_first(snapshot) if f.recipe.get("repo") == encoder.repo)
    revision = None if Path(encoder.repo).is_absolute() else next(stored, {}).get("revision")
    return replace(encoder, revision=revision or current_revision(encoder.repo))


def _from_origin(typed: str, snapshot: Snapshot) -> Encoder:
    origin = origin_of(typed)
    scheme, _, model = typed.partition(":") if origin.startswith(SCHEMES) else ("local", "", origin)
    scheme, model = scheme.lower(), model.strip()
    if not model:
        raise HmfsError(f"{typed!r} names no model. Put the model's name after the colon.")
    earlier = [f for f in _newest_first(snapshot) if f.recipe.get("origin") == origin]
    earlier.sort(key=lambda feature: "text_column" in feature.recipe)
    names = (feature.name for feature in earlier if "text_column" not in feature.recipe)
    name = next(names, None) or _free_name(scheme, model, origin, snapshot)
    if scheme == "openai":
        found = named_endpoint(name, origin, model, list(map(encoder_of, earlier)))
    else:
        found = _recipe(name, origin, scheme, model, earlier)
    # A model that has only read another column so far keeps its weights for the caption.
    of_caption = {"name": name, "text_column": None, "uses": None, "fallback": OCR}
    return replace(found, **of_caption) if found.text_column else found


def _recipe(name: str, origin: str, scheme: str, model: str, earlier: list[Feature]) -> Encoder:
    model, choice = _split(model)
    repo, _, branch = model.partition("@") if scheme == "hf" else (model, "", "")
    # A folder may have changed, whereas a published model stays at the commit first seen.
    revision = current_revision(repo) if scheme == "local" else None
    for feature in earlier:
        if revision in (None, feature.recipe.get("revision")):
            return encoder_of(feature)

    from .describe import describe, timm_repo

    repo = timm_repo(repo) if scheme == "timm" else repo
    revision = revision or current_revision(repo, branch or None)
    blank = Recipe(name=name, origin=origin, repo=repo, revision=revision, reads="", pooling="mean")
    return describe(blank, choice)


def _split(model: str) -> tuple[str, str | None]:
    """A model, and the tower or pooling that is chosen after a colon."""
    before, colon, choice = model.rpartition(":")
    return (before, choice) if colon and choice in _CHOICES else (model, None)


def _free_name(scheme: str, model: str, origin: str, snapshot: Snapshot) -> str:
    """A name that SQL needs no quotes for. A second model that would share it gets a suffix."""
    last = model.rstrip("/").rpartition("/")[2]
    name = "_".join([scheme, *re.findall("[a-z0-9]+", last.lower())])
    taken = [*encoder_names(), *snapshot.columns, *(f.name for f in snapshot.versions.values())]
    return _suffixed(name, origin) if name in map(str.lower, taken) else name


def _suffixed(name: str, origin: str) -> str:
    return f"{name}_{digest(origin.encode())[:6]}"


def _newest_first(snapshot: Snapshot) -> Iterator[Feature]:
    yield from snapshot.current.values()
    yield from reversed(snapshot.versions.values())
