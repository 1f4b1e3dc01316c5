"""Telling which file a name means, when it may lack folders or an extension."""

import unicodedata
from collections import defaultdict

IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jfif", ".png", ".webp", ".gif"),
    *(".avif", ".heic", ".heif", ".bmp", ".tif", ".tiff"),
)
_DEPTH = 8  # Folders that tell one path from another.


def is_image(name: str) -> bool:
    return name.lower().endswith(IMAGE_SUFFIXES)


def is_litter(name: str) -> bool:
    """Hidden files, and what macOS and an open workbook leave behind."""
    return name.startswith((".", "~$", "__MACOSX"))


def is_absolute(name: str) -> bool:
    return name.startswith("/") or name[1:3] == ":/" or "://" in name


def file_name(path: str) -> str:
    return path.rpartition("/")[2]


def stem(path: str) -> str:
    """The file's name, less what gets lost on the way: case, extension and leading zeros."""
    return _padded_stem(path).lstrip("0")


def _padded_stem(path: str) -> str:
    name = _plain(file_name(path))
    return name.rpartition(".")[0] if name.endswith(IMAGE_SUFFIXES) else name


def _plain(path: str) -> str:
    return unicodedata.normalize("NFC", path).casefold()


def _key(path: str) -> tuple[str, ...]:
    return (*_plain(path).split("/")[:-1][-_DEPTH:], stem(path))


class PathIndex[T]:
    """Finds paths by their ends: `a.jpg` and `img/a` both mean `/data/img/a.jpg`."""

    def __init__(self) -> None:
        self._unfiled: dict[str, list[tuple[str, T]]] = defaultdict(list)
        self._by_end: dict[tuple[str, ...], list[tuple[str, T]]] = defaultdict(list)
        self._whole: dict[tuple[str, ...], list[tuple[str, T]]] = defaultdict(list)

    def add(self, path: str, value: T) -> None:
        self._unfiled[stem(path)].append((path, value))

    def find(self, name: str) -> list[T]:
        """The best matches. `b/1.jpg` never means `a/1.jpg`, but another machine's path may."""
        if not (self._unfiled or self._whole):
            return []
        for entry in self._unfiled.pop(stem(name), ()):  # Most paths are never asked for.
            key = _key(entry[0])
            self._whole[key].append(entry)
            for start in range(len(key)):
                self._by_end[key[start:]].append(entry)
        key = _key(name)
        for start in range(len(key)):
            index = self._by_end if start == 0 or is_absolute(name) else self._whole
            found = index.get(key[start:], [])
            if (padded := _padded_stem(name)).startswith("0"):  # Zeros get lost, never added.
                found = [entry for entry in found if _padded_stem(entry[0]) == padded]
            if found:
                exact = [entry for entry in found if file_name(entry[0]) == file_name(name)]
                return list(dict.fromkeys(value for _, value in exact or found))
        return []
