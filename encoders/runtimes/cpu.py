"""OpenVINO, which runs every network on the CPU, imported with its telemetry off."""

import os
import sys
import threading
from pathlib import Path
from typing import Any

import numpy as np

from ..hardware import Hardware
from .paths import CPU_PATHS

# OpenVINO reports usage through this module, and falls back to a stub if it won't import.
sys.modules.setdefault("openvino_telemetry", None)  # pyright: ignore[reportArgumentType]

_KERNEL_CACHE = "ONEDNN_PRIMITIVE_CACHE_CAPACITY"
# A program that came to OpenVINO first may have started that cache, and nothing can then stop it.
_STREAMS_ARE_SAFE = "openvino" not in sys.modules or os.environ.get(_KERNEL_CACHE) == "0"

import openvino  # noqa: E402

new_model: Any = openvino.Model  # Its stub cannot be called.

_GROUP = 128
# The bindings let go of the GIL while they set up static tables, and a second thread that wants the
# same table then deadlocks the process. So only the waiting is done by several threads at once.
_BINDINGS = threading.Lock()


def _core_without_kernel_cache() -> Any:
    """Two streams that meet a new shape at once may lay a matrix out differently. oneDNN's cache
    then hands one the other's kernel, and its answers are silently wrong from there on.

    The setting is read with the first kernel. PyTorch has a oneDNN too, which needs its cache.
    """
    made, ops, before = openvino.Core(), openvino.opset13, os.environ.get(_KERNEL_CACHE)
    given = ops.parameter([1, 1, 4], np.float32)
    first = ops.convolution(given, np.ones((1, 1, 2), np.float32), [1], [0], [0], [1])
    os.environ[_KERNEL_CACHE] = "0"
    made.compile_model(new_model([first], [given]), "CPU", {"ENABLE_CPU_PINNING": False})
    del os.environ[_KERNEL_CACHE]
    os.environ.update({_KERNEL_CACHE: before} if before else {})
    return made


CORE = _core_without_kernel_cache()


def has_bf16() -> bool:
    return "BF16" in CORE.get_property("CPU", "OPTIMIZATION_CAPABILITIES")


class Compiled:
    """A network that any number of threads may call. It returns its first output."""

    def __init__(self, model: Path | Any, precision: str, hardware: Hardware) -> None:
        path = CPU_PATHS[precision]
        config = {
            "PERFORMANCE_HINT": "LATENCY" if hardware.few else "THROUGHPUT",
            "NUM_STREAMS": 1 if hardware.few or not _STREAMS_ARE_SAFE else hardware.cores,
            "INFERENCE_NUM_THREADS": hardware.cores,
            # Left alone, OpenVINO picks bf16 on some CPUs and quantises activations on others.
            "INFERENCE_PRECISION_HINT": path.arithmetic,
            "DYNAMIC_QUANTIZATION_GROUP_SIZE": 0 if path.weights == "fp32" else _GROUP,
            # Pinned threads would fight over the same cores with another job's.
            "ENABLE_CPU_PINNING": False,
        }
        self._model = CORE.compile_model(model, "CPU", config)
        self._threads = threading.local()

    def __call__(self, *inputs: np.ndarray) -> np.ndarray:
        with _BINDINGS:
            if not hasattr(self._threads, "request"):
                self._threads.request = self._model.create_infer_request()
            request = self._threads.request
            request.start_async(list(inputs))
        request.wait()
        with _BINDINGS:
            return request.get_output_tensor(0).data.copy()
