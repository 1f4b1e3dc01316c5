"""The numeric paths: the ways of running one network, each of which gives its own version."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class CpuPath:
    weights: Literal["fp32", "int8", "int8s", "int8f"]
    """`int8s` is smoothed first. With either, activations are quantised in groups as they come.
    `int8f` is `int8s` with fixed ranges in the layers that have some."""
    arithmetic: Literal["f32", "bf16"]
    """Of all that is not a quantised matrix product."""
    merged: bool = False
    """Whether similar tokens are joined. With 8-bit weights too, over 1% of decisions change."""

    def allowance(self, rival: "CpuPath") -> float:
        """The share of a more exact path's time that this may take, and still be preferred.

        Eight-bit paths err nearly alike, and each is made to be quicker than the one before it.
        So it gives way only if it is slower by more than a timing's noise.
        """
        return 0.9 if "fp32" in (self.weights, rival.weights) else 1.1


CPU_PATHS = {
    "fp32": CpuPath("fp32", "f32"),
    "bf16": CpuPath("fp32", "bf16"),
    "int8s": CpuPath("int8s", "f32"),
    "int8": CpuPath("int8", "f32"),
    "int8s-bf16": CpuPath("int8s", "bf16"),
    "int8f": CpuPath("int8f", "f32"),
    "int8f-bf16": CpuPath("int8f", "bf16"),
    "merged": CpuPath("fp32", "f32", merged=True),
}
"""The most exact first."""
PRECISIONS = (*CPU_PATHS, "fp16")
CPU_ONLY = tuple(name for name in CPU_PATHS if name != "fp32")
