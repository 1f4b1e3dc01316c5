"""Transformers for the caption and the regions that attend to each other, and two presets."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

from torch import Tensor, nn

from ..estimators.loop import Tensors
from .block import Block
from .model import Facts, Network
from .regions import Located, RegionModel, RegionNetwork


class Glance(Block):
    """Attention with no feed-forward network after it."""

    @classmethod
    def of(cls, layer: nn.Module, heads: int, dropout: float, norm_first: bool) -> Self:
        *linears, norm = (m for m in layer.modules() if isinstance(m, nn.Linear | nn.LayerNorm))
        nothing = nn.Identity()
        return cls([*linears, nothing, nothing], [norm, nothing], heads, dropout, norm_first)

    def forward(self, x: Tensor, context: Tensor, mask: Tensor | None, seen: Any = None) -> Tensor:
        return self.first_norm(x + self._attend(x, context, mask, seen))


class Exchange(nn.Module):
    """Each stream attends to the other, and then to itself."""

    def __init__(self, looking: Block, reading: Block, words: Block, regions: Block) -> None:
        super().__init__()
        self.looking, self.reading, self.words, self.regions = looking, reading, words, regions

    def forward(self, words: Tensor, regions: Tensor, batch: Tensors) -> tuple[Tensor, Tensor]:
        said, seen = batch["mask"], batch["regions"]
        words, regions = self.looking(words, regions, seen), self.reading(regions, words, said)
        return self.words(words, words, said), self.regions(regions, regions, seen)


class TwoStream(RegionNetwork):
    model: "Vilbert"

    def assemble(self, source: Any) -> None:
        self.see = Located(self.region_width, self.width)
        start = self._from_lxmert if source.config.model_type == "lxmert" else self._from_bert
        stacks = start(source.encoder, *map(self.model.kept, self.model.stacks))
        self.text_blocks, self.region_blocks, self.exchanges = map(nn.ModuleList, stacks)

    def _from_bert(self, encoder: Any, text: int, region: int, cross: int) -> list[list[Any]]:
        """The caption's stream has BERT's layers for as long as they last. The rest is new."""

        def new() -> Block:
            return Block.new(self.width, self.heads, self.model.dropout)

        def across() -> tuple[Block, Block]:
            if not self.model.shares_attention:
                return new(), new()
            parts = [nn.Linear(self.width, self.width) for _ in range(4)]
            attention = nn.Sequential(*parts, nn.LayerNorm(self.width))
            shared = Glance.of(attention, self.heads, self.model.dropout, False)
            return shared, shared

        stream = [self.block_of(layer) for layer in encoder.layer[: text + cross]]
        stream += [new() for _ in range(text + cross - len(stream))]
        exchanges = [Exchange(*across(), words, new()) for words in stream[text:]]
        return [stream[:text], [new() for _ in range(region)], exchanges]

    def _from_lxmert(self, encoder: Any, text: int, region: int, cross: int) -> list[list[Any]]:
        def exchange(layer: Any) -> Exchange:
            across = self.block_of(layer.visual_attention, kind=Glance)
            words = self.block_of(layer.lang_self_att, layer.lang_inter, layer.lang_output)
            regions = self.block_of(layer.visn_self_att, layer.visn_inter, layer.visn_output)
            return Exchange(across, across, words, regions)

        published = encoder.visn_fc
        self.see.where = nn.Sequential(published.box_fc, published.box_layer_norm)
        if published.visn_fc.in_features == self.region_width:
            self.see.what = nn.Sequential(published.visn_fc, published.visn_layer_norm)
        return [
            list(map(self.block_of, encoder.layer[:text])),
            list(map(self.block_of, encoder.r_layers[:region])),
            list(map(exchange, encoder.x_layers[:cross])),
        ]

    def meet(self, words: Tensor, vectors: Tensor, batch: Tensors) -> tuple[Tensor, Tensor]:
        regions, seen = self.dropout(self.see(vectors, batch["geometry"])), batch["regions"]
        for block in self.text_blocks:
            words = block(words, words, batch["mask"])
        for block in self.region_blocks:
            regions = block(regions, regions, seen)
        for exchange in self.exchanges:
            words, regions = exchange(words, regions, batch)
        if not self.model.multiplies:
            return words[:, 0], regions
        picture = (regions * seen[..., None]).sum(dim=1) / seen.sum(dim=1, keepdim=True)
        return words[:, 0] * picture, regions


@dataclass(frozen=True, kw_only=True)
class Vilbert(RegionModel):
    """Each stream has its own co-attention, and the product of the two results is classified."""

    built_in = "vilbert"

    stacks: ClassVar[tuple[int, int, int]] = (6, 0, 6)
    """The layers for the caption alone, for the regions alone, and for both."""
    shares_attention: ClassVar[bool] = False
    multiplies: ClassVar[bool] = True
    loads: ClassVar[tuple[str, ...]] = ("bert",)

    def build(self, facts: Facts, classes: int) -> Network:
        return TwoStream(self, facts, classes)


@dataclass(frozen=True, kw_only=True)
class Lxmert(Vilbert):
    """One attention serves both directions, and the caption's first token is classified."""

    built_in = "lxmert"

    stacks = (9, 5, 5)
    shares_attention = True
    multiplies = False
    published = "unc-nlp/lxmert-base-uncased"
    loads = ("bert", "lxmert")
