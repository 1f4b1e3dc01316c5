"""The cache of converted networks, which every store on the machine shares."""

import json
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

from ...featurestore import HmfsError
from ...featurestore.files import cache_folder
from ...featurestore.progress import log
from ..hardware import Hardware
from ..recipes import Recipe
from .paths import CPU_PATHS

REFUSED = 3
"""The converter's exit status when its last line is a message for the user."""


def is_worth_compiling(recipe: Recipe, hardware: Hardware) -> bool:
    """If not, PyTorch runs it. Detectors and the like have no fast path, and are compiled."""
    return not hardware.brief or not recipe.fast or _folder(recipe, _openvino()).exists()


def compiled_file(recipe: Recipe) -> Path:
    """The OpenVINO model of a recipe's path. It does not exist if OpenVINO cannot convert it."""
    exact = compiled_folder(recipe, _openvino()) / "fp32.xml"
    file = exact.with_stem(CPU_PATHS[recipe.precision].weights)
    if not file.exists() and exact.exists():
        _quantise(recipe, exact, file)
    return file


def _quantise(recipe: Recipe, exact: Path, file: Path) -> None:
    from .cpu import CORE, openvino
    from .int8 import compress_weights
    from .ranges import fix_ranges
    from .smoothing import smooth

    model = CORE.read_model(exact)
    if file.stem == "int8f":
        fix_ranges(model)
    if file.stem != "int8":
        smooth(model, recipe.examples())
    compress_weights(model)
    with tempfile.TemporaryDirectory(dir=file.parent) as temporary:
        unfinished = Path(temporary, file.name)
        openvino.save_model(model, unfinished, compress_to_fp16=False)
        for suffix in (".bin", ".xml"):  # The file that is looked for comes last.
            unfinished.with_suffix(suffix).replace(file.with_suffix(suffix))


def compiled_folder(recipe: Recipe, runtime: str) -> Path:
    """What `runtime` needs of a recipe, built on first use. `assets` has no network in it."""
    plain, folder = recipe.bare(), _folder(recipe, runtime)
    if folder.exists():
        return folder
    recipe.weights()
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as temporary:
        (unfinished := Path(temporary, runtime)).mkdir()
        if runtime == "assets":
            plain.save_assets(unfinished)
        else:
            log.info("Compiling %r for this CPU. This happens once.", recipe.name)
            convert_apart(plain, unfinished)
            if not (unfinished / "fp32.xml").exists():
                log.warning("OpenVINO cannot convert %r, so PyTorch runs it, slowly.", recipe.name)
        try:
            unfinished.rename(folder)
        except OSError:
            if not folder.exists():  # If it does, another job was quicker.
                raise
    return folder


def _folder(recipe: Recipe, runtime: str) -> Path:
    return cache_folder() / f"{Path(recipe.repo).name}-{recipe.bare().feature.version}" / runtime


def _openvino() -> str:
    """What one release of PyTorch cannot convert, another may."""
    return f"openvino-{version('openvino')}-torch-{version('torch')}"


def convert_apart(recipe: Recipe, folder: Path) -> None:
    """Converts in another process, so that PyTorch's gigabytes are given back afterwards."""
    command = [sys.executable, "-P", "-m", f"{__package__}.convert", str(folder)]
    saved = json.dumps(recipe.feature.to_json())
    done = subprocess.run(command, input=saved, capture_output=True, text=True, check=False)
    if done.returncode:
        last = (done.stderr.strip().splitlines() or ["it was killed, perhaps for memory"])[-1]
        failed = f"compiling {recipe.repo} failed: {last}"
        raise HmfsError(last if done.returncode == REFUSED else failed)
