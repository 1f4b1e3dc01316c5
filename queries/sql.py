"""`hmfs sql`."""

import pyarrow as pa

from ..featurestore import StoreLike
from .database import Database


def sql(store: StoreLike, query: str) -> pa.Table:
    """Runs DuckDB SQL on `memes`, `features`, `failures`, `files`, `runs` and `predictions`."""
    return Database(store).query(query)
