"""What the store costs when encoding is free, on synthetic memes with 768 random values each.

    python benchmarks/store.py [--memes 100000] [--images]

Each step is a process of its own, so its time includes Python's start. The baseline for queries is
a script that loads the same vectors from a .npy file and finds ten neighbours.
"""

import argparse
import json
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from measure import HMFS, cpu_name, run
from PIL import Image

from hmfs.encoders import Encoder, Hardware, Model, embed
from hmfs.featurestore import Store
from hmfs.featurestore.files import size_of

WIDTH = 768
NUMPY = """
import sys, numpy as np
x = np.load(sys.argv[1])
print(np.argsort(x @ x[7] / np.linalg.norm(x, axis=1))[-10:])
"""


@dataclass(frozen=True, kw_only=True)
class Free(Encoder):
    def load(self, hardware: Hardware) -> Model:
        random = np.random.default_rng(0)

        def encode(inputs: Sequence[Any]) -> np.ndarray:
            return random.random((len(inputs), WIDTH), dtype=np.float32) - 0.5

        return Model(encode, batch_size=256)


def write_memes(folder: Path, numbers: range, images: bool) -> None:
    with (folder / "train.jsonl").open("a") as file:
        for number in numbers:
            meme = {
                "id": f"m{number}",
                "text": f"the caption of meme {number}",
                "label": number % 2,
            }
            if images:
                meme["img"] = f"{number}.bmp"
                Image.new("RGB", (2, 2), number).save(folder / meme["img"])
            print(json.dumps(meme), file=file)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--memes", type=int, default=100_000)
    parser.add_argument("--images", action="store_true", help="Give each meme a tiny image file.")
    parser.add_argument("--embed", help=argparse.SUPPRESS)
    options = parser.parse_args()
    count, reads = options.memes, "image" if options.images else "text"
    if options.embed:
        embed(options.embed, Free(name="free", reads=reads, width=WIDTH))
        return

    print(f"{cpu_name()}; {count:,} memes")
    with tempfile.TemporaryDirectory() as temporary:
        store, data = Store(Path(temporary, "store")), Path(temporary, "data")
        embedding = [
            sys.executable,
            __file__,
            "--embed",
            store.path,
            *["--images"] * options.images,
        ]

        def timed(title: str, *command: object) -> None:
            seconds, peak = run([*command, "--store", store.path] if HMFS in command else command)
            print(f"{title:32}{seconds:7.2f} s {peak:7,.0f} MB", flush=True)

        data.mkdir()
        write_memes(data, range(count), options.images)
        timed("ingest", HMFS, "ingest", data)
        before = size_of(store.table)
        timed("embed", *embedding)
        print(f"  wrote {(size_of(store.table) - before) / (4 * WIDTH * count):.2f} x the column")
        timed("embed again", *embedding)
        write_memes(data, range(count, count + 100), options.images)
        timed("100 more: ingest the whole file", HMFS, "ingest", data)
        timed("100 more: embed", *embedding)
        timed("status", HMFS, "status")
        timed("sql count", HMFS, "sql", "SELECT label, count(*) FROM memes GROUP BY label")
        timed("sql nearest", HMFS, "sql", "FROM nearest('free', 'm7', filter := 'label = 1')")
        timed("similar", HMFS, "similar", "m7")
        vectors = np.lib.format.open_memmap(data / "x.npy", "w+", np.float32, (count, WIDTH))
        for start in range(0, count, 10_000):
            vectors[start : start + 10_000] = np.random.default_rng(start).random(WIDTH)
        del vectors
        timed("baseline: NumPy on .npy", sys.executable, "-c", NUMPY, data / "x.npy")
        timed("delete one meme", HMFS, "delete", "m7", "--yes")


if __name__ == "__main__":
    main()
