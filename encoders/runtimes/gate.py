"""The parity gate: a fast path is used only if it is quicker here, and close to fp32."""

import json
import time
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
from PIL import Image

from ...featurestore.files import replacing
from ...featurestore.fingerprints import digest
from ...featurestore.progress import log
from ..encoder import encode_all
from ..hardware import Hardware
from ..recipes import Recipe
from .compiled import compiled_file, is_worth_compiling
from .loading import can_run
from .paths import CPU_ONLY, CPU_PATHS

MEAN, WORST = 0.99, 0.97
"""The cosines to fp32 that a fast path must reach."""
STAND_IN = 0.999
"""The cosine to stored vectors at which one path may fill another's column."""
LEAST_SAMPLE, SAMPLE, UNPROVEN_SAMPLE = 8, 24, 200
_MEMES_A_SAMPLE = 20
"""So that checking a proven path takes no more than a fifth of a small job."""


def cosines(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Row by row. A row that is not finite counts as 0."""
    one, other = (np.reshape(x, (len(x), -1)).astype(np.float64) for x in (one, other))
    lengths = np.linalg.norm(one, axis=1) * np.linalg.norm(other, axis=1)
    with np.errstate(invalid="ignore"):
        return np.nan_to_num((one * other).sum(axis=1) / lengths)


def fastest_precision(recipe: Recipe, sample: Iterable[Any], memes: int, hardware: Hardware) -> str:
    gpu = hardware.device != "cpu"
    if not gpu and not is_worth_compiling(recipe, hardware):
        log.info(f"{recipe.name}: so few memes do not repay compiling it, so it runs in fp32.")
        return "fp32"
    offered = [p for p in recipe.fast if can_run(p, hardware) and (p in CPU_ONLY) != gpu]
    count = min(max(memes // _MEMES_A_SAMPLE, LEAST_SAMPLE), SAMPLE)
    count = count if recipe.proven else UNPROVEN_SAMPLE
    if not offered or not (inputs := list(map(_shrunk, islice(sample, count)))):
        return "fp32"

    def vectors(precision: str) -> np.ndarray:
        return encode_all(replace(recipe, precision=precision).load(hardware), inputs)

    reference = None
    for precision in offered if gpu else _worth_using(recipe, offered, inputs, hardware):
        reference = vectors("fp32") if reference is None else reference
        close = cosines(vectors(precision), reference)
        passed = close.mean() >= MEAN and close.min() >= WORST
        log.info(
            f"{recipe.name}: {precision} {'passes' if passed else 'fails'} the parity gate on "
            f"{len(inputs)} of your memes (cosine to fp32: mean {close.mean():.4f}, "
            f"worst {close.min():.4f})."
        )
        if passed:
            return precision
    return "fp32"


def _shrunk(item: Any) -> Any:
    """The sample is held in memory, where photographs at full size would take gigabytes."""
    if isinstance(item, Image.Image):
        item.thumbnail((640, 640))
    return item


def _worth_using(
    recipe: Recipe, offered: list[str], inputs: Sequence[Any], hardware: Hardware
) -> list[str]:
    """The paths that are worth their error on this CPU, quickest first.

    Timings are kept, so that all stores on a machine make the same choice.
    """
    from .cpu import CORE

    model = compiled_file(replace(recipe, precision="fp32"))
    if not model.exists():
        return []
    cpu = " ".join([CORE.get_property("CPU", "FULL_DEVICE_NAME"), *sorted(offered)])
    file = model.with_name(f"timings-{digest(cpu.encode())[:8]}.json")
    if not file.exists():
        timed = {
            p: _seconds(replace(recipe, precision=p), inputs, hardware) for p in ["fp32", *offered]
        }
        with replacing(file) as unfinished:
            unfinished.write_text(json.dumps(timed))
    seconds = json.loads(file.read_bytes())
    worth = ["fp32"]
    for precision, path in CPU_PATHS.items():
        most = path.allowance(CPU_PATHS[worth[0]]) * seconds[worth[0]]
        if precision in offered and seconds[precision] <= most:
            worth.insert(0, precision)
    return worth[:-1]


def _seconds(recipe: Recipe, inputs: Sequence[Any], hardware: Hardware) -> float:
    """Processor time for one batch, which other programs disturb less than they do the clock."""
    model = recipe.load(hardware)
    batch = [inputs[index % len(inputs)] for index in range(min(model.batch_size, 8))]
    times = []
    for _ in range(4):
        began = time.process_time()
        model.encode(batch)
        times.append(time.process_time() - began)
    return min(times)
