"""`hmfs embed --ray` against one process, on the same cores and the same real memes.

    python benchmarks/cluster.py DATA [--encoder vit] [--memes 1500] [--sides one local two-nodes]

`two-nodes` is a cluster on loopback with half of the cores on each node. A rate runs from when
the model is loaded to the last meme. Start-up is all the rest, the parity gate included.
"""

import argparse
import json
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from measure import cpu_name, run

from hmfs.encoders import Hardware, embed
from hmfs.encoders.cluster.starting import on_loopback
from hmfs.featurestore import ingest
from hmfs.queries import sql

SIDES = ["one", "local", "two-nodes"]


@contextmanager
def address_of(side: str) -> Iterator[str | None]:
    if side != "two-nodes":
        yield {"one": None, "local": "local"}[side]
        return
    with on_loopback():
        from ray.cluster_utils import Cluster

        cluster = Cluster()
        try:
            for _ in range(2):
                cluster.add_node(num_cpus=Hardware().cores // 2)
            yield cluster.address
        finally:
            cluster.shutdown()


def encode(folder: Path, name: str, side: str) -> None:
    steps = []

    def progress(what: str, done: int, total: int) -> None:
        if what == name:
            steps.append((time.perf_counter(), done))

    with address_of(side) as address:
        embed(folder / side, name, device="cpu", ray=address, progress=progress)
    (began, first), (ended, last) = steps[0], steps[-1]
    (folder / "figures").write_text(json.dumps([ended - began, last - first]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--encoder", default="vit")
    parser.add_argument("--memes", type=int, default=1500)
    parser.add_argument("--sides", nargs="+", choices=SIDES, default=SIDES)
    parser.add_argument("--only", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.only:
        encode(options.data, options.encoder, options.only)
        return

    print(f"{cpu_name()}; {options.encoder}")
    with tempfile.TemporaryDirectory() as temporary:
        folder, rates, vectors = Path(temporary), [], []
        ingest(folder / "all", options.data)
        query = "SELECT id, image, text FROM memes WHERE text != '' ORDER BY md5(id)"
        memes = sql(folder / "all", f"{query} LIMIT {options.memes}").to_pylist()
        (folder / "memes.json").write_text(json.dumps(memes))
        for side in options.sides:
            ingest(folder / side, folder / "memes.json")
            whole, _ = run(
                [sys.executable, __file__, folder, "--encoder", options.encoder, "--only", side]
            )
            seconds, count = json.loads((folder / "figures").read_text())
            rates.append(count / seconds)
            vectors.append(sql(folder / side, f"SELECT {options.encoder} FROM memes"))
            print(
                f"{side:10}{rates[-1]:7.1f} a second ({rates[-1] / rates[0]:.0%}), start-up "
                f"{whole - seconds:.1f} s, same vectors: {vectors[-1] == vectors[0]}",
                flush=True,
            )


if __name__ == "__main__":
    main()
