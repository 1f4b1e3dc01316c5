"""Which version of a feature a request means, given what the store already has."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from ...featurestore import Feature, HmfsError, Snapshot, Store, unknown
from ...featurestore.journal import Journal
from ..catalogue import encoder_of, find_encoder
from ..encoder import Encoder


def lineage(encoder: Encoder) -> Iterator[Encoder]:
    """The encoder, and all whose values it may read."""
    yield encoder
    for source in filter(None, (encoder.uses, encoder.fallback)):
        yield from lineage(source)


def pinned(store: Store, column: str) -> Encoder:
    """The encoder of `name@version`, from the table, a run, or a path of the built-in recipe."""
    runs = (store.runs.describe(name) for name in store.runs.names())
    known = [Feature.from_json(saved) for run in runs for saved in run.get("features", [])]
    known += store.snapshot().versions.values()
    if not any(feature.column == column for feature in known):
        known += [path.feature for path in find_encoder(column.rpartition("@")[0]).paths()]
    for feature in known:
        if feature.column == column:
            return encoder_of(feature)
    raise unknown("version", column, [], "To see the store's versions, run: hmfs status")


def configure(encoder: Encoder, snapshot: Snapshot, settings: Mapping[str, Any]) -> Encoder:
    """The encoder and its sources, with the user's settings and else the store's."""
    sources = {
        role: configure(source, snapshot, settings)
        for role in ("uses", "fallback")
        if (source := getattr(encoder, role))
    }
    current = snapshot.current.get(encoder.name)
    if encoder.settings and current and current.recipe.get("kind") == encoder.kind():
        stored = encoder_of(current)
        encoder = replace(encoder, **{name: getattr(stored, name) for name in encoder.settings})
    chosen = {
        name: value
        for name in encoder.settings
        for key, value in settings.items()
        if key in (name, f"{encoder.name}.{name}")
    }
    return replace(encoder.configured(chosen) if chosen else encoder, **sources)


def check_settings(encoders: list[Encoder], settings: Mapping[str, Any]) -> None:
    every = [source for encoder in encoders for source in lineage(encoder)]
    known = [f"{encoder.name}.{name}" for encoder in every for name in encoder.settings]
    for key in settings:
        if not any(key in (name, name.rpartition(".")[2]) for name in known):
            if not known:
                raise HmfsError(f"these encoders have no settings, so {key!r} cannot be set.")
            raise unknown("setting", key, dict.fromkeys(known))


def continued(encoder: Encoder, store: Store) -> Encoder | None:
    """The encoder on the path that its column was begun with, if that holds any work."""
    snapshot = store.snapshot()
    paths = {path.feature.column: path for path in encoder.paths()}
    current = snapshot.current.get(encoder.name)
    columns = [*([current.column] if current else []), *reversed(snapshot.versions)]
    for column in filter(paths.__contains__, columns):
        feature = paths[column].feature
        if snapshot.covered(feature).any() or len(Journal(store, feature).load()):
            return paths[column]
    return None
