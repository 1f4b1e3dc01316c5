"""`detr` and `description` against transformers in PyTorch fp32, on the same real memes.

    python benchmarks/objects.py IMAGE_FOLDER [--encoder detr]... [--images 16]

Both sides read, decode and encode. Loading is left out.
"""

import argparse
import random
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import transformers
from measure import cpu_name
from PIL import Image

from hmfs.encoders import Encoder, Hardware
from hmfs.encoders.jobs.running import Meme, Running
from hmfs.encoders.objects import DESCRIPTION, DETR
from hmfs.featurestore.reading.paths import is_image

Job = Callable[[list[Path]], list[Any]]


def ours(encoder: Encoder) -> Job:
    running = Running(encoder, encoder.load(Hardware("cpu")))
    return lambda files: list(running.run([Meme(file, "") for file in files]))


def detr_peer() -> Job:
    detect = transformers.pipeline("object-detection", str(DETR.network.weights()), device="cpu")
    return lambda files: [detect(str(file), threshold=DETR.confidence) for file in files]


def description_peer() -> Job:
    """One tile and one sentence, as ours has. Its default of up to 17 tiles is far slower."""
    folder = DESCRIPTION.weights()
    processor = transformers.AutoProcessor.from_pretrained(folder, do_image_splitting=False)
    model = transformers.AutoModelForImageTextToText.from_pretrained(folder, dtype=torch.float32)
    prompt = DESCRIPTION.prompt.replace("<fake_token_around_image>", "").replace("<global-img>", "")
    stop = {"eos_token_id": processor.tokenizer.convert_tokens_to_ids("."), "max_new_tokens": 32}

    def describe(file: Path) -> Any:
        picture = Image.open(file).convert("RGB")
        return model.generate(**processor([picture], prompt, return_tensors="pt"), **stop)

    return lambda files: list(map(describe, files))


def timed(job: Job, files: list[Path]) -> tuple[float, float]:
    """Seconds for a meme, by the clock and of the processor."""
    job(files[:1])
    clock, processor = time.perf_counter(), time.process_time()
    job(files)
    return (time.perf_counter() - clock) / len(files), (time.process_time() - processor) / len(
        files
    )


def main() -> None:
    pairs = {"detr": (DETR, detr_peer), "description": (DESCRIPTION, description_peer)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--encoder", action="append", choices=pairs)
    parser.add_argument("--images", type=int, default=16)
    options = parser.parse_args()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    found = sorted(file for file in options.folder.rglob("*") if is_image(file.name))
    files = random.Random(0).sample(found, options.images)
    print(f"{cpu_name()}; {len(files)} memes")
    for name in options.encoder or pairs:
        encoder, peer = pairs[name]
        (clock, cpu), (peer_clock, peer_cpu) = timed(ours(encoder), files), timed(peer(), files)
        print(
            f"{name}: {1 / clock:.2f} a second against {1 / peer_clock:.2f}, "
            f"{peer_clock / clock:.1f} x; {cpu:.2f} processor seconds each against {peer_cpu:.2f}"
        )


if __name__ == "__main__":
    main()
