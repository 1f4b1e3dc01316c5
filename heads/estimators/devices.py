"""Where a head trains. Wherever that is, it is saved as plain arrays and scores on the CPU."""

import re
from typing import Annotated

from ...featurestore import HmfsError
from ..settings import Kind

# With fewer, starting CUDA takes about as long as the whole fit does on a CPU.
_ROWS_THAT_REPAY_A_GPU = 30_000

DEVICE = Kind(
    "auto, cpu, cuda, cuda:N or mps",
    lambda value: isinstance(value, str) and bool(re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", value)),
)
Device = Annotated[str, DEVICE]


def check_device(wanted: str) -> None:
    """Refuses a device that is named and is not there."""
    training_device(wanted, rows=0)


def training_device(wanted: str, rows: int) -> str:
    """`auto` is a CUDA card, if there is one and the rows are many enough to repay it."""
    if wanted == "cpu" or (wanted == "auto" and rows < _ROWS_THAT_REPAY_A_GPU):
        return "cpu"
    from ...encoders.hardware import Hardware

    found = Hardware(wanted).device
    return "cpu" if wanted == "auto" and found == "mps" else found


def boosting_device(wanted: str, rows: int) -> str:
    """XGBoost trains on CUDA cards alone, and not all of its builds can."""
    import xgboost

    device = training_device(wanted, rows)
    if device.startswith("cuda") and not xgboost.build_info()["USE_CUDA"]:
        if wanted != "auto":
            raise HmfsError("this XGBoost was built without CUDA. Use --device cpu.")
        return "cpu"
    return "cpu" if device == "mps" else device
