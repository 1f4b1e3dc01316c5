"""The `ocr` encoder: its recipe, its settings and the shape of its value."""

from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, distribution
from pathlib import Path

import pyarrow as pa

from ...featurestore import HmfsError
from ...featurestore.fingerprints import digest
from ..encoder import Encoder, Model
from ..hardware import Hardware


@dataclass(frozen=True, kw_only=True)
class Ocr(Encoder):
    """It runs in fp32 on the CPU everywhere, since its version is part of every text encoder's."""

    name: str = "ocr"
    reads: str = "image"
    detector: str
    recogniser: str
    """Each is a file of the `rapidocr` package, then `@` and the start of its SHA-256."""
    side: int = 416
    """Lines are looked for in a copy of the picture with the area of a square of this side."""
    language: str = "auto"

    def value_type(self) -> pa.DataType:
        numbers = [
            (name, pa.float32()) for name in ("confidence", "left", "top", "right", "bottom")
        ]
        box = pa.struct([("text", pa.string()), *numbers])
        return pa.struct([("text", pa.string()), ("boxes", pa.list_(box))])

    def is_cached(self) -> bool:
        return all(_shipped(model) for model in (self.detector, self.recogniser))

    def load(self, hardware: Hardware) -> Model:
        from .detection import Detector
        from .reader import Reader
        from .recognition import Recogniser

        read = Reader(
            Detector(_checked(self.detector), self.side, hardware),
            Recogniser(_checked(self.recogniser), hardware),
        )
        return Model(lambda pictures: list(map(read, pictures)), 1, hardware.cores)


def _shipped(model: str) -> Path | None:
    """Finds the file without importing `rapidocr`, whose OpenCV may need a system's libGL."""
    try:
        path = distribution("rapidocr").locate_file(f"rapidocr/models/{model.partition('@')[0]}")
    except PackageNotFoundError:
        return None
    return Path(str(path)) if path.exists() else None


def _checked(model: str) -> Path:
    name, _, sha = model.partition("@")
    path = _shipped(model)
    if path is None or not digest(path.read_bytes()).startswith(sha):
        raise HmfsError(
            f"OCR needs {name} from the rapidocr package, where it is missing or differs. "
            "Run: pip install --force-reinstall --no-deps 'rapidocr==3.10.*'"
        )
    return path


OCR = Ocr(
    about="PP-OCRv6, the text in the picture",
    licence="Apache-2.0",
    detector="PP-OCRv6_det_small.onnx@090f04abcd9d",
    recogniser="PP-OCRv6_rec_small.onnx@6f327246b503",
)
