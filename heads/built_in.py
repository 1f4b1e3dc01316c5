"""Finds a folder's heads or models by the line `built_in = "NAME"` in each one's class."""

import re
from collections.abc import Iterator, Mapping
from importlib import import_module
from pathlib import Path

_DECLARED = re.compile(r'^    built_in = "([\w-]+)"', re.MULTILINE)


class BuiltIn(Mapping[str, type]):
    """The sources are read and not imported, so that only a class that needs PyTorch loads it."""

    def __init__(self, package: str) -> None:
        self._modules = {
            name: f"{package}.{file.stem}"
            for folder in import_module(package).__path__
            for file in Path(folder).glob("[a-z]*.py")
            for name in _DECLARED.findall(file.read_text("utf-8"))
        }

    def __getitem__(self, name: str) -> type:
        members = vars(import_module(self._modules[name])).values()
        return next(m for m in members if isinstance(m, type) and vars(m).get("built_in") == name)

    def __iter__(self) -> Iterator[str]:
        return iter(sorted(self._modules))

    def __len__(self) -> int:
        return len(self._modules)
