"""The columns that every store has, and how other names are spelt inside Lance."""

import re
from urllib.parse import unquote

import pyarrow as pa

INTERNAL = "hmfs:"
IMAGE_HASH = INTERNAL + "image_hash"
TEXT_HASH = INTERNAL + "text_hash"
STAMP = INTERNAL + "stamp"
"""The image file's size and times when it was hashed. Null while the file cannot be read."""
FILES = INTERNAL + "files"
"""The stems of the data files that listed the meme."""

SCHEMA = pa.schema(
    [
        pa.field("id", pa.string(), False, {"lance-schema:unenforced-primary-key": "true"}),
        ("image", pa.string()),
        ("text", pa.string()),
        ("label", pa.int64()),
        ("split", pa.string()),
        (IMAGE_HASH, pa.string()),
        (TEXT_HASH, pa.string()),
        (STAMP, pa.string()),
        (FILES, pa.list_(pa.string())),
    ]
)

# Lance refuses dots and backticks and reserves leading underscores; `@` marks a feature.
_RESERVED = re.compile(r"[.`%@]|^_")


def escape(name: str) -> str:
    """The stored name of a data file's column."""
    return _RESERVED.sub(lambda match: f"%{ord(match[0]):02X}", name)


def unescape(stored: str) -> str:
    return unquote(stored)
