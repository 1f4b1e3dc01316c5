"""OCR on real memes: recall and speed, the cost of withholding captions, and `predict --stdin`.

    python benchmarks/ocr.py DATA [reading] [withheld] [stream] [--split val]

DATA holds `propaganda` and `harmeme`. The OCR's constants were chosen on their train splits.
The peer, RapidOCR at its defaults, needs the extra `peers`. Start-up is given apart.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any

from measure import HMFS, cpu_name

RAPID = """
import json, sys, rapidocr
engine = rapidocr.RapidOCR(params={"Global.log_level": "error"})
def read(path):
    return " ".join(engine(path).txts or [])
"""
PEER_READING = f"""{RAPID}
for line in sys.stdin:
    print(json.dumps(read(line.strip())), flush=True)
"""
PEER_SCORING = f"""{RAPID}
import torch, transformers
from PIL import Image
from hmfs.encoders.pretrained import SIGLIP2
model = transformers.AutoModel.from_pretrained(SIGLIP2.weights()).eval()
prepare = transformers.AutoProcessor.from_pretrained(SIGLIP2.weights())
head = torch.nn.Linear(1536, 1)
for path in map(str.strip, sys.stdin):
    inputs = prepare(images=Image.open(path).convert("RGB"), text=read(path).lower(),
                     padding="max_length", max_length=64, truncation=True, return_tensors="pt")
    with torch.inference_mode():
        both = model(**inputs)
        score = head(torch.cat([both.image_embeds, both.text_embeds], 1)).sigmoid().item()
    print(f"{{score:.4f}}\\t{{int(score > 0.5)}}", flush=True)
"""


def rows_of(table: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in table.read_text().splitlines()]


def write_rows(table: Path, rows: list[dict[str, Any]]) -> Path:
    table.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    return table


def words_found(captions: list[str], texts: list[str]) -> str:
    """Words are runs of letters and digits in lower case, counted with repeats over all memes."""
    wanted, found = (
        Counter((n, w) for n, text in enumerate(side) for w in re.findall(r"[^\W_]+", text.lower()))
        for side in (captions, texts)
    )
    hits = (wanted & found).total()
    return f"recall {hits / wanted.total():.3f}, precision {hits / found.total():.3f}"


def converse(command: list[Any], paths: list[Path]) -> tuple[list[str], float, str]:
    """Sends each path once the last is answered. Returns the answers, their rate, and the costs."""
    answers, times = [], [time.perf_counter()]
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    for path in paths:
        print(path, file=process.stdin, flush=True)
        answers.append(process.stdout.readline())
        times.append(time.perf_counter())
    process.stdin.close()
    _, process.returncode, usage = os.wait4(process.pid, 0)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command[:2])
    rate = (len(paths) - 1) / (times[-1] - times[1])
    memory = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    costs = f"{rate:.2f}/s, first answer in {times[1] - times[0]:.1f} s, {memory:,.0f} MB"
    return answers, rate, costs


def reading(data: Path, rows: list[dict[str, Any]], scratch: Path) -> None:
    from hmfs.encoders import embed
    from hmfs.featurestore import ingest
    from hmfs.queries import sql

    paths, captions = [row["image"] for row in rows], [row["text"] for row in rows]
    answers, theirs, costs = converse([sys.executable, "-c", PEER_READING], paths)
    print(f"RapidOCR: {words_found(captions, list(map(json.loads, answers)))}, {costs}")

    store, ticks = scratch / "reading", []
    memes = [{"id": row["id"], "image": row["image"]} for row in rows]
    ingest(store, write_rows(scratch / "memes.jsonl", memes))
    began = time.perf_counter()
    result = embed(
        store, "ocr", progress=lambda *step: ticks.append((step[0], time.perf_counter()))
    )
    first = next(when for what, when in ticks if what == "ocr")
    ours = result.computed / (time.perf_counter() - first)
    texts = {row["id"]: row["ocr"] for row in sql(store, "SELECT id, ocr FROM memes").to_pylist()}
    found = words_found(captions, [texts[row["id"]] for row in rows])
    print(f"hmfs: {found}, {ours:.2f}/s ({ours / theirs:.1f} x), start-up {first - began:.1f} s")


def withheld(data: Path, rows: list[dict[str, Any]], scratch: Path) -> None:
    """One store is fitted twice: with bare pictures, and again once it has been given captions."""
    from hmfs.encoders import embed
    from hmfs.featurestore import ingest
    from hmfs.heads import fit

    store, folder = scratch / "withheld", data / "harmeme"
    bare = [
        {"id": row["id"], "img": str(folder / row["img"]), "label": row["label"], "split": split}
        for split in ("train", "dev")
        for row in rows_of(folder / f"{split}.jsonl")
    ]
    for name, source in {
        "withheld": write_rows(scratch / "bare.jsonl", bare),
        "given": folder,
    }.items():
        ingest(store, source)
        embed(store)
        # The picture carries most of the score, so the caption's vector is also fitted alone.
        for head, features in (("auto", ()), ("logistic", "siglip2_text")):
            result = fit(store, head, features=features, name=f"{name}-{head}")
            dev, folds = result.metrics["auroc"], result.fold_metrics["auroc"]
            print(
                f"Captions {name}, {head} on {result.features}: dev {dev}, folds {folds}",
                flush=True,
            )


def stream(data: Path, rows: list[dict[str, Any]], scratch: Path) -> None:
    """The default pair of encoders and a linear head, against a plain script of the same models."""
    store, paths = ["--store", scratch / "stream"], [row["image"] for row in rows]
    train = rows_of(data / "harmeme" / "train.jsonl")[::60]
    table = write_rows(scratch / "train.jsonl", train)
    for step in (
        ["ingest", table, "--images", data / "harmeme"],
        ["embed"],
        ["fit", "--head", "logistic", "--name", "run"],
    ):
        subprocess.run([HMFS, *step, *store], capture_output=True, check=True)
    _, theirs, costs = converse([sys.executable, "-c", PEER_SCORING], paths)
    print(f"Plain script: {costs}", flush=True)
    _, ours, costs = converse([HMFS, "predict", "run", "--stdin", *store], paths)
    print(f"hmfs predict --stdin: {costs} ({ours / theirs:.1f} x)")


def main() -> None:
    parts = {part.__name__: part for part in (stream, reading, withheld)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=lambda text: Path(text).resolve())
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--split", default="val")
    given = parser.parse_args()
    folder = given.data / "propaganda"
    rows = rows_of(folder / f"{given.split}.jsonl")
    rows = [row | {"image": str(folder / "images" / row["image"])} for row in rows]
    print(f"{cpu_name()}. Timed on {len(rows)} memes of propaganda's {given.split}.", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        for name in given.parts:
            parts[name](given.data, rows, Path(scratch))


if __name__ == "__main__":
    main()
