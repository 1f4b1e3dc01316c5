"""Training in progress, on disk: tensors in safetensors, and the rest as JSON in its header."""

import json
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safetensors import safe_open
from safetensors.torch import save_file
from torch import Tensor, nn

from ...featurestore.files import replacing
from ..estimators.loop import State, Tensors, learnt, restore

SECONDS_APART = 5
WORK_FOR_EACH_SAVE = 20  # So saving takes a twentieth of the time at most.
_COUNTERS = ("epoch", "batch", "best", "best_epoch")


def write_tensors(path: Path, tensors: Tensors, notes: Any = None) -> None:
    plain = {name: tensor.contiguous() for name, tensor in tensors.items()}
    with replacing(path) as file:
        save_file(plain, file, {"notes": json.dumps(notes, default=Tensor.tolist)})


def read_tensors(path: Path) -> tuple[Tensors, Any]:
    with safe_open(path, "pt") as file:
        tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        return tensors, json.loads(file.metadata()["notes"])


@dataclass
class Checkpoint:
    path: Path
    network: nn.Module
    due: float = 0

    def load(self) -> tuple[State, Any]:
        """Puts the weights back. Gives the state and the notes, or a new state and None."""
        self.due = time.monotonic() + SECONDS_APART
        if not self.path.exists():
            return State(), None
        tensors, saved = read_tensors(self.path)
        state, weights = State(**saved["counters"]), {}
        parts = {"now": weights, "best": state.best_weights}
        device = next(self.network.parameters()).device
        for key, tensor in tensors.items():
            part, name = key.split("/")
            if part in parts:
                parts[part][name] = tensor.to(device, copy=True)
            else:
                state.moments.setdefault(name, {})[part] = tensor.to(device, copy=True)
        restore(self.network, weights)
        return state, saved["notes"]

    def save_if_due(self, state: State, notes: Any) -> None:
        if (began := time.monotonic()) < self.due:
            return
        parts = {"now": learnt(self.network), "best": state.best_weights}
        tensors = {f"{part}/{name}": t for part, own in parts.items() for name, t in own.items()}
        for name, moments in state.moments.items():
            tensors |= {f"{part}/{name}": tensor for part, tensor in moments.items()}
        counters = {name: getattr(state, name) for name in _COUNTERS}
        write_tensors(self.path, tensors, {"counters": counters, "notes": notes})
        now = time.monotonic()
        self.due = now + max(SECONDS_APART, (now - began) * WORK_FOR_EACH_SAVE)
