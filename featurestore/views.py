"""A snapshot as DuckDB sees it. Lance only ever hands over whole columns; DuckDB does the rest."""

import dataclasses
import json
import tempfile
import uuid
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset

from .arrays import positions
from .columns import FILES, INTERNAL
from .features import DONE, Feature
from .snapshot import Snapshot
from .status import describe_features
from .store import Store

ROW = INTERNAL + "row"
"""A meme's place in the table."""
EVERYTHING = INTERNAL + "everything"
"""The view `memes`, with every version of every feature and the store's own columns."""

_SETTINGS = {
    "allow_persistent_secrets": False,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
}


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def feature_columns(snapshot: Snapshot) -> dict[str, tuple[Feature, str]]:
    """Each feature's column of `memes`, and its SQL. A data file's column keeps its own name.

    A value with parts gives a column each: `ocr` is the first, and `ocr_boxes` the next.
    """
    taken = {name.lower() for name in snapshot.columns}
    columns = {}
    for feature in snapshot.features.values():
        kind, stored = snapshot.kind(feature), identifier(feature.column)
        parts = {feature.name: stored}
        if pa.types.is_struct(kind):
            names = [feature.name, *(f"{feature.name}_{part}" for part in kind.names[1:])]
            values = (f"{stored}.{identifier(part)}" for part in kind.names)
            parts = dict(zip(names, values, strict=True))
        for name, value in parts.items():
            while name.lower() in taken:
                name += "_feature"
            taken.add(name.lower())
            columns[name] = feature, value
    return columns


def connect(store: Store, snapshot: Snapshot) -> duckdb.DuckDBPyConnection:
    """A database in memory with the view `memes`."""
    spill = str(Path(tempfile.gettempdir(), f"hmfs-{uuid.uuid4().hex}"))
    connection = duckdb.connect(config={**_SETTINGS, "temp_directory": spill})
    connection.execute("SET enable_progress_bar = false")
    names = [*snapshot.plain_columns, *snapshot.versions]
    names += [feature.outcome for feature in snapshot.versions.values()]
    schema = {name: snapshot.schema.field(snapshot.stored_name(name)).type for name in names}
    stored = _register(connection, "stored", {ROW: pa.int64(), **schema}, _scan(snapshot))

    unpacked, root = literal(f"{store.unpacked.name}/"), literal(f"{store.path}/")
    image = f"if(starts_with(image, {unpacked}), {root} || image, image)"
    features = feature_columns(snapshot)
    current = "".join(f", {value} AS {identifier(name)}" for name, (_, value) in features.items())
    shown = ", ".join(map(identifier, [*snapshot.columns, *features]))
    connection.execute(f"""
        CREATE VIEW {identifier(EVERYTHING)} AS
            SELECT * REPLACE ({image} AS image) {current} FROM {stored};
        CREATE VIEW memes AS SELECT {shown} FROM {identifier(EVERYTHING)};
    """)
    return connection


def add_side_views(connection: duckdb.DuckDBPyConnection, store: Store, snapshot: Snapshot) -> None:
    """Adds `features`, `failures`, `files`, `reviews`, `runs` and `predictions`."""
    text, number = pa.string(), pa.int64()
    about_feature = {"name": text, "version": text, "current": pa.bool_(), "precision": text}
    about_feature |= dict.fromkeys(["width", "covered", "failed", "missing", "bytes"], number)
    about_run = dict.fromkeys(["name", "head", "target", "created", "details"], text)
    about_failure = dict.fromkeys(["id", "feature", "version", "reason", "image"], text)
    tables = {
        "features": ({**about_feature, "recipe": text}, lambda: _features(snapshot)),
        "failures": (about_failure, lambda: _failures(snapshot)),
        "runs": (about_run, lambda: _runs(store)),
    }
    for name, (schema, rows) in tables.items():
        source = _register(connection, name, schema, _from_rows(schema, rows))
        connection.execute(f"CREATE VIEW {name} AS FROM {source}")
    label = snapshot.schema.field("label").type
    about_review = {"review": text, "id": text, "label": label, "file_label": label}
    about_review |= {"queue": text, "reviewer": text, "time": pa.timestamp("us"), "state": text}
    source = _register(connection, "reviews", about_review, _reviews(snapshot))
    connection.execute(f"CREATE VIEW reviews AS FROM {source}")

    scores = "predictions.parquet"
    files = {name: store.runs.folder(name, scores) / scores for name in store.runs.names()}
    scored = [
        f"SELECT {literal(name)} AS run, * FROM {_register(connection, f'{n}', *_parquet(file))}"
        for n, (name, file) in enumerate(files.items())
        if file.exists()
    ]
    none = "SELECT '' AS run, '' AS id, 0::DOUBLE AS score, 0::BIGINT AS label WHERE false"
    connection.execute(f"""
        CREATE VIEW predictions AS {" UNION ALL BY NAME ".join(scored) or none};
        CREATE VIEW files AS
            SELECT id, unnest({identifier(FILES)}) AS file FROM {identifier(EVERYTHING)};
    """)


Reader = Callable[[list[str]], Iterable[pa.RecordBatch]]


class _Source(pyarrow.dataset.Dataset):
    """Columns that are read only when a query names them, as often as it does."""

    def __init__(self, schema: pa.Schema, read: Reader) -> None:
        self._schema, self._read = schema, read

    @property
    def schema(self) -> pa.Schema:
        return self._schema

    def scanner(self, columns: list[str] | None = None, filter: Any = None, **_: Any) -> Any:
        assert filter is None, "a filter got past the view's OFFSET 0"
        schema = pa.schema([self._schema.field(name) for name in columns or self._schema.names])
        return _Scan(pa.RecordBatchReader.from_batches(schema, self._read(schema.names)))


@dataclasses.dataclass
class _Scan:
    reader: pa.RecordBatchReader

    def to_reader(self) -> pa.RecordBatchReader:
        return self.reader


def _register(
    connection: duckdb.DuckDBPyConnection, name: str, schema: dict[str, pa.DataType], read: Reader
) -> str:
    """Returns the SQL that reads the source. No filter is pushed down through an OFFSET."""
    connection.register(INTERNAL + name, _Source(pa.schema(schema), read))
    return f"(FROM {identifier(INTERNAL + name)} OFFSET 0)"


def _scan(snapshot: Snapshot) -> Reader:
    def read(columns: list[str]) -> Iterator[pa.RecordBatch]:
        for span in snapshot.spans:
            part = snapshot.memes([name for name in columns if name != ROW] or ["id"], span)
            part = part.append_column(ROW, pa.array(np.arange(span.start, span.stop)))
            yield from part.select(columns).to_batches()

    return read


def _from_rows(schema: dict[str, pa.DataType], rows: Callable[[], Iterable[dict]]) -> Reader:
    def read(columns: list[str]) -> Iterator[pa.RecordBatch]:
        yield pa.RecordBatch.from_pylist(list(rows()), pa.schema(schema)).select(columns)

    return read


def _parquet(file: Path) -> tuple[dict[str, pa.DataType], Reader]:
    """Read by Arrow, so that DuckDB can be denied all files."""
    import pyarrow.parquet as pq

    def read(columns: list[str]) -> Iterator[pa.RecordBatch]:
        with pq.ParquetFile(file) as opened:
            yield from (batch.select(columns) for batch in opened.iter_batches(columns=columns))

    return {field.name: field.type for field in pq.read_schema(file)}, read


def _features(snapshot: Snapshot) -> Iterator[dict[str, Any]]:
    recipes = {(f.name, f.version): f.recipe for f in snapshot.versions.values()}
    for about in describe_features(snapshot):
        yield dataclasses.asdict(about) | {"recipe": json.dumps(recipes[about.name, about.version])}


def _failures(snapshot: Snapshot) -> Iterator[dict[str, Any]]:
    for feature in snapshot.versions.values():
        if not feature.hidden:
            memes = snapshot.memes(["id", "image", feature.outcome])
            failed = memes.filter(pc.not_equal(memes[feature.outcome], DONE))
            for meme in failed.rename_columns(["id", "image", "reason"]).to_pylist():
                yield meme | {"feature": feature.name, "version": feature.version}


def _reviews(snapshot: Snapshot) -> Reader:
    def read(columns: list[str]) -> Iterator[pa.RecordBatch]:
        memes = snapshot.unreviewed.memes(["id", "label"])
        rows = positions(snapshot.reviews["id"], memes["id"])
        labels = memes["label"].take(pa.array(rows, mask=rows < 0))
        yield from snapshot.reviews.append_column("file_label", labels).select(columns).to_batches()

    return read


def _runs(store: Store) -> Iterator[dict[str, Any]]:
    for name in store.runs.names():
        run = store.runs.describe(name)
        known = {key: run.get(key) for key in ("head", "target", "created")}
        yield {"name": name, **known, "details": json.dumps(run)}
