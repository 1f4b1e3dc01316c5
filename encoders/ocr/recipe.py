"""The `ocr` encoder: its recipe, its settings and the shape of its value."""

import re
from dataclasses import dataclass, replace
from importlib.metadata import PackageNotFoundError, distribution
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import pyarrow as pa

from ...featurestore import HmfsError, unknown
from ...featurestore.fingerprints import digest
from ..encoder import Encoder, Model
from ..hardware import Hardware

if TYPE_CHECKING:
    from .reader import Reader

# One network reads English, Chinese and Malay, so naming a language only settles Tamil.
_NO_TAMIL = "english+chinese+malay"
_LANGUAGES = {
    "auto": "auto",
    **dict.fromkeys(["tamil", "ta"], "tamil"),
    **dict.fromkeys(["english", "en", "chinese", "zh", "malay", "ms"], _NO_TAMIL),
}


@dataclass(frozen=True, kw_only=True)
class Ocr(Encoder):
    """It runs in fp32 on the CPU everywhere, since its version is part of every text encoder's."""

    name: str = "ocr"
    reads: str = "image"
    detector: str
    recogniser: str
    """Each is a file of the `rapidocr` package, then `@` and the start of its SHA-256."""
    probe: str
    """The file beside this one that tells Tamil from other scripts, named by its SHA-256."""
    side: int = 416
    """Lines are looked for in a copy of the picture with the area of a square of this side."""
    language: str = "auto"
    """`auto` reads Tamil where it is certain, `tamil` where it is possible, and others never."""

    settings: ClassVar[tuple[str, ...]] = ("language",)

    def value_type(self) -> pa.DataType:
        numbers = [
            (name, pa.float32()) for name in ("confidence", "left", "top", "right", "bottom")
        ]
        box = pa.struct([("text", pa.string()), *numbers])
        return pa.struct([("text", pa.string()), ("boxes", pa.list_(box))])

    def is_cached(self) -> bool:
        return all(_shipped(model) for model in (self.detector, self.recogniser))

    def configured(self, settings: dict[str, Any]) -> Self:
        given = settings["language"]
        named = (
            given if isinstance(given, list | tuple) else re.split(r"[+,\s]+", str(given).strip())
        )
        for name in named:
            if name.lower() not in _LANGUAGES:
                raise unknown("language", name, ["auto", "english", "chinese", "malay", "tamil"])
        chosen = {_LANGUAGES[name.lower()] for name in named}
        return replace(
            self, language=next((m for m in ("tamil", "auto") if m in chosen), _NO_TAMIL)
        )

    def load(self, hardware: Hardware) -> Model:
        read = self.reader(hardware)
        return Model(lambda pictures: list(map(read, pictures)), 1, hardware.cores)

    def reader(self, hardware: Hardware) -> "Reader":
        from .detection import Detector
        from .reader import Reader
        from .recognition import Recogniser
        from .tamil import Spotter, require_tesseract

        detector, recogniser = _checked(self.detector), _checked(self.recogniser)
        if expected := self.language == "tamil":
            require_tesseract()
        return Reader(
            Detector(detector, self.side, hardware),
            Recogniser(recogniser, hardware),
            None
            if self.language == _NO_TAMIL
            else Spotter(recogniser, self.probe, expected, hardware),
        )


def _shipped(model: str) -> Path | None:
    """Finds the file without importing `rapidocr`, whose OpenCV may need a system's libGL."""
    try:
        folder = distribution("rapidocr").locate_file("rapidocr/models")
    except PackageNotFoundError:
        return None
    path = Path(str(folder), model.partition("@")[0])
    return path if path.exists() else None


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
    megabytes=31,
    detector="PP-OCRv6_det_small.onnx@090f04abcd9d",
    recogniser="PP-OCRv6_rec_small.onnx@6f327246b503",
    probe="tamil-daecb8cc.json",
)
