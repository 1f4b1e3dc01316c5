"""Moves a network's outliers from its activations to its weights, as SmoothQuant does.

A few channels of a transformer are far larger than the rest, and would leave the others in their
group only a few of the 256 levels. Dividing such a channel, and multiplying the weights that read
it, changes no result until the network is quantised.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..hardware import Hardware
from .cpu import Compiled, new_model, openvino

_ORDINARY = 0.9
"""The share of channels that are taken to be no outliers."""


def smooth(model: Any, examples: Sequence[tuple[np.ndarray, ...]]) -> None:
    """The examples belong to the recipe, so no user's meme shapes the network."""
    ops = openvino.opset13
    if not (readers := linear_layers(model)):
        return
    measure = by_channel(model, list(readers), ops.reduce_min, ops.reduce_max)
    seen = zip(*(measure(*x) for x in examples), strict=True)
    for (source, layers), ends in zip(readers.items(), seen, strict=True):
        if ((scale := _scale(np.abs(ends).max(axis=(0, 1)))) == 1).all():
            continue
        divided = ops.multiply(source, 1 / scale).output(0)
        for layer in layers:
            along = scale if layer.get_attributes()["transpose_b"] else scale[:, None]
            weights = ops.constant(layer.input_value(1).get_node().get_data() * along)
            layer.input(0).replace_source_output(divided)
            layer.input(1).replace_source_output(weights.output(0))


def linear_layers(model: Any) -> dict[Any, list[Any]]:
    """By the input that they read."""
    readers = defaultdict(list)
    for node in filter(_is_linear, model.get_ordered_ops()):
        readers[node.input_value(0)].append(node)
    return readers


def by_channel(model: Any, sources: list[Any], *reductions: Any) -> Callable[..., list[np.ndarray]]:
    """From the model's inputs to an array for each source, with a row for each reduction."""
    ops, shapes = openvino.opset13, [source.get_partial_shape() for source in sources]
    axes = [list(range(len(shape) - 1)) for shape in shapes]
    ends = np.cumsum([shape[len(shape) - 1].get_length() for shape in shapes])
    reduced = [each for reduce in reductions for each in map(reduce, sources, axes)]
    probe = new_model([ops.concat(reduced, 0)], model.get_parameters())
    network = Compiled(probe, "fp32", Hardware(few=True))
    return lambda *inputs: np.split(network(*inputs).reshape(-1, ends[-1]), ends[:-1], axis=1)


def _is_linear(node: Any) -> bool:
    """A product with a matrix that nothing else reads."""
    if node.get_type_name() != "MatMul" or node.get_attributes()["transpose_a"]:
        return False
    weights = node.input_value(1)
    is_matrix = weights.get_node().get_type_name() == "Constant" and len(weights.get_shape()) == 2
    return is_matrix and len(weights.get_target_inputs()) == 1


def _scale(peak: np.ndarray) -> np.ndarray:
    """Half of each excess, as a power of two, which is exact and the same on every CPU."""
    excess = np.maximum(peak / max(np.quantile(peak, _ORDINARY), 1e-6), 1)
    return np.exp2(np.round(np.log2(excess) / 2)).astype(np.float32)
