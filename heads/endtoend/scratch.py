"""A convolutional network and a two-way GRU that start from nothing, and `cnn-gru` over them."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Annotated, ClassVar

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from ..estimators.loop import Tensors
from ..settings import Chance, Count, Kind, Positive, whole
from .model import Arrays, Facts, Meme, Model, Network
from .sides import Side, TwoSided, perceptron

_WORD = re.compile(r"\w+(?:'\w+)?|[^\w\s]")
_UNKNOWN = 1  # 0 is padding.
MAX_WORDS = 32


def multiple_of(step: int, high: int) -> Kind:
    within = whole(step, high).allows
    return Kind(f"a multiple of {step} up to {high:,}", lambda v: within(v) and v % step == 0)


def vocabulary(texts: Iterable[str], pattern: re.Pattern[str] = _WORD) -> list[int]:
    """The words of two texts or more, as hashes, so that the run quotes no meme."""
    seen = Counter(word for text in texts for word in set(pattern.findall(text.lower())))
    return sorted(_hashed(word) for word, count in seen.items() if count > 1)


def _hashed(word: str) -> int:
    return int.from_bytes(hashlib.blake2b(word.encode(), digest_size=6).digest())


class Cnn(Side):
    """Four blocks, each of which halves the picture's sides and doubles its channels."""

    def __init__(self, size: int, width: int) -> None:
        super().__init__()
        self.size, self.width, self.blocks = size, width, nn.Sequential()
        for before, after in pairwise([3, width // 8, width // 4, width // 2, width]):
            convolution = nn.Conv2d(before, after, 3, padding=1, bias=False)
            # Pooling before the ReLU gives the same values for a quarter of its work.
            self.blocks.extend([convolution, nn.BatchNorm2d(after), nn.MaxPool2d(2), nn.ReLU()])

    def arrays(self, meme: Meme) -> Arrays:
        assert meme.picture is not None
        square = meme.picture.resize((self.size, self.size), Image.Resampling.BILINEAR)
        return {"image": np.asarray(square)}

    def forward(self, batch: Tensors) -> Tensor:
        return self.blocks(batch["image"].permute(0, 3, 1, 2) / 127.5 - 1).flatten(2).mT

    def summary(self, batch: Tensors) -> Tensor:
        return self(batch).mean(dim=1)


class Lexicon(Side):
    """A vector for each word of a `vocabulary`. Small ones, with less `spread`, learn sooner."""

    def __init__(
        self,
        words: Sequence[int],
        max_words: int,
        width: int,
        pattern: re.Pattern[str] = _WORD,
        spread: float = 1,
    ) -> None:
        super().__init__()
        self.width, self.max_words, self.pattern = width, max_words, pattern
        self.index = {word: place for place, word in enumerate(words, _UNKNOWN + 1)}
        self.embedding = nn.Embedding(len(words) + 2, width, padding_idx=0)
        self.embedding.weight.data *= spread

    def words(self, caption: str) -> list[tuple[str, list[int]]]:
        found = self.pattern.findall(caption)[: self.max_words]
        return [(word, [place]) for place, word in enumerate(found)]

    def ids(self, text: str) -> np.ndarray:
        hashes = [_hashed(word.lower()) for word, _ in self.words(text)]
        return np.array([self.index.get(word, _UNKNOWN) for word in hashes] or [0])

    def arrays(self, meme: Meme) -> Arrays:
        ids = self.ids(meme.caption)
        return {"text": ids, "mask": np.ones(len(ids), bool)}

    def forward(self, batch: Tensors) -> Tensor:
        return self.embedding(batch["text"])


class Gru(Lexicon):
    def __init__(self, words: Sequence[int], max_words: int, width: int) -> None:
        super().__init__(words, max_words, width // 2)
        self.width = width
        self.gru = nn.GRU(width // 2, width // 2, batch_first=True, bidirectional=True)

    def forward(self, batch: Tensors) -> Tensor:
        return pad_packed_sequence(self._read(batch)[0], batch_first=True)[0]

    def summary(self, batch: Tensors) -> Tensor:
        return torch.cat(list(self._read(batch)[1]), dim=1)

    def _read(self, batch: Tensors) -> tuple[nn.utils.rnn.PackedSequence, Tensor]:
        embedded, lengths = self.embedding(batch["text"]), batch["mask"].sum(dim=1).cpu()
        # Rounding would build up along the caption.
        with torch.autocast(embedded.device.type, enabled=False):
            return self.gru(pack_padded_sequence(embedded, lengths, True, enforce_sorted=False))


class Concatenated(TwoSided):
    def __init__(self, image: Side, text: Side, dropout: float, classes: int) -> None:
        super().__init__(image, text)
        width = image.width
        self.classifier = perceptron([2 * width, width, width // 2, classes], dropout)

    def forward(self, batch: Tensors) -> Tensor:
        return self.classifier(torch.cat([self.image.summary(batch), self.text.summary(batch)], 1))


@dataclass(frozen=True, kw_only=True)
class FromScratch(Model):
    size: Annotated[int, multiple_of(16, 1024)] = 224
    width: Annotated[int, multiple_of(8, 2048)] = 256
    max_tokens: Annotated[int | None, whole(4, 512)] = None
    dropout: Chance = 0.3
    epochs: Annotated[int, whole(1, 10_000)] = 15
    patience: Count = 4
    batch_size: Count = 32
    learning_rate: Positive = 1e-3

    smaller: ClassVar[str] = "width=64"

    def survey(self, memes: Iterable[Meme], y: np.ndarray) -> Facts:
        return {"words": vocabulary(meme.caption for meme in memes)}

    def sides(self, facts: Facts) -> tuple[Side, Side]:
        words = Gru(facts["words"], self.max_tokens or MAX_WORDS, self.width)
        return Cnn(self.size, self.width), words


@dataclass(frozen=True, kw_only=True)
class CnnGru(FromScratch):
    built_in = "cnn-gru"

    def build(self, facts: Facts, classes: int) -> Network:
        return Concatenated(*self.sides(facts), self.dropout, classes)
