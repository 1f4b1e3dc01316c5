"""Recipes as PyTorch modules: the reference that every other path is held to."""

import json
from typing import Any

import torch
from tokenizers import Tokenizer

from ..featurestore import HmfsError
from .recipes import ImageRecipe, Recipe, TextRecipe


class ImageNetwork(torch.nn.Module):
    def __init__(self, recipe: ImageRecipe) -> None:
        super().__init__()
        self.pooling, self.model = recipe.pooling, load_model(recipe)
        self.mean = torch.nn.Buffer(255 * torch.tensor(recipe.mean).view(3, 1, 1))
        self.std = torch.nn.Buffer(255 * torch.tensor(recipe.std).view(3, 1, 1))

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        scaled = (pixels.permute(0, 3, 1, 2).float() - self.mean) / self.std
        return pool(self.model(scaled), self.pooling)


class TextNetwork(torch.nn.Module):
    def __init__(self, recipe: TextRecipe) -> None:
        super().__init__()
        self.pooling, self.model = recipe.pooling, load_model(recipe)

    def forward(self, ids: torch.Tensor, mask: torch.Tensor | None = None) -> torch.Tensor:
        return pool(self.model(input_ids=ids, attention_mask=mask), self.pooling, mask)


def pool(output: Any, pooling: str, mask: torch.Tensor | None = None) -> torch.Tensor:
    if isinstance(output, torch.Tensor):  # A timm model has pooled already.
        return output
    if pooling == "cls":
        return output.last_hidden_state[:, 0]
    if pooling == "mean":
        tokens = output.last_hidden_state
        weights = torch.ones_like(tokens[..., :1]) if mask is None else mask[..., None].float()
        return (tokens * weights).sum(1) / weights.sum(1).clamp(min=1)
    return output[pooling].flatten(1)


def load_model(recipe: Recipe) -> torch.nn.Module:
    """The pretrained model in fp32, from safetensors, running no code of the model's own."""
    folder = recipe.weights()
    if recipe.architecture == "timm":
        import timm
        from safetensors.torch import load_file

        config = json.loads((folder / "config.json").read_bytes())
        arguments = {**config.get("model_args", {}), "num_classes": config["num_classes"]}
        model: Any = timm.create_model(config["architecture"], **arguments)
        model.load_state_dict(load_file(folder / "model.safetensors"))
        model.reset_classifier(0)
        return model.eval()

    model, report = getattr(_transformers(), recipe.architecture).from_pretrained(
        folder,
        dtype=torch.float32,
        use_safetensors=True,
        trust_remote_code=False,
        output_loading_info=True,
    )
    # transformers fills what a checkpoint lacks with random numbers, and only logs it.
    pooled = recipe.pooling not in ("cls", "mean")
    if lacking := [key for key in report["missing_keys"] if pooled or "pooler" not in key]:
        raise HmfsError(
            f"{recipe.repo} has no weights for {len(lacking)} tensors of {type(model).__name__}, "
            f"such as {min(lacking)}. Choose another model."
        )
    return model.eval()


def load_tokenizer(recipe: TextRecipe) -> Tokenizer:
    loaded = _transformers().AutoTokenizer.from_pretrained(
        recipe.weights(), trust_remote_code=False
    )
    tokenizer: Tokenizer = loaded.backend_tokenizer
    tokenizer.enable_truncation(recipe.max_tokens)
    tokenizer.enable_padding(direction="right", pad_id=loaded.pad_token_id or 0)
    return tokenizer


def _transformers() -> Any:
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return transformers
