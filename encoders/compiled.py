"""The cache of converted networks, which every store on the machine shares."""

import json
import os
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

from platformdirs import user_cache_path

from ..featurestore import HmfsError
from ..featurestore.progress import log
from .recipes import Recipe

REFUSED = 3
"""The converter's exit status when its last line is a message for the user."""


def cache_folder() -> Path:
    return Path(os.environ.get("HMFS_CACHE") or user_cache_path("hmfs")).expanduser()


def compiled_file(recipe: Recipe) -> Path:
    """The OpenVINO model of a recipe's path. It does not exist if OpenVINO cannot convert it."""
    folder = compiled_folder(recipe, f"openvino-{version('openvino')}")
    return folder / ("int8.xml" if recipe.precision == "int8" else "fp32.xml")


def compiled_folder(recipe: Recipe, runtime: str) -> Path:
    """What `runtime` needs of a recipe, built on first use. `assets` has no network in it."""
    plain = recipe.bare()
    folder = cache_folder() / f"{Path(recipe.repo).name}-{plain.feature.version}" / runtime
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
        try:
            unfinished.rename(folder)
        except OSError:
            if not folder.exists():  # If it does, another job was quicker.
                raise
    return folder


def convert_apart(recipe: Recipe, folder: Path) -> None:
    """Converts in another process, so that PyTorch's gigabytes are given back afterwards."""
    command = [sys.executable, "-P", "-m", f"{__package__}.convert", str(folder)]
    saved = json.dumps(recipe.feature.to_json())
    done = subprocess.run(command, input=saved, capture_output=True, text=True, check=False)
    if done.returncode:
        last = (done.stderr.strip().splitlines() or ["it was killed, perhaps for memory"])[-1]
        failed = f"compiling {recipe.repo} failed: {last}"
        raise HmfsError(last if done.returncode == REFUSED else failed)
