"""Neighbours of many memes, the vector index, and queries at two sizes, on made-up vectors.

    python benchmarks/search.py join                  # 500 memes among 8,500, against a DuckDB join
    python benchmarks/search.py index [--memes 300000] [--vectors topics|blobs]
    python benchmarks/search.py scale SMALL LARGE     # two stores that synthetic.py has built

`join` and `index` time whole calls of the Python API, which open the store each time.
`scale` runs each command as a process of its own, and indexes a hard-linked copy of each store.
"""

import argparse
import os
import shutil
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
from measure import HMFS, cpu_name, run
from synthetic import build

from hmfs.featurestore import Store, compact
from hmfs.featurestore.intake import intake
from hmfs.featurestore.memes import Upsert
from hmfs.queries import similar, sql

JOIN = """
SELECT q.id AS meme, unnest(arg_max(m.id, array_cosine_similarity(q.vectors, m.vectors), 10)) AS id
FROM memes q, memes m WHERE q.id[2:]::INT < 500 AND m.id != q.id GROUP BY q.id
"""
OURS = {
    "neighbours": "SELECT meme, id FROM neighbours('vectors', 'id[2:]::INT < 500')",
    "join on nearest": """SELECT q.id AS meme, n.id FROM memes q, nearest('vectors', q.id) n
                          WHERE q.id[2:]::INT < 500""",
}


def timed(call: Callable[..., Any], *arguments: Any, times: int = 1, **options: Any) -> tuple:
    """The median seconds, and the result."""
    seconds, result = [], None
    for _ in range(times):
        began = time.perf_counter()
        result = call(*arguments, **options)
        seconds.append(time.perf_counter() - began)
    return statistics.median(seconds), result


def pairs(rows: pa.Table) -> set[tuple[str, str]]:
    return set(zip(rows["meme"].to_pylist(), rows["id"].to_pylist(), strict=True))


def join(folder: Path) -> None:
    """The baseline starts with the vectors already in a DuckDB table in memory."""
    store, connection = build(folder / "store", 8500), duckdb.connect()
    connection.from_arrow(sql(store, "SELECT id, vectors FROM memes")).create("memes")
    baseline, expected = timed(lambda: connection.sql(JOIN).to_arrow_table(), times=3)
    print(f"{'DuckDB join':16}{baseline:7.3f} s")
    for name, query in OURS.items():
        seconds, rows = timed(sql, store, query, times=7)
        same = len(pairs(rows) & pairs(expected)) / len(expected)
        print(
            f"{name:16}{seconds:7.3f} s {baseline / seconds:5.1f} x, {same:.2%} of pairs the same"
        )


def blobs(store: Path, count: int) -> Store:
    """1,000 Gaussian clusters, each as wide as their centres are spread."""
    random = np.random.default_rng(0)
    vectors = random.standard_normal((count, 768), np.float32)
    for part in np.array_split(vectors, 100):
        part += np.random.default_rng(1).standard_normal((1000, 768), np.float32)[
            random.integers(1000, size=len(part))
        ]
    ids = [f"m{row}" for row in range(count)]
    memes = pa.table({"id": ids, "label": random.integers(2, size=count)})
    with intake(store) as job:
        job.put(lambda snapshot: Upsert(memes, {"vectors": (ids, vectors)}))
    return Store(store)


def index(folder: Path, count: int, vectors: str) -> None:
    store = (blobs if vectors == "blobs" else build)(folder / "store", count)
    seconds, _ = timed(compact, store)
    print(
        f"{count:,} vectors ({vectors}) indexed in {seconds:.1f} s: {count / seconds:,.0f} a second"
    )
    # Not the memes on which the index measured itself.
    asked = [f"m{row}" for row in np.random.default_rng(12345).choice(count, 100, replace=False)]
    for where, ids in ((None, asked), ("label = 1", asked[:20])):
        query = "FROM neighbours('vectors', $memes, filter := $where)"
        truth = sql(store, query, {"memes": f"id IN {ids}", "where": where}, exact=True)
        exact, _ = timed(similar, store, ids[0], where=where, exact=True, times=5)
        calls = {id: timed(similar, store, id, where=where) for id in ids}
        found = {(id, near) for id, (_, rows) in calls.items() for near in rows["id"].to_pylist()}
        seconds = statistics.median(seconds for seconds, _ in calls.values())
        print(
            f"{where or 'no filter':10} recall@10 {len(found & pairs(truth)) / len(truth):.3f}, "
            f"{1000 * seconds:.0f} ms against {1000 * exact:.0f} ms exact: {exact / seconds:.1f} x"
        )


def scale(folder: Path, stores: list[Path]) -> None:
    commands = {
        "sql: count by label": ["sql", "SELECT label, count(*) FROM memes GROUP BY label"],
        "sql: a pass over vectors": ["sql", "SELECT avg(vectors[1]) FROM memes"],
        "sql: all to Parquet": ["sql", "FROM memes", "--output", folder / "all.parquet"],
        "similar --exact": ["similar", "m7", "--exact"],
        "compact, which indexes": ["compact"],
        "similar": ["similar", "m7"],
        "similar --where": ["similar", "m7", "--where", "label = 1"],
        "neighbours of 500": ["sql", OURS["neighbours"]],
    }
    copies = [folder / str(number) for number in range(len(stores))]
    for store, copy in zip(stores, copies, strict=True):
        shutil.copytree(store, copy, copy_function=os.link, ignore=shutil.ignore_patterns("locks"))
    for title, command in commands.items():
        runs = [run([HMFS, *command, "--store", copy]) for copy in copies]
        cells = "".join(f"{seconds:7.2f} s {peak:6,.0f} MB" for seconds, peak in runs)
        print(f"{title:26}{cells} {runs[-1][0] / runs[0][0]:5.1f} x", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("figure", choices=["join", "index", "scale"])
    parser.add_argument("stores", nargs="*", type=Path)
    parser.add_argument("--memes", type=int, default=300_000)
    parser.add_argument("--vectors", choices=["topics", "blobs"], default="topics")
    options = parser.parse_args()
    if options.figure == "scale" and not options.stores:
        parser.error("scale needs stores")
    print(cpu_name())
    beside = options.stores[0].parent if options.stores else None
    with tempfile.TemporaryDirectory(dir=beside) as temporary:
        if options.figure == "join":
            join(Path(temporary))
        elif options.figure == "index":
            index(Path(temporary), options.memes, options.vectors)
        else:
            scale(Path(temporary), options.stores)


if __name__ == "__main__":
    main()
