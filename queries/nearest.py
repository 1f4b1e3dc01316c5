"""`nearest`, `neighbours` and `search` in SQL.

Joined to a table, a function gets many ids in one call, and answers with one matrix product.
"""

import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import duckdb
import numpy as np
import pyarrow as pa

from ..featurestore import HmfsError
from ..featurestore.progress import log
from ..featurestore.views import ROW
from .neighbours import SHOWN, Space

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
    FROM (
        SELECT unnest(hmfs_search('id', feature, meme, k::BIGINT, filter)) AS found
        FROM (SELECT unnest(hmfs_embedded(feature, condition)) AS meme)
    );
"""
_FILTERS_KEPT = 16


class Searches:
    """Answers one connection's calls, on a database of its own: the one that calls is busy."""

    def __init__(self, db: "Database") -> None:
        self._db, self._busy = db, threading.Lock()
        self._allowed: dict[str | None, np.ndarray | None] = {}
        self._warned: set[Space] = set()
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
        connection.create_function("hmfs_search", self._search, takes, returns, **options)
        ids = duckdb.list_type(duckdb.string_type())
        connection.create_function("hmfs_embedded", self._embedded, takes[:2], ids, **options)
        connection.execute(_MACROS)

    def forget(self) -> None:
        self._allowed, self._warned, self.error = {}, set(), None

    @contextmanager
    def _answering(self) -> Iterator[None]:
        with self._busy:
            try:
                yield
            except HmfsError as error:
                self.error = error
                raise

    def _embedded(self, features: Any, conditions: Any) -> pa.Array:
        """For each condition, the ids of the memes that meet it and have a vector."""
        db, lists = self._db, []
        with self._answering():
            for name, where in zip(features.to_pylist(), conditions.to_pylist(), strict=True):
                space, memes = db.space(name), db.select([ROW, "id"], where=where)
                present = db.snapshot.covered(space.feature)[memes[ROW].to_numpy()]
                if len(lacking := memes[ROW].filter(~present)):
                    why = space.absence(lacking[0].as_py())
                    log.warning(f"{len(lacking):,} memes get no neighbours, since {why}")
                lists.append(memes["id"].filter(present).to_pylist())
        return pa.array(lists, pa.list_(pa.string()))

    def _search(self, by: Any, feature: Any, query: Any, k: Any, where: Any) -> pa.Array:
        columns = (column.to_pylist() for column in (by, feature, query, k, where))
        calls: dict[tuple, dict[int, str]] = defaultdict(dict)
        for place, (kind, name, asked, most, condition) in enumerate(zip(*columns, strict=True)):
            if None not in (asked, most):
                calls[kind, name, most, condition or None][place] = asked
        answers, order = [self._nothing(1)], np.zeros(len(query), dtype=np.int64)
        with self._answering():
            for (kind, name, most, condition), asked in calls.items():
                order[list(asked)] = order.max() + 1 + np.arange(len(asked))
                answers.append(self._answer(kind, name, [*asked.values()], most, condition))
        return pa.concat_arrays(answers).take(order)

    def _answer(
        self, by: str, name: str | None, asked: list[str], k: int, where: str | None
    ) -> pa.Array:
        """A list of neighbours for each id or phrase."""
        db, queries = self._db, pa.array(asked, pa.string())
        space = db.space(name, "text" if by == "phrase" else None)
        if where not in self._allowed:
            self._allowed = dict(list(self._allowed.items())[-_FILTERS_KEPT:])
            self._allowed[where] = db.allowed(where)
        allowed = self._allowed[where]
        if by == "phrase":
            vectors = np.vstack([db.vector_for(space.feature, text=phrase) for phrase in asked])
            found = space.search(vectors, k, allowed, exact=db.exact)
        else:
            found = space.neighbours_of(queries, k, allowed, db.exact)
        if space not in self._warned and space.warn_of_gaps(allowed):
            self._warned.add(space)

        owners, ends = np.repeat(np.arange(len(asked)), found.counts), found.counts.cumsum()
        ranks = np.arange(len(owners)) - (ends - found.counts)[owners] + 1
        memes = [column.combine_chunks() for column in found.table(db.snapshot).columns]
        rows = pa.StructArray.from_arrays([queries.take(owners), ranks, *memes], type=self._kind)
        return pa.ListArray.from_arrays(np.append(0, ends), rows)

    def _nothing(self, count: int) -> pa.Array:
        return pa.array([[]] * count, pa.list_(self._kind))
