"""How close each pretrained recipe is to its own library, and each fast path to fp32.

python benchmarks/parity.py DATA [ENCODER]...

A head standardises each value first, which magnifies noise where all memes have similar vectors.
So the cosines are given after that too.
"""

import argparse
import json
import random
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
from measure import cpu_name

from hmfs.encoders import Hardware
from hmfs.encoders.catalogue import find_encoder
from hmfs.encoders.encoder import encode_all
from hmfs.encoders.images import decode
from hmfs.encoders.pretrained import ENCODERS
from hmfs.encoders.recipes import Recipe
from hmfs.encoders.runtimes.gate import MEAN, WORST, cosines
from hmfs.encoders.runtimes.loading import can_run
from hmfs.encoders.runtimes.paths import CPU_ONLY
from hmfs.featurestore import HmfsError

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from libraries import BUILT_IN_WAYS

EXACT = 0.9999
AGAINST_LIBRARY = 16
# The data set, its folder of images, and the field that names one.
SETS = [("harmeme", "", "img"), ("propaganda", "images", "image")]


def sample(data: Path, count: int, sets: list[str]) -> list[tuple[Path, str]]:
    memes = []
    for name, folder, field in (each for each in SETS if each[0] in sets):
        rows = map(json.loads, (data / name / "train.jsonl").read_bytes().splitlines())
        memes += [(data / name / folder / row[field], row["text"]) for row in rows]
    return random.Random(0).sample(memes, count)


def compare(recipe: Recipe, memes: list[tuple[Path, str]]) -> None:
    cpu = Hardware("cpu")
    inputs = [text if recipe.reads == "text" else decode(file.read_bytes()) for file, text in memes]
    exact = encode_all(recipe.load(cpu), inputs)
    centre, spread = exact.mean(axis=0), exact.std(axis=0) + 1e-9

    def row(path: str, against: str, ours: np.ndarray, theirs: np.ndarray) -> None:
        close = cosines(ours, theirs)
        scaled = cosines((ours - centre) / spread, (theirs - centre) / spread)
        mean, worst = (EXACT, EXACT) if path == "fp32" else (MEAN, WORST)
        passes = "yes" if close.mean() >= mean and close.min() >= worst else "NO"
        figures = (f"{c.mean():.6f} / {c.min():.6f}" for c in (close, scaled))
        cells = [recipe.name, path, against, str(len(close)), *figures, passes]
        print(f"| {' | '.join(cells)} |", flush=True)

    expected = BUILT_IN_WAYS[recipe.name](recipe.weights(), inputs[:AGAINST_LIBRARY])
    row("fp32", "library", exact[:AGAINST_LIBRARY], expected)
    for precision in CPU_ONLY:
        if precision in recipe.fast and can_run(precision, cpu):
            fast = encode_all(replace(recipe, precision=precision).load(cpu), inputs)
            row(precision, "fp32", fast, exact)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("encoders", nargs="*", default=[recipe.name for recipe in ENCODERS])
    parser.add_argument("--memes", type=int, default=500)
    parser.add_argument("--sets", nargs="+", default=[name for name, *_ in SETS])
    arguments = parser.parse_args()
    memes = sample(arguments.data, arguments.memes, arguments.sets)
    print(cpu_name(), "\n")
    print("| Encoder | Path | Against | Memes | Cosine, mean / worst | Standardised | Passes |")
    print("|---|---|---|---|---|---|---|")
    for name in arguments.encoders:
        try:
            compare(find_encoder(name), memes)
        except HmfsError as error:
            print(f"{name} was not measured: {error}", file=sys.stderr)


if __name__ == "__main__":
    main()
