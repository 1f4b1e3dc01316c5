"""Each feature through each interface that has it, on a small and a large input, beside a notebook.

    python benchmarks/everything.py DATA FOLDER [--only similar,sql] [--seed 0] [--large 100000]

The small input is a seeded sample of DATA, which must have pictures and binary labels. The large
one is synthetic, but for the pictures that `embed` reads. FOLDER keeps both for the next run.

The CLI is a cold process, and is set against the notebook's whole process. Python, SQL and HTTP
have been called once before, and are set against the notebook less its start-up.
"""

import argparse
import shlex
import shutil
import sys
import time
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from measure import HMFS, cpu_name, run
from serve import served
from synthetic import build

from hmfs import encoders, featurestore, heads, queries
from hmfs.featurestore.arrays import to_matrix

SMALL, FEW_PICTURES, MANY_PICTURES = 600, 16, 160
COUNTS = "SELECT split, label, count(*) FROM memes GROUP BY ALL"


@dataclass(frozen=True)
class Input:
    folder: Path

    @property
    def store(self) -> Path:
        return self.folder / "store"

    @property
    def new(self) -> Path:
        """A store that each timing starts afresh."""
        return self.folder / "new"

    @cached_property
    def meme(self) -> dict[str, Any]:
        return queries.sql(self.store, "SELECT id, image FROM memes LIMIT 1").to_pylist()[0]


@dataclass(frozen=True)
class Job:
    cli: str
    python: Callable[[Input], object] | None = None
    sql: str | None = None
    http: Callable[[Any, Input], object] | None = None
    needs_picture: bool = False


JOBS = {
    "help": Job("--help"),
    "ingest": Job(
        "ingest {folder}/memes.jsonl --store {folder}/new",
        lambda at: featurestore.ingest(at.new, at.folder / "memes.jsonl"),
    ),
    "embed": Job(
        "embed --encoder vit --store {folder}/new", lambda at: encoders.embed(at.new, "vit")
    ),
    "status": Job(
        "status",
        lambda at: featurestore.status(at.store),
        http=lambda client, at: client.get("/api/store"),
    ),
    "sql": Job(f"sql '{COUNTS}'", lambda at: queries.sql(at.store, COUNTS)),
    "similar": Job(
        "similar {id}",
        lambda at: queries.similar(at.store, at.meme["id"]),
        "FROM nearest(NULL, $id)",
        lambda client, at: client.post("/similar", json={"id": at.meme["id"]}),
    ),
    "logistic": Job(
        "fit --head logistic --name timed", lambda at: heads.fit(at.store, "logistic", name="timed")
    ),
    "xgboost": Job(
        "fit --head xgboost --name timed", lambda at: heads.fit(at.store, "xgboost", name="timed")
    ),
    "evaluate": Job("evaluate first", lambda at: heads.evaluate(at.store, "first")),
    "predict_split": Job(
        "predict first --split dev --output {folder}/scores.csv",
        lambda at: heads.predict(at.store, "first", split="dev"),
        "SELECT id, score FROM predictions JOIN memes USING (id) "
        "WHERE run = 'first' AND split = 'dev' AND $id IS NOT NULL",
    ),
    "predict_file": Job(
        "predict first {image}",
        lambda at: heads.predict(at.store, "first", at.meme["image"]),
        http=lambda client, at: client.post(
            "/predict", files={"image": Path(at.meme["image"]).read_bytes()}, data={"run": "first"}
        ),
        needs_picture=True,
    ),
    "audit": Job("audit", lambda at: queries.audit(at.store)),
}


def make(data: Path, folder: Path, large: int, seed: int) -> list[Input]:
    inputs = [Input(folder / "small"), Input(folder / "large")]
    if (folder / "ready").exists():
        return inputs
    featurestore.ingest(folder / "all", data)
    plain = "SELECT id, image, text, label, split FROM memes"
    sample = queries.sql(folder / "all", f"{plain} ORDER BY md5(id || {seed}) LIMIT {SMALL}")
    for at, pictures in zip(inputs, (FEW_PICTURES, MANY_PICTURES), strict=True):
        at.folder.mkdir(exist_ok=True)
        queries.write_table(sample[:pictures], at.folder / "pictures.jsonl")
    queries.write_table(sample, folder / "sample.jsonl")
    featurestore.ingest(inputs[0].store, folder / "sample.jsonl")
    encoders.embed(inputs[0].store, "vit")
    featurestore.compact(build(inputs[1].store, large, name="vit"))
    for at in inputs:
        queries.write_table(queries.sql(at.store, plain), at.folder / "memes.jsonl")
        np.save(at.folder / "vectors", to_matrix(queries.sql(at.store, "SELECT vit FROM memes")[0]))
        np.save(at.folder / "weights", np.ones(768, np.float32))
        heads.fit(at.store, "logistic", name="first")
    (folder / "ready").touch()
    return inputs


def reset(name: str, at: Input) -> None:
    shutil.rmtree(at.new, ignore_errors=True)
    if name == "embed":
        featurestore.ingest(at.new, at.folder / "pictures.jsonl")


def warm_call(name: str, interface: str, first: Input, at: Input) -> None:
    """Runs in a process of its own, whose peak memory is then this call's."""
    job = JOBS[name]
    for each in (first, at):
        reset(name, each)
        asked, began = {"id": each.meme["id"]}, time.perf_counter()
        queries.sql(each.store, job.sql, asked) if interface == "SQL" else job.python(each)
    (at.folder / "seconds").write_text(str(time.perf_counter() - began))


def cells(name: str, first: Input, at: Input, client: Any) -> list[str]:
    def timed(*command: object) -> tuple[float, float, float]:
        whole, peak = run([sys.executable, *command])
        return float((at.folder / "seconds").read_text()), whole, peak

    def cell(seconds: float, against: float, peak: float | None) -> str:
        memory = f", {peak / 1000:.1f} GB" if peak else ""
        return f"{seconds:.3g} s ({against / seconds:.1f} x){memory}"

    job, found = JOBS[name], []
    warm, cold, peak = timed(Path(__file__).with_name("notebook.py"), name, at.folder)
    found.append(f"{cold:.3g} s, warm {warm:.2g} s, {peak / 1000:.1f} GB")
    reset(name, at)
    words = [word.format(folder=at.folder, **at.meme) for word in shlex.split(job.cli)]
    seconds, peak = run(["env", f"HMFS_STORE={at.store}", HMFS, *words])
    found.append(cell(seconds, cold, peak))
    for interface, has_it in {"Python": job.python, "SQL": job.sql}.items():
        if has_it:
            call = ["--call", name, interface]
            seconds, _, peak = timed(__file__, first.folder, at.folder, *call)
        found.append(cell(seconds, warm, peak) if has_it else "")
    for _ in range(2 * bool(job.http)):
        began = time.perf_counter()
        job.http(client, at)
        seconds = time.perf_counter() - began
    return [*found, cell(seconds, warm, None) if job.http else ""]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", default=",".join(JOBS))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--large", type=int, default=100_000)
    parser.add_argument("--call", nargs=2, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.call:
        warm_call(*given.call, Input(given.data), Input(given.folder))
        return
    small, large = make(given.data, given.folder.resolve(), given.large, given.seed)
    print(f"{cpu_name()}\n\n| Job | Input | Notebook | CLI | Python | SQL | HTTP |\n{'|---' * 7}|")
    table = sys.stdout
    for at in (small, large):
        with redirect_stdout(sys.stderr), served(at.store) as client:
            for name in given.only.split(","):
                if at is small or not (JOBS[name].needs_picture or name == "help"):
                    row = [name.replace("_", " "), at.folder.name, *cells(name, small, at, client)]
                    print(f"| {' | '.join(row)} |", file=table, flush=True)


if __name__ == "__main__":
    main()
