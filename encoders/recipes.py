"""Pretrained networks as data. A recipe says which weights, what goes in and what comes out."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from PIL import Image

from ..featurestore import HmfsError
from .encoder import Encoder, Model, Stages
from .hardware import Hardware
from .ocr import OCR
from .runtimes.paths import PRECISIONS
from .tweets import normalise_tweet
from .weights import cached_weights, fetch_weights

if TYPE_CHECKING:
    import torch

Network = Callable[..., np.ndarray]
_THIN = 50


@dataclass(frozen=True, kw_only=True)
class Recipe(Encoder):
    repo: str
    """A Hugging Face model's name, or the absolute path of a folder."""
    revision: str | None
    """A commit, or a folder's hash. None is filled in when a store first uses the recipe."""
    origin: str | None = None
    """What the user typed for it, if it has no name of its own."""
    architecture: str = "AutoModel"
    """The transformers class that loads it, or `timm`."""
    pooling: str
    """Of the tokens after the last norm, `cls` (the first), `last`, `mean` or `max`. Or else
    `features` (a two-tower model's shared space), or the name of one of the model's outputs."""
    precision: str = "fp32"
    fast: tuple[str, ...] = field(default=("int8s", "bf16", "fp16"), compare=False)
    """The paths on offer."""
    proven: bool = field(default=False, compare=False)
    """They pass on 500 memes. A small sample misleads, so the gate otherwise takes a larger one."""

    def module(self) -> "torch.nn.Module":
        """The network, from the arrays of `examples` to one array with a row for each input."""
        raise NotImplementedError

    def examples(self) -> list[tuple[np.ndarray, ...]]:
        """Inputs to trace the network with (the first) and to check the result on (all)."""
        raise NotImplementedError

    def save_assets(self, folder: Path) -> None:
        """Writes what `around` needs, so that later loads need not import transformers."""

    def around(self, network: Network, folder: Path, gpu: bool) -> Model:
        """Puts the preprocessing in front of the network."""
        raise NotImplementedError

    def bare(self) -> Self:
        """Less all that leaves the network as it is, so that such recipes are compiled once."""
        return replace(self, precision="fp32", uses=None, fallback=None, text_column=None)

    def weights(self) -> Path:
        return fetch_weights(self.repo, self.revision)

    def is_cached(self) -> bool:
        return cached_weights(self.repo, self.revision) is not None

    def load(self, hardware: Hardware) -> Model:
        from .runtimes.loading import load

        return load(self, hardware)

    def paths(self) -> list[Self]:
        return [replace(self, precision=precision) for precision in PRECISIONS]

    def fastest(self, sample: Iterable[Any], memes: int, hardware: Hardware) -> Self:
        from .runtimes.gate import fastest_precision

        return replace(self, precision=fastest_precision(self, sample, memes, hardware))

    def runs_on(self, hardware: Hardware) -> bool:
        from .runtimes.loading import can_run

        return can_run(self.precision, hardware)


@dataclass(frozen=True, kw_only=True)
class ImageRecipe(Recipe):
    reads: str = "image"
    # A picture has so many tokens that attention takes a sixth of the time, which bf16 halves.
    fast: tuple[str, ...] = field(default=("int8s-bf16", "int8s", "bf16", "fp16"), compare=False)
    size: int = 224
    shortest_side: int | None = None
    """Scale to this and cut out the middle. Without it, the whole picture is squashed."""
    squash: bool = False
    """Scale both sides to `shortest_side` before cutting."""
    round_down: bool = False
    """Where the margins are unequal, cut as transformers does rather than as torchvision does."""
    resample: str = "bilinear"
    mean: tuple[float, ...] = (0.5, 0.5, 0.5)
    std: tuple[float, ...] = (0.5, 0.5, 0.5)

    def module(self) -> "torch.nn.Module":
        from .runtimes.networks import ImageNetwork

        return ImageNetwork(self)

    def examples(self) -> list[tuple[np.ndarray, ...]]:
        noise = np.random.default_rng(0).integers(256, size=(2, 12, 12, 3), dtype=np.uint8)
        return [(self.pixels(Image.fromarray(picture))[None],) for picture in noise]

    def around(self, network: Network, folder: Path, gpu: bool) -> Model:
        def finish(arrays: Sequence[np.ndarray]) -> np.ndarray:
            pixels = np.stack(arrays)
            return network(pixels) if gpu else np.concatenate([network(p[None]) for p in pixels])

        def encode(pictures: Sequence[Image.Image]) -> np.ndarray:
            return finish([self.pixels(picture) for picture in pictures])

        if gpu:
            return Model(encode, batch_size=128, stages=Stages(self.pixels, finish))
        return Model(encode, batch_size=1)

    def pixels(self, picture: Image.Image) -> np.ndarray:
        """Bytes, height by width by colour. The network itself normalises them."""
        resample, square = Image.Resampling[self.resample.upper()], (self.size, self.size)
        if not self.shortest_side:
            return np.asarray(self._scaled(picture, *square))
        shape = (1, 1) if self.squash else picture.size
        width, height = (int(self.shortest_side * side / min(shape)) for side in shape)
        whole = int if self.round_down else round
        left, top = (whole((side - self.size) / 2) for side in (width, height))
        box = (left, top, left + self.size, top + self.size)
        if max(shape) <= _THIN * min(shape):
            return np.asarray(self._scaled(picture, width, height).crop(box))
        # Scaling only the middle rounds a little differently, but all of it could take gigabytes.
        middle = np.multiply(box, picture.size * 2) / ((width, height) * 2)
        return np.asarray(picture.resize(square, resample, tuple(middle)))

    def _scaled(self, picture: Image.Image, width: int, height: int) -> Image.Image:
        if self.precision == "fp16" and self.resample in ("bilinear", "bicubic"):
            from .runtimes.gpu import resized  # On a GPU, scaling is what takes the time.

            return resized(picture, width, height, self.resample)
        resample = Image.Resampling[self.resample.upper()]
        # Each pass rounds. transformers always scales across first; timm lets Pillow choose.
        if self.architecture != "timm":
            picture = picture.resize((width, picture.height), resample)
        return picture.resize((width, height), resample)


@dataclass(frozen=True, kw_only=True)
class TextRecipe(Recipe):
    reads: str = "text"
    fallback: Encoder | None = OCR
    max_tokens: int = 512
    lower_case: bool = False
    always_pad: bool = False
    """Pad to `max_tokens` and mask nothing, for models that were trained so."""
    prompt: str | None = None
    """Words that go before every caption."""
    dense: tuple[str, ...] | None = None
    """The model's subfolders that hold linear layers for after the pooling."""
    normalise: bool = False
    tweets: bool = False
    """Whether each text goes through `normalise_tweet` first."""

    settings = ("tweets",)

    def configured(self, settings: dict[str, Any]) -> Self:
        if not isinstance(tweets := settings["tweets"], bool):
            raise HmfsError(f"tweets cannot be {tweets!r}. It must be true or false.")
        return replace(self, tweets=tweets)

    def bare(self) -> Self:
        return replace(super().bare(), tweets=False)

    def weights(self) -> Path:
        return fetch_weights(self.repo, self.revision, needs="tokenizer.json")

    def module(self) -> "torch.nn.Module":
        from .runtimes.networks import TextNetwork

        return TextNetwork(self)

    def examples(self) -> list[tuple[np.ndarray, ...]]:
        examples = []
        for count, length in ((2, 9), (3, 20), (1, 2), (1, 150)):
            shape = (count, self.max_tokens if self.always_pad else min(length, self.max_tokens))
            ids, mask = np.random.default_rng(0).integers(5, 30, shape), np.ones(shape, np.int64)
            mask[1:, -2:] = 0
            examples.append((ids,) if self.always_pad else (ids, mask))
        return examples

    def save_assets(self, folder: Path) -> None:
        from .runtimes.networks import load_tokenizer

        load_tokenizer(self).save(str(folder / "tokenizer.json"), pretty=False)

    def around(self, network: Network, folder: Path, gpu: bool) -> Model:
        tokenizer, padding = _tokenizer(folder / "tokenizer.json")
        # A caption's padding follows from its own length, so its batch-mates cannot change it.
        step = self.max_tokens if self.always_pad else 16 if gpu else 1
        tokens_at_once = 16_384 if gpu else 256

        def encode(captions: Sequence[str]) -> np.ndarray:
            buckets = defaultdict(list)
            for place, caption in enumerate(captions):
                tokens = tokenizer.encode(self.clean(caption))
                length = min(max(1, -(-len(tokens) // step)) * step, self.max_tokens)
                tokens.pad(length, direction=padding["direction"], pad_id=padding["pad_id"])
                # GPT-2 has no token for an empty caption, which then reads one of padding.
                buckets[length].append((place, tokens.ids, [1, *tokens.attention_mask[1:]]))
            vectors = np.empty((len(captions), self.width or 0), dtype=np.float32)
            for length, bucket in buckets.items():
                count = max(1, tokens_at_once // length)
                for start in range(0, len(bucket), count):
                    places, ids, mask = map(
                        np.array, zip(*bucket[start : start + count], strict=True)
                    )
                    vectors[places] = network(ids) if self.always_pad else network(ids, mask)
            return vectors

        return Model(encode, batch_size=256 if gpu else 16 if self.always_pad else 32)

    def clean(self, caption: str) -> str:
        """Stray spaces, such as a removed hashtag leaves, can give a label away."""
        caption = normalise_tweet(caption) if self.tweets else caption
        caption = (self.prompt or "") + " ".join(caption.split())
        return caption.lower() if self.lower_case else caption


@lru_cache(maxsize=1)
def _tokenizer(file: Path) -> tuple[Any, dict[str, Any]]:
    """And how it would pad. A large one takes a second to read, and every path needs it."""
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(str(file))
    padding = tokenizer.padding or {}
    tokenizer.no_padding()
    return tokenizer, padding
