"""Hierarchical fusion of a caption, a picture's cells and its attributes (Cai et al., ACL 2019)."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Annotated, Self

import numpy as np
import torch
from torch import Tensor, nn

from ...encoders.pretrained import RESNET50
from ...encoders.tweets import normalise_tweet
from ...featurestore import unknown
from ...featurestore.progress import log
from ..estimators.loop import Tensors
from ..settings import Chance, Count, Flag, Kind, Positive, one_of, whole
from .model import NAMES, Arrays, Facts, Inputs, Looks, Meme, Network, Offer, listed
from .readers import BiLstm, Heed, Stream, TextCnn, weighted
from .scratch import Lexicon, vocabulary
from .sides import perceptron
from .towers import Pretrained

INPUTS = ("text", "image", "attributes")
GRID = "resnet50_grid"
_CHANNELS = RESNET50.width or 0
_WORD = re.compile(r"<\w+>|'?\w+|[^\w\s]")
_ATTRIBUTE = re.compile(r"\w+")
_COLUMN = Kind("a column's name", lambda value: isinstance(value, str))


class Hierarchical(Network):
    def __init__(self, model: "SarcasmFusion", facts: Facts, classes: int) -> None:
        super().__init__()
        self.model, self.inputs, width = model, model.chosen(), model.width
        self.by_length, self.dropout = "image" not in self.inputs, nn.Dropout(model.dropout)
        widths, most = dict.fromkeys(self.inputs, width), model.max_tokens or 0
        if "attributes" in widths:
            self.attributes = Lexicon(facts["attributes"], most, width, _ATTRIBUTE, spread=0.1)
            self.among_attributes = Heed(width, width)
        if "image" in widths:
            # Standardised, since what all cells share would drown what tells them apart.
            self.cells = nn.Sequential(
                nn.Flatten(0, 1), nn.Linear(_CHANNELS, width, False), nn.BatchNorm1d(width)
            )
        if "text" in widths:
            self.text = (
                model.text_tower(facts)
                if model.pretrained
                else Lexicon(facts["words"], most, width, _WORD, spread=0.1)
            )
            guide = width if model.early_fusion and "attributes" in widths else None
            self.reader = (
                BiLstm(self.text.width, width, guide)
                if model.reader == "lstm"
                else TextCnn(self.text.width, width)
            )
            widths["text"] = self.reader.width
        self.guided = nn.ModuleList(
            nn.ModuleList(Heed(own, width, guide) for guide in widths.values())
            for own in widths.values()
            if model.representation_fusion
        )
        self.projections = nn.ModuleList(nn.Linear(own, 2 * width) for own in widths.values())
        self.votes = nn.ModuleList(
            nn.Sequential(nn.Linear(own, width), nn.Tanh(), nn.Linear(width, 1))
            for own in widths.values()
            if model.modality_fusion
        )
        fused = 2 * width * (1 if model.modality_fusion else len(widths))
        self.classifier = perceptron([fused, width, classes], model.dropout)

    def arrays(self, meme: Meme) -> Arrays:
        arrays = {}
        if "text" in self.inputs:
            arrays |= self.text.arrays(replace(meme, caption=self.model.caption(meme)))
        if "image" in self.inputs:
            arrays["cells"] = _cells(meme)
        if "attributes" in self.inputs:
            ids = self.attributes.ids(meme.columns[self.model.attributes])
            arrays |= {"attributes": ids, "attributes_mask": np.ones(len(ids), bool)}
        return arrays

    def frozen(self, batch: Tensors) -> Tensors:
        return batch | self.text.frozen(batch) if "text" in self.inputs else batch

    def rates(self) -> dict[nn.Module, float]:
        return self.text.rates() if "text" in self.inputs else {}

    def forward(self, batch: Tensors) -> Tensor:
        streams = self._represented(self._read(batch))
        pairs = zip(self.projections, streams, strict=True)
        projected = torch.stack([project(each.guidance).tanh() for project, each in pairs], dim=1)
        if self.votes:
            projected = (projected * self._shares(streams)[..., None]).sum(dim=1)
        return self.classifier(self.dropout(projected.flatten(1)))

    def _read(self, batch: Tensors) -> list[Stream]:
        streams, guide = {}, None
        if "attributes" in self.inputs:
            words = self.dropout(self.attributes.embedding(batch["attributes"]))
            mask = batch["attributes_mask"]
            streams["attributes"] = weighted(words, mask, self.among_attributes(words, mask))
            guide = streams["attributes"].guidance
        if "image" in self.inputs:
            cells = self.cells(batch["cells"].float()).unflatten(0, (len(batch["cells"]), -1))
            cells = self.dropout(cells)
            streams["image"] = weighted(cells, torch.ones_like(cells[..., 0], dtype=torch.bool))
        if "text" in self.inputs:
            streams["text"] = self.reader(self.dropout(self.text(batch)), batch["mask"], guide)
        return [streams[name] for name in self.inputs]

    def _represented(self, streams: list[Stream]) -> list[Stream]:
        """Representation fusion: each input is weighed under the guidance of every input."""

        def reweighed(own: Stream, heeds: nn.Module) -> Stream:
            pairs = zip(heeds.children(), streams, strict=True)
            weights = [heed(own.vectors, own.mask, guide.guidance) for heed, guide in pairs]
            return weighted(own.vectors, own.mask, torch.stack(weights).mean(dim=0))

        return list(map(reweighed, streams, self.guided)) if self.guided else streams

    def _shares(self, streams: list[Stream]) -> Tensor:
        """Modality fusion: how much each input counts, (memes, inputs)."""
        votes = [vote(each.guidance) for vote, each in zip(self.votes, streams, strict=True)]
        return torch.cat(votes, dim=1).float().softmax(dim=1)

    def attention(self, meme: Meme, batch: Tensors) -> Looks:
        streams, looks = self._represented(self._read(batch)), Looks()
        for name, weights in zip(self.inputs, (each.weights[0] for each in streams), strict=True):
            if name == "image":
                looks.cells = weights.view(math.isqrt(len(weights)), -1)
            elif name == "text":
                looks.words = _summed(self.text.words(self.model.caption(meme)), weights)
            else:
                named = self.attributes.words(meme.columns[self.model.attributes])
                looks.attributes = _summed(named, weights)
        if len(self.votes) > 1:
            looks.inputs = dict(zip(self.inputs, self._shares(streams)[0].tolist(), strict=True))
        return looks


def _summed(words: list[tuple[str, list[int]]], weights: Tensor) -> list[tuple[str, float]]:
    return [(word, float(weights[places].sum())) for word, places in words]


def _cells(meme: Meme) -> np.ndarray:
    """The stored grid leaves out its zeros."""
    channels, values = meme.features[GRID].values.flatten()
    cells = np.zeros((len(channels), _CHANNELS), np.float16)
    rows = np.repeat(np.arange(len(channels)), channels.value_lengths().to_numpy())
    cells[rows, channels.flatten().to_numpy()] = values.flatten().to_numpy()
    return cells


@dataclass(frozen=True, kw_only=True)
class SarcasmFusion(Pretrained):
    built_in = "sarcasm-fusion"

    using: Annotated[str | list[str] | None, NAMES] = None
    """Some of `INPUTS`. By default, all that the memes have."""
    attributes: Annotated[str, _COLUMN] = "attributes"
    """The files' column of that name, or else the feature."""
    early_fusion: Flag = True
    representation_fusion: Flag = True
    modality_fusion: Flag = True
    """Without it, the inputs' projections are concatenated."""
    reader: Annotated[str, one_of("lstm", "cnn")] = "lstm"
    pretrained: Flag = True
    """Whether the words' vectors come from the text tower, or are learnt from nothing."""
    tweets: Flag = True
    width: Annotated[int, whole(4, 1024)] = 256
    max_tokens: Annotated[int | None, whole(4, 512)] = 75
    dropout: Chance = 0.2
    epochs: Annotated[int, whole(1, 10_000)] = 8
    batch_size: Count = 32
    learning_rate: Positive = 5e-4

    top_layers = 12
    top_rate = 7e-5
    enough = 36_000

    def chosen(self) -> list[str]:
        named = listed(self.using) or INPUTS
        if strangers := [name for name in named if name not in INPUTS]:
            raise unknown("input", strangers[0], INPUTS)
        return [name for name in INPUTS if name in named]

    def caption(self, meme: Meme) -> str:
        return normalise_tweet(meme.caption) if self.tweets else meme.caption

    def suited_to(self, device: torch.device) -> Self:
        model = super().suited_to(device) if self.pretrained else self.without_towers()
        return replace(model, max_tokens=self.max_tokens or SarcasmFusion.max_tokens)

    def offered(self, offer: Offer) -> Self:
        if self.using or offer.images:
            return replace(self, using=self.chosen())
        named = self.attributes != SarcasmFusion.attributes
        using = ["text", *["attributes"] * (named or self.attributes in offer.columns)]
        log.info(f"These memes lack images, so the model reads {' and '.join(using)} alone.")
        return replace(self, using=using)

    def inputs(self) -> Inputs:
        text, image, attributes = (name in self.chosen() for name in INPUTS)
        return Inputs(("text",) * text, (GRID,) * image, (self.attributes,) * attributes)

    def survey(self, memes: Iterable[Meme], y: np.ndarray) -> Facts:
        texts = [(self.caption(meme), meme.columns.get(self.attributes, "")) for meme in memes]
        facts = {
            "attributes": vocabulary((attributes for _, attributes in texts), _ATTRIBUTE),
            "notes": {"reads": ", ".join(self.chosen())},
        }
        if self.pretrained:
            return facts | self.recipes()
        return facts | {"words": vocabulary((caption for caption, _ in texts), _WORD)}

    def build(self, facts: Facts, classes: int) -> Network:
        return Hierarchical(self, facts, classes)
