"""Which SQL users may run: whatever only reads."""

import re
from itertools import pairwise

import duckdb

from .errors import HmfsError

MAX_SQL_CHARACTERS = 10_000_000
_KINDS = duckdb.StatementType
_EXPLAIN = re.compile(r"explain (analy[sz]e )?")
_PIVOT = re.compile(r"(\( )*(pivot|with|select|from)\b")
_IN_MEMORY = re.compile(
    r"create (or replace )?(temp |temporary )?(macro|function|table|view|type) "
)
# A SELECT can hold a COPY, or hand SQL that is checked by nobody to a function.
_SUSPECTS = re.compile("copy|query|json_execute", re.IGNORECASE)
_INSIDE = re.compile(
    r"\b(?:as|materialized) \( (copy) |(?<!\S)(query|json_execute_serialized_sql) \( "
)


def read_only(connection: duckdb.DuckDBPyConnection, text: str) -> list[duckdb.Statement]:
    """The statements of a user's SQL, or an error if one could write a file."""
    if len(text) > MAX_SQL_CHARACTERS:
        raise HmfsError(
            f"the SQL has over {MAX_SQL_CHARACTERS:,} characters. "
            "Put long lists in a CSV file, and join read_csv('FILE')."
        )
    statements = connection.extract_statements(text)
    if not statements:
        raise HmfsError("the query is empty. Try: SELECT id, text, label FROM memes LIMIT 5")
    for statement in statements:
        if statement.type == _KINDS.SELECT and not _SUSPECTS.search(statement.query):
            continue
        words = _words(statement.query)
        if inside := _INSIDE.search(words):
            raise _refusal(inside[1] or f"{inside[2]}()")
        explained = _EXPLAIN.sub("", words, count=1)
        harmless = {
            _KINDS.SELECT: True,
            _KINDS.MULTI: _PIVOT.match(words),
            _KINDS.CREATE: _IN_MEMORY.match(words),
            _KINDS.EXPLAIN: _PIVOT.match(explained),
        }
        if not harmless.get(statement.type):
            raise _refusal(explained.partition(" ")[0] or statement.type.name)
    return statements


def _words(text: str) -> str:
    """The tokens as DuckDB sees them, spaced and in lower case, without comments or strings."""
    data, kinds = text.encode(), duckdb.token_type
    tokens = pairwise([*duckdb.tokenize(text), (len(data), None)])
    return "".join(
        "'' " if kind == kinds.string_const else data[start:end].decode().strip().strip('"') + " "
        for (start, kind), (end, _) in tokens
        if kind != kinds.comment
    ).lower()


def _refusal(what: str) -> HmfsError:
    return HmfsError(
        f"a query may only read, so {what.upper()} is refused. To change memes, "
        "use hmfs ingest or hmfs delete; to save a result, use --output."
    )
