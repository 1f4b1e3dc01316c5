"""Moves a network's outliers from its activations to its weights, as SmoothQuant does.

A few channels of a transformer are far larger than the rest, and would leave the others in their
group only a few of the 256 levels. Dividing such a channel, and multiplying the weights that read
it, changes no result until the network is quantised.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..hardware import Hardware
from .cpu import Compiled, openvino

_ORDINARY = 0.9
"""The share of channels that are taken to be no outliers."""


def smooth(model: Any, examples: Sequence[tuple[np.ndarray, ...]]) -> None:
    """The examples belong to the recipe, so no user's meme shapes the network."""
    ops, readers = openvino.opset13, defaultdict(list)
    for node in filter(_is_linear, model.get_ordered_ops()):
        readers[node.input_value(0)].append(node)
    peaks = _peaks(model, list(readers), examples) if readers else []
    for (source, layers), peak in zip(readers.items(), peaks, strict=True):
        if ((scale := _scale(peak)) == 1).all():
            continue
        divided = ops.multiply(source, 1 / scale).output(0)
        for layer in layers:
            along = scale if layer.get_attributes()["transpose_b"] else scale[:, None]
            weights = ops.constant(layer.input_value(1).get_node().get_data() * along)
            layer.input(0).replace_source_output(divided)
            layer.input(1).replace_source_output(weights.output(0))


def _is_linear(node: Any) -> bool:
    """A product with a matrix that nothing else reads."""
    if node.get_type_name() != "MatMul" or node.get_attributes()["transpose_a"]:
        return False
    weights = node.input_value(1)
    is_matrix = weights.get_node().get_type_name() == "Constant" and len(weights.get_shape()) == 2
    return is_matrix and len(weights.get_target_inputs()) == 1


def _peaks(model: Any, sources: list[Any], examples: Sequence[Any]) -> list[np.ndarray]:
    """For each source, the largest size of each of its channels."""
    ops, widths, largest = openvino.opset13, [], []
    for source in sources:
        shape = source.get_partial_shape()
        widths.append(shape[len(shape) - 1].get_length())
        largest.append(ops.reduce_max(ops.absolute(source), list(range(len(shape) - 1))))
    new_model: Any = openvino.Model  # Its stub cannot be called.
    probe = new_model([ops.concat(largest, 0)], model.get_parameters())
    measure = Compiled(probe, "fp32", Hardware(few=True))
    return np.split(np.max([measure(*x) for x in examples], axis=0), np.cumsum(widths)[:-1])


def _scale(peak: np.ndarray) -> np.ndarray:
    """Half of each excess, as a power of two, which is exact and the same on every CPU."""
    excess = np.maximum(peak / max(np.quantile(peak, _ORDINARY), 1e-6), 1)
    return np.exp2(np.round(np.log2(excess) / 2)).astype(np.float32)
