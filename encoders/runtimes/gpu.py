"""A PyTorch network on its device, which many threads may call. Most often that is a GPU."""

import re
import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from PIL import Image

from ...featurestore import HmfsError
from ...featurestore.progress import log

# CUDA's allocator has an exception of its own, but cuBLAS, cuDNN and MPS say it in words.
_NO_MEMORY = re.compile("out of memory|ALLOC(ATION)?_FAILED")


class OnDevice:
    """From arrays with a row for each input to one such array.

    `precision` is `fp32`; `autocast`, which is fp16 where PyTorch knows it to be safe; or `fp16`
    throughout, which moves fewer bytes.
    """

    def __init__(self, module: torch.nn.Module, device: str, precision: str) -> None:
        self._device, self._autocast = torch.device(device), precision == "autocast"
        self._cuda = self._device.type == "cuda"
        self._launching = threading.Lock()
        self._most_values: int | None = None
        """How large a batch may be, once one has run out of memory."""
        try:
            self._module = (_halved(module) if precision == "fp16" else module).to(device)
        except RuntimeError as error:
            if not _NO_MEMORY.search(str(error)):
                raise
            raise self._too_small("the model") from None

    def __call__(self, *inputs: np.ndarray) -> np.ndarray:
        count, each = len(inputs[0]), inputs[0][0].size
        step = count if self._most_values is None else max(1, self._most_values // each)
        if step < count:
            parts = ([array[at : at + step] for array in inputs] for at in range(0, count, step))
            return np.concatenate([self(*part) for part in parts])
        try:
            return self._run(inputs)
        except RuntimeError as error:
            if not _NO_MEMORY.search(str(error)):
                raise
        # Only here has the traceback let go of the batch's tensors.
        if count == 1:
            raise self._too_small("one meme")
        with self._launching:
            torch.cuda.empty_cache()
            if self._most_values is None or count // 2 * each < self._most_values:
                self._most_values = count // 2 * each
                log.info("%s is out of memory, so batches shrink to %d.", self._device, count // 2)
        return self(*inputs)

    def _run(self, inputs: Sequence[np.ndarray]) -> np.ndarray:
        tensors = [_pinned(array) if self._cuda else torch.from_numpy(array) for array in inputs]
        with (
            self._launching,
            torch.inference_mode(),
            torch.autocast(self._device.type, torch.float16, enabled=self._autocast),
            # By default, cuDNN rounds fp32 convolutions to ten bits.
            torch.backends.cudnn.flags(enabled=True, allow_tf32=False),
        ):
            there = [tensor.to(self._device, non_blocking=self._cuda) for tensor in tensors]
            output = self._module(*there).float().to("cpu", non_blocking=self._cuda)
            wait = self._mark()
        # The GPU is still at work, so the next thread's batch joins its queue before it runs dry.
        wait()
        return output.numpy().copy()

    def _mark(self) -> Callable[[], Any]:
        """A way to sleep until the device has done all that it has been given so far."""
        if not self._cuda:
            return lambda: None
        done: Any = torch.cuda.Event(blocking=True)
        done.record(torch.cuda.current_stream(self._device))
        return done.synchronize

    def _too_small(self, what: str) -> HmfsError:
        return HmfsError(
            f"{self._device} has too little free memory for {what}. "
            "Stop what else is using it, or run on the CPU with --device cpu."
        )


def _halved(module: torch.nn.Module) -> torch.nn.Module:
    """Pixels are normalised and tokens pooled in fp32, so layers cast what they are given."""
    for layer in module.modules():
        if isinstance(layer, torch.nn.Linear | torch.nn.Conv2d):
            layer.register_forward_pre_hook(lambda _, given: (given[0].half(), *given[1:]))
    return module.half()


def _pinned(array: np.ndarray) -> torch.Tensor:
    """In page-locked memory, from which the GPU copies by itself. PyTorch reuses such blocks."""
    pinned = torch.empty(array.shape, dtype=torch.from_numpy(array).dtype, pin_memory=True)
    pinned.numpy()[...] = array  # `pin_memory()` would wake a thread on every core for the copy.
    return pinned


def resized(picture: Image.Image, width: int, height: int, resample: str) -> Image.Image:
    """Pillow's `bilinear` or `bicubic` but for rounding, in AVX2 and about three times as fast."""
    # Pillow and the kernel both keep four bytes a pixel, so neither has to repack them.
    try:
        padded = torch.from_dlpack(pa.array(picture).values)
    except ValueError:  # Pillow keeps a large picture in several blocks, so it must be copied.
        padded = torch.frombuffer(bytearray(picture.tobytes("raw", "RGBX")), dtype=torch.uint8)
    pixels = padded.view(1, picture.height, picture.width, 4).permute(0, 3, 1, 2)
    scaled = torch.nn.functional.interpolate(pixels, (height, width), mode=resample, antialias=True)
    rows = scaled.permute(0, 2, 3, 1).contiguous().numpy()
    return Image.frombytes("RGB", (width, height), rows, "raw", "RGBX")
