"""Changes to a converted network that make it quicker and leave its result as it is."""

from typing import Any

import numpy as np

from .cpu import openvino

ops = openvino.opset13

_ATTENTION = "ScaledDotProductAttention"
_TOKENWISE = {"Add", "Subtract", "Multiply", "Gelu", "Relu", "Swish", "Sigmoid", "MVN", "MatMul"}


def drop_empty_masks(model: Any) -> None:
    """While it is being exported, transformers makes a mask even where nothing is hidden."""
    for node in model.get_ordered_ops():
        if node.get_type_name() == _ATTENTION and node.get_input_size() > 3:
            mask = node.input_value(3).get_node()
            mask = mask.input_value(0).get_node() if mask.get_type_name() == "Broadcast" else mask
            flags = mask.get_data() if mask.get_type_name() == "Constant" else np.empty(0)
            if flags.dtype == bool and flags.all():
                node.input(3).replace_source_output(ops.constant(np.float32(0)).output(0))


def spell_out_attention(model: Any) -> None:
    """As two products and a softmax, which OpenVINO fuses whole.

    From its own operation it leaves out the keys' transposition, which is then slow.
    """
    for node in filter(_is_plain_attention, model.get_ordered_ops()):
        query, key, value, *rest = node.input_values()
        scale = rest[1] if rest[1:] else np.float32(_size(query, 3) ** -0.5)
        scores = ops.multiply(ops.matmul(query, key, False, True), scale)
        mixed = ops.matmul(ops.softmax(scores, -1), value, False, False)
        node.output(0).replace(mixed.output(0))


def keep_one_token(model: Any) -> None:
    """Where only the first or the last token is used, computes only that one in the last block."""
    nodes = model.get_ordered_ops()[::-1]
    if (pick := next(filter(_picks_a_token, nodes), None)) is None:
        return
    narrowed, token = [pick], int(_constant(pick, 1) or 0)
    for node in nodes:
        readers = [port.get_node() for out in node.outputs() for port in out.get_target_inputs()]
        if _is_tokenwise(node) and all(reader in narrowed for reader in readers):
            narrowed.append(node)
    for port in [port for node in narrowed[1:] for port in node.inputs()]:
        source = port.get_source_output()
        if source.get_node() not in narrowed and _has_tokens(source):
            wide = _narrow_attention(source) or port
            one = ops.gather(wide.get_source_output(), [token], 1)
            wide.replace_source_output(one.output(0))
    model.validate_nodes_and_infer_types()


def _narrow_attention(mixed: Any) -> Any:
    """If an attention gives this, lets it take any number of queries, and returns their port."""
    after = _chain(mixed, "Reshape", "Transpose", _ATTENTION)
    if not (after and _is_plain_attention(after[-1])):
        return None
    query = after[-1].input_value(0)
    before = _chain(query, "Transpose", "Reshape", "Add", "MatMul")
    before = before or _chain(query, "Transpose", "Reshape", "MatMul")  # With no bias.
    alike = after[-1].get_output_partial_shape(0) == query.get_partial_shape()
    if not (before and alike and all(map(_is_tokenwise, before[2:]))):
        return None
    heads, width = _size(query, 1), _size(query, 3)
    for node, shape in ((before[1], [0, 0, heads, width]), (after[0], [0, 0, heads * width])):
        node.output(0).replace(ops.reshape(node.input_value(0), shape, True).output(0))
    return before[-1].input(0)


def _chain(output: Any, *kinds: str) -> list[Any]:
    """The nodes that lead to this by their first inputs, if of these kinds and read only once."""
    nodes = []
    for kind in kinds:
        if output.get_node().get_type_name() != kind or len(output.get_target_inputs()) > 1:
            return []
        nodes.append(output.get_node())
        output = nodes[-1].input_value(0)
    return nodes


def _is_plain_attention(node: Any) -> bool:
    """Over a fixed number of tokens, with no mask."""
    if node.get_type_name() != _ATTENTION or node.get_attributes()["causal"]:
        return False
    shape = node.get_input_partial_shape(0)
    fixed = shape.rank == 4 and all(shape[axis].is_static for axis in (1, 2, 3))
    return fixed and (node.get_input_size() == 3 or _constant(node, 3) == 0)


def _picks_a_token(node: Any) -> bool:
    if node.get_type_name() != "Gather" or not _has_tokens(node.input_value(0)):
        return False
    return _constant(node, 1) in (0, -1) and _constant(node, 2) == 1


def _size(output: Any, axis: int) -> int:
    return output.get_partial_shape()[axis].get_length()


def _is_tokenwise(node: Any) -> bool:
    kind = node.get_type_name()
    if kind not in _TOKENWISE or not _has_tokens(node.output(0)):
        return False
    if kind == "MatMul":
        return (
            not node.get_attributes()["transpose_a"] and len(node.get_input_partial_shape(1)) == 2
        )
    return kind != "MVN" or _constant(node, 1) in (-1, 2)


def _has_tokens(output: Any) -> bool:
    shape = output.get_partial_shape()
    return shape.rank == 3 and shape[1] != 1


def _constant(node: Any, port: int) -> float | None:
    source = node.input_value(port).get_node()
    values = source.get_data() if source.get_type_name() == "Constant" else np.empty(0)
    return values.item() if values.size == 1 else None
