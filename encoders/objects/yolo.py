"""YOLO from an ultralytics checkpoint, which is known by its bytes and not by its place."""

import hashlib
import json
import shutil
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from PIL import Image

from ...featurestore import HmfsError
from ...featurestore.files import cache_folder, replacing
from ...featurestore.progress import log
from ..encoder import Model
from ..recipes import Network, Recipe
from .detecting import AnySize, Candidates, Detector

if TYPE_CHECKING:
    import torch

RELEASES = "https://github.com/ultralytics/assets/releases/download"
PUBLISHED = {"yolov8n.pt": "v8.3.0"}
"""The checkpoints that hmfs downloads, and the release that each comes from."""

_LARGEST = 2**30
_GREY = 114


@dataclass(frozen=True, kw_only=True)
class Yolo(Detector):
    weights: str
    """A name in `PUBLISHED`, or the SHA-256 of the user's file."""

    settings = (*Detector.settings, "weights")

    def recipe(self) -> Recipe:
        return replace(self.network, revision=self.weights)

    def configured(self, settings: dict[str, Any]) -> Self:
        if "weights" in settings:
            file = Path(str(settings["weights"])).expanduser()
            published = str(file) in PUBLISHED and not file.exists()
            settings = settings | {"weights": str(file) if published else _keep(file)}
        return super().configured(settings)


@dataclass(frozen=True, kw_only=True)
class YoloRecipe(AnySize):
    repo: str = "yolo"
    revision: str | None = None
    architecture: str = "ultralytics"

    def weights(self) -> Path:
        if not find_spec("ultralytics"):
            raise HmfsError("YOLO needs ultralytics (AGPL-3.0). Run: pip install 'hmfs[yolo]'")
        if (file := _kept(str(self.revision))).exists():
            return file
        if self.revision not in PUBLISHED:
            raise HmfsError(
                f"the YOLO weights with SHA-256 {self.revision} are not on this machine. "
                f"Copy their file to {file}"
            )
        _download(f"{RELEASES}/{PUBLISHED[self.revision]}/{self.revision}", file)
        return file

    def is_cached(self) -> bool:
        return _kept(str(self.revision)).exists()

    def module(self) -> "torch.nn.Module":
        from .checkpoints import YoloNetwork

        return YoloNetwork(self.weights())

    def save_assets(self, folder: Path) -> None:
        from .checkpoints import YoloNetwork

        (folder / "about.json").write_text(json.dumps(YoloNetwork(self.weights()).about))

    def around(self, network: Network, folder: Path, gpu: bool) -> Model:
        about = json.loads((folder / "about.json").read_bytes())

        def detect(picture: Image.Image, size: int | None) -> Candidates:
            pixels, corner, sides = _letterbox(picture, size or about["size"], about["stride"])
            [rows] = network(pixels[None])
            padded = rows[:, :4] * np.tile(pixels.shape[1::-1], 2)
            inside = (padded - np.tile(corner, 2)) / np.tile(sides, 2)
            return Candidates(inside, rows[:, 4:], about["classes"])

        def encode(items: Sequence[tuple[Image.Image, int | None]]) -> list[Candidates]:
            return [detect(*item) for item in items]

        return Model(encode, batch_size=1)


def _letterbox(
    picture: Image.Image, size: int, stride: int
) -> tuple[np.ndarray, list[int], tuple[int, int]]:
    """The scaled picture in the middle of a grey one, and its corner and sides there."""
    width, height = (max(1, round(side * size / max(picture.size))) for side in picture.size)
    # `resize` would smooth first, which the OpenCV call that YOLO is trained with does not do.
    scaled = picture.transform(
        (width, height), Image.Transform.EXTENT, (0, 0, *picture.size), Image.Resampling.BILINEAR
    )
    spare = [-width % stride, -height % stride]
    across, down = ((extra // 2, extra - extra // 2) for extra in spare)
    pixels = np.pad(np.asarray(scaled), [down, across, (0, 0)], constant_values=_GREY)
    return pixels, [across[0], down[0]], (width, height)


def _kept(weights: str) -> Path:
    return cache_folder() / "yolo" / f"{Path(weights).stem}.pt"


def _keep(file: Path) -> str:
    """Copies a checkpoint to the cache, so that runs outlive its being moved or trained further."""
    if not file.is_file():
        raise HmfsError(f"there is no file '{file}'. Set weights to an ultralytics .pt file.")
    if file.stat().st_size > _LARGEST or not zipfile.is_zipfile(file):
        raise HmfsError(
            f"'{file}' is not a whole PyTorch checkpoint of at most {_LARGEST >> 30} GB. "
            "Set weights to an ultralytics .pt file."
        )
    data = file.read_bytes()
    kept = _kept(hashlib.sha256(data).hexdigest())
    if not kept.exists():
        kept.parent.mkdir(parents=True, exist_ok=True)
        with replacing(kept) as unfinished:
            unfinished.write_bytes(data)
    return kept.stem


def _download(url: str, file: Path) -> None:
    from http.client import HTTPException
    from urllib.request import urlopen

    log.info("Downloading %s.", file.name)
    file.parent.mkdir(parents=True, exist_ok=True)
    try:
        with replacing(file) as unfinished, urlopen(url, timeout=30) as response:
            with unfinished.open("wb") as copy:
                shutil.copyfileobj(response, copy)
            if not zipfile.is_zipfile(unfinished):
                raise OSError("what came is not a whole checkpoint")
    except (OSError, HTTPException) as error:
        raise HmfsError(
            f"cannot download {url}: {error}. Fetch it another way and add --set weights=FILE, "
            "or use detr, which needs no such file."
        ) from None
