"""How much arithmetic an encoder needs, and the most that this CPU does in a second."""

import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from peers import batches, library_model

from hmfs.encoders import Hardware
from hmfs.encoders.runtimes.cpu import Compiled, openvino
from hmfs.encoders.runtimes.ranges import multiplies_bytes

_ROWS, _WIDTH, _LAYERS = 1024, 1024, 16


def operations(recipe: Any, memes: list[dict[str, str]]) -> float:
    """For a meme alone and unpadded, in the published network, on average."""
    import torch
    from torch.utils.flop_counter import FlopCounterMode

    model, some = library_model(recipe).to("meta"), memes[: 1 if recipe.reads == "image" else 100]
    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        for batch in batches(recipe, 1)(some):
            model({next(iter(batch)): next(iter(batch.values())).to("meta")})
    return counter.get_total_flops() / len(some)


def arithmetic() -> str:
    """Without VNNI, encoders gain nothing from eight bits."""
    return "int8" if multiplies_bytes() else "fp32"


def operations_a_second() -> float:
    """Of bare matrix products in that arithmetic, on every core: the best of several tries."""
    ops, random, hardware = openvino.opset13, np.random.default_rng(0), Hardware("cpu")
    x = given = ops.parameter([_ROWS, _WIDTH], np.float32)
    low, high = np.float32(0), np.float32(1)
    for _ in range(_LAYERS):
        if arithmetic() == "int8":
            levels = ops.constant(random.integers(-63, 64, (_WIDTH, _WIDTH), np.int8))
            weights = ops.multiply(ops.convert(levels, np.float32), np.float32(1e-3))
            x = ops.fake_quantize(x, low, high, low, high, 256)
        else:
            weights = random.standard_normal((_WIDTH, _WIDTH), np.float32) / _WIDTH**0.5
        x = ops.matmul(x, weights, False, True)
    network = Compiled(openvino.Model([x], [given]), "fp32", hardware)
    inputs, times = [random.random((_ROWS, _WIDTH), np.float32)] * 4 * hardware.cores, []
    with ThreadPoolExecutor(hardware.cores) as pool:
        for _ in range(8):
            began = time.perf_counter()
            list(pool.map(network, inputs))
            times.append(time.perf_counter() - began)
    return 2 * _ROWS * _WIDTH**2 * _LAYERS * len(inputs) / min(times)
