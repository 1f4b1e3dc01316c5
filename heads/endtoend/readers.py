"""The three inputs of hierarchical fusion, each as a set of vectors and one that sums them up."""

from typing import NamedTuple

import torch
from torch import Tensor, nn


class Stream(NamedTuple):
    vectors: Tensor
    """(memes, places, width)"""
    mask: Tensor
    weights: Tensor
    """Each place's share in the guidance."""
    guidance: Tensor


def weighted(vectors: Tensor, mask: Tensor, weights: Tensor | None = None) -> Stream:
    """With no weights, the guidance is the mean."""
    weights = mask / mask.sum(dim=1, keepdim=True) if weights is None else weights
    return Stream(vectors, mask, weights, (vectors * weights[..., None]).sum(dim=1))


class Heed(nn.Module):
    """Attention by two layers, which score each vector alone or beside a guide."""

    def __init__(self, width: int, hidden: int, guide_width: int | None = None) -> None:
        super().__init__()
        self.own, self.score = nn.Linear(width, hidden), nn.Linear(hidden, 1, bias=False)
        self.guide = nn.Linear(guide_width, hidden, bias=False) if guide_width else nn.Identity()

    def forward(self, vectors: Tensor, mask: Tensor, guide: Tensor | None = None) -> Tensor:
        hidden = self.own(vectors) + (0 if guide is None else self.guide(guide)[:, None])
        scores = self.score(hidden.tanh())[..., 0].float()
        return scores.masked_fill(~mask, -torch.inf).softmax(dim=1)


class BiLstm(nn.Module):
    """With a `guide_width`, a guide sets the initial states: the paper's early fusion."""

    def __init__(self, word_width: int, width: int, guide_width: int | None) -> None:
        super().__init__()
        self.width = 2 * width
        # Two padded passes, since a packed sequence cannot use the CPU's fused kernel.
        self.forwards, self.backwards = (
            nn.LSTM(word_width, width, batch_first=True) for _ in range(2)
        )
        self.start = nn.Linear(guide_width, 4 * width) if guide_width else None

    def forward(self, words: Tensor, mask: Tensor, guide: Tensor | None) -> Stream:
        places = torch.arange(mask.shape[1], device=mask.device)
        mirror = torch.where(mask, mask.sum(dim=1, keepdim=True) - 1 - places, places)[..., None]
        states: list[tuple[Tensor, ...] | None] = [None, None]
        if self.start is not None:
            start = self.start(guide).relu().float().unflatten(1, (2, 2, 1, -1))
            states = [tuple(pair) for pair in start.permute(1, 2, 3, 0, 4).contiguous()]
        # Rounding would build up along the caption.
        with torch.autocast(words.device.type, enabled=False):
            ahead = self.forwards(words.float(), states[0])[0]
            behind = self.backwards(words.float().take_along_dim(mirror, 1), states[1])[0]
        return weighted(torch.cat([ahead, behind.take_along_dim(mirror, 1)], dim=2), mask)


class TextCnn(nn.Module):
    """Filters over three, four and five words. The guidance is the largest response of each."""

    def __init__(self, word_width: int, width: int) -> None:
        super().__init__()
        self.width = 3 * width
        self.filters = nn.ModuleList(nn.Linear(span * word_width, width) for span in (3, 4, 5))

    def forward(self, words: Tensor, mask: Tensor, guide: Tensor | None) -> Stream:
        padded, found = nn.functional.pad(words * mask[..., None], (0, 0, 2, 2)), []
        for span, filters in enumerate(self.filters, 3):
            windows = padded.unfold(1, span, 1)[:, (5 - span) // 2 :][:, : mask.shape[1]]
            found.append(filters(windows.flatten(2)).relu())
        vectors = torch.cat(found, dim=2) * mask[..., None]
        largest = vectors.amax(dim=1)
        wins = ((vectors == largest[:, None]) & mask[..., None]).sum(dim=2)
        return Stream(vectors, mask, wins / wins.sum(dim=1, keepdim=True), largest)
