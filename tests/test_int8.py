"""Quantising, on a network of one layer whose input has an outlier."""

import numpy as np
import pytest

from hmfs.encoders import Hardware
from hmfs.encoders.runtimes.cpu import Compiled, openvino
from hmfs.encoders.runtimes.int8 import compress_weights
from hmfs.encoders.runtimes.smoothing import smooth

WIDTH = 256
RANDOM = np.random.default_rng(0)
WEIGHTS = RANDOM.normal(size=(WIDTH, WIDTH)).astype(np.float32)
EXAMPLE, INPUT = RANDOM.normal(size=(2, 1, 40, WIDTH)).astype(np.float32)
EXAMPLE[..., 7] = INPUT[..., 7] = 300
EXPECTED = INPUT @ WEIGHTS


def layer(transposed):
    ops = openvino.opset13
    tokens = ops.parameter([1, -1, WIDTH], np.float32)
    weights = ops.constant(np.ascontiguousarray(WEIGHTS.T if transposed else WEIGHTS))
    return openvino.Model([ops.matmul(tokens, weights, False, transposed)], [tokens])


def error(model, precision):
    return np.abs(Compiled(model, precision, Hardware("cpu"))(INPUT) - EXPECTED).mean()


@pytest.mark.parametrize("transposed", [True, False])
def test_smoothing_changes_no_result_in_fp32(transposed):
    smooth(model := layer(transposed), [(EXAMPLE,)])
    assert "Multiply" in {node.get_type_name() for node in model.get_ops()}
    assert error(model, "fp32") < 1e-3


def test_smoothing_lessens_what_an_outlier_costs_in_int8():
    plain, smoothed = layer(True), layer(True)
    smooth(smoothed, [(EXAMPLE,)])
    compress_weights(plain)
    compress_weights(smoothed)
    assert error(smoothed, "int8s") < 0.7 * error(plain, "int8")
