"""From JPEG files to stored vectors on a GPU, against a PyTorch DataLoader loop in fp16.

    python benchmarks/gpu.py IMAGE_FOLDER [--images 100000] [--side 800] [--free]

The model is ViT-B/16 with random weights, so nothing is downloaded. The files are the folder's
pictures, saved again with that longest side. Each rate leaves out the first tenth, as start-up.
`--free` needs no GPU: both networks cost nothing, which leaves how fast the CPU can feed one.
"""

import argparse
import io
import os
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from measure import HMFS, cpu_name, run
from PIL import Image

from hmfs.encoders import Hardware, ImageRecipe, Model, embed
from hmfs.encoders.pretrained import VIT

BATCH = 256


class Clock:
    """Starts once a tenth is done."""

    def __init__(self) -> None:
        self._start: tuple[float, int] | None = None

    def __call__(self, what: str, done: int, total: int) -> None:
        if what == VIT.name and not self._start and done >= total / 10:
            self._start = time.perf_counter(), total - done

    def rate(self) -> float:
        assert self._start
        return self._start[1] / (time.perf_counter() - self._start[0])


@dataclass(frozen=True, kw_only=True)
class Free(ImageRecipe):
    def load(self, hardware: Hardware) -> Model:
        model = self.around(lambda x: np.ones((len(x), 768), np.float32), Path(), gpu=True)
        return replace(model, workers=hardware.cores)

    def fastest(self, *_: Any) -> "Free":
        return replace(self, precision="fp16")

    def runs_on(self, hardware: Hardware) -> bool:
        return True


def ours(folder: Path, free: bool) -> float:
    recipe = Free(**{f.name: getattr(VIT, f.name) for f in fields(VIT)}) if free else VIT
    clock = Clock()
    result = embed(folder / "store", recipe, device="cpu" if free else "cuda", progress=clock)
    assert (result.features[0].precision, result.failed) == ("fp16", 0)
    return clock.rate()


class Pictures:
    def __init__(self, files: Sequence[Path]) -> None:
        from torchvision import transforms as t

        self.files = files
        self.prepare = t.Compose([t.Resize((224, 224)), t.ToTensor(), t.Normalize(0.5, 0.5)])

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, index: int) -> Any:
        return self.prepare(Image.open(self.files[index]).convert("RGB"))


def peer(folder: Path, free: bool) -> float:
    """A worker for each core, pinned memory, autocast, and one .npy file."""
    import torch

    files, clock, vectors = sorted(folder.glob("images/*")), Clock(), []
    model = None if free else VIT.module().model.cuda()
    loader = torch.utils.data.DataLoader(
        Pictures(files), BATCH, num_workers=Hardware().cores, pin_memory=not free
    )
    with torch.inference_mode(), torch.autocast("cuda", torch.float16, enabled=not free):
        for number, pixels in enumerate(loader, 1):
            if model:
                output = model(pixels.cuda(non_blocking=True)).last_hidden_state[:, 0]
            vectors.append(output.float().cpu() if model else torch.ones(len(pixels), 768))
            clock(VIT.name, number * BATCH, len(files))
    np.save(folder / "vectors.npy", torch.cat(vectors).numpy())
    return clock.rate()


def write_images(source: Path, folder: Path, count: int, side: int) -> None:
    jpegs = []
    for path in islice(sorted(source.iterdir()), 200):
        picture, file = Image.open(path).convert("RGB"), io.BytesIO()
        size = [round(side * length / max(picture.size)) for length in picture.size]
        picture.resize(size, Image.Resampling.LANCZOS).save(file, "JPEG", quality=85)
        jpegs.append(file.getvalue())
    folder.mkdir()
    for number in range(count):  # Bytes after the end, or hmfs would encode each picture once.
        (folder / f"{number}.jpg").write_bytes(jpegs[number % len(jpegs)] + b"%d" % number)


def write_weights(folder: Path) -> None:
    import transformers

    os.environ.update(HF_HUB_CACHE=str(folder), HF_HUB_OFFLINE="1", HMFS_CACHE=str(folder))
    place = folder / f"models--{VIT.repo.replace('/', '--')}" / "snapshots" / str(VIT.revision)
    transformers.ViTModel(transformers.ViTConfig()).save_pretrained(place)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--images", type=int, default=100_000)
    parser.add_argument("--side", type=int, default=800)
    parser.add_argument("--free", action="store_true")
    parser.add_argument("--only", choices=["ours", "peer"], help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.only:
        rate = {"ours": ours, "peer": peer}[options.only](options.folder, options.free)
        (options.folder / "rate").write_text(str(rate))
        return

    print(cpu_name())
    with tempfile.TemporaryDirectory() as temporary:
        folder, rates = Path(temporary), []
        if not options.free:
            import torch

            print(torch.cuda.get_device_name())
            write_weights(folder / "cache")
        write_images(options.folder, folder / "images", options.images, options.side)
        seconds, _ = run([HMFS, "ingest", folder / "images", "--store", folder / "store"])
        print(f"hmfs ingest, which hashes the files: {seconds:.1f} s")
        for side, title in (("ours", "hmfs embed"), ("peer", "DataLoader")):
            command = [sys.executable, __file__, folder, "--only", side, *["--free"] * options.free]
            seconds, _ = run(command)
            rates.append(float((folder / "rate").read_text()))
            print(f"{title}: {rates[-1]:,.0f} images a second; {seconds:.1f} s in all", flush=True)
    print(f"{rates[0] / rates[1]:.2f} x")


if __name__ == "__main__":
    main()
