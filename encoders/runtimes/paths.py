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
    worth_it: float = 0.9
    """The share of a more exact path's time that it may take, at most."""


CPU_PATHS = {
    "fp32": CpuPath("fp32", "f32"),
    "bf16": CpuPath("fp32", "bf16"),
    "int8s": CpuPath("int8s", "f32"),
    "int8": CpuPath("int8", "f32"),
    "int8s-bf16": CpuPath("int8s", "bf16", worth_it=1),  # Its error is nearly all that of int8s.
    "int8f": CpuPath("int8f", "f32", worth_it=0.95),
    "int8f-bf16": CpuPath("int8f", "bf16", worth_it=1),
}
"""The most exact first."""
PRECISIONS = (*CPU_PATHS, "fp16")
CPU_ONLY = tuple(name for name in CPU_PATHS if name != "fp32")
