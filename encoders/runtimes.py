"""Running a recipe: OpenVINO on the CPU, PyTorch on a GPU."""

import threading
from dataclasses import replace

import numpy as np

from ..featurestore import HmfsError
from .compiled import compiled_file, compiled_folder
from .encoder import Model
from .hardware import Hardware
from .recipes import Network, Recipe

CPU_ONLY = ("int8", "bf16")


def can_run(precision: str, hardware: Hardware) -> bool:
    if precision == "fp16":
        return hardware.device != "cpu"
    if precision in CPU_ONLY and hardware.wanted not in ("auto", "cpu"):
        return False
    if precision == "bf16":
        from .cpu import has_bf16

        return has_bf16()
    return True


def load(recipe: Recipe, hardware: Hardware) -> Model:
    if recipe.precision not in CPU_ONLY and hardware.device != "cpu":
        return load_torch(recipe, hardware)
    if (file := compiled_file(recipe)).exists():
        from .cpu import Compiled

        model = recipe.around(Compiled(file, recipe.precision, hardware), file.parent, gpu=False)
        return replace(model, workers=hardware.cores)
    if recipe.precision != "fp32":
        raise HmfsError(
            f"OpenVINO cannot convert {recipe.repo} here, which {recipe.precision} needs. "
            f"Run: hmfs embed --encoder {recipe.name} --exact"
        )
    return load_torch(recipe, hardware)


def load_torch(recipe: Recipe, hardware: Hardware) -> Model:
    folder = compiled_folder(recipe, "assets")
    network = _torch_network(recipe, hardware.device)
    model = recipe.around(network, folder, gpu=hardware.device != "cpu")
    return replace(model, workers=min(hardware.cores, 16))


def _torch_network(recipe: Recipe, device: str) -> Network:
    import torch

    module, busy = recipe.module().to(device), threading.Lock()
    half = recipe.precision == "fp16"

    def network(*inputs: np.ndarray) -> np.ndarray:
        with (
            busy,  # Other threads prepare their batches meanwhile.
            torch.inference_mode(),
            torch.autocast(torch.device(device).type, torch.float16, enabled=half),
            # By default, cuDNN rounds fp32 convolutions to ten bits.
            torch.backends.cudnn.flags(enabled=True, allow_tf32=False),
        ):
            tensors = (torch.from_numpy(array).to(device) for array in inputs)
            return module(*tensors).float().cpu().numpy()

    return network
