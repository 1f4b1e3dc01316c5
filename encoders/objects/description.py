"""A sentence about the picture, from a small vision-language model that cannot profile people."""

import re
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from PIL import Image

from ..encoder import Model
from ..recipes import ImageRecipe, Network
from ..weights import fetch_weights

if TYPE_CHECKING:
    import torch

# Proper nouns need a capital, which is barred as well. These are what would slip past that.
TRAITS = """
    black white brown dark darker pale tan skin skinned complexion race racial ethnic ethnicity
    asian african caucasian hispanic latino latina arab indian chinese european american native
    indigenous tribal oriental colored coloured descent nationality immigrant migrant refugee
    muslim jew jewish christian hindu catholic buddhist religious
    man men woman women boy girl lady ladies guy gentleman gentlemen male female he she him his her
    himself herself mother father mom dad son daughter wife husband brother sister businessman
    policeman actress gay lesbian transgender queer
    old older elderly aged young younger youth teen teenage teenager senior adult baby babies infant
    toddler child children kid grandmother grandfather
    disabled pregnant fat obese overweight named
"""


@dataclass(frozen=True, kw_only=True)
class Description(ImageRecipe):
    """Greedy decoding, in whole lower-case words of the vocabulary, and none of `unsaid`."""

    architecture: str = "Idefics3ForConditionalGeneration"
    pooling: str = "none"
    size: int = 512
    resample: str = "lanczos"
    fast: tuple[str, ...] = field(default=(), compare=False)
    prompt: str
    """In the model's chat format. The picture's tokens take the place of `<image>`."""
    max_tokens: int = 32
    unsaid: str = " ".join(TRAITS.split())

    def value_type(self) -> pa.DataType:
        return pa.string()

    def weights(self) -> Path:
        return fetch_weights(self.repo, self.revision, needs="tokenizer.json")

    def module(self) -> "torch.nn.Module":
        from .modules import SightNetwork

        return SightNetwork(self)

    def around(self, network: Network, folder: Path, gpu: bool) -> Model:
        writer = _Writer(self)

        def encode(pictures: Sequence[Image.Image]) -> list[str]:
            return [writer(network(self.pixels(picture)[None])) for picture in pictures]

        return Model(encode, batch_size=1)

    def may_say(self, token: str) -> bool:
        """No word is spelt in pieces, so there is no way round the list."""
        word = token.strip()
        listed = not {word, word.removesuffix("s")}.isdisjoint(self.unsaid.split())
        return bool(re.fullmatch(r" [a-z]+|[,.]", token)) and not listed


class _Writer:
    """The language model, which runs in PyTorch on the CPU."""

    def __init__(self, recipe: Description) -> None:
        import torch
        from tokenizers import Tokenizer

        from ..runtimes.networks import load_model

        whole: Any = load_model(recipe)
        self._model, self._most = whole.model.text_model, recipe.max_tokens
        tokenizer = Tokenizer.from_file(str(recipe.weights() / "tokenizer.json"))
        self._before, self._after = (
            torch.tensor([tokenizer.encode(part, add_special_tokens=False).ids])
            for part in recipe.prompt.split("<image>")
        )
        tokens = tokenizer.decode_batch([[id] for id in range(tokenizer.get_vocab_size())])
        self._allowed = [(id, token) for id, token in enumerate(tokens) if recipe.may_say(token)]
        self._scorer = whole.lm_head.weight.detach()[[id for id, _ in self._allowed]]
        self._busy = threading.Lock()

    def __call__(self, seen: np.ndarray) -> str:
        import torch
        from transformers import DynamicCache

        embed, said, cache = self._model.get_input_embeddings(), "", DynamicCache()
        with self._busy, torch.inference_mode():
            inputs = torch.cat([embed(self._before), torch.tensor(seen), embed(self._after)], dim=1)
            for _ in range(self._most):
                output = self._model(inputs_embeds=inputs, cache=cache, use_cache=True)
                scores = self._scorer @ output.last_hidden_state[0, -1]
                id, token = self._allowed[int(scores.argmax())]
                said += token
                if token == ".":
                    break
                inputs = embed(torch.tensor([[id]]))
        return said.strip()
