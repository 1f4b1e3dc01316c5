"""PromptHate: RoBERTa completes "It was <mask>.", with a demonstration of each class."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Annotated, Any

import numpy as np
import torch
from torch import Tensor, nn

from ...encoders.catalogue import encoder_of, find_encoder
from ...encoders.runtimes.networks import library_tokenizer, load_model
from ...featurestore import Feature, HmfsError
from ..estimators.loop import Tensors
from ..settings import Kind, one_of, whole
from .model import Arrays, Facts, Meme, Network
from .towers import Pretrained, TextTower

_WORDS = Kind("a word for each class, with commas", lambda value: isinstance(value, str))
_LONGEST = 510


def _in_words(meme: Meme) -> dict[str, str]:
    objects = ", ".join(meme.features["attributes"]["words"].as_py())
    return {"picture": f"{meme.features['description'].as_py()} {objects}", "caption": meme.caption}


class Prompted(Network):
    """Its arrays are (tokens, draws), since batches are padded along their first axis."""

    def __init__(self, model: "PromptHate", facts: Facts) -> None:
        super().__init__()
        recipe: Any = encoder_of(Feature.from_json(facts["text"]))
        self.model, self.tower = model, TextTower(recipe, model)
        self.tokenizer = library_tokenizer(recipe)
        self.answers = [self._tokens(word.strip()) for word in model.words.split(",")]
        self.shown = [
            [each for each in facts.get("memory", []) if each["label"] == label]
            for label in range(len(self.answers))
        ]
        # Of the language model's head, only the rows of the answers are needed.
        head = load_model(replace(recipe, architecture="AutoModelForMaskedLM")).lm_head
        scores = nn.Linear(self.tower.width, len(self.answers))
        for name, rows in scores.named_parameters():
            rows.data = torch.stack(
                [getattr(head.decoder, name).data[a].mean(0) for a in self.answers]
            )
        self.head = nn.Sequential(head.dense, nn.GELU(), head.layer_norm, scores)

    def _tokens(self, text: str) -> list[int]:
        """A caption that spells `<mask>` stays text."""
        return self.tokenizer.encode(
            f" {text}", add_special_tokens=False, split_special_tokens=True
        )

    def _statement(self, meme: dict[str, str], answer: list[int]) -> list[int]:
        ending = [*self._tokens("It was"), *answer, *self._tokens("."), self.tokenizer.sep_token_id]
        most = min(self.model.max_tokens or 0, _LONGEST // (len(self.answers) + 1) - len(ending))
        picture = self._tokens(meme["picture"])[: most // 2]
        return [*self._tokens(meme["caption"])[: most - len(picture)], *picture, *ending]

    def arrays(self, meme: Meme) -> Arrays:
        own, mask = _in_words(meme), self.tokenizer.mask_token_id
        question = [self.tokenizer.cls_token_id, *self._statement(own, [mask])]
        prompts = [list(question) for _ in range(self.model.draws)]
        for shown, answer in zip(self.shown, self.answers, strict=True):
            # A training meme must not be shown its own answer.
            others = [each for each in shown if not own.items() <= each.items()]
            for draw, prompt in enumerate(prompts if others else ()):
                prompt += self._statement(others[draw % len(others)], answer)
        lengths = np.array([len(prompt) for prompt in prompts])
        text = np.array([np.pad(prompt, (0, lengths.max() - len(prompt))) for prompt in prompts])
        places = np.arange(lengths.max())
        blank = places == len(question) - 1 - question[::-1].index(mask)
        return {"text": text.T, "mask": places[:, None] < lengths, "blank": blank}

    def frozen(self, batch: Tensors) -> Tensors:
        draws = [self.tower.frozen(self._draw(batch, draw)) for draw in range(self.model.draws)]
        if not draws[0]:
            return batch
        # Under bfloat16 autocast, `stack` refuses float16.
        return batch | {"text": torch.stack([d["text"].float() for d in draws], dim=2).half()}

    def forward(self, batch: Tensors) -> Tensor:
        """A step of training sees one draw of demonstrations. A score is the mean over all."""
        draws = (
            torch.randperm(self.model.draws)[:1].tolist()
            if self.training
            else range(self.model.draws)
        )
        blanks = [self.tower(self._draw(batch, draw))[batch["blank"]] for draw in draws]
        return self.head(torch.stack(blanks)).mean(dim=0)

    def rates(self) -> dict[nn.Module, float]:
        return self.tower.rates()

    @staticmethod
    def _draw(batch: Tensors, draw: int) -> Tensors:
        return {name: batch[name][:, :, draw] for name in ("text", "mask")}


@dataclass(frozen=True, kw_only=True)
class PromptHate(Pretrained):
    built_in = "prompthate"

    words: Annotated[str, _WORDS] = "good,bad"
    """The answer for each class. Of two, the negative one is first."""
    draws: Annotated[int, whole(1, 16)] = 4
    text_encoder: Annotated[str, one_of("roberta", "xlm_roberta")] = "roberta"
    max_tokens: Annotated[int | None, whole(4, 512)] = 64
    """For the meme, and for each demonstration."""

    reads = ("text",)
    features = ("description", "attributes")

    def survey(self, memes: Iterable[Meme], y: np.ndarray) -> Facts:
        if y.ndim > 1:
            raise HmfsError("prompthate answers with one word, not a list. Choose another --model.")
        classes, words = int(y.max()) + 1, [word.strip() for word in self.words.split(",")]
        if len(words) != classes or len(set(words) - {""}) != classes:
            raise HmfsError(
                f"{classes} classes need {classes} different words, in the order of their names. "
                "Set them as in: --set words=good,bad"
            )
        order = np.random.default_rng(0).permutation(len(y))
        chosen = {
            int(row)
            for label in range(classes)
            for row in order[y[order] == label][: self.draws + 1]
        }
        memory = [
            {"id": meme.id, "label": int(y[row]), **_in_words(meme)}
            for row, meme in enumerate(memes)
            if row in chosen
        ]
        recipe: Any = find_encoder(self.text_encoder)
        notes = {"started_from": recipe.repo}
        return {"notes": notes, "text": recipe.feature.to_json(), "memory": memory}

    def build(self, facts: Facts, classes: int) -> Network:
        return Prompted(self, facts)
