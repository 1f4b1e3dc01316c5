"""The CPU default of `vit-roberta` against a plain loop that fine-tunes both towers whole.

    python benchmarks/finetune.py DATA STORE [--memes 800] [--epochs 3]

Both learn from the same seeded sample of train, and are scored once on all of dev. Each time is a
whole process, with loading and scoring. STORE is made if it is missing.
"""

import argparse
import json
import resource
import sys
import tempfile
from pathlib import Path

import numpy as np
from measure import HMFS, cpu_name, run

from hmfs.featurestore import Store, ingest
from hmfs.featurestore.views import literal
from hmfs.heads import runs
from hmfs.heads.measuring.metrics import measure
from hmfs.queries import Database


def plain(memes_file: str, scores_file: str, epochs: str) -> None:
    """Batches of 16, AdamW, every layer of both towers, and bf16 where the CPU has it."""
    import torch
    import transformers
    from PIL import Image
    from torch import nn

    from hmfs.encoders.pretrained import ROBERTA, VIT
    from hmfs.encoders.runtimes.cpu import has_bf16

    torch.manual_seed(0)
    memes = json.loads(Path(memes_file).read_text())
    processor = transformers.AutoImageProcessor.from_pretrained(VIT.weights())
    tokenizer = transformers.AutoTokenizer.from_pretrained(ROBERTA.weights())
    vit, roberta = (transformers.AutoModel.from_pretrained(r.weights()) for r in (VIT, ROBERTA))
    projections = nn.ModuleList(nn.Sequential(nn.Linear(768, 256), nn.GELU()) for _ in range(2))
    top = nn.Sequential(nn.Dropout(0.1), nn.Linear(512, 256), nn.GELU(), nn.Linear(256, 2))
    towers, head = nn.ModuleList([vit, roberta]), nn.ModuleList([projections, top])

    @torch.autocast("cpu", torch.bfloat16, enabled=has_bf16())
    def logits(batch: list[dict]) -> torch.Tensor:
        pixels = processor([Image.open(m["image"]).convert("RGB") for m in batch])
        options = {"padding": True, "truncation": True, "max_length": 128}
        tokens = tokenizer([m["text"] for m in batch], **options)
        outputs = vit(**pixels.convert_to_tensors("pt")), roberta(**tokens.convert_to_tensors("pt"))
        pairs = zip(projections, outputs, strict=True)
        joined = torch.cat([project(out.last_hidden_state[:, 0]) for project, out in pairs], 1)
        return top(joined).float()

    def batches(split: str, shuffle: bool) -> torch.utils.data.DataLoader:
        return torch.utils.data.DataLoader(memes[split], 16, shuffle, collate_fn=list)

    groups = [{"params": towers.parameters(), "lr": 2e-5}, {"params": head.parameters()}]
    optimiser, steps = torch.optim.AdamW(groups, 1e-4), int(epochs) * len(batches("train", True))
    schedule = transformers.get_linear_schedule_with_warmup(optimiser, steps // 10, steps)
    towers.train()
    for epoch in range(int(epochs)):
        for batch in batches("train", True):
            labels = torch.tensor([meme["label"] for meme in batch])
            nn.functional.cross_entropy(logits(batch), labels).backward()
            optimiser.step()
            schedule.step()
            optimiser.zero_grad()
        print(f"The plain loop has done epoch {epoch + 1}.", file=sys.stderr)
    nn.ModuleList([towers, head]).eval()
    with torch.no_grad():
        scores = torch.cat([logits(batch).softmax(1) for batch in batches("dev", False)])
    np.save(scores_file, scores.numpy())


def timed(command: list[object]) -> tuple[float, float, float]:
    """Seconds of CPU, seconds, and peak MB."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    seconds, peak = run(command)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before, seconds, peak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("store", type=Store)
    parser.add_argument("--memes", type=int, default=800)
    parser.add_argument("--epochs", type=int, default=3, help="of the plain loop")
    given = parser.parse_args()
    ingest(store := given.store, given.data)
    db, columns = Database(store), ["id", "image", "text", "label"]
    train, dev = (db.select(columns, split=split).to_pylist() for split in ("train", "dev"))
    train = [train[row] for row in np.random.default_rng(0).permutation(len(train))[: given.memes]]
    for meme in train + dev:
        meme["image"] = str(store.locate(meme["image"]))
    print(f"{cpu_name()}; {len(train):,} training memes, {len(dev):,} of dev\n")
    print("| | Dev AUROC | CPU seconds | Seconds | Peak MB |\n|---|---|---|---|---|", flush=True)

    def show(name: str, auroc: object, cost: tuple[float, ...]) -> None:
        print(f"| {name} | {auroc} | {' | '.join(f'{each:,.0f}' for each in cost)} |", flush=True)

    with tempfile.TemporaryDirectory() as folder:
        memes, scores = Path(folder, "memes.json"), Path(folder, "scores.npy")
        memes.write_text(json.dumps({"train": train, "dev": dev}))
        slow = timed([sys.executable, __file__, "--plain", memes, scores, given.epochs])
        truth, found = np.array([meme["label"] for meme in dev]), np.load(scores)
    auroc = measure(truth, found, found.argmax(axis=1), np.arange(len(dev)))["auroc"]
    show(f"Plain loop, {given.epochs} epochs", auroc, slow)

    where = f"id IN ({', '.join(literal(meme['id']) for meme in train)})"
    options = ["--name", "benchmark", "--where", where, "--store", store.path]
    fast = timed([HMFS, "finetune", "--model", "vit-roberta", "--set", "device=cpu", *options])
    [auroc] = (each.metrics["auroc"] for each in runs(store) if each.name == "benchmark")
    show("`hmfs finetune`", auroc, fast)
    print(f"\nhmfs takes {fast[0] / slow[0]:.2f} of the plain loop's CPU time.")


if __name__ == "__main__":
    plain(*sys.argv[2:]) if sys.argv[1:2] == ["--plain"] else main()
