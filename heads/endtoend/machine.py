"""The device that a network runs on, its narrow number type, and the limit of its memory."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Self

import torch
from torch import nn

from ...encoders import Hardware
from ...featurestore import HmfsError
from ...featurestore.memory import memory_limit
from .model import Model


@dataclass(frozen=True)
class Machine:
    device: torch.device
    half: torch.dtype | None = None

    @classmethod
    def find(cls, wanted: str = "auto", mixed_precision: bool = False) -> Self:
        device = torch.device(Hardware(wanted).device)
        return cls(device, _fast_half(device) if mixed_precision else None)

    def __str__(self) -> str:
        return f"{self.device} in {str(self.half or torch.float32).removeprefix('torch.')}"

    def memory(self) -> float:
        """The bytes that a job on the CPU could have. A GPU says for itself when it runs out."""
        return memory_limit() if self.device.type == "cpu" else float("inf")

    @contextmanager
    def narrowed(self, network: nn.Module) -> Iterator[None]:
        """Converts frozen weights once, which mixed precision would do again for every meme."""
        linears = [part for part in network.modules() if isinstance(part, nn.Linear)]
        wide = {part: part.weight.data for part in linears if not part.weight.requires_grad}
        try:
            for part, weight in wide.items():
                part.weight.data = weight.to(self.half)
            yield
        finally:
            for part, weight in wide.items():
                part.weight.data = weight

    def wait(self) -> None:
        """Until the device has done all that it was given."""
        if self.device.type != "cpu":
            torch.accelerator.synchronize(self.device)


def _fast_half(device: torch.device) -> torch.dtype | None:
    """Where bfloat16 is only emulated, it is slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if native else torch.float16
    from ...encoders.runtimes.cpu import has_bf16

    return torch.bfloat16 if device.type == "cpu" and has_bf16() else None


def memory_step(model: Model) -> str:
    """The setting to change, so that training needs less memory."""
    if model.batch_size == 1:
        return f"Try a smaller network: --set {model.smaller}"
    size, accumulation = model.batch_size // 2, model.accumulation * 2
    return f"Halve the batches: --set batch_size={size} --set accumulation={accumulation}"


@contextmanager
def explaining_memory(model: Model, machine: Machine) -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        # Only CUDA's allocator raises an error with a type of its own.
        spelt = any(words in str(error) for words in ("allocate memory", "out of memory"))
        if not (spelt or isinstance(error, MemoryError | torch.OutOfMemoryError)):
            raise
        raise HmfsError(f"{machine.device} ran out of memory. {memory_step(model)}") from None
