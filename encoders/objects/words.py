"""Words about a picture, and a text encoder's vector of them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from PIL import Image

from .detecting import Box
from .staged import Run, Staged


@dataclass(frozen=True, kw_only=True)
class Attributes(Staged):
    """The distinct classes of the boxes, most confident first."""

    words: int

    def value_type(self) -> pa.DataType:
        vector = pa.list_(pa.float32(), self.width)
        return pa.struct({"words": pa.list_(pa.string()), "vector": vector})

    def value(self, item: tuple[Image.Image, list[Box]], run: Run) -> dict[str, Any]:
        words = list(dict.fromkeys(box["class"] for box in item[1]))[: self.words]
        return {"words": words, "vector": run([", ".join(words)])[0]}


@dataclass(frozen=True, kw_only=True)
class Reread(Staged):
    """The vector of the text that another encoder made of the picture."""

    def value(self, item: tuple[Image.Image, str], run: Run) -> np.ndarray:
        return run([item[1]])[0]
