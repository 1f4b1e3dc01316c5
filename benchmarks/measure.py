"""What every benchmark needs: the CPU's name, and a command's time and memory."""

import os
import platform
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

HMFS = str(Path(sys.executable).with_name("hmfs"))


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
    began = time.perf_counter()
    process = subprocess.Popen([str(part) for part in command], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - began
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    return seconds, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
