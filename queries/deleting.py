"""`hmfs delete`: works out what would go, asks, and has the store erase it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from ..featurestore import Feature, HmfsError, Store, StoreLike
from ..featurestore.erase import erase, finish_erasing
from .database import Database


@dataclass(frozen=True)
class Deletion:
    memes: list[str]
    features: list[str]
    """As `name@version`."""
    runs: list[str]
    affected_runs: list[str]
    """Runs that stay, but were trained on some of the memes or read one of the features."""
    deleted: bool = False


def delete(
    store: StoreLike,
    *ids: str | int,
    where: str | None = None,
    features: Sequence[str] = (),
    runs: Sequence[str] = (),
    confirm: Callable[[Deletion], bool] = lambda deletion: True,
) -> Deletion:
    """Erases memes, features (all versions, or `name@version`) and runs from every file."""
    features, runs = ([names] if isinstance(names, str) else names for names in (features, runs))
    if not (ids or where is not None or features or runs):
        raise HmfsError("nothing is named. Give ids, --where SQL, --feature NAME or --run NAME.")
    if ids and where is not None:
        raise HmfsError("both ids and --where are given. Give one of them.")
    store = Store(store)
    finish_erasing(store)
    db = Database(store)
    memes = _memes(db, [str(id) for id in ids], where)
    versions = list(dict.fromkeys(f for name in features for f in _versions(db, name)))
    for name in runs:
        store.runs.place(name)
    columns = [feature.column for feature in versions]
    others = [name for name in store.runs.names() if name not in runs]
    affected = [n for n in others if store.runs.trained_on(n, memes) or _reads(store, n, versions)]
    deletion = Deletion(memes.to_pylist(), columns, list(dict.fromkeys(runs)), affected)
    if not (len(memes) or versions or runs) or not confirm(deletion):
        return deletion
    with store.alone():
        stored = store.snapshot().versions
        erase(store, memes, [feature for feature in versions if feature.column in stored], runs)
    return replace(deletion, deleted=True)


def _memes(db: Database, ids: list[str], where: str | None) -> pa.Array | pa.ChunkedArray:
    if where is not None:
        return db.select(["id"], where=where)["id"]
    wanted = pa.array(dict.fromkeys(ids), pa.string())
    if len(absent := wanted.filter(db.snapshot.rows_of(wanted) < 0)):
        more = f" (and {len(absent) - 1:,} more)" if len(absent) > 1 else ""
        raise HmfsError(f"no meme has the id {absent[0].as_py()!r}{more}. Nothing was deleted.")
    return wanted


def _versions(db: Database, name: str) -> list[Feature]:
    feature = db.feature(name)
    if name == feature.column:
        return [feature]
    return [other for other in db.snapshot.versions.values() if other.name == feature.name]


def _reads(store: Store, run: str, features: list[Feature]) -> bool:
    read = store.runs.describe(run).get("features", [])
    return any(Feature.from_json(saved) in features for saved in read)
