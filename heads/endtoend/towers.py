"""Pretrained transformers as the sides of a network: tuned whole, at the top, by LoRA, or not."""

from dataclasses import dataclass, replace
from itertools import groupby
from typing import Annotated, Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor, nn

from ...encoders import ImageRecipe, TextRecipe
from ...encoders.catalogue import encoder_of, find_encoder
from ...featurestore import Feature, HmfsError
from ..estimators.loop import Tensors
from ..settings import POSITIVE, Share, one_of, whole
from .block import Block, LowRank
from .model import Arrays, Facts, Meme, Model
from .sides import Side

_ROOMY_GPU = 10 * 2**30
_RATES = {"full": 2e-5, "top": 1e-4, "lora": 5e-4, "frozen": 1e-4}


@dataclass(frozen=True, kw_only=True)
class Pretrained(Model):
    """The settings of a model that has towers."""

    tune: Annotated[str | None, one_of(*_RATES)] = None
    layers: Annotated[int | None, whole(1, 48)] = None
    """How many of each tower's top layers learn, with `top` or `lora`."""
    rank: Annotated[int, whole(1, 256)] = 8
    tower_rate: Annotated[float | None, POSITIVE] = None
    """The learning rate of the top layer."""
    layer_decay: Share = 0.9
    """Each layer's rate, as a share of the rate of the one above."""
    text_encoder: Annotated[str, one_of("roberta", "distilbert", "mbert", "xlm_roberta")] = (
        "roberta"
    )
    max_tokens: Annotated[int | None, whole(4, 512)] = None

    smaller: ClassVar[str] = "tune=top --set layers=1"
    top_layers: ClassVar[int] = 2
    top_rate: ClassVar[float] = _RATES["top"]

    def suited_to(self, device: torch.device) -> Self:
        cuda = device.type == "cuda"
        roomy = cuda and torch.cuda.get_device_properties(device).total_memory >= _ROOMY_GPU
        tune = self.tune or ("full" if roomy and not self.layers else "top")
        return replace(
            self,
            tune=tune,
            layers=self.layers or (self.top_layers if tune == "top" else None),
            tower_rate=self.tower_rate or (self.top_rate if tune == "top" else _RATES[tune]),
            max_tokens=self.max_tokens or 128,
        )

    def without_towers(self) -> Self:
        """For a model that can do without them, when it is to."""
        if self.tune or self.layers or self.tower_rate or self.text_encoder != "roberta":
            raise HmfsError("from scratch there are no towers to set. Add: --set pretrained=true")
        return self

    def recipes(self) -> Facts:
        """They pin the weights that the run starts from, whatever the catalogue says later."""
        names = {"image": "vit", "text": self.text_encoder}
        return {side: find_encoder(name).feature.to_json() for side, name in names.items()}

    def towers(self, recipes: Facts) -> tuple["ImageTower", "TextTower"]:
        image: Any = encoder_of(Feature.from_json(recipes["image"]))
        return ImageTower(image, self), self.text_tower(recipes)

    def text_tower(self, recipes: Facts) -> "TextTower":
        text: Any = encoder_of(Feature.from_json(recipes["text"]))
        return TextTower(replace(text, max_tokens=self.max_tokens), self)


class Tower(Side):
    """The layers that do not learn run once for each meme, and their output replaces the input."""

    def __init__(self, recipe: ImageRecipe | TextRecipe, settings: Pretrained) -> None:
        from ...encoders.runtimes.networks import load_model

        super().__init__()
        model = load_model(recipe)
        self.name, self.settings, self.width = recipe.reads, settings, model.config.hidden_size
        self.embeddings, self.norm = model.embeddings, getattr(model, "layernorm", nn.Identity())
        layers = next(part for part in model.modules() if isinstance(part, nn.ModuleList))
        heads, dropout = model.config.num_attention_heads, model.embeddings.dropout.p
        blocks = [Block.of(layer, heads, dropout, self.name == "image") for layer in layers]
        self.whole = settings.tune == "full"
        learning = {"full": len(blocks), "frozen": 0}.get(settings.tune or "", settings.layers)
        split = 0 if learning is None else max(0, len(blocks) - learning)
        self.lower, self.upper = nn.ModuleList(blocks[:split]), nn.ModuleList(blocks[split:])
        self.requires_grad_(self.whole)
        for block in blocks[split:]:
            if settings.tune == "lora":
                block.query = LowRank(block.query, self.width, settings.rank)
                block.value = LowRank(block.value, self.width, settings.rank)
            else:
                block.requires_grad_(True)

    def frozen(self, batch: Tensors) -> Tensors:
        return {} if self.whole else {self.name: self._below(batch).half()}

    def forward(self, batch: Tensors, kept: slice = slice(None)) -> Tensor:
        x = self._below(batch) if self.whole else batch[self.name].float()
        for block in self.upper:
            # Nothing reads the last layer's other tokens, which saves five sixths of its work.
            x = block(x[:, kept] if block is self.upper[-1] else x, x, self._mask(batch))
        return self.norm(x[:, kept])

    def summary(self, batch: Tensors) -> Tensor:
        return self(batch, slice(1))[:, 0]

    def rates(self) -> dict[nn.Module, float]:
        top, decay = self.settings.tower_rate or 0, self.settings.layer_decay
        downwards = [*reversed(self.upper), self.embeddings]
        return {self.norm: top} | {part: top * decay**depth for depth, part in enumerate(downwards)}

    def _below(self, batch: Tensors) -> Tensor:
        x = self._embed(batch[self.name])
        for block in self.lower:
            x = block(x, x, self._mask(batch))
        return x

    def _embed(self, inputs: Tensor) -> Tensor:
        return self.embeddings(inputs)

    def _mask(self, batch: Tensors) -> Tensor | None:
        return batch["mask"] if self.name == "text" else None


class ImageTower(Tower):
    def __init__(self, recipe: ImageRecipe, settings: Pretrained) -> None:
        super().__init__(recipe, settings)
        self.recipe = recipe

    def arrays(self, meme: Meme) -> Arrays:
        assert meme.picture is not None
        return {"image": self.recipe.pixels(meme.picture)}

    def _embed(self, inputs: Tensor) -> Tensor:
        mean, std = torch.tensor([self.recipe.mean, self.recipe.std], device=inputs.device)
        return self.embeddings(((inputs / 255 - mean) / std).permute(0, 3, 1, 2))


class TextTower(Tower):
    def __init__(self, recipe: TextRecipe, settings: Pretrained) -> None:
        from ...encoders.runtimes.networks import load_tokenizer

        super().__init__(recipe, settings)
        self.tokenizer = load_tokenizer(recipe)

    def arrays(self, meme: Meme) -> Arrays:
        return self.tokens(meme.caption)

    def tokens(self, first: str, second: str | None = None) -> Arrays:
        ids = np.array(self.tokenizer.encode(first, second).ids)
        return {"text": ids, "mask": np.ones(len(ids), bool)}

    def words(self, caption: str) -> list[tuple[str, list[int]]]:
        tokens, words = self.tokenizer.encode(caption), []
        for word, group in groupby(range(len(tokens)), tokens.word_ids.__getitem__):
            if word is not None:
                places = list(group)
                start, end = tokens.offsets[places[0]][0], tokens.offsets[places[-1]][1]
                words.append((caption[start:end], places))
        return words
