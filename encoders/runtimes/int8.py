"""Eight-bit weights. Activations are quantised as they come, so no range is fixed for them."""

from typing import Any

import numpy as np

from .cpu import openvino

ops = openvino.opset13

_ROWS_AT_ONCE = 1024
"""A multilingual vocabulary is most of a gigabyte, so no whole copy of it is made."""


def compress_weights(model: Any) -> None:
    """Stores the matrices of linear layers and embeddings as bytes, with a scale for each row."""
    for node in model.get_ordered_ops():
        if node.get_type_name() != "Constant" or node.get_element_type() != openvino.Type.f32:
            continue
        ports = list(node.output(0).get_target_inputs())
        axes = {_shared_axis(port) for port in ports}
        if len(node.get_output_shape(0)) == 2 and axes in ({0}, {1}):
            weights = node.get_data()
            parts = _quantised(weights) if axes == {1} else (x.T for x in _quantised(weights.T))
            parts = [ops.constant(np.ascontiguousarray(p), shared_memory=True) for p in parts]
            restored = _restored(*parts)
            for port in ports:
                if (reader := port.get_node()).get_type_name() == "Gather":
                    reader.output(0).replace(_looked_up(parts, reader).output(0))
                else:
                    port.replace_source_output(restored.output(0))
    model.validate_nodes_and_infer_types()


def _shared_axis(port: Any) -> int | None:
    """The axis along which this reader lets a matrix's values share a scale."""
    reader, place = port.get_node(), port.get_index()
    if (reader.get_type_name(), place) == ("MatMul", 1):
        return int(reader.get_attributes()["transpose_b"])
    if (reader.get_type_name(), place) == ("Gather", 0):
        return 1 if reader.input_value(2).get_node().get_data() == 0 else None
    return None


def _quantised(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    low = weights.min(axis=1, keepdims=True, initial=0)
    high = weights.max(axis=1, keepdims=True, initial=0)
    scale = np.maximum((high - low) / 255, np.finfo(np.float32).eps)
    zero = np.round(-low / scale)
    levels = np.empty(weights.shape, np.uint8)
    for start in range(0, len(weights), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        levels[rows] = np.round(weights[rows] / scale[rows] + zero[rows]).clip(0, 255)
    return levels, zero.astype(np.uint8), scale.astype(np.float16)


def _restored(levels: Any, zero: Any, scale: Any) -> Any:
    """The very pattern that OpenVINO's CPU kernels recognise, and never expand."""
    half = openvino.Type.f16
    centred = ops.subtract(ops.convert(levels, half), ops.convert(zero, half))
    return ops.convert(ops.multiply(centred, scale), openvino.Type.f32)


def _looked_up(parts: list[Any], gather: Any) -> Any:
    """Only the wanted rows are restored. Beside fixed ranges, OpenVINO would expand the table."""
    wanted = gather.input_value(1)
    levels, zero, scale = (ops.convert(ops.gather(part, wanted, 0), "f32") for part in parts)
    return ops.multiply(ops.subtract(levels, zero), scale)
