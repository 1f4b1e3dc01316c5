"""From PyTorch to OpenVINO. Run as a program, it reads a recipe on stdin and fills a folder."""

import json
import sys
import warnings
from pathlib import Path
from typing import Any

import torch

from ...featurestore import Feature
from ...featurestore.errors import message_for
from ..catalogue import encoder_of
from ..hardware import Hardware
from ..recipes import Recipe
from .compiled import REFUSED
from .cpu import Compiled, openvino
from .gate import cosines
from .rewrites import drop_empty_masks, keep_one_token, spell_out_attention

EXACT = 0.9999


def convert(recipe: Recipe, folder: Path) -> None:
    """Writes `fp32.xml`, provided that it gives what PyTorch gives."""
    recipe.save_assets(folder)
    module, examples = recipe.module(), recipe.examples()
    tensors = [tuple(map(torch.tensor, example)) for example in examples]
    with torch.inference_mode():
        expected = [module(*example).numpy() for example in tensors]
    try:
        model = _traced(module, tensors)
        network = Compiled(model, "fp32", Hardware(few=True))
        pairs = zip(examples, expected, strict=True)
        faithful = all(cosines(network(*x), y).min() >= EXACT for x, y in pairs)
    except Exception:  # Tracing and converting fail in many ways, and PyTorch then runs it.
        return
    del network
    if faithful:
        openvino.save_model(model, folder / "fp32.xml", compress_to_fp16=False)


def _traced(module: torch.nn.Module, examples: list[tuple[torch.Tensor, ...]]) -> Any:
    """A dimension stays free only where the examples differ in it."""
    shapes = [
        [
            sizes[0] if len(set(sizes)) == 1 else -1
            for sizes in zip(*(x.shape for x in xs), strict=True)
        ]
        for xs in zip(*examples, strict=True)
    ]
    free = tuple(
        {axis: torch.export.Dim.AUTO for axis, size in enumerate(shape) if size < 0}
        for shape in shapes
    )
    with warnings.catch_warnings(action="ignore"):
        program = torch.export.export(module, examples[0], dynamic_shapes=free)
        _settle_reshapes(program.graph)
        model = openvino.convert_model(program, input=shapes)
    drop_empty_masks(model)
    keep_one_token(model)
    spell_out_attention(model)
    return model


def _settle_reshapes(graph: torch.fx.Graph) -> None:
    """Drops those that change nothing, and fills in each -1, from which OpenVINO can misjudge the
    number of heads."""
    for node in graph.nodes:
        if node.target not in (torch.ops.aten.view.default, torch.ops.aten.reshape.default):
            continue
        source, asked = node.args
        shape = node.meta["val"].shape
        if str(shape) == str(source.meta["val"].shape):  # Comparing free sizes would fix them.
            node.replace_all_uses_with(source)
        else:
            sizes = zip(shape, asked, strict=True)
            node.args = source, [size if isinstance(size, int) else given for size, given in sizes]


def main() -> None:
    try:
        recipe = encoder_of(Feature.from_json(json.load(sys.stdin)))
        assert isinstance(recipe, Recipe)
        convert(recipe, Path(sys.argv[1]))
    except Exception as error:
        if (message := message_for(error)) is None:
            raise
        print(" ".join(message.split()), file=sys.stderr)
        sys.exit(REFUSED)


if __name__ == "__main__":
    main()
