"""`nearest`, `neighbours` and `search` in SQL.

Joined to a table, a function gets many ids in one call, and answers with one matrix product.
"""

import threading
from collections import defaultdict
from typing import TYPE_CHECKING, Any

import duckdb
import numpy as np
import pyarrow as pa

from ..featurestore import Feature, HmfsError
from ..featurestore.progress import log
from .neighbours import SHOWN, Found

if TYPE_CHECKING:
    from .database import Database

_MACROS = """
CREATE MACRO quoted(value) AS $$'$$ || replace(value::VARCHAR, $$'$$, $$''$$) || $$'$$;
CREATE MACRO nearest(feature, id, k := 10, filter := NULL) AS TABLE
    SELECT found.* EXCLUDE (meme, rank)
    FROM (SELECT unnest(hmfs_search('id', feature, id::VARCHAR, k::BIGINT, filter)) AS found);
CREATE MACRO search(feature, phrase, k := 10, filter := NULL) AS TABLE
    SELECT found.* EXCLUDE (meme, rank)
    FROM (SELECT unnest(hmfs_search('phrase', feature, phrase, k::BIGINT, filter)) AS found);
CREATE MACRO neighbours(feature, condition := 'true', k := 10, filter := NULL) AS TABLE
    SELECT found.*
    FROM (SELECT unnest(hmfs_search('condition', feature, condition, k::BIGINT, filter)) AS found);
"""


class Searches:
    """Answers one connection's calls, on a database of its own: the one that calls is busy."""

    def __init__(self, db: "Database") -> None:
        self._db, self._busy = db, threading.Lock()
        self._allowed: dict[tuple[Feature, str | None], np.ndarray | None] = {}
        shown = {name: db.snapshot.schema.field(name).type for name in SHOWN}
        about = {"meme": pa.string(), "rank": pa.int64(), "id": pa.string()}
        self._kind = pa.struct({**about, "similarity": pa.float64(), **shown})
        self.error: HmfsError | None = None
        """What went wrong in the last query, which DuckDB passes on with a traceback in it."""

    def register(self, connection: duckdb.DuckDBPyConnection) -> None:
        [returns] = connection.from_arrow(pa.table({"found": self._nothing(0)})).types
        takes: list[Any] = ["VARCHAR", "VARCHAR", "VARCHAR", "BIGINT", "VARCHAR"]
        # Without side effects, a call with constants would be made again while planning.
        options: dict[str, Any] = {
            "type": "arrow",
            "null_handling": "special",
            "side_effects": True,
        }
        connection.create_function("hmfs_search", self._call, takes, returns, **options)
        connection.execute(_MACROS)

    def forget(self) -> None:
        self._allowed, self.error = {}, None

    def _call(self, by: Any, feature: Any, query: Any, k: Any, where: Any) -> pa.Array:
        columns = (column.to_pylist() for column in (by, feature, query, k, where))
        calls: dict[tuple, dict[int, str]] = defaultdict(dict)
        for place, (kind, name, asked, most, condition) in enumerate(zip(*columns, strict=True)):
            if None not in (asked, most):
                calls[kind, name, most, condition or None][place] = asked
        answers, order = [self._nothing(1)], np.zeros(len(query), dtype=np.int64)
        with self._busy:
            try:
                for (kind, name, most, condition), asked in calls.items():
                    order[list(asked)] = order.max() + 1 + np.arange(len(asked))
                    answers.append(self._answer(kind, name, [*asked.values()], most, condition))
            except HmfsError as error:
                self.error = error
                raise
        return pa.concat_arrays(answers).take(order)

    def _answer(
        self, by: str, name: str | None, asked: list[str], k: int, where: str | None
    ) -> pa.Array:
        """A list of neighbours for each id, phrase or condition."""
        db = self._db
        space = db.space(name, "text" if by == "phrase" else None)
        if (key := (space.feature, where)) not in self._allowed:
            self._allowed[key] = db.allowed(where)
            space.warn_of_gaps(self._allowed[key])
        allowed = self._allowed[key]
        if by == "phrase":
            vectors = np.vstack([db.vector_for(space.feature, text=phrase) for phrase in asked])
            found = space.search(vectors, k, allowed, exact=db.exact)
            return self._lists(pa.array(asked), found, found.counts)
        if by == "id":
            ids = pa.array(asked, pa.string())
            found, lacking = space.neighbours_of(ids, k, allowed, db.exact)
            if len(lacking):
                raise space.absence(lacking[0])
            return self._lists(ids, found, found.counts)
        lists = []
        for condition in asked:
            ids = db.select(["id"], where=condition)["id"].combine_chunks()
            found, lacking = space.neighbours_of(ids, k, allowed, db.exact)
            if len(lacking):
                log.warning(
                    f"{len(lacking):,} memes get no neighbours: {space.absence(lacking[0])}"
                )
            lists.append(self._lists(ids, found, np.array([len(found.rows)])))
        return pa.concat_arrays(lists)

    def _lists(self, asked: pa.Array, found: Found, lengths: np.ndarray) -> pa.Array:
        owners = np.repeat(np.arange(len(asked)), found.counts)
        ranks = np.arange(len(owners)) - (found.counts.cumsum() - found.counts)[owners] + 1
        memes = [column.combine_chunks() for column in found.table(self._db.snapshot).columns]
        rows = pa.StructArray.from_arrays([asked.take(owners), ranks, *memes], type=self._kind)
        return pa.ListArray.from_arrays(np.append(0, lengths.cumsum()), rows)

    def _nothing(self, count: int) -> pa.Array:
        return pa.array([[]] * count, pa.list_(self._kind))
