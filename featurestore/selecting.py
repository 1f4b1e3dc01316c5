"""One snapshot of a store in DuckDB. All SQL that users type is evaluated here."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from .columns import FILES
from .errors import HmfsError, unknown
from .features import Feature
from .reading.splits import SPLITS, split_named
from .snapshot import Snapshot
from .store import Store, StoreLike
from .views import EVERYTHING, ROW, add_side_views, connect, feature_columns, identifier, literal

MAX_SQL_CHARACTERS = 10_000_000
_PIVOT = re.compile(r"\s*(pivot|with|select|from)\b", re.IGNORECASE)
_EXPLAIN = re.compile(r"\s*explain\s+(analy[sz]e\s+)?", re.IGNORECASE)


class Selector:
    def __init__(self, store: StoreLike = None, snapshot: Snapshot | None = None) -> None:
        self.store = Store(store)
        self.snapshot = snapshot or self.store.snapshot()
        self.connection = connect(self.store, self.snapshot)
        self._ready_for_users = False

    def feature(self, name: str) -> Feature:
        """A feature by its name in the `memes` view, its own name, or `name@version`."""
        columns = feature_columns(self.snapshot)
        return columns[name][0] if name in columns else self.snapshot.feature(name)

    def query(self, text: str) -> pa.Table:
        """The result of a user's SQL, which may read but not write."""
        if not self._ready_for_users:
            self._prepare_for_users()
            self._ready_for_users = True
        with _explained():
            self._check(text)
            result = self.connection.sql(text)
            return pa.table({}) if result is None else result.to_arrow_table()

    def select(
        self,
        columns: Sequence[str],
        *,
        where: str | None = None,
        split: str | None = None,
        expressions: Mapping[str, str] | None = None,
    ) -> pa.Table:
        """Columns, and named SQL expressions, of the chosen memes, in the table's order."""
        chosen = [f"{identifier(name)} AS {identifier(name)}" for name in columns]
        chosen += [f"{_enclosed(e)} AS {identifier(n)}" for n, e in (expressions or {}).items()]
        conditions = [_enclosed(where)] if where is not None else []
        conditions += [self._in_split(split)] if split is not None else []
        text = (
            f"SELECT {', '.join(chosen)} FROM {identifier(EVERYTHING)} AS memes "
            f"WHERE {' AND '.join(conditions) or 'true'} ORDER BY memes.{identifier(ROW)}"
        )
        if where or expressions:
            return self.query(text)
        with _explained():
            return self.connection.sql(text).to_arrow_table()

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

    def _check(self, text: str) -> None:
        if len(text) > MAX_SQL_CHARACTERS:
            raise HmfsError(
                f"the SQL has over {MAX_SQL_CHARACTERS:,} characters. "
                "Put long lists in a CSV file, and join read_csv('FILE')."
            )
        kinds = duckdb.StatementType
        statements = self.connection.extract_statements(text)
        if not statements:
            raise HmfsError("the query is empty. Try: SELECT id, text, label FROM memes LIMIT 5")
        for statement in statements:
            if statement.type == kinds.EXPLAIN and (start := _EXPLAIN.match(statement.query)):
                self._check(statement.query[start.end() :])
            elif statement.type == kinds.MULTI and _PIVOT.match(statement.query):
                continue
            # What CREATE makes, a macro or a table, is in memory.
            elif statement.type not in (kinds.SELECT, kinds.CREATE):
                raise HmfsError(
                    f"a query may only read, so {statement.type.name} is refused. To change memes, "
                    "use hmfs ingest or hmfs delete; to save a result, use --output."
                )


def _enclosed(expression: str) -> str:
    """One expression in brackets, whatever comment or stray bracket it ends with."""
    expression = expression.strip().rstrip(";")
    if not expression:
        raise HmfsError("the SQL condition is empty. Give one, such as: split = 'train'")
    with _explained():
        # Outside brackets of ours, one that it closes too early is a syntax error.
        duckdb.extract_statements(f"SELECT {expression}")
    return f"(\n{expression}\n)"


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        if str(error) == "Query interrupted":  # How DuckDB passes on Ctrl-C.
            raise KeyboardInterrupt from None
        raise
    except duckdb.Error as error:
        fact = re.split(r"\n\n(LINE|Please try installing)", str(error))[0].strip()
        raise HmfsError(f"{fact}\nTo see the columns, run: hmfs sql 'DESCRIBE memes'") from None
