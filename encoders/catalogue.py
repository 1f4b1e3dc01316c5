"""The encoders that have names, and the way back from a stored feature to its encoder."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import fields, replace
from importlib import import_module
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import Any

from ..featurestore import Feature, HmfsError, unknown
from .encoder import Encoder

DEFAULT = ("siglip2", "siglip2_text")
ENTRY_POINTS = "hmfs.encoders"


def built_in(folder: Path) -> dict[str, Encoder]:
    """Those that a module or a package of this folder lists, in a line that starts `ENCODERS =`.

    The other modules are read and not imported, since some of them need PyTorch.
    """
    sources = {file.stem: file for file in sorted(folder.glob("[a-z]*.py"))}
    sources |= {file.parent.name: file for file in sorted(folder.glob("*/__init__.py"))}
    listing = [name for name, file in sources.items() if b"\nENCODERS =" in file.read_bytes()]
    modules = (import_module(f".{name}", __package__) for name in listing)
    return {encoder.name: encoder for module in modules for encoder in module.ENCODERS}


BUILT_IN = built_in(Path(__file__).parent)


def encoder_names() -> list[str]:
    """The built-in encoders, then those of plug-ins, which cannot replace one."""
    plugins = entry_points(group=ENTRY_POINTS).names
    return [*BUILT_IN, *sorted(name for name in plugins if name.lower() not in BUILT_IN)]


def find_encoder(name: str) -> Encoder:
    if name.lower() in BUILT_IN:
        return BUILT_IN[name.lower()]
    plugins = entry_points(group=ENTRY_POINTS)
    if name in plugins.names:
        return _plugin(plugins[name])
    raise unknown("encoder", name, encoder_names())


def _plugin(entry: EntryPoint) -> Encoder:
    try:
        found = entry.load()
        found = found(name=entry.name) if isinstance(found, type) else found
        if not isinstance(found, Encoder):
            raise TypeError(f"{entry.value} is not an hmfs.encoders.Encoder")
        return replace(found, name=entry.name)
    except Exception as error:  # Importing someone else's module can fail in any way.
        raise HmfsError(
            f"the plug-in {entry.name!r} is broken ({type(error).__name__}: {error}). "
            f"Repair or uninstall {entry.dist.name if entry.dist else entry.module}."
        ) from None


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
    values = {name: _restored(value) for name, value in recipe.items()}
    sources = {role: encoder_of(source) for role, source in feature.sources.items()}
    reads = "text" if "text_column" in recipe else feature.reads[0]
    given: Any = absent | values | sources | {"name": feature.name, "reads": reads}
    return kind(**given)


def _restored(value: Any) -> Any:
    if isinstance(value, dict) and value.keys() == {"encoder"}:
        return encoder_of(Feature.from_json(value["encoder"]))
    return tuple(value) if isinstance(value, list) else value


def _class_named(kind: str) -> type[Encoder] | None:
    """Looks among the classes that are loaded or installed. A store cannot name a module to run."""

    def loaded(base: type[Encoder] = Encoder) -> Iterator[type[Encoder]]:
        for subclass in reversed(base.__subclasses__()):
            yield subclass
            yield from loaded(subclass)

    if not any(found.kind() == kind for found in loaded()):
        for plugin in entry_points(group=ENTRY_POINTS):
            with suppress(HmfsError):
                _plugin(plugin)
    return next((found for found in loaded() if found.kind() == kind), None)
