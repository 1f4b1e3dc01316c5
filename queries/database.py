"""The store's SQL views, with `nearest(feature, id, k := 10, filter := NULL)` beside them."""

import weakref
from collections import defaultdict
from typing import Any

import pyarrow as pa

from ..featurestore import HmfsError
from ..featurestore.selecting import Selector
from .neighbours import SHOWN, search, stored_vectors, vector_feature


class Database(Selector):
    _error: HmfsError | None = None

    def query(self, text: str) -> pa.Table:
        self._error = None
        try:
            return super().query(text)
        except HmfsError as wrapped_by_duckdb:
            raise self._error or wrapped_by_duckdb from None

    def _prepare_for_users(self) -> None:
        super()._prepare_for_users()
        connection = self.connection
        shown = {name: self.snapshot.schema.field(name).type for name in SHOWN}
        self._found = pa.list_(pa.struct({"id": pa.string(), "similarity": pa.float64(), **shown}))
        [returns] = connection.from_arrow(pa.table({"found": pa.nulls(0, self._found)})).types
        takes: list[Any] = ["VARCHAR", "VARCHAR", "BIGINT", "VARCHAR"]
        options: dict[str, Any] = {"type": "arrow", "null_handling": "special"}
        # The connection must not own us, or neither would ever be freed.
        this: Any = weakref.proxy(self)

        def nearest(feature: Any, id: Any, k: Any, where: Any) -> pa.Array:
            return this._nearest(feature, id, k, where)

        connection.create_function("hmfs_nearest", nearest, takes, returns, **options)
        connection.execute("""
            CREATE MACRO nearest(feature, id, k := 10, filter := NULL) AS TABLE
            SELECT unnest(neighbour)
            FROM (SELECT unnest(hmfs_nearest(feature, id::VARCHAR, k, filter)) AS neighbour)
        """)

    def _nearest(self, *arguments: pa.ChunkedArray) -> pa.Array:
        """Joined to a table, it gets many ids in one call, and answers with one matrix product."""
        calls = defaultdict(dict)
        rows = list(zip(*(column.to_pylist() for column in arguments), strict=True))
        for place, (name, id, k, where) in enumerate(rows):
            if None not in (name, id, k):
                calls[name, k, where or None][place] = id
        answers: list[list[dict[str, Any]]] = [[] for _ in rows]
        # The connection that calls us is busy, so filters are evaluated on another.
        db = Database(self.store, self.snapshot)
        try:
            for (name, k, where), memes in calls.items():
                feature = vector_feature(db, name)
                themselves, vectors = stored_vectors(db, feature, list(memes.values()))
                found = search(db, feature, vectors, k, where, themselves)
                for place, neighbours in zip(memes, found, strict=True):
                    answers[place] = neighbours.to_pylist()
        except HmfsError as error:
            self._error = error
            raise
        return pa.array(answers, self._found)
