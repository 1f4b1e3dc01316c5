"""`hmfs embed` against its peers, on the same real memes.

    python benchmarks/embed.py DATA [--encoder vit]... [--images 160] [--captions 800]

Every side reads, decodes, encodes and writes, in a process of its own. Start-up (imports, loading,
the gate) is given apart, and so is the cosine to PyTorch fp32. The peers need the extra `peers`.
"""

import argparse
import json
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from measure import cpu_name, run
from peers import PEERS, export_onnx

from hmfs.encoders.catalogue import find_encoder

OURS, REFERENCE = "hmfs", "PyTorch fp32"


def ours(folder: Path, name: str) -> float:
    """Seconds from the first meme to the end of the commit."""
    from hmfs.encoders import embed

    began: dict[str, float] = {}

    def progress(what: str, done: int, total: int) -> None:
        began.setdefault(what, time.perf_counter())

    embed(folder / "store", name, device="cpu", progress=progress)
    return time.perf_counter() - began[name]


def peer(folder: Path, name: str, side: str) -> float:
    memes = json.loads((folder / "memes.json").read_text())
    encode = PEERS[side](find_encoder(name), folder)
    encode(memes[:2])
    began = time.perf_counter()
    np.save(folder / f"{side}.npy", encode(memes))
    return time.perf_counter() - began


def sides_for(recipe: Any) -> list[str]:
    from hmfs.encoders.runtimes.cpu import has_bf16

    unfit = {
        "PyTorch bf16": not has_bf16(),
        "sentence-transformers": recipe.reads != "text" or recipe.pooling != "cls",
    }
    return [side for side in PEERS if not unfit.get(side)]


def compare(everything: Path, name: str, count: int, ceiling: float) -> None:
    from ceiling import operations

    from hmfs.encoders.runtimes.gate import cosines
    from hmfs.featurestore import Store, ingest
    from hmfs.featurestore.arrays import to_matrix
    from hmfs.queries import sql

    # Distinct inputs only, since hmfs would encode a repeated one once.
    memes = sql(
        everything,
        f"""SELECT id, image, text FROM memes WHERE text != ''
            QUALIFY row_number() OVER (PARTITION BY text ORDER BY id) = 1
            ORDER BY md5(id) LIMIT {count}""",
    ).to_pylist()
    recipe, costs = find_encoder(name), {}
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        (folder / "memes.json").write_text(json.dumps(memes))
        ingest(store := Store(folder / "store"), folder / "memes.json")
        # Compiling and exporting happen once for a machine, and are not timed here.
        run([sys.executable, __file__, folder, "--encoder", name, "--side", "prepare"])
        for side in (OURS, *sides_for(recipe)):
            whole, peak = run([sys.executable, __file__, folder, "--encoder", name, "--side", side])
            costs[side] = float((folder / "seconds").read_text()), whole, peak
        np.save(folder / OURS, to_matrix(sql(store, f"SELECT {name} FROM memes")[name]))
        path, reference = store.snapshot().feature(name).recipe["precision"], f"{REFERENCE}.npy"
        for side, (seconds, whole, peak) in costs.items():
            close = cosines(np.load(folder / f"{side}.npy"), np.load(folder / reference))
            print(
                f"| `{name}` | {side}{f' {path}' * (side == OURS)} | {len(memes) / seconds:.1f} | "
                f"{seconds / costs[OURS][0]:.1f} x | {close.mean():.4f} / {close.min():.4f} | "
                f"{whole - seconds:.1f} s | {peak / 1000:.1f} GB |"
            )
    each = operations(recipe, memes)
    share = each * len(memes) / costs[OURS][0] / ceiling
    print(f"| `{name}` | {each / 1e9:.1f} GOP a meme: {share:.0%} of the ceiling |", flush=True)


def prepare(folder: Path, name: str) -> None:
    from hmfs.encoders.embedding import TRIAL, embed
    from hmfs.featurestore import ingest

    memes = json.loads((folder / "memes.json").read_text())
    (folder / "few.json").write_text(json.dumps(memes[:TRIAL]))
    ingest(folder / "warming", folder / "few.json")
    embed(folder / "warming", name, device="cpu")
    export_onnx(find_encoder(name), memes, folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--encoder", action="append")
    parser.add_argument("--images", type=int, default=160)
    parser.add_argument("--captions", type=int, default=800)
    parser.add_argument("--side", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if side := options.side:
        given = options.data, options.encoder[0]
        work = {OURS: ours, "prepare": prepare}.get(side, lambda *given: peer(*given, side))
        (options.data / "seconds").write_text(str(work(*given)))
        return

    from ceiling import arithmetic, operations_a_second

    from hmfs.featurestore import ingest

    ceiling = operations_a_second()
    print(f"{cpu_name()}; its ceiling is {ceiling / 1e9:,.0f} {arithmetic()} GOP a second\n")
    print(
        "| Encoder | Side | A second | hmfs is | Cosine | Start-up | Memory |\n" + "|---" * 7 + "|"
    )
    with tempfile.TemporaryDirectory() as store:
        ingest(store, options.data)
        for name in options.encoder or ["vit", "siglip2", "distilbert"]:
            count = options.images if find_encoder(name).reads == "image" else options.captions
            compare(Path(store), name, count, ceiling)


if __name__ == "__main__":
    main()
