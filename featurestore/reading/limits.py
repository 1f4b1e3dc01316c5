"""How large an input may be. Each limit is far above real use; docs/data.md lists them."""

import zlib
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile

from ..errors import HmfsError

MAX_CAPTION = 20_000
MAX_NAME = 1_000  # An id, an image path or a label.
MAX_ADDRESS = 8_000  # A signed one is long.
MAX_CELL = 1_000_000
MAX_NESTING = 32
MAX_COLUMNS = 1_000
MAX_ROWS = 5_000_000
MAX_CELLS = 50_000_000
MAX_TABLE_BYTES = 2**30
MAX_VECTOR = 65_536

# Images hardly compress, and tables about tenfold. A small archive may expand as it likes.
MAX_EXPANSION = 100
FREE_EXPANSION_BYTES = 64 * 2**20

ZIP_ERRORS = (BadZipFile, zlib.error, EOFError, NotImplementedError)


def require_at_most(name: str, count: int, limit: int, what: str) -> None:
    if count > limit:
        raise HmfsError(
            f"{name} has {count:,} {what}; the limit is {limit:,}. Split it into smaller files."
        )


def require_sane_expansion(name: str, packed: int, unpacked: int) -> None:
    if unpacked > max(FREE_EXPANSION_BYTES, MAX_EXPANSION * packed):
        raise HmfsError(
            f"{name} expands from {packed:,} to {unpacked:,} bytes; the limit is {MAX_EXPANSION} "
            "times its size. If you trust it, unpack it or save it without compression."
        )


def require_sane_zip(name: str, archive: ZipFile, packed: int) -> None:
    """Goes by the declared sizes: `zipfile` reads no more than a member declares."""
    members = archive.infolist()
    # With other methods it inflates a whole block at once, whatever its size.
    if any(m.flag_bits & 1 or m.compress_type not in (ZIP_STORED, ZIP_DEFLATED) for m in members):
        raise HmfsError(f"{name} has a password or an unusual compression. Unpack it first.")
    if any(member.header_offset < 0 for member in members):
        raise BadZipFile("its index is damaged")
    require_at_most(name, len(members), MAX_ROWS, "files")
    require_sane_expansion(name, packed, sum(member.file_size for member in members))
