"""A `.sql` file, whose opening comment says what it finds and which parameters it takes."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Any

from ...featurestore import HmfsError, Snapshot, Store, unknown
from ...featurestore.statements import MAX_SQL_CHARACTERS
from .parameters import Parameter


@dataclass(frozen=True)
class SavedQuery:
    name: str
    about: str
    parameters: list[Parameter]
    path: Path
    text: str

    def bind(self, given: Mapping[str, Any], store: Store, snapshot: Snapshot) -> dict[str, Any]:
        """The given values, checked and typed as the file declares, and its defaults."""
        values = dict(given)
        for name in values.keys() - map(str.lower, re.findall(r"\$(\w+)", self.text)):
            known = [parameter.name for parameter in self.parameters]
            raise unknown("parameter", name, known, "" if known else f"{self.name} declares none.")
        for parameter in self.parameters:
            values |= parameter.bind(values, self.text, store, snapshot)
        return values


def saved_queries() -> list[SavedQuery]:
    """The built-in queries, and those in the folder `$HMFS_QUERIES`, which take their place."""
    return [_read(path) for path in _by_name().values()]


def find_query(typed: str | os.PathLike[str]) -> SavedQuery | None:
    """The query of this name or file. None if what was typed is SQL itself."""
    word = os.fspath(typed).strip()
    if word.lower().endswith(".sql") or not isinstance(typed, str):
        # Unlike Path.exists, this takes text that is too long to be a name.
        if os.path.exists(path := os.path.expanduser(word)):  # noqa: PTH110, PTH111
            return _read(Path(path))
        if isinstance(typed, str) and re.match(r"(?i)(select|with|from)\s", word):
            return None
        if _key(name := word[: -len(".sql")]) not in _by_name():
            raise HmfsError(f"there is no file {word!r}. For saved queries, run: hmfs sql --list")
        word = name
    if not re.fullmatch(r"\w[\w-]*", word) or word.lower() == "describe":
        return None
    if _key(word) not in (paths := _by_name()):
        raise unknown("saved query", word, paths)
    return _read(paths[_key(word)])


def _by_name() -> dict[str, Path]:
    folders = [Path(__file__).parent]
    if own := os.environ.get("HMFS_QUERIES"):
        folders.append(Path(own).expanduser())
        if not folders[-1].is_dir():
            raise HmfsError(f"HMFS_QUERIES is {own!r}, which is no folder. Set it to one.")
    paths = (path for folder in folders for path in sorted(folder.glob("*.[sS][qQ][lL]")))
    return {_key(path.stem): path for path in paths}


def _key(name: str) -> str:
    return name.lower().replace("_", "-")


def _read(path: Path) -> SavedQuery:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_SQL_CHARACTERS + 1)
    except UnicodeDecodeError:
        raise HmfsError(f"'{path}' is not UTF-8 text. Save it as UTF-8.") from None
    lines = filter(None, map(str.strip, text.splitlines()))
    header = [line[2:].strip() for line in takewhile(lambda line: line.startswith("--"), lines)]
    about = " ".join(line for line in header if line and not line.startswith("$"))
    parameters = [Parameter.parse(line, path) for line in header if line.startswith("$")]
    return SavedQuery(_key(path.stem), about, parameters, path, text)
