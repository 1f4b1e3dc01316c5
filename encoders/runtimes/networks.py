"""Recipes as PyTorch modules: the reference that every other path is held to."""

from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from tokenizers import Tokenizer

from ...featurestore import HmfsError
from ..recipes import ImageRecipe, Recipe, TextRecipe
from ..weights import is_trusted, read_config

OF_TOKENS = ("cls", "mean", "max", "last")
"""The poolings that read the last layer's tokens, and none of the model's own summaries."""


class ImageNetwork(torch.nn.Module):
    def __init__(self, recipe: ImageRecipe) -> None:
        super().__init__()
        self.pooling, self.model = recipe.pooling, load_model(recipe)
        self.mean = torch.nn.Buffer(255 * torch.tensor(recipe.mean).view(3, 1, 1))
        self.std = torch.nn.Buffer(255 * torch.tensor(recipe.std).view(3, 1, 1))

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        scaled = (pixels.permute(0, 3, 1, 2).float() - self.mean) / self.std
        run = self.model.get_image_features if self.pooling == "features" else self.model
        return pool(run(scaled), self.pooling)


class TextNetwork(torch.nn.Module):
    def __init__(self, recipe: TextRecipe) -> None:
        super().__init__()
        self.pooling, self.model = recipe.pooling, load_model(recipe)
        self.dense = torch.nn.Sequential(
            *(_dense(recipe.weights() / d) for d in recipe.dense or ())
        )
        self.normalise = recipe.normalise

    def forward(self, ids: torch.Tensor, mask: torch.Tensor | None = None) -> torch.Tensor:
        run = self.model.get_text_features if self.pooling == "features" else self.model
        vectors = self.dense(pool(run(input_ids=ids, attention_mask=mask), self.pooling, mask))
        return torch.nn.functional.normalize(vectors) if self.normalise else vectors


def pool(output: Any, pooling: str, mask: torch.Tensor | None = None) -> torch.Tensor:
    if isinstance(output, torch.Tensor):  # A timm model has pooled already.
        return output
    if pooling not in OF_TOKENS:
        return output["pooler_output" if pooling == "features" else pooling].flatten(1)
    tokens = output.last_hidden_state
    if tokens.dim() == 4:  # A convolutional network's grid.
        tokens = tokens.flatten(2).transpose(1, 2)
    if pooling == "cls":
        return tokens[:, 0]
    weights = torch.ones_like(tokens[..., :1]) if mask is None else mask[..., None].float()
    if pooling == "max":
        return tokens.masked_fill(weights == 0, -torch.inf).amax(1)
    if pooling == "last":
        weights = weights * (weights.cumsum(1) == weights.sum(1, keepdim=True))
    return (tokens * weights).sum(1) / weights.sum(1).clamp(min=1)


def load_model(recipe: Recipe) -> Any:
    model, missing = pretrained(recipe)
    # transformers fills what a checkpoint lacks with random numbers, and only logs it.
    if lacking := [k for k in missing if recipe.pooling not in OF_TOKENS or "pooler" not in k]:
        raise HmfsError(
            f"{recipe.repo} has no weights for {len(lacking)} tensors of {type(model).__name__}, "
            f"such as {min(lacking)}. Choose another model."
        )
    return model


def pretrained(recipe: Recipe) -> tuple[Any, list[str]]:
    """The model in fp32, from safetensors, and the names of the tensors that those lack."""
    folder = recipe.weights()
    if recipe.architecture == "timm":
        import timm

        model: Any = timm.create_model(f"local-dir:{folder}")
        model.load_state_dict(load_file(folder / "model.safetensors"))
        model.reset_classifier(0)
        return model.eval(), []

    model, report = getattr(quiet_transformers(), recipe.architecture).from_pretrained(
        folder,
        dtype=torch.float32,
        use_safetensors=True,
        trust_remote_code=is_trusted(recipe.repo),
        output_loading_info=True,
    )
    missing = list(report["missing_keys"])
    if model.main_input_name == "input_ids" and hasattr(model, "decoder"):  # T5 and BART.
        return model.get_encoder().eval(), [k for k in missing if not k.startswith("decoder.")]
    return model.eval(), missing


def _dense(folder: Path) -> torch.nn.Module:
    """A layer that sentence-transformers puts after the pooling."""
    config = read_config(folder, "config.json")
    linear = torch.nn.Linear(config["in_features"], config["out_features"], config["bias"])
    saved = load_file(folder / "model.safetensors")
    linear.load_state_dict({key.removeprefix("linear."): value for key, value in saved.items()})
    activation = getattr(torch.nn, config["activation_function"].rpartition(".")[2])
    return torch.nn.Sequential(linear, activation())


def library_tokenizer(recipe: TextRecipe) -> Any:
    folder = recipe.weights()
    loaded = quiet_transformers().AutoTokenizer.from_pretrained(
        folder, trust_remote_code=is_trusted(recipe.repo)
    )
    # Without its files, transformers makes a tokenizer to which every word is unknown.
    files = ["tokenizer.json", *loaded.vocab_files_names.values()]
    if not any((folder / f).exists() for f in files) or not hasattr(loaded, "backend_tokenizer"):
        raise HmfsError(f"{recipe.repo} has no tokenizer.json. Save its tokenizer beside it.")
    return loaded


def load_tokenizer(recipe: TextRecipe) -> Tokenizer:
    loaded = library_tokenizer(recipe)
    tokenizer: Tokenizer = loaded.backend_tokenizer
    tokenizer.enable_truncation(recipe.max_tokens)
    pad = loaded.eos_token_id if loaded.pad_token_id is None else loaded.pad_token_id
    tokenizer.enable_padding(direction="right", pad_id=pad or 0)
    return tokenizer


def quiet_transformers() -> Any:
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return transformers
