"""One snapshot of a store in DuckDB. All SQL that users type is evaluated here."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cached_property
from itertools import count
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from .columns import FILES, INTERNAL
from .errors import HmfsError, unknown
from .features import Feature
from .memory import memory_limit
from .snapshot import Snapshot
from .splits import SPLITS, split_named
from .statements import read_only
from .store import Store, StoreLike
from .views import EVERYTHING, ROW, add_side_views, connect, feature_columns, identifier, literal

Parameters = Mapping[str, Any] | None
"""Values for the `$name`s of a query."""

_BATCH_ROWS = 8192
_LEAST_MEMORY, _USUAL_MEMORY = 256e6, 2e9


class Selector:
    def __init__(self, store: StoreLike = None, snapshot: Snapshot | None = None) -> None:
        self.store = store if isinstance(store, Store) else Store(store)
        self.snapshot = snapshot or self.store.snapshot()
        self._ready_for_users = False

    @cached_property
    def connection(self) -> duckdb.DuckDBPyConnection:
        return connect(self.store, self.snapshot)

    def feature(self, name: str) -> Feature:
        """A feature by its name in the `memes` view, its own name, or `name@version`."""
        columns = feature_columns(self.snapshot)
        return columns[name][0] if name in columns else self.snapshot.feature(name)

    def query(self, text: str, parameters: Parameters = None) -> pa.Table:
        """The result of a user's SQL, which may read but not write."""
        return self.stream(text, parameters).read_all()

    def stream(self, text: str, parameters: Parameters = None) -> pa.RecordBatchReader:
        """The same, a batch at a time. Read it to its end before the next query."""
        with self._explained():
            *earlier, last = self._statements(text)
            given = _by_name(parameters or {}, [*earlier, last])
            for statement in earlier:
                self.connection.execute(statement, _bound(statement, given))
            result = self.connection.sql(last, params=_bound(last, given))
            if result is None:
                return pa.table({}).to_reader()
            reader = result.to_arrow_reader(_BATCH_ROWS)
        names, source = _distinct(reader.schema.names), iter(reader)

        def batches() -> Iterator[pa.RecordBatch]:
            # Arrow's reader is deaf to Ctrl-C, so it waits on another thread.
            with self._explained(), ThreadPoolExecutor(1) as pool:
                try:
                    while (batch := pool.submit(next, source, None).result()) is not None:
                        yield batch.rename_columns(names)
                except KeyboardInterrupt:
                    self.connection.interrupt()
                    raise

        schema = pa.schema(map(pa.Field.with_name, reader.schema, names))
        return pa.RecordBatchReader.from_batches(schema, batches())

    def select(
        self,
        columns: Sequence[str],
        *,
        where: str | None = None,
        split: str | None = None,
        expressions: Mapping[str, str] | None = None,
    ) -> pa.Table:
        """Columns, and named SQL expressions, of the chosen memes, in the table's order."""
        typed = {name: self._enclosed(sql) for name, sql in (expressions or {}).items()}
        condition = "true" if where is None else self._enclosed(where)
        chosen = [f"{identifier(name)} AS {identifier(name)}" for name in columns]
        chosen += [f"{sql} AS {identifier(name)}" for name, sql in typed.items()]
        text = (
            f"SELECT {', '.join(chosen)} FROM {identifier(EVERYTHING)} AS memes "
            f"WHERE {condition} AND {'true' if split is None else self._in_split(split)} "
            f"ORDER BY memes.{identifier(ROW)}"
        )
        if where is None and not typed:
            with self._explained():
                return self.connection.sql(text).to_arrow_table()
        try:
            rows = self.stream(text)
        except HmfsError as error:
            if re.search(f"{INTERNAL}|@|GROUP BY", str(error)):  # It speaks of our own query.
                self._blame([*typed.values()], condition)
            raise
        if len(rows.schema) > len(chosen):
            raise HmfsError("the SQL expression gives several columns. Give one at a time.")
        return rows.read_all()

    def _in_split(self, name: str) -> str:
        """A split by any usual spelling, or else all the memes that one data file listed."""
        if name.lower() in SPLITS:
            return f"split = {literal(name.lower())}"
        memes = self.snapshot.memes([FILES])
        files = pc.unique(pc.list_flatten(memes[FILES])).to_pylist()
        if same := [file for file in files if file.lower() == name.lower()]:
            return f"list_has_any({identifier(FILES)}, [{', '.join(map(literal, same))}])"
        # `dev_unseen` spells dev too, but whoever names a file does not mean its whole split.
        if name.isalpha() and (split := split_named(name)):
            return f"split = {literal(split)}"
        raise unknown("split or data file", name, dict.fromkeys([*SPLITS, *files]))

    def _prepare_for_users(self) -> None:
        """Adds what only users' SQL needs."""
        add_side_views(self.connection, self.store, self.snapshot)

    def _settings(self) -> list[str]:
        """What is set before users' SQL runs. Past its memory, DuckDB spills to disk."""
        most = max(memory_limit() / 2, _LEAST_MEMORY)
        most = most if os.environ.get("HMFS_MEMORY") else min(most, _USUAL_MEMORY)
        return [f"memory_limit = '{most:.0f}B'"]

    def _statements(self, text: str) -> list[duckdb.Statement]:
        if not self._ready_for_users:
            self._prepare_for_users()
            # Even a SELECT can change a setting, and so have a log written over any file.
            for setting in [*self._settings(), "lock_configuration = true"]:
                self.connection.execute(f"SET {setting}")
            self._ready_for_users = True
        # Bytes of a command line that are not UTF-8 arrive as surrogates.
        return read_only(self.connection, text.encode(errors="replace").decode())

    def _enclosed(self, expression: str) -> str:
        """One expression in brackets, whatever comment or stray bracket it ends with."""
        expression = expression.strip().rstrip(";")
        if not expression:
            raise HmfsError("the SQL condition is empty. Give one, such as: split = 'train'")
        with self._explained():
            # Outside brackets of ours, one that it closes too early is a syntax error.
            self._statements(f"SELECT {expression}")
        return f"(\n{expression}\n)"

    def _blame(self, expressions: list[str], condition: str) -> None:
        """Raises what is wrong with a user's own SQL, in terms of the view that they know."""
        self.stream(f"FROM memes WHERE {condition} LIMIT 0").read_all()
        for expression in expressions:
            self.stream(f"SELECT {expression} FROM memes LIMIT 0").read_all()
            try:
                self.stream(f"SELECT *, {expression} FROM memes LIMIT 0").read_all()
            except HmfsError:
                raise HmfsError(
                    f"{expression[2:-2]} gives one value for many memes. "
                    "Give an expression with a value for each, such as: length(text) > 100"
                ) from None

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except RuntimeError as error:
            if str(error) == "Query interrupted":  # How DuckDB passes on Ctrl-C.
                raise KeyboardInterrupt from None
            raise
        except (duckdb.Error, OSError) as error:  # Arrow's reader passes errors on as OSError.
            raise self._error_for(str(error)) from None

    def _error_for(self, message: str) -> HmfsError:
        if "Out of Memory" in message:
            return HmfsError(
                "the query needs more memory than it may use. "
                "Select fewer rows or columns, or set HMFS_MEMORY=16GB, say."
            )
        fact = re.split(r"\n\n(LINE|Please try installing)", message)[0].strip()
        fact = fact.removeprefix("Invalid Input Error: ")
        step = "To see the columns, run: hmfs sql 'DESCRIBE memes'"
        return HmfsError(f"{fact}\n{step}" if re.match("Binder|Catalog|Parser", fact) else fact)


def _by_name(parameters: Mapping[str, Any], statements: list[duckdb.Statement]) -> dict[str, Any]:
    """The parameters in lower case, provided that they are those which the statements name."""
    given = {name.lower(): value for name, value in parameters.items()}
    named = sorted({name.lower() for each in statements for name in each.named_parameters})
    for name in given.keys() - named:
        raise unknown("parameter", name, named, "" if named else "The query takes none.")
    if lacking := [name for name in named if name not in given]:
        raise HmfsError(f"the query needs a value for ${lacking[0]}. Give --set {lacking[0]}=VALUE")
    return given


def _bound(statement: duckdb.Statement, given: dict[str, Any]) -> dict[str, Any] | None:
    return {name: given[name.lower()] for name in statement.named_parameters} or None


def _distinct(wanted: list[str]) -> list[str]:
    """A join often gives two columns one name, and a JSON object would keep only the second."""
    names: dict[str, None] = {}
    for name in wanted:
        choices = (f"{name}_{number}" if number else name for number in count())
        names[next(choice for choice in choices if choice not in names)] = None
    return list(names)
