"""`hmfs sql`."""

from itertools import count

import pyarrow as pa

from ..featurestore import StoreLike
from .database import Database


def sql(store: StoreLike, query: str) -> pa.Table:
    """Runs DuckDB SQL on `memes`, `features`, `failures`, `files`, `runs` and `predictions`."""
    rows = Database(store).query(query)
    # A join often gives two columns one name, and a JSON object would keep only the second.
    names: list[str] = []
    for name in rows.column_names:
        choices = (f"{name}_{number}" if number else name for number in count())
        names.append(next(choice for choice in choices if choice not in names))
    return rows.rename_columns(names)
