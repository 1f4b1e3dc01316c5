"""Quantising, on a network of one layer whose input has an outlier."""

import os
import platform
import subprocess
import sys

import numpy as np
import pytest
from safetensors.numpy import load_file

from hmfs.encoders import Hardware
from hmfs.encoders.runtimes.cpu import CORE, Compiled, openvino
from hmfs.encoders.runtimes.int8 import compress_weights
from hmfs.encoders.runtimes.ranges import FILE, fix_ranges, measure_ranges, multiplies_bytes
from hmfs.encoders.runtimes.smoothing import smooth
from hmfs.featurestore.fingerprints import digest

WIDTH = 256
TABLE = openvino.PartialShape([4 * WIDTH, WIDTH])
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


def normed_layer():
    ops = openvino.opset13
    tokens = ops.parameter([1, 40, WIDTH], np.float32)
    normed = ops.multiply(ops.mvn(tokens, [2], True, 1e-6, "inside_sqrt"), np.float32(2))
    product = ops.matmul(normed, ops.constant(WEIGHTS), False, False)
    return openvino.Model([ops.add(product, WEIGHTS[None, :1])], [tokens])


def test_fixed_ranges_bear_an_outlier_and_inputs_that_they_have_not_seen():
    if not multiplies_bytes():
        pytest.skip("needs a CPU with VNNI")
    seen = np.random.default_rng(1).normal(size=(8, 1, 1, 40, WIDTH)).astype(np.float32)
    seen[..., 7] = 300
    fix_ranges(model := normed_layer(), measure_ranges(normed_layer(), seen))
    assert "FakeQuantize" in {node.get_type_name() for node in model.get_ops()}
    fixed, exact = (Compiled(m, "fp32", Hardware("cpu"))(INPUT) for m in (model, normed_layer()))
    assert np.abs(fixed - exact).mean() < 0.03 * exact.std(axis=1).mean()


def test_a_vocabulary_stays_in_bytes_beside_fixed_ranges():
    def embedded():
        ops = openvino.opset13
        ids = ops.parameter([1, 40], np.int64)
        rows = ops.gather(ops.constant(np.tile(WEIGHTS, (4, 1))), ids, 0)
        normed = ops.mvn(rows, [2], True, 1e-6, "inside_sqrt")
        return openvino.Model([ops.matmul(normed, ops.constant(WEIGHTS), False, False)], [ids])

    ids = np.arange(40)[None] * 25
    fix_ranges(model := embedded(), measure_ranges(embedded(), [(ids,)]))
    compress_weights(model)
    running = CORE.compile_model(model, "CPU").get_runtime_model().get_ops()
    tables = [node for node in running if node.get_output_partial_shape(0) == TABLE]
    assert [node.get_output_element_type(0) for node in tables] == [openvino.Type.u8]
    if multiplies_bytes():
        fixed, exact = (Compiled(m, "int8f", Hardware("cpu"))(ids) for m in (model, embedded()))
        assert np.abs(fixed - exact).mean() < 0.03 * exact.std()


@pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86 overflows")
def test_fixed_ranges_are_not_run_where_they_would_overflow():
    asked = "from hmfs.encoders.runtimes.loading import *; print(can_run('int8f', Hardware()))"
    older = os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2", "OV_CPU_MAX_ISA": "AVX2"}
    assert subprocess.check_output([sys.executable, "-c", asked], env=older).strip() == b"False"


def test_the_ranges_that_stored_vectors_depend_on_are_as_they_were():
    ranges = load_file(FILE)
    assert digest(b"".join(ranges[key].tobytes() for key in sorted(ranges)))[:12] == "fb9d9c13b667"
