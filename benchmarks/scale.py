"""How `ingest` and `embed` grow, on synthetic memes with 768 values each.

    python benchmarks/scale.py [--memes 100000 1000000] [--steps table embed npy parquet wide]

Each step is a process of its own, into a new store. `embed` has an encoder that costs nothing, and
`wide` one whose values are grids of 400 KB, for a hundredth of the memes. The baseline writes as
many bytes to a plain file. Times are by the clock, and then the processor's.
"""

import argparse
import json
import os
import resource
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from measure import HMFS, cpu_name, run
from store import WIDTH, Free
from synthetic import Synthetic

from hmfs.encoders import Encoder, embed
from hmfs.featurestore.arrays import to_vectors

STEPS = ["table", "embed", "wide", "npy", "parquet"]
GRID = np.ones((49, 2048), np.float32)


@dataclass(frozen=True, kw_only=True)
class Wide(Encoder):
    def value_type(self) -> pa.DataType:
        return pa.list_(pa.list_(pa.float32(), GRID.shape[1]))

    def encode(self, inputs: Sequence[Any]) -> pa.Array:
        offsets = pa.array(len(GRID) * np.arange(len(inputs) + 1), pa.int32())
        return pa.ListArray.from_arrays(offsets, to_vectors(np.tile(GRID, (len(inputs), 1))))


def timed(command: Sequence[object]) -> tuple[float, float, float]:
    """Its seconds by the clock and of the processor, and its peak memory."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    seconds, peak = run(command)
    return seconds, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before, peak


def plain_write(file: Path, count: int) -> float:
    block, began = os.urandom(4 * WIDTH * 1000), time.perf_counter()
    with file.open("wb") as out:
        out.writelines([block] * (count // 1000))
        os.fsync(out.fileno())
    seconds = time.perf_counter() - began
    file.unlink()
    return seconds


def measured(folder: Path, count: int, steps: list[str]) -> Iterator[tuple[Any, ...]]:
    """Each step's name, and what `timed` gives."""
    made, store, table = Synthetic(count, WIDTH), folder / "store", folder / "memes.jsonl"
    table.write_text("\n".join(map(json.dumps, made.memes.to_pylist())))
    yield "baseline", plain_write(folder / "plain", count), 0, 0
    if {"table", "embed", "wide"} & {*steps}:
        yield "table", *timed([HMFS, "ingest", table, "--store", store])
    if "embed" in steps:
        yield "embed", *timed([sys.executable, __file__, "--embed", store])
    if "wide" in steps:
        yield "wide", *timed([sys.executable, __file__, "--embed", store, "--wide", count // 100])
    if "npy" in steps:
        shutil.rmtree(store, ignore_errors=True)
        np.lib.format.open_memmap(own := folder / "own.npy", "w+", np.float32, made.vectors.shape)
        for span, page in made.vectors.pages():
            np.load(own, mmap_mode="r+")[span] = page
        yield "npy", *timed([HMFS, "ingest", table, own, "--store", store])
        own.unlink()
    if "parquet" in steps:
        shutil.rmtree(store, ignore_errors=True)
        schema = made.memes.schema.append(pa.field("own", pa.list_(pa.float32())))
        with pq.ParquetWriter(own := folder / "own.parquet", schema, use_dictionary=False) as file:
            for span, page in made.vectors.pages():
                file.write(made.memes[span].append_column("own", to_vectors(page)).cast(schema))
        yield "parquet", *timed([HMFS, "ingest", own, "--store", store])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--memes", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--steps", nargs="+", choices=STEPS, default=STEPS)
    parser.add_argument("--embed", help=argparse.SUPPRESS)
    parser.add_argument("--wide", type=int, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.wide:
        embed(options.embed, Wide(name="wide", reads="text"), where=f"id[2:]::INT < {options.wide}")
        return
    if options.embed:
        embed(options.embed, Free(name="free", reads="text", width=WIDTH))
        return

    print(cpu_name())
    first: dict[str, float] = {}
    for count in options.memes:
        print(f"{count:,} memes")
        with tempfile.TemporaryDirectory() as folder:
            for step, seconds, cpu, peak in measured(Path(folder), count, options.steps):
                growth = seconds / first.setdefault(step, seconds)
                rate = count / (100 if step == "wide" else 1) / seconds
                figures = f"{seconds:7.1f} s {growth:5.1f} x {cpu:7.1f} s {peak:7,.0f} MB"
                print(f"  {step:9}{figures} {rate:9,.0f} a second", flush=True)


if __name__ == "__main__":
    main()
