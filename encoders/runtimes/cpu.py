"""OpenVINO, which runs every network on the CPU, imported with its telemetry off."""

import sys
import threading
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from ...featurestore import HmfsError
from ..hardware import Hardware
from .paths import CPU_PATHS

# OpenVINO reports usage through this module, and falls back to a stub if it won't import.
sys.modules.setdefault("openvino_telemetry", None)  # pyright: ignore[reportArgumentType]

import openvino  # noqa: E402

_GROUP = 128
_COMPILES = 6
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
        path, streams = CPU_PATHS[precision], 1 if hardware.few else hardware.cores
        config = {
            "PERFORMANCE_HINT": "LATENCY" if hardware.few else "THROUGHPUT",
            "NUM_STREAMS": streams,
            "INFERENCE_NUM_THREADS": hardware.cores,
            # Left alone, OpenVINO picks bf16 on some CPUs and quantises activations on others.
            "INFERENCE_PRECISION_HINT": path.arithmetic,
            "DYNAMIC_QUANTIZATION_GROUP_SIZE": 0 if path.weights == "fp32" else _GROUP,
            # Pinned threads would fight over the same cores with another job's.
            "ENABLE_CPU_PINNING": False,
        }
        self._compile = partial(core().compile_model, model, "CPU", config)
        self._model = self._compile()
        self._unchecked = streams if streams > 1 else 0
        self._threads = threading.local()

    def __call__(self, *inputs: np.ndarray) -> np.ndarray:
        with _BINDINGS:
            if self._unchecked:
                self._make_streams_agree(list(inputs))
            if not hasattr(self._threads, "request"):
                self._threads.request = self._model.create_infer_request()
            request = self._threads.request
            request.start_async(list(inputs))
        request.wait()
        with _BINDINGS:
            return request.get_output_tensor(0).data.copy()

    def _make_streams_agree(self, inputs: list[np.ndarray]) -> None:
        """Now and then OpenVINO compiles one stream wrongly, and all its answers are then off.

        A stream cannot be addressed, so the input is sent often enough to keep each one busy.
        """
        for _ in range(_COMPILES):
            requests = [self._model.create_infer_request() for _ in range(2 * self._unchecked)]
            for request in requests:
                request.start_async(inputs)
            for request in requests:
                request.wait()
            first, *others = (request.get_output_tensor(0).data for request in requests)
            if all(np.allclose(first, other, atol=1e-5, equal_nan=True) for other in others):
                self._unchecked = 0
                return
            self._model = self._compile()
        raise HmfsError("OpenVINO gives different answers to the same input on this CPU.")
