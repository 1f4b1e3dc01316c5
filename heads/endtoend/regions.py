"""What the transformers over caption tokens and regions share: inputs, a start, and their loss."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

import numpy as np
import torch
from tokenizers import Tokenizer
from torch import Tensor, nn
from torch.nn import functional

from ...encoders import TextRecipe
from ...encoders.recipes import Recipe
from ...encoders.runtimes.networks import load_model, load_tokenizer
from ...encoders.weights import current_revision, fetch_weights, read_config
from ...featurestore import HmfsError
from ...featurestore.progress import log
from ..estimators.loop import Tensors
from ..estimators.networks import class_loss
from ..settings import Chance, Flag, Kind, Positive, whole
from .block import Block
from .model import Arrays, Facts, Meme, Model, Network
from .sides import perceptron

BERT = TextRecipe(
    name="bert",
    repo="google-bert/bert-base-uncased",
    revision="86b5e0934494bd15c9632b12f734a8a67f723594",
    pooling="cls",
)
FULL_DEPTH, _CPU_DEPTH = 12, 4
GEOMETRY = 7
_MODEL = Kind("bert, a model on the hub, or a folder", lambda v: isinstance(v, str) and bool(v))


@dataclass(frozen=True, kw_only=True)
class RegionModel(Model):
    checkpoint: Annotated[str | None, _MODEL] = None
    """By default the published one where it can be loaded, else BERT."""
    depth: Annotated[int | None, whole(1, FULL_DEPTH)] = None
    """The lowest this many twelfths of each stack of layers are kept."""
    masked_regions: Chance = 0
    """The share of regions that training hides, and learns to fill in."""
    object_words: Flag = False
    """Whether the names of the objects follow the caption, as a second sentence."""
    max_tokens: Annotated[int, whole(8, 512)] = 64
    dropout: Chance = 0.1
    tower_rate: Positive = 5e-5
    """The learning rate of what was pretrained."""

    reads = ("text",)
    features = ("regions",)
    smaller = "depth=2"
    published: ClassVar[str | None] = None
    loads: ClassVar[tuple[str, ...]]
    """The values of `model_type` that it can start from."""

    def suited_to(self, device: torch.device) -> Self:
        return replace(
            self, depth=self.depth or (_CPU_DEPTH if device.type == "cpu" else FULL_DEPTH)
        )

    def kept(self, layers: int) -> int:
        return -(-layers * (self.depth or FULL_DEPTH) // FULL_DEPTH)

    def survey(self, memes: Iterable[Meme], y: np.ndarray) -> Facts:
        repo, revision = self._start()
        kind = read_config(fetch_weights(repo, revision), "config.json").get("model_type")
        if kind not in self.loads:
            wanted = " or ".join(self.loads)
            raise HmfsError(f"{repo} is of type {kind}. Set checkpoint to one of type {wanted}.")
        log.info(f"Starting from {repo}.")
        width = region_arrays(next(iter(memes)))["vectors"].shape[1]
        return {"notes": {"started_from": repo}, "revision": revision, "region_width": width}

    def _start(self) -> tuple[str, str | None]:
        repo = self.checkpoint or self.published
        if repo in (None, "bert"):
            return BERT.repo, BERT.revision
        if (folder := Path(repo).expanduser()).is_dir():
            repo = str(folder.resolve())
        try:
            return repo, current_revision(repo)
        except HmfsError as error:
            if self.checkpoint:
                raise
            log.warning(f"BERT stands in for the published checkpoint: {error}")
            return BERT.repo, BERT.revision


def region_arrays(meme: Meme) -> Arrays:
    boxes = meme.features["regions"]["boxes"].values
    arrays = {
        name: boxes.field(part).flatten().to_numpy().reshape(len(boxes), -1).copy()
        for name, part in (("vectors", "vector"), ("geometry", "geometry"))
    }
    return arrays | {"regions": np.ones(len(boxes), bool)}


class Located(nn.Module):
    """A region as a token: its vector and its geometry, each projected and normalised."""

    def __init__(self, region_width: int, width: int) -> None:
        super().__init__()
        self.what, self.where = (
            nn.Sequential(nn.Linear(size, width), nn.LayerNorm(width))
            for size in (region_width, GEOMETRY)
        )

    def forward(self, vectors: Tensor, geometry: Tensor) -> Tensor:
        known = geometry[..., : self.where[0].in_features]  # LXMERT knows only the four sides.
        return (self.what(vectors) + self.where(known)) / 2


class RegionNetwork(Network):
    """A subclass takes the layers that it needs from `source`, and says how tokens meet."""

    def __init__(self, model: RegionModel, facts: Facts, classes: int) -> None:
        super().__init__()
        start = {"repo": facts["notes"]["started_from"], "revision": facts["revision"]}
        source = load_model(Recipe(name="start", reads="text", pooling="cls", **start))
        self.model, self.region_width = model, facts["region_width"]
        self.width, self.heads = source.config.hidden_size, source.config.num_attention_heads
        self.tokenizer = _tokenizer(replace(BERT, max_tokens=model.max_tokens, **start))
        self.words, self.places, self.segments, self.norm = (
            getattr(source.embeddings, name)
            for name in (
                "word_embeddings",
                "position_embeddings",
                "token_type_embeddings",
                "LayerNorm",
            )
        )
        # A few thousand captions touch few words, and the table would be most of each step's work.
        self.words.requires_grad_(False)
        self.dropout = nn.Dropout(model.dropout)
        self.classifier = perceptron([self.width, self.width, classes], model.dropout)
        self.filler = nn.Linear(self.width, self.region_width) if model.masked_regions else None
        self._pretrained: list[nn.Module] = [self.places, self.segments, self.norm]
        self.assemble(source)

    def assemble(self, source: Any) -> None:
        raise NotImplementedError

    def meet(self, words: Tensor, vectors: Tensor, batch: Tensors) -> tuple[Tensor, Tensor]:
        """A vector for the meme, and one for each of its regions."""
        raise NotImplementedError

    def block_of(self, *parts: nn.Module, kind: type[Block] = Block) -> Block:
        """A pretrained layer, which learns at the lower rate."""
        block = kind.of(nn.Sequential(*parts), self.heads, self.model.dropout, norm_first=False)
        self._pretrained.append(block)
        return block

    def rates(self) -> dict[nn.Module, float]:
        return dict.fromkeys(self._pretrained, self.model.tower_rate)

    def arrays(self, meme: Meme) -> Arrays:
        names = None
        if self.model.object_words:
            classes = meme.features["regions"]["boxes"].values.field("class").drop_null()
            names = " ".join(classes.to_pylist())
        tokens = self.tokenizer.encode(meme.caption, names)
        text = {"text": tokens.ids, "segments": tokens.type_ids, "mask": [True] * len(tokens)}
        return {name: np.array(values) for name, values in text.items()} | region_arrays(meme)

    def forward(self, batch: Tensors) -> Tensor:
        return self.classifier(self.meet(self.read(batch), batch["vectors"], batch)[0])

    def read(self, batch: Tensors) -> Tensor:
        places = self.places.weight[: batch["text"].shape[1]]
        words = self.words(batch["text"]) + self.segments(batch["segments"]) + places
        return self.dropout(self.norm(words))

    def loss(self, batch: Tensors) -> Tensor:
        if self.filler is None:
            return super().loss(batch)
        vectors = batch["vectors"]
        hidden = batch["regions"] & (torch.rand_like(vectors[..., 0]) < self.model.masked_regions)
        meme, regions = self.meet(self.read(batch), vectors * ~hidden[..., None], batch)
        # Standardised, so that this loss weighs the same whatever the vectors' scale.
        errors = self.filler(regions[hidden]) - functional.layer_norm(
            vectors[hidden], [self.region_width]
        )
        filling = errors.square().sum() / max(errors.numel(), 1)
        return class_loss(self.classifier(meme), batch) + filling


def _tokenizer(recipe: TextRecipe) -> Tokenizer:
    """VisualBERT is published without one, and reads BERT's tokens."""
    if not (fetch_weights(recipe.repo, recipe.revision) / "tokenizer.json").exists():
        recipe = replace(BERT, max_tokens=recipe.max_tokens)
    return load_tokenizer(recipe)
