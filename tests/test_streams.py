"""Several of OpenVINO's streams at once give what one would."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from hmfs.encoders import Hardware
from hmfs.encoders.runtimes.cpu import Compiled, openvino

ops = openvino.opset13


def test_streams_that_meet_a_new_shape_together_give_the_right_answer():
    random = np.random.default_rng(0)
    weights, tokens = random.random((768, 768), "f"), random.random((1, 400, 768), "f")
    given = ops.parameter([1, -1, 768], np.float32)
    layer = openvino.Model([ops.relu(ops.matmul(given, weights, False, True))], [given])
    network, expected = Compiled(layer, "fp32", Hardware("cpu", share=2)), tokens @ weights.T
    with ThreadPoolExecutor(2) as pool:
        for length in range(100, 400):
            for answer in pool.map(network, [tokens[:, :length]] * 2):
                assert np.allclose(answer, expected[:, :length], rtol=1e-3), length


def test_a_program_that_ran_openvino_first_gets_right_answers_too():
    program = """
import sys
sys.modules["openvino_telemetry"] = None
import numpy, openvino
given = openvino.opset13.parameter([8, 8], numpy.float32)
product = openvino.Model([openvino.opset13.matmul(given, given, False, True)], [given])
openvino.compile_model(product, "CPU")
import test_streams
test_streams.test_streams_that_meet_a_new_shape_together_give_the_right_answer()
"""
    subprocess.run([sys.executable, "-c", program], cwd=Path(__file__).parent, check=True)


def test_pytorch_keeps_its_cache_of_kernels():
    assert "ONEDNN_PRIMITIVE_CACHE_CAPACITY" not in os.environ
