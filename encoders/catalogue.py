"""The encoders that have names, and the way back from a stored feature to its encoder."""

from collections.abc import Iterator
from dataclasses import fields
from importlib.metadata import entry_points

from ..featurestore import Feature, HmfsError, unknown
from .encoder import Encoder
from .pretrained import PRETRAINED

DEFAULT = ("siglip2", "siglip2_text")
BUILT_IN: dict[str, Encoder] = {encoder.name: encoder for encoder in PRETRAINED}
ENTRY_POINTS = "hmfs.encoders"


def find_encoder(name: str) -> Encoder:
    if name.lower() in BUILT_IN:
        return BUILT_IN[name.lower()]
    plugins = entry_points(group=ENTRY_POINTS)
    if name in plugins.names:
        return plugins[name].load()
    raise unknown("encoder", name, [*BUILT_IN, *plugins.names])


def encoder_of(feature: Feature) -> Encoder:
    """The encoder as it was when it made this feature, whatever the catalogue says today."""
    if not feature.reads:
        raise HmfsError(
            f"{feature.name!r} holds vectors that you ingested, so hmfs cannot compute it for "
            "other memes. Ingest them with their vectors."
        )
    recipe = dict(feature.recipe)
    kind = _class_named(recipe.pop("kind", ""))
    if kind is None or not recipe.keys() <= {field.name for field in fields(kind)}:
        raise HmfsError(
            f"{feature.name!r} was made by {feature.recipe.get('kind')}, which this installation "
            "lacks or has in an older form. Install or upgrade the package that provides it."
        )
    # A recipe leaves out what is None or False, which need not be the field's default.
    absent = {f.name: None for f in fields(kind) if f.compare}
    values = {name: tuple(v) if isinstance(v, list) else v for name, v in recipe.items()}
    sources = {role: encoder_of(source) for role, source in feature.sources.items()}
    return kind(**absent | values | sources | {"name": feature.name, "reads": feature.reads[0]})


def _class_named(kind: str) -> type[Encoder] | None:
    """Looks among the classes that are loaded or installed. A store cannot name a module to run."""

    def loaded(base: type[Encoder] = Encoder) -> Iterator[type[Encoder]]:
        for subclass in reversed(base.__subclasses__()):
            yield subclass
            yield from loaded(subclass)

    if not any(found.kind() == kind for found in loaded()):
        for plugin in entry_points(group=ENTRY_POINTS):
            plugin.load()
    return next((found for found in loaded() if found.kind() == kind), None)
