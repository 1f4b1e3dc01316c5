"""Times `hmfs ingest` against reading and hashing the same files, and at 100,000 rows.

    python benchmarks/ingest.py DATA [--rows 100000]

DATA is a folder in the Hateful Memes layout. The large set repeats its memes under new ids, with a
link for each image, so its files are read from memory and the baseline is as fast as it can be.
The target is 1.5 times the baseline, plus 2 s.
"""

import argparse
import hashlib
import itertools
import json
import tempfile
import time
from pathlib import Path

from measure import HMFS, cpu_name, run


def read_rows(folder: Path) -> list[dict]:
    lines = (line for table in folder.glob("*.jsonl") for line in table.read_bytes().splitlines())
    return [json.loads(line) for line in lines]


def read_and_hash(folder: Path) -> float:
    """The baseline: one thread reads and hashes the tables and each image that they name."""
    files = [*folder.glob("*.jsonl"), *(folder / row["img"] for row in read_rows(folder))]
    began = time.perf_counter()
    for file in files:
        hashlib.sha256(file.read_bytes()).digest()
    return time.perf_counter() - began


def grow(data: Path, folder: Path, start: int, stop: int) -> None:
    (folder / "img").mkdir(parents=True, exist_ok=True)
    with (folder / "train.jsonl").open("a") as table:
        for number, row in zip(range(start, stop), itertools.cycle(read_rows(data))):
            image = f"img/{number}.jpg"
            (folder / image).symlink_to(data / row["img"])
            print(json.dumps(row | {"id": number, "img": image}), file=table)


def report(what: str, folder: Path, store: Path, baseline: float | None = None) -> None:
    seconds, megabytes = run([HMFS, "ingest", folder, "--store", store])
    line = f"{what:<32}{seconds:6.2f} s{megabytes:7.0f} MB"
    if baseline is not None:
        line += f"   baseline {baseline:.2f} s, target {1.5 * baseline + 2:.2f} s"
    print(line, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=lambda path: Path(path).resolve())
    parser.add_argument("--rows", type=int, default=100_000)
    data, rows = vars(parser.parse_args()).values()
    print(cpu_name())
    with tempfile.TemporaryDirectory() as scratch:
        read_and_hash(data)  # So that both sides find the files in memory.
        report(f"{len(read_rows(data)):,} memes", data, Path(scratch, "own"), read_and_hash(data))
        for size in (rows // 10, rows):
            folder, store = Path(scratch, f"set{size}"), Path(scratch, f"store{size}")
            grow(data, folder, 0, size)
            report(f"{size:,} memes", folder, store, read_and_hash(folder))
            report("  again, unchanged", folder, store)
            grow(data, folder, size, size + 100)
            report("  again, with 100 more", folder, store)


if __name__ == "__main__":
    main()
