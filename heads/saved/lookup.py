"""From a head's name to its class: built in, an entry point, or `module:Name`."""

import sys
from inspect import signature
from pathlib import Path
from typing import Any

from ...featurestore import HmfsError, unknown
from .. import estimators
from . import trust

ENTRY_POINTS = "hmfs.heads"


def find_head(name: str) -> type:
    """The class that the user named. Naming a `module:Name` is what allows its runs to load."""
    if ":" not in name:
        return _registered(name)
    head = _imported(name, Path.cwd())
    trust.grant([name])
    return head


def saved_head(name: str) -> type:
    """The class that a run's files name. Files may come from anyone, so it must be trusted."""
    if ":" not in name:
        return _registered(name)
    trust.require([name])
    return _imported(name, trust.folder_of(name))


def name_of(head: Any) -> str:
    """The name by which a saved run will find the class of this estimator again."""
    kind = head if isinstance(head, type) else type(head)
    name = f"{kind.__module__}:{kind.__qualname__}"
    if estimators.BUILT_IN.get(short := getattr(kind, "built_in", "")) is kind:
        return short
    find_head(name)
    return name


def accepts(head: Any, argument: str) -> bool:
    """Whether the head's `fit` takes an optional argument."""
    return argument in signature(head.fit).parameters


def streams(head: Any) -> bool:
    """Whether the head reads its rows a page at a time, and so can learn from any number."""
    return getattr(head, "streams", False)


def _registered(name: str) -> type:
    if head := estimators.BUILT_IN.get(name):
        return head
    from importlib.metadata import entry_points

    installed = entry_points(group=ENTRY_POINTS)
    if name not in installed.names:
        raise unknown("head", name, ["auto", *estimators.BUILT_IN, *sorted(installed.names)])
    return _imported(installed[name].value, None)


def _imported(name: str, folder: Path | None) -> type:
    from pkgutil import resolve_name

    # A console script leaves the user's folder off the path. It goes last, to shadow nothing.
    extra = [str(folder)] if folder else []
    sys.path += extra
    try:
        head = resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise HmfsError(
            f"cannot import the head {name!r}: {error}. "
            "Install its package, or run hmfs in the folder that holds it."
        ) from None
    finally:
        for path in extra:
            sys.path.pop(len(sys.path) - 1 - sys.path[::-1].index(path))
    needed = ("fit", "predict_proba", "get_params", "set_params")
    if not isinstance(head, type) or not all(hasattr(head, method) for method in needed):
        raise HmfsError(f"{name!r} is not a head. Name a class with {', '.join(needed)}.")
    return head
