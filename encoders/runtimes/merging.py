"""Joins a picture's most similar tokens in its middle blocks, as ToMe does (Bolya et al. 2023).

Memes have wide plain areas, whose tokens soon say the same. Later blocks then have fewer to
compute, and weigh each by the patches that it stands for. Stored vectors depend on `MERGES`.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .cpu import openvino

ops = openvino.opset13

MERGES = {4: 24, 6: 24, 8: 16}
"""How many tokens go after the attention of each block, counted from 0."""


def merge_tokens(model: Any, merges: Mapping[int, int] = MERGES) -> Any:
    """For a transformer of one picture, which norms before each layer and pools its first token."""
    nodes = model.get_ordered_ops()
    softmaxes = [node for node in nodes if node.get_type_name() == "Softmax"]
    count = softmaxes[0].get_output_shape(0)[3]
    for node in nodes[nodes.index(softmaxes[0]) :]:
        if node.get_type_name() == "Reshape":  # It splits or joins heads, of any number of tokens.
            shape = [0, 0, *list(node.get_output_shape(0))[2:]]
            node.output(0).replace(ops.reshape(node.input_value(0), shape, True).output(0))

    sizes = ones = ops.constant(np.ones((1, count, 1), np.float32))
    for block, softmax in enumerate(softmaxes):
        scores = softmax.input_value(0)
        if sizes is not ones:
            weighed = ops.add(scores, ops.reshape(ops.log(sizes), [1, 1, 1, -1], False))
            softmax.input(0).replace_source_output(weighed.output(0))
        if fewer := merges.get(block):
            norm = next(n for n in nodes[nodes.index(softmax) :] if n.get_type_name() == "MVN")
            tokens = norm.input_value(0)
            readers = tokens.get_target_inputs()
            merged, sizes = _merged(tokens, sizes, _keys(scores), count, fewer)
            count -= fewer
            for reader in readers:
                reader.replace_source_output(merged.output(0))
            model.validate_nodes_and_infer_types()
    return model


def _keys(scores: Any) -> Any:
    """Back through the scale, the product with the queries, and the split into heads."""
    for port in (0, 1, 0, 0):
        scores = scores.get_node().input_value(port)
    return scores


def _merged(tokens: Any, sizes: Any, keys: Any, count: int, fewer: int) -> tuple[Any, Any]:
    """The even tokens that are most like an odd one join it. The first token stays first."""
    even, odd = np.arange(2, count, 2), np.arange(1, count, 2)
    keys = ops.normalize_l2(keys, [2], 1e-12, "add")
    likeness = ops.matmul(ops.gather(keys, even, 1), ops.gather(keys, odd, 1), False, True)
    likeness, partner = ops.topk(ops.squeeze(likeness, 0), 1, 1, "max", "value").outputs()
    order = ops.topk(ops.squeeze(likeness, 1), len(even), 0, "max", "value", stable=True).output(1)
    going, staying = ops.variadic_split(order, 0, [fewer, -1]).outputs()
    joins = ops.equal(odd[:, None].astype("i4") // 2, ops.gather(ops.squeeze(partner, 1), going, 0))
    going, staying = (ops.gather(even, part, 0) for part in (going, staying))

    def part(values: Any, places: Any) -> Any:
        return ops.gather(values, places, 1)

    def summed(own: Any, others: Any) -> Any:
        return ops.add(own, ops.matmul(ops.convert(joins, "f32"), others, False, False))

    def whole(values: Any, joined: Any) -> Any:
        return ops.concat([part(values, [0]), part(values, staying), joined], 1)

    grown = summed(part(sizes, odd), part(sizes, going))
    weighed = (ops.multiply(part(tokens, at), part(sizes, at)) for at in (odd, going))
    return whole(tokens, ops.divide(summed(*weighed), grown)), whole(sizes, grown)
