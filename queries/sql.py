"""`hmfs sql`."""

import os

import pyarrow as pa

from ..featurestore import StoreLike
from ..featurestore.selecting import Parameters
from .database import Database
from .saved import find_query


def sql(
    store: StoreLike,
    query: str | os.PathLike[str],
    parameters: Parameters = None,
    *,
    exact: bool = False,
) -> pa.Table:
    """Runs DuckDB SQL, a saved query by its name, or a `.sql` file, on the store's views.

    `parameters` are bound to its `$name`s. `exact` makes its searches bypass the vector index.
    """
    return sql_batches(store, query, parameters, exact=exact).read_all()


def sql_batches(
    store: StoreLike,
    query: str | os.PathLike[str],
    parameters: Parameters = None,
    *,
    exact: bool = False,
) -> pa.RecordBatchReader:
    """As `sql`, a batch at a time, for a result that need not fit in memory."""
    db = Database(store, exact=exact)
    given = {name.lower().removeprefix("$"): value for name, value in (parameters or {}).items()}
    if saved := find_query(query):
        return db.stream(saved.text, saved.bind(given, db.store, db.snapshot))
    return db.stream(str(query), given)
