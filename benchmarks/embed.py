"""`hmfs embed` against transformers in PyTorch fp32, on the same real memes.

    python benchmarks/embed.py DATA [--encoder vit]... [--images 160] [--captions 800]

Both sides read, decode, encode and write. Start-up (imports, loading, the gate) is given apart.
"""

import argparse
import json
import sys
import tempfile
import time
from pathlib import Path

from measure import cpu_name, run

BATCH = {"image": 16, "text": 32}


def ours(folder: Path, name: str) -> float:
    """Seconds from the first meme to the end of the commit."""
    from hmfs.encoders import embed

    began: dict[str, float] = {}

    def progress(what: str, done: int, total: int) -> None:
        began.setdefault(what, time.perf_counter())

    [result] = embed(folder / "store", name, device="cpu", progress=progress).features
    seconds = time.perf_counter() - began[name]
    (folder / "precision").write_text(str(result.precision))
    return seconds


def peer(folder: Path, name: str) -> float:
    """The notebook: batches in file order, captions padded to the longest, one .npy file."""
    import numpy as np
    import torch
    import transformers
    from PIL import Image

    from hmfs.encoders.catalogue import find_encoder

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    recipe, memes = find_encoder(name), json.loads((folder / "memes.json").read_text())
    weights, size = recipe.weights(), BATCH[recipe.reads]
    model = getattr(transformers, recipe.architecture).from_pretrained(weights).eval()
    loader = (
        transformers.AutoImageProcessor if recipe.reads == "image" else transformers.AutoTokenizer
    )
    prepare = loader.from_pretrained(weights)

    def encode(batch: list[dict[str, str]]) -> torch.Tensor:
        if recipe.reads == "image":
            inputs = prepare(
                [Image.open(m["image"]).convert("RGB") for m in batch], return_tensors="pt"
            )
        else:
            inputs = prepare(
                [meme["text"] for meme in batch],
                padding="max_length" if recipe.always_pad else True,
                max_length=recipe.max_tokens,
                truncation=True,
                return_tensors="pt",
            )
        with torch.inference_mode():
            output = model(**inputs)
        return output.last_hidden_state[:, 0] if recipe.pooling == "cls" else output.pooler_output

    encode(memes[:2])
    began = time.perf_counter()
    vectors = [encode(memes[start : start + size]) for start in range(0, len(memes), size)]
    np.save(folder / "vectors.npy", torch.cat(vectors).numpy())
    return time.perf_counter() - began


def compare(everything: Path, name: str, counts: dict[str, int]) -> None:
    from hmfs.encoders import Hardware
    from hmfs.encoders.catalogue import find_encoder
    from hmfs.featurestore import ingest
    from hmfs.queries import sql

    encoder = find_encoder(name)
    encoder.load(Hardware("cpu"))  # Compiling happens once for a machine, and is not timed.
    # Distinct inputs only, since hmfs would encode a repeated one once.
    memes = sql(
        everything,
        f"""SELECT id, image, text FROM memes WHERE text != ''
            QUALIFY row_number() OVER (PARTITION BY text ORDER BY id) = 1
            ORDER BY md5(id) LIMIT {counts[encoder.reads]}""",
    ).to_pylist()
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        (folder / "memes.json").write_text(json.dumps(memes))
        ingest(folder / "store", folder / "memes.json")
        rates, cells = [], []
        for side in ("ours", "peer"):
            whole, peak = run([sys.executable, __file__, folder, "--encoder", name, "--side", side])
            seconds = float((folder / "seconds").read_text())
            rates.append(len(memes) / seconds)
            cells.append(f"{rates[-1]:.1f}/s, start-up {whole - seconds:.1f} s, {peak:,.0f} MB")
        path = (folder / "precision").read_text()
    print(f"{name} ({len(memes)} memes): {rates[0] / rates[1]:.1f} x")
    print(f"  hmfs {path}: {cells[0]}\n  PyTorch fp32: {cells[1]}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--encoder", action="append")
    parser.add_argument("--images", type=int, default=160)
    parser.add_argument("--captions", type=int, default=800)
    parser.add_argument("--side", choices=["ours", "peer"], help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.side:
        seconds = {"ours": ours, "peer": peer}[options.side](options.data, options.encoder[0])
        (options.data / "seconds").write_text(str(seconds))
        return

    from hmfs.featurestore import ingest

    print(cpu_name())
    with tempfile.TemporaryDirectory() as store:
        ingest(store, options.data)
        for name in options.encoder or ["vit", "distilbert"]:
            compare(Path(store), name, {"image": options.images, "text": options.captions})


if __name__ == "__main__":
    main()
