"""One file a study. Each defines `STUDY`, and its name is what `hmfs study NAME` takes."""

from importlib import import_module
from pkgutil import iter_modules

from ....featurestore import unknown
from ..design import Study


def find_study(name: str) -> Study:
    known = [module.name for module in iter_modules(__path__)]
    if name.lower() not in known:
        raise unknown("study", name, known)
    return import_module(f".{name.lower()}", __name__).STUDY
