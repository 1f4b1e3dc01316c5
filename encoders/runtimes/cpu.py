"""OpenVINO, which runs every network on the CPU, imported with its telemetry off."""

import sys
import threading
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from ..hardware import Hardware
from .paths import CPU_PATHS

# OpenVINO reports usage through this module, and falls back to a stub if it won't import.
sys.modules.setdefault("openvino_telemetry", None)  # pyright: ignore[reportArgumentType]

import openvino  # noqa: E402

_GROUP = 128
# The bindings let go of the GIL while they set up static tables, and a second thread that wants the
# same table then deadlocks the process. So only the waiting is done by several threads at once.
_BINDINGS = threading.Lock()


@cache
def core() -> Any:
    return openvino.Core()


def has_bf16() -> bool:
    return "BF16" in core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")


class Compiled:
    """A network that any number of threads may call. It returns its first output."""

    def __init__(self, model: Path | Any, precision: str, hardware: Hardware) -> None:
        path = CPU_PATHS[precision]
        config = {
            "PERFORMANCE_HINT": "LATENCY" if hardware.few else "THROUGHPUT",
            "NUM_STREAMS": 1 if hardware.few else hardware.cores,
            "INFERENCE_NUM_THREADS": hardware.cores,
            # Left alone, OpenVINO picks bf16 on some CPUs and quantises activations on others.
            "INFERENCE_PRECISION_HINT": path.arithmetic,
            "DYNAMIC_QUANTIZATION_GROUP_SIZE": 0 if path.weights == "fp32" else _GROUP,
            # Pinned threads would fight over the same cores with another job's.
            "ENABLE_CPU_PINNING": False,
        }
        self._model = core().compile_model(model, "CPU", config)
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
