"""Encoders that cost nothing and record what they are given."""

import hashlib
import time
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from hmfs.encoders import BadInput, Encoder, Model


def vector_of(item, salt="", width=4):
    """What a `Toy` makes of a caption or a picture."""
    data = item.encode() if isinstance(item, str) else item.tobytes()
    seed = int.from_bytes(hashlib.sha256(salt.encode() + data).digest()[:8])
    return np.random.default_rng(seed).normal(size=width).astype(np.float32)


@dataclass(frozen=True, kw_only=True)
class Toy(Encoder):
    name: str = "words"
    reads: str = "text"
    width: int = 4
    salt: str = ""
    seconds: float | None = field(default=None, compare=False)
    before_batch: Callable[[], None] | None = field(default=None, compare=False)
    seen: list = field(default_factory=list, compare=False)
    loads: list = field(default_factory=list, compare=False)

    def load(self, hardware):
        self.loads.append(hardware)
        return Model(self.encode, batch_size=2)

    def encode(self, inputs):
        if self.before_batch:
            self.before_batch()
        if "poison" in inputs:
            raise BadInput("it is poison")
        time.sleep((self.seconds or 0) * len(inputs))
        self.seen.extend(inputs)
        return np.stack([vector_of(item, self.salt, self.width) for item in inputs])
