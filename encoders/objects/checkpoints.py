"""The only importer of ultralytics. It reads a checkpoint, and is then no longer needed."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from ...featurestore import HmfsError
from ...featurestore.files import cache_folder
from .modules import corners


@contextmanager
def contained() -> Iterator[None]:
    """Keeps ultralytics offline and out of the user's settings, and undoes what it patches."""
    environment = {
        "YOLO_OFFLINE": "true",  # No look-ups, usage events or crash reports.
        "YOLO_AUTOINSTALL": "false",
        "YOLO_VERBOSE": "false",
        "YOLO_CONFIG_DIR": str(cache_folder() / "yolo"),
    }
    before, functions = dict(os.environ), (Image.open, torch.save)
    os.environ.update(environment)
    try:
        with np.printoptions(), warnings.catch_warnings():
            yield
    finally:
        Image.open, torch.save = functions
        os.environ.update(before)
        for name in os.environ.keys() - before.keys():
            del os.environ[name]


class YoloNetwork(torch.nn.Module):
    """From bytes of pixels to a row for each candidate: its sides, then each class's score."""

    def __init__(self, file: Path) -> None:
        super().__init__()
        with contained():
            self.model, trained_with = _read(file)
        self.about = {
            "classes": [str(self.model.names[index]) for index in range(len(self.model.names))],
            "size": int(np.max(trained_with.get("imgsz", 640))),
            "stride": max(32, int(self.model.stride.max())),
        }

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        rows = self.model(pixels.permute(0, 3, 1, 2).float() / 255)[0].transpose(1, 2)
        x, y, width, height = rows[..., :4].unbind(-1)
        down, across = pixels.shape[1:3]
        boxes = torch.stack([x / across, y / down, width / across, height / down], dim=-1)
        return torch.cat([corners(boxes), rows[..., 4:]], dim=-1)


def _read(file: Path) -> tuple[Any, dict[str, Any]]:
    """The detector, ready to trace, and the settings that it was trained with."""
    try:
        from ultralytics.nn import modules, tasks
    except ImportError as error:
        graphics = "libg" in str(error).lower()
        raise HmfsError(
            f"ultralytics cannot be imported: {error}. "
            + (
                "Its OpenCV needs libGL and GLib. On Debian, run: apt install libgl1 libglib2.0-0"
                if graphics
                else "Run: pip install 'hmfs[yolo]'"
            )
        ) from None
    if "'" in str(file):  # It would drop the mark, miss the file and look for it online.
        raise HmfsError(f"ultralytics cannot open {file}. Set HMFS_CACHE to a path with no '.")
    try:
        # PyTorch's `weights_only` reader, allowed to build network layers and to run nothing.
        checkpoint, _ = tasks.torch_safe_load(str(file), safe_only=True)
    except Exception:  # Damage and refusal come as half a dozen unrelated types.
        raise HmfsError(
            "the YOLO weights are damaged, or hold more than the layers of ultralytics, and hmfs "
            "runs no code from a checkpoint. Set weights to a .pt file that ultralytics trained."
        ) from None
    model: Any = checkpoint.get("ema") or checkpoint.get("model")
    head: Any = getattr(model, "model", [None])[-1]
    # A checkpoint that was fused for end-to-end use has lost the branch that gives candidates.
    if type(head) not in (modules.Detect, modules.v10Detect) or head.cv2 is None:
        raise HmfsError(
            "the YOLO weights are not those of a detector of plain boxes. "
            "Set weights to a .pt file that was trained with: yolo detect train"
        )
    head.dynamic, head.end2end = True, False
    return model.float().eval().fuse(verbose=False), checkpoint.get("train_args") or {}
