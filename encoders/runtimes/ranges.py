"""Fixed ranges for the activations that follow a norm, which let a layer multiply whole bytes.

That is a fifth quicker than quantising each group as it comes. The other layers' inputs vary too
much for it. The ranges ship in a file, which `benchmarks/calibrate.py` writes, so no user's meme
shapes a network. Stored vectors depend on them: add to that file, and never change an entry.
"""

from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file

from ...featurestore.fingerprints import digest
from ..hardware import Hardware
from .cpu import Compiled, new_model, openvino
from .smoothing import by_channel, linear_layers

ops = openvino.opset13

FILE = Path(__file__).with_name("ranges.safetensors")
_TOP = 255
_WIDENED = 0.9
"""The share of channels whose range is widened, which spares their weights some rounding."""


def measure_ranges(model: Any, inputs: Iterable[tuple[np.ndarray, ...]]) -> dict[str, np.ndarray]:
    """The lowest, highest and mean value of each channel, for each input that can be fixed."""
    readers = {source: own for source, own in linear_layers(model).items() if _is_normed(source)}
    measure = by_channel(model, list(readers), ops.reduce_min, ops.reduce_max, ops.reduce_mean)
    each = map(np.array, zip(*(measure(*x) for x in inputs), strict=True))
    return {
        _key(layers): np.array([seen[:, 0].min(0), seen[:, 1].max(0), seen[:, 2].mean(0)], "f2")
        for layers, seen in zip(readers.values(), each, strict=True)
    }


def fix_ranges(model: Any, ranges: dict[str, np.ndarray] | None = None) -> None:
    """Quantises the layers whose inputs have ranges: by default, those in the file."""
    ranges = load_file(FILE) if ranges is None else ranges
    for source, layers in linear_layers(model).items():
        if (key := _key(layers)) not in ranges:
            continue
        low, high, mean = ranges[key].astype(np.float32)
        sizes = np.sqrt(np.square(np.concatenate(list(map(_weights, layers)))).mean(axis=0))
        usual = np.quantile((high - low) * sizes, _WIDENED) / sizes.clip(1e-12)
        step = np.maximum(high - low, usual).astype(np.float32) / _TOP
        zero = _TOP / 2 - (low + high) / 2 / step
        levels = _bytes(ops.add(ops.multiply(source, 1 / step), zero))
        for layer in layers:
            weights = _weights(layer)
            product, rounded = _product(levels, weights * step)
            # Whatever the rounding does to the mean input is put right.
            shift = weights @ mean - rounded @ (mean / step + zero)
            _replace(layer, product, shift)


@cache
def multiplies_bytes() -> bool:
    """Without VNNI, an x86 CPU adds such products in 16 bits, and they overflow."""
    given, ones = ops.parameter([1, 64, 64], np.float32), np.ones((64, 64), np.float32)
    probe = Compiled(new_model([_product(_bytes(given), ones)[0]], [given]), "fp32", Hardware())
    return bool(np.allclose(probe(_TOP * ones[None]), 64 * _TOP, rtol=0.01))


def _bytes(values: Any) -> Any:
    return ops.fake_quantize(values, *map(np.float32, (0, _TOP, 0, _TOP)), _TOP + 1)


def _product(levels: Any, weights: np.ndarray) -> tuple[Any, np.ndarray]:
    """The pattern that OpenVINO runs in integers, and the weights as it rounds them."""
    scale = np.abs(weights).max(axis=1, keepdims=True).clip(1e-12) / np.float32(127)
    rounded = np.round(weights / scale).astype(np.int8)
    restored = ops.multiply(ops.convert(ops.constant(rounded), "f32"), scale)
    return ops.matmul(levels, restored, False, True), rounded * scale


def _replace(layer: Any, product: Any, shift: np.ndarray) -> None:
    """The shift joins the layer's bias, since OpenVINO fuses only one."""
    reader, *others = (port.get_node() for port in layer.output(0).get_target_inputs())
    bias = reader.input_value(1).get_node() if reader.get_type_name() == "Add" else None
    if bias and bias.get_type_name() == "Constant" and not others:
        layer, shift = reader, shift + bias.get_data()
    layer.output(0).replace(ops.add(product, shift.astype(np.float32)).output(0))


def _is_normed(source: Any) -> bool:
    """Whether it is many tokens, as a layer norm gives them."""
    node = source.get_node()
    while node.get_type_name() in ("Add", "Multiply"):
        if node.input_value(1).get_node().get_type_name() != "Constant":
            return False
        node = node.input_value(0).get_node()
    return node.get_type_name() == "MVN" and source.get_partial_shape()[1] != 1


def _weights(layer: Any) -> np.ndarray:
    """With a row for each output."""
    stored = layer.input_value(1).get_node().get_data()
    return stored if layer.get_attributes()["transpose_b"] else stored.T


def _key(layers: list[Any]) -> str:
    """By the weights themselves, which no release of a library renames."""
    return min(digest(_weights(layer)[0].tobytes())[:16] for layer in layers)
