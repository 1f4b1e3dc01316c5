"""The usual spellings of train, dev and test."""

import re
import unicodedata
from functools import lru_cache

SPLITS = ("train", "dev", "test")  # From the least to the most held out.

_SPELLINGS = {
    **dict.fromkeys(("train", "training", "trainset", "trn"), "train"),
    **dict.fromkeys(("dev", "development", "devset", "val", "valid", "validation"), "dev"),
    **dict.fromkeys(("validate", "valset", "eval"), "dev"),
    **dict.fromkeys(("test", "testing", "testset", "tst", "holdout"), "test"),
}
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")


@lru_cache
def split_named(name: str) -> str | None:
    """The split that a cell or a file's stem names: `Val` and `dev_seen` are dev."""
    name = unicodedata.normalize("NFKC", name)
    splits = {_SPELLINGS.get(word.lower()) for word in _WORD.findall(name)} - {None}
    return splits.pop() if len(splits) == 1 else None


def split_folder(name: str) -> str | None:
    """Stricter, for folders: `train_images` is a split, but `covid test` is a class."""
    plain = re.sub(r"[\W_]*(images|imgs?|memes|data|set|seen|unseen|\d+)$", "", name.lower())
    return _SPELLINGS.get(plain)


def without_split(stem: str) -> str:
    """`train_clip` and `clip-dev` are both `clip`."""
    words = re.findall(r"[^\W_]+", stem)
    return "_".join(word for word in words if word.lower() not in _SPELLINGS)
