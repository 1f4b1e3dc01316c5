"""The child process of a `Sandbox`. It answers each request on a new, sealed connection."""

import json
import signal
import sys
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa

from ..featurestore import Feature, HmfsError, Snapshot, Store
from ..featurestore.errors import message_for
from ..featurestore.selecting import Parameters
from .database import Database
from .sandbox import REFUSAL, ROWS, Limits, too_large

_GRACE_SECONDS = 30


class Sealed(Database):
    def __init__(self, store: Store, snapshot: Snapshot, limits: Limits) -> None:
        super().__init__(store, snapshot)
        self._limits = limits

    def query(self, text: str, parameters: Parameters = None) -> pa.Table:
        limits, reader = self._limits, self.stream(text, parameters)
        batches, rows = [], 0
        for batch in reader:
            batches.append(batch)
            if (rows := rows + len(batch)) > limits.rows:
                raise HmfsError(f"the result has over {limits.rows:,} rows. Add a LIMIT.")
        result = pa.Table.from_batches(batches, reader.schema)
        if result.nbytes > limits.result_megabytes * 1e6:
            raise HmfsError(f"the result is over {limits.result_megabytes} MB. Select less.")
        return result

    def vector_for(self, feature: Feature, *, image: Any = None, text: str | None) -> np.ndarray:
        """An encoder may download weights or call a service."""
        raise HmfsError("SQL cannot run an encoder here. Search by phrase instead.")

    def _settings(self) -> list[str]:
        return [
            f"memory_limit = '{self._limits.megabytes / 2}MB'",
            "temp_directory = ''",  # First, or it would stay open to queries.
            "enable_external_access = false",
        ]

    def _statements(self, text: str) -> list[duckdb.Statement]:
        statements = super()._statements(text)
        if len(statements) > 1 or statements[0].type == duckdb.StatementType.CREATE:
            raise HmfsError("only one SELECT can run here. Use WITH for its steps.")
        return statements

    def _error_for(self, message: str) -> HmfsError:
        if "Out of Memory" in message:
            return too_large(self._limits)
        if "Permission Error" in message:
            return HmfsError("a query cannot reach files or the network here. Use hmfs sql.")
        return super()._error_for(message)


def _answer(
    store: Store, limits: Limits, version: int, reviewed: bool, call: str, arguments: Any
) -> bytes:
    # Row numbers mean something only in the commit that the parent holds.
    db = Sealed(
        store, Snapshot(store.dataset(version), store.reviews.read() if reviewed else None), limits
    )
    rows = db.query(**arguments) if call == "query" else db.select(**arguments)
    with pa.ipc.new_stream(sink := pa.BufferOutputStream(), rows.schema) as writer:
        writer.write_table(rows)
    return sink.getvalue().to_pybytes()


def _serve(pipe: Connection, store: Store, limits: Limits) -> None:
    pipe.send_bytes(b"")
    while True:
        request = json.loads(pipe.recv_bytes())
        signal.alarm(int(limits.seconds) + _GRACE_SECONDS)  # In case the parent dies meanwhile.
        try:
            answer = ROWS + _answer(store, limits, **request)
        except Exception as error:  # Whatever a stranger's query causes, the next must run.
            answer = REFUSAL + (message_for(error) or str(error)).encode(errors="replace")
        signal.alarm(0)
        pipe.send_bytes(answer)


if __name__ == "__main__":
    descriptor, address, given = json.loads(sys.argv[1])
    with suppress(EOFError, ConnectionError):
        _serve(Connection(descriptor), Store(address), Limits(**given))
