"""The SQL table function `nearest(feature, id, k := 10, filter := NULL)`."""

from collections import defaultdict
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import duckdb
import pyarrow as pa

from ..featurestore import HmfsError, Snapshot
from .neighbours import SHOWN, search, stored_vectors, vector_feature

if TYPE_CHECKING:
    from .database import Database


class Nearest:
    """Joined to a table, it gets many ids in one call, and answers with one matrix product."""

    def __init__(
        self,
        connection: duckdb.DuckDBPyConnection,
        snapshot: Snapshot,
        another: Callable[[], "Database"],
    ) -> None:
        # The connection that calls us is busy, so filters are evaluated on another.
        self._another = another
        self._error: HmfsError | None = None
        shown = {name: snapshot.schema.field(name).type for name in SHOWN}
        self._kind = pa.list_(pa.struct({"id": pa.string(), "similarity": pa.float64(), **shown}))
        [returns] = connection.from_arrow(pa.table({"found": pa.nulls(0, self._kind)})).types
        options: dict[str, Any] = {"type": "arrow", "null_handling": "special"}
        takes = [connection.sqltype(name) for name in ("VARCHAR", "VARCHAR", "BIGINT", "VARCHAR")]
        connection.create_function("hmfs_nearest", self._answer, takes, returns, **options)
        connection.execute("""
            CREATE MACRO nearest(feature, meme, k := 10, filter := NULL) AS TABLE
            SELECT unnest(neighbour)
            FROM (SELECT unnest(hmfs_nearest(feature, meme::VARCHAR, k, filter)) AS neighbour)
        """)

    def take_error(self) -> HmfsError | None:
        """The error behind the one that DuckDB has just raised, if it was ours."""
        error, self._error = self._error, None
        return error

    def _answer(self, features: Any, ids: Any, ks: Any, filters: Any) -> pa.Array:
        calls = defaultdict(dict)
        arguments = (column.to_pylist() for column in (features, ids, ks, filters))
        for place, (name, id, k, where) in enumerate(zip(*arguments, strict=True)):
            if None not in (name, id, k):
                calls[name, k, where or None][place] = id
        answers: list[list[dict[str, Any]]] = [[] for _ in range(len(ids))]
        try:
            db = self._another()
            for (name, k, where), memes in calls.items():
                feature = vector_feature(db, name)
                rows, vectors = stored_vectors(db, feature, list(memes.values()))
                found = search(db, feature, vectors, k, where, rows)
                for place, neighbours in zip(memes, found, strict=True):
                    answers[place] = neighbours.to_pylist()
        except HmfsError as error:
            self._error = error
            raise
        return pa.array(answers, self._kind)
