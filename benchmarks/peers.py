"""How people embed memes without hmfs. Each way gives a function from memes to vectors."""

import contextlib
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

Encode = Callable[[list[dict[str, str]]], np.ndarray]
BATCH = {"image": 16, "text": 32}


def library_model(recipe: Any) -> Any:
    """The model as transformers loads it, from a dict of tensors to the recipe's vector."""
    import torch
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()

    class Pooled(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            kind = getattr(transformers, recipe.architecture)
            self.model = kind.from_pretrained(recipe.weights())

        def forward(self, inputs: dict[str, torch.Tensor]) -> torch.Tensor:
            output = self.model(**inputs)
            first = recipe.pooling == "cls"
            return output.last_hidden_state[:, 0] if first else output.pooler_output

    return Pooled().eval()


def batches(recipe: Any, size: int | None = None) -> Callable[[list[dict[str, str]]], Any]:
    """A DataLoader in file order, with captions padded to the longest of their batch."""
    import torch
    import transformers
    from PIL import Image

    pictures = recipe.reads == "image"
    kind = transformers.AutoImageProcessor if pictures else transformers.AutoTokenizer
    prepare = kind.from_pretrained(recipe.weights())

    def collate(memes: list[dict[str, str]]) -> dict[str, torch.Tensor]:
        if pictures:
            opened = [Image.open(meme["image"]).convert("RGB") for meme in memes]
            return dict(prepare(opened, return_tensors="pt"))
        options = {"max_length": recipe.max_tokens, "truncation": True, "return_tensors": "pt"}
        padding = "max_length" if recipe.always_pad else True
        tokens = prepare([recipe.clean(meme["text"]) for meme in memes], padding=padding, **options)
        return {
            name: tokens[name] for name in ["input_ids", "attention_mask"][: 2 - recipe.always_pad]
        }

    size = size or BATCH[recipe.reads]
    return partial(torch.utils.data.DataLoader, batch_size=size, collate_fn=collate)


def pytorch(recipe: Any, folder: Path, autocast: bool = False) -> Encode:
    import torch

    model, loader = library_model(recipe), batches(recipe)

    def encode(memes: list[dict[str, str]]) -> np.ndarray:
        with torch.inference_mode(), torch.autocast("cpu", torch.bfloat16, enabled=autocast):
            return torch.cat([model(batch).float() for batch in loader(memes)]).numpy()

    return encode


def sentence_transformers(recipe: Any, folder: Path) -> Encode:
    """It sorts captions by length, which saves most of the padding."""
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer(str(recipe.weights()), device="cpu")
    model[1] = type(model[1])(recipe.width, pooling_mode="cls")
    return lambda memes: model.encode([recipe.clean(meme["text"]) for meme in memes])


def onnx_runtime(recipe: Any, folder: Path) -> Encode:
    """With dynamic int8, its quickest form, and captions sorted by length."""
    import onnxruntime

    session, loader = onnxruntime.InferenceSession(folder / "int8.onnx"), batches(recipe)
    names = [each.name for each in session.get_inputs()]

    def encode(memes: list[dict[str, str]]) -> np.ndarray:
        order = np.argsort([len(meme["text"]) for meme in memes], kind="stable")
        feeds = (
            {name: tensor.numpy() for name, tensor in zip(names, batch.values(), strict=True)}
            for batch in loader([memes[place] for place in order])
        )
        return np.concatenate([session.run(None, feed)[0] for feed in feeds])[np.argsort(order)]

    return encode


def export_onnx(recipe: Any, memes: list[dict[str, str]], folder: Path) -> None:
    import torch
    from onnxruntime.quantization import quantize_dynamic

    example = next(iter(batches(recipe, 2)(memes)))
    free = {0: "memes"} if recipe.reads == "image" else {0: "memes", 1: "tokens"}
    names = {"input_names": list(example), "dynamic_axes": dict.fromkeys(example, free)}
    with contextlib.redirect_stdout(sys.stderr):
        torch.onnx.export(
            library_model(recipe), (example, {}), folder / "fp32.onnx", dynamo=False, **names
        )
    quantize_dynamic(folder / "fp32.onnx", folder / "int8.onnx", op_types_to_quantize=["MatMul"])


PEERS: dict[str, Callable[[Any, Path], Encode]] = {
    "PyTorch fp32": pytorch,
    "PyTorch bf16": partial(pytorch, autocast=True),
    "sentence-transformers": sentence_transformers,
    "ONNX Runtime int8": onnx_runtime,
}
