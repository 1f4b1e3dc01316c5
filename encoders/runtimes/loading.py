"""Running a recipe: OpenVINO on the CPU, PyTorch on a GPU."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from ...featurestore import HmfsError
from ..encoder import Model
from ..hardware import Hardware
from ..pretrained import ENCODERS
from ..recipes import Network, Recipe
from .compiled import compiled_file, compiled_folder, is_worth_compiling
from .paths import CPU_ONLY, CPU_PATHS


def can_run(precision: str, hardware: Hardware) -> bool:
    if precision == "fp16":
        return hardware.device != "cpu"
    if precision in CPU_ONLY and hardware.wanted not in ("auto", "cpu"):
        return False
    if CPU_PATHS[precision].arithmetic == "bf16":
        from .cpu import has_bf16

        if not has_bf16():
            return False
    if CPU_PATHS[precision].weights == "int8f":
        from .ranges import multiplies_bytes

        return multiplies_bytes()
    return True


def load(recipe: Recipe, hardware: Hardware) -> Model:
    if recipe.precision not in CPU_ONLY and hardware.device != "cpu":
        return load_torch(recipe, hardware)
    if recipe.precision == "fp32" and not is_worth_compiling(recipe, hardware):
        return load_torch(recipe, hardware)
    if (file := compiled_file(recipe)).exists():
        with ThreadPoolExecutor(1) as pool:  # A large tokenizer loads meanwhile.
            compiling = pool.submit(_cpu_network, file, recipe.precision, hardware)
            model = recipe.around(lambda *inputs: network(*inputs), file.parent, gpu=False)
            network = compiling.result()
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


def _cpu_network(file: Path, precision: str, hardware: Hardware) -> Network:
    from .cpu import CORE, Compiled
    from .merging import merge_tokens

    model = merge_tokens(CORE.read_model(file)) if CPU_PATHS[precision].merged else file
    return Compiled(model, precision, hardware)


def _torch_network(recipe: Recipe, device: str) -> Network:
    from .gpu import OnDevice

    # Only models that are known to bear it are halved throughout: T5, for one, overflows.
    known = any(recipe.repo == built_in.repo for built_in in ENCODERS if built_in.proven)
    half = "fp16" if known else "autocast"
    return OnDevice(recipe.module(), device, half if recipe.precision == "fp16" else "fp32")
