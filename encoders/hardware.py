"""Where an encoder runs."""

import os
import platform
import re
import shutil
import sys
from dataclasses import dataclass
from functools import cached_property

from ..featurestore import HmfsError


@dataclass(frozen=True)
class Hardware:
    wanted: str = "auto"
    few: bool = False
    """There are only a few inputs, so all cores should work on each instead of one core each."""
    share: int | None = None
    """The cores that are ours, where several workers share a machine."""
    brief: bool = False
    """The work is too little to repay compiling a network."""

    def __post_init__(self) -> None:
        if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", self.wanted):
            raise HmfsError(f"no device named {self.wanted!r}. Choose from: auto, cpu, cuda, mps.")

    @cached_property
    def device(self) -> str:
        """`cpu`, `mps`, `cuda` or `cuda:N`."""
        # Importing torch takes seconds, so it is only asked where there is a sign of a GPU.
        apple = sys.platform == "darwin" and platform.machine() == "arm64"
        signs = apple or shutil.which("nvidia-smi") or os.path.exists("/dev/nvidiactl")  # noqa: PTH110
        if self.wanted == "cpu" or (self.wanted == "auto" and not signs):
            return "cpu"
        import torch

        cards = [f"cuda:{number}" for number in range(torch.cuda.device_count())]
        present = (["cuda", *cards] if cards else []) + ["mps"] * torch.backends.mps.is_available()
        if self.wanted == "auto":
            return [*present, "cpu"][0]
        if self.wanted not in present:
            raise HmfsError(f"PyTorch finds no device {self.wanted!r} here. Use --device cpu.")
        return self.wanted

    @property
    def cores(self) -> int:
        """The cores that this process may use."""
        if self.share:
            return self.share
        if sys.platform == "linux":
            return len(os.sched_getaffinity(0))
        return os.cpu_count() or 1
