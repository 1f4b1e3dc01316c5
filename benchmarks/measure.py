"""What every benchmark needs: the CPU's name, and a command's time and memory."""

import os
import platform
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

# One peer reports its use as soon as it is imported, here or in a process that we start.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

HMFS = str(Path(sys.executable).with_name("hmfs"))

# A process's peak starts at its parent's, so the command's parent must be a small one.
_LAUNCHER = """
import resource, subprocess, sys, time
began = time.perf_counter()
code = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL)
print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(code)
"""


def cpu_name() -> str:
    """The model, the cores that we may use, and the instructions that matter to encoders."""
    info = Path("/proc/cpuinfo")
    if not info.exists():
        return f"{platform.processor()}, {os.cpu_count()} cores"
    pairs = (line.partition(":") for line in info.read_text().splitlines())
    facts = {name.strip(): value.strip() for name, _, value in pairs}
    extras = [name for name in ("vnni", "bf16", "amx") if name in facts.get("flags", "")]
    model = f"{facts.get('model name', platform.machine())} (family {facts.get('cpu family')})"
    return f"{model}, {len(os.sched_getaffinity(0))} cores, {', '.join(extras) or 'no VNNI'}"


def run(command: Sequence[object]) -> tuple[float, float]:
    """Runs a command to its end. Returns its seconds and its peak memory in MB."""
    arguments = [sys.executable, "-S", "-c", _LAUNCHER, *map(str, command)]
    report = subprocess.run(arguments, stdout=subprocess.PIPE, check=True)
    seconds, peak = map(float, report.stdout.split())
    return seconds, peak / (1e6 if sys.platform == "darwin" else 1e3)
