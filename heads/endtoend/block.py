"""One transformer layer, new or made of a pretrained layer's weights, and its low-rank update."""

from collections.abc import Sequence
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional

_SHORT = 64


class Block(nn.Module):
    """Attention, then a feed-forward network. ViT normalises before each, and BERT after."""

    def __init__(
        self,
        linears: Sequence[nn.Module],
        norms: Sequence[nn.Module],
        heads: int,
        dropout: float,
        norm_first: bool,
    ) -> None:
        super().__init__()
        self.query, self.key, self.value, self.mix, self.up, self.down = linears
        self.first_norm, self.second_norm = norms
        self.heads, self.dropout, self.norm_first = heads, nn.Dropout(dropout), norm_first

    @classmethod
    def new(cls, width: int, heads: int, dropout: float) -> Self:
        linears = [nn.Linear(width, width) for _ in range(4)]
        linears += [nn.Linear(width, 2 * width), nn.Linear(2 * width, width)]
        return cls(linears, [nn.LayerNorm(width), nn.LayerNorm(width)], heads, dropout, False)

    @classmethod
    def of(cls, layer: nn.Module, heads: int, dropout: float, norm_first: bool) -> Self:
        """From a transformers layer of the ViT or BERT family, whose parts come in this order."""
        linears = [part for part in layer.modules() if isinstance(part, nn.Linear)]
        norms = [part for part in layer.modules() if isinstance(part, nn.LayerNorm)]
        return cls(linears, norms, heads, dropout, norm_first)

    def forward(
        self, x: Tensor, context: Tensor, mask: Tensor | None, seen: list[Tensor] | None = None
    ) -> Tensor:
        """`x` attends to the tokens of `context` that `mask` allows.

        `seen` is given the attention, (memes, tokens of x, tokens of context), averaged over heads.
        """
        if self.norm_first:
            attended = self._attend(self.first_norm(x), self.first_norm(context), mask, seen)
            x = x + attended
            return x + self._feed(self.second_norm(x))
        x = self.first_norm(x + self._attend(x, context, mask, seen))
        return self.second_norm(x + self._feed(x))

    def _attend(
        self, x: Tensor, context: Tensor, mask: Tensor | None, seen: list[Tensor] | None
    ) -> Tensor:
        parts = self.query(x), self.key(context), self.value(context)
        query, key, value = (part.unflatten(2, (self.heads, -1)).transpose(1, 2) for part in parts)
        allowed = None if mask is None else mask[:, None, None]
        # On a CPU, the fused kernel's backward pass is slow for short sequences.
        short = query.is_cpu and query.requires_grad and key.shape[2] <= _SHORT
        if seen is not None or short:
            scores = query @ key.mT / key.shape[-1] ** 0.5
            scores = scores if allowed is None else scores.masked_fill(~allowed, -torch.inf)
            shares = scores.softmax(dim=-1)
            if seen is not None:
                seen.append(shares.mean(dim=1))
            mixed = shares @ value
        else:
            mixed = functional.scaled_dot_product_attention(query, key, value, allowed)
        return self.dropout(self.mix(mixed.transpose(1, 2).flatten(2)))

    def _feed(self, x: Tensor) -> Tensor:
        return self.dropout(self.down(functional.gelu(self.up(x))))


class LowRank(nn.Module):
    """LoRA: a frozen linear layer plus a thin product that starts at zero."""

    def __init__(self, base: nn.Module, width: int, rank: int) -> None:
        super().__init__()
        self.base = base
        self.down, self.up = nn.Linear(width, rank, bias=False), nn.Linear(rank, width, bias=False)
        nn.init.zeros_(self.up.weight)

    def forward(self, x: Tensor) -> Tensor:
        return self.base(x) + 2 * self.up(self.down(x))
