"""Any transformers, sentence-transformers or timm model as a recipe, read from its own configs.

This imports PyTorch and tries the model, so it runs only when a store first meets one.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from ..featurestore import HmfsError, unknown
from .recipes import ImageRecipe, Recipe, TextRecipe
from .runtimes.networks import OF_TOKENS, library_tokenizer, pretrained, quiet_transformers
from .weights import TRUST, is_trusted, read_config

MAX_TOKENS = 512
_SENTENCE_POOLINGS = {
    **dict.fromkeys(["cls", "pooling_mode_cls_token"], "cls"),
    **dict.fromkeys(["mean", "pooling_mode_mean_tokens"], "mean"),
    **dict.fromkeys(["max", "pooling_mode_max_tokens"], "max"),
    **dict.fromkeys(["lasttoken", "pooling_mode_lasttoken"], "last"),
}


def timm_repo(name: str) -> str:
    """Where timm keeps a model's weights. A name with no tag means its default ones."""
    import timm

    try:
        repo = getattr(timm.get_pretrained_cfg(name), "hf_hub_id", None)
    except RuntimeError:
        repo = None
    if not repo:
        raise unknown("pretrained timm model", name, timm.list_pretrained(), "See timm's list.")
    return repo


def describe(blank: Recipe, choice: str | None) -> Recipe:
    """The recipe for `blank`'s weights. `choice` is one of two towers, or another pooling."""
    folder = blank.weights()
    shared: dict[str, Any] = {
        name: getattr(blank, name) for name in ("name", "origin", "repo", "revision", "pooling")
    }
    try:
        if "architecture" in read_config(folder, "config.json"):
            recipe = _timm(ImageRecipe(**shared, architecture="timm"), choice)
        else:
            recipe = _transformers(blank, folder, shared, choice)
        with torch.inference_mode():
            vectors = recipe.module()(*map(torch.tensor, recipe.examples()[0]))
        _, width = vectors.shape
    except HmfsError:
        raise
    except Exception as error:  # A model that is not an encoder can fail in any way at all.
        reason = str(error).strip().partition("\n")[0].partition(". ")[0].rstrip(".")
        raise _unsupported(blank, reason) from None
    return replace(recipe, width=width)


def _unsupported(recipe: Recipe, reason: str) -> HmfsError:
    return HmfsError(
        f"cannot use {recipe.repo} as an encoder: {reason}. "
        "Choose another model, or wrap this one in a plug-in (see docs/extending.md)."
    )


def _timm(recipe: ImageRecipe, choice: str | None) -> Recipe:
    from timm.data.config import resolve_model_data_config
    from timm.data.transforms_factory import create_transform

    if choice not in (None, "image"):
        raise HmfsError(f"a timm model has one output. Leave out ':{choice}'.")
    config = resolve_model_data_config(pretrained(recipe)[0])
    size = config["input_size"][-1]
    recipe = replace(
        recipe,
        pooling="model",
        size=size,
        shortest_side=math.floor(size / config["crop_pct"]),
        squash=config["crop_mode"] == "squash",
        resample=config["interpolation"],
        mean=tuple(config["mean"]),
        std=tuple(config["std"]),
    )
    transform: Any = create_transform(**config)
    return _checked(recipe, transform)


def _transformers(
    blank: Recipe, folder: Path, shared: dict[str, Any], choice: str | None
) -> Recipe:
    config = read_config(folder, "config.json")
    native = config.get("model_type") in quiet_transformers().CONFIG_MAPPING
    if "auto_map" in config and not native and not is_trusted(blank.repo):
        raise HmfsError(
            f"{blank.repo} needs to run code of its own, which hmfs does not do unasked. "
            f"If you trust it, set {TRUST}={blank.repo}"
        )
    model, missing = pretrained(blank)
    towers = hasattr(model, "get_image_features") and hasattr(model, "get_text_features")
    reads = "image" if towers or model.main_input_name == "pixel_values" else "text"
    if not towers and model.main_input_name not in ("pixel_values", "input_ids"):
        raise _unsupported(blank, "it reads neither pictures nor text")
    choices = ("image", "text") if towers else (reads, *OF_TOKENS)
    if choice and choice not in choices:
        raise HmfsError(f"{blank.repo} has no ':{choice}'. Choose from: {', '.join(choices)}.")
    if reads == "text" or choice == "text":
        recipe = _text(TextRecipe(**shared), folder, model)
    else:
        recipe = _image(ImageRecipe(**shared), folder)
        recipe = recipe if towers else _with_pooling(recipe, model, missing)
    if towers:
        return replace(recipe, pooling="features")
    return replace(recipe, pooling=choice) if choice in OF_TOKENS else recipe


def _with_pooling(recipe: ImageRecipe, model: Any, missing: list[str]) -> ImageRecipe:
    """The model's own summary, unless it has none or the checkpoint lacks its weights."""
    with torch.inference_mode():
        output = model(torch.zeros(1, 3, recipe.size, recipe.size))
    if "pooler_output" in output and not missing:
        return replace(recipe, pooling="pooler_output")
    has_cls = any("cls_token" in name for name, _ in model.named_parameters())
    return replace(recipe, pooling="cls" if has_cls else "mean")


def _image(recipe: ImageRecipe, folder: Path) -> ImageRecipe:
    processor = quiet_transformers().AutoImageProcessor.from_pretrained(
        folder, trust_remote_code=is_trusted(recipe.repo)
    )
    config = processor.to_dict()
    shortest = config["size"].get("shortest_edge")
    size = side = shortest or config["size"]["height"]
    if shortest and config.get("crop_pct"):  # ConvNeXt's processor, which ResNets use too.
        shortest = shortest if size < 384 else None
        side = int(size / config["crop_pct"]) if shortest else size
    elif config.get("do_center_crop"):
        size = config["crop_size"]["height"]
    cuts = bool(shortest) or side != size
    unit = 255 * config["rescale_factor"] if config.get("do_rescale") else 255
    normalises = config.get("do_normalize")
    mean, std = (config["image_mean"], config["image_std"]) if normalises else (0, 1)
    recipe = replace(
        recipe,
        size=size,
        shortest_side=side if cuts else None,
        squash=cuts and not shortest,
        round_down=cuts,
        resample=Image.Resampling(config["resample"]).name.lower(),
        mean=tuple((np.broadcast_to(mean, 3) / unit).tolist()),
        std=tuple((np.broadcast_to(std, 3) / unit).tolist()),
    )
    return _checked(recipe, lambda picture: processor(picture)["pixel_values"][0])


def _checked(recipe: ImageRecipe, prepare: Callable[[Image.Image], Any]) -> ImageRecipe:
    """The recipe, provided that it prepares pictures as the model's own library does."""
    noise = np.random.default_rng(0).integers(256, size=(40, 40, 3), dtype=np.uint8)
    for shape in ((517, 333), (300, 467)):
        picture = Image.fromarray(noise).resize(shape)
        theirs = np.moveaxis(np.asarray(prepare(picture)), 0, -1)
        ours = recipe.pixels(picture)
        if theirs.shape != ours.shape or (
            np.abs(255 * (theirs * recipe.std + recipe.mean) - ours).mean() > 0.5
        ):
            raise _unsupported(recipe, "it does more to a picture than scale and crop it square")
    return recipe


def _text(recipe: TextRecipe, folder: Path, model: Any) -> TextRecipe:
    tokenizer, config = library_tokenizer(recipe), model.config.get_text_config()
    # RoBERTa counts positions from after its padding token, and XLNet's limit of -1 means none.
    skipped = getattr(getattr(model, "embeddings", None), "padding_idx", -1) + 1
    positions = getattr(config, "max_position_embeddings", 0) - skipped
    sentence = read_config(folder, "sentence_bert_config.json")
    limits = [sentence.get("max_seq_length") or tokenizer.model_max_length, positions, MAX_TOKENS]
    ids, summary = tokenizer("a")["input_ids"], tokenizer.cls_token_id
    siglip = config.model_type.startswith("siglip")  # No config says how it was trained.
    recipe = replace(
        recipe,
        pooling="cls" if ids[0] == summary else "last" if ids[-1] == summary else "mean",
        max_tokens=min(limit for limit in limits if limit > 0),
        always_pad=siglip,
        lower_case=siglip or bool(sentence.get("do_lower_case")),
    )
    return _with_sentence_steps(recipe, folder)


def _with_sentence_steps(recipe: TextRecipe, folder: Path) -> TextRecipe:
    """What sentence-transformers does around the network, if the model was saved by it."""
    settings = read_config(folder, "config_sentence_transformers.json")
    prompt = settings.get("prompts", {}).get(settings.get("default_prompt_name"))
    recipe = replace(recipe, prompt=prompt or None)
    for step in read_config(folder, "modules.json"):
        kind = step["type"].rpartition(".")[2]
        if kind == "Pooling":
            config = read_config(folder, f"{step['path']}/config.json")
            ticked = [name for name in config if name.startswith("pooling_") and config[name]]
            mode = "+".join(np.atleast_1d(config.get("pooling_mode") or ticked))
            if mode not in _SENTENCE_POOLINGS:
                raise _unsupported(recipe, f"hmfs lacks its pooling, {mode}")
            if recipe.prompt and not config.get("include_prompt", True):
                raise _unsupported(recipe, "it leaves its prompt out of the pooling")
            recipe = replace(recipe, pooling=_SENTENCE_POOLINGS[mode])
        elif kind == "Dense" and not recipe.normalise:
            recipe = replace(recipe, dense=(*(recipe.dense or ()), step["path"]))
        elif kind == "Normalize":
            recipe = replace(recipe, normalise=True)
        elif kind != "Transformer":
            raise _unsupported(recipe, f"hmfs lacks its step {step['type']}")
    return recipe
