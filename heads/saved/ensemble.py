"""The model inside a run: one or more heads, whose logits are weighted and added.

The weights and the bias are the blend and the calibration at once.
"""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self
from zipfile import BadZipFile

import numpy as np
from safetensors import SafetensorError

from ...featurestore import HmfsError
from ..link import to_logits, to_probabilities
from .lookup import saved_head
from .saving import load_head, save_head


def predict_all_classes(model: Any, x: np.ndarray, classes: int) -> np.ndarray:
    """A model's probabilities, with next to none for a class that its fold happened to lack."""
    probabilities = np.full((len(x), classes), 1e-4)
    probabilities[:, model.classes_] = model.predict_proba(x)
    return probabilities


@dataclass(frozen=True)
class Member:
    head: str
    models: list[Any]
    """One fitted on all of train, or one for each fold. A fine-tuned network has none, since its
    columns are logits already."""
    weight: float | list[float]
    """For lists, there may be one for each label."""
    columns: list[int] | None = None
    """The columns of `x` that it reads, if not all."""


@dataclass(frozen=True)
class Ensemble:
    members: list[Member]
    bias: np.ndarray
    means: np.ndarray
    """The mean training row, which stands for "nothing in particular" in an explanation."""
    lists: bool = False

    def probabilities(self, x: np.ndarray) -> np.ndarray:
        logits = np.tile(self.bias, (len(x), 1))
        for member in self.members:
            read = x if member.columns is None else x[:, member.columns]
            each = [predict_all_classes(model, read, len(self.bias)) for model in member.models]
            logit = to_logits(np.array(each), self.lists).mean(axis=0) if each else read
            logits += np.multiply(member.weight, logit)
        return to_probabilities(logits, self.lists)

    def save(self, folder: Path) -> None:
        members = []
        for index, member in enumerate(self.members):
            members.append({**vars(member), "models": len(member.models)})
            for fold, model in enumerate(member.models):
                save_head(model, folder / f"model-{index}-{fold}")
        record = {"members": members, "bias": self.bias.tolist(), "means": self.means.tolist()}
        (folder / "model.json").write_text(json.dumps(record | {"lists": self.lists}))

    @classmethod
    def load(cls, folder: Path) -> Self:
        try:
            record = json.loads((folder / "model.json").read_bytes())
            members = []
            for index, member in enumerate(record["members"]):
                stems = [folder / f"model-{index}-{fold}" for fold in range(member["models"])]
                models = [load_head(saved_head(member["head"]), stem) for stem in stems]
                members.append(Member(**member | {"models": models}))
            bias, means = np.array(record["bias"]), np.array(record["means"], np.float32)
            return cls(members, bias, means, record.get("lists", False))
        except (OSError, ValueError, LookupError, TypeError, SafetensorError, BadZipFile) as error:
            raise HmfsError(f"the run in {folder} is damaged ({error}). Fit it again.") from None
