"""One transformer over the caption's tokens and the regions together, and its four presets."""

from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from ..estimators.loop import Tensors
from ..settings import Flag
from .model import Facts, Network
from .regions import Located, RegionModel, RegionNetwork


class Sentence(nn.Module):
    """Regions as the words of a second sentence, with no geometry."""

    def __init__(self, source: Any, region_width: int, numbered: bool) -> None:
        super().__init__()
        self.norm, self.places = source.LayerNorm, source.position_embeddings if numbered else None
        self.project = nn.Linear(region_width, source.word_embeddings.embedding_dim)
        segment = source.token_type_embeddings.weight[1]
        if published := getattr(source, "visual_projection", None):
            self.project = published if published.in_features == region_width else self.project
            segment = source.visual_token_type_embeddings.weight[1]
            segment = segment + source.visual_position_embeddings.weight[0]
        self.segment = nn.Parameter(segment.detach().clone())

    def forward(self, vectors: Tensor, geometry: Tensor) -> Tensor:
        places = self.places.weight[: vectors.shape[1]] if self.places else 0
        return self.norm(self.project(vectors) + self.segment + places)


class SingleStream(RegionNetwork):
    model: "VisualBert"

    def assemble(self, source: Any) -> None:
        layers = source.encoder.layer
        self.blocks = nn.ModuleList(map(self.block_of, layers[: self.model.kept(len(layers))]))
        self.see = (
            Located(self.region_width, self.width)
            if self.model.geometry
            else Sentence(source.embeddings, self.region_width, self.model.numbered)
        )

    def meet(self, words: Tensor, vectors: Tensor, batch: Tensors) -> tuple[Tensor, Tensor]:
        x = torch.cat([words, self.dropout(self.see(vectors, batch["geometry"]))], dim=1)
        mask = torch.cat([batch["mask"], batch["regions"]], dim=1)
        for block in self.blocks:
            x = block(x, x, mask)
        return x[:, 0], x[:, words.shape[1] :]


@dataclass(frozen=True, kw_only=True)
class VisualBert(RegionModel):
    """The regions are a set of vectors."""

    built_in = "visualbert"

    geometry: Flag = False

    numbered: ClassVar[bool] = False
    published: ClassVar[str | None] = "uclanlp/visualbert-vqa-coco-pre"
    loads = ("bert", "visual_bert")

    def build(self, facts: Facts, classes: int) -> Network:
        return SingleStream(self, facts, classes)


@dataclass(frozen=True, kw_only=True)
class Mmbt(VisualBert):
    """The regions have places as words do, most confident first."""

    built_in = "mmbt"

    numbered = True
    published = None


@dataclass(frozen=True, kw_only=True)
class Uniter(VisualBert):
    """Each region knows where it is."""

    built_in = "uniter"

    geometry: Flag = True

    published = None


@dataclass(frozen=True, kw_only=True)
class Oscar(Uniter):
    """The names of the objects are words too."""

    built_in = "oscar"

    object_words: Flag = True
