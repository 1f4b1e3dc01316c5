"""From PyTorch to OpenVINO. Run as a program, it reads a recipe on stdin and fills a folder."""

import json
import sys
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ...featurestore import Feature
from ...featurestore.errors import message_for
from ..catalogue import encoder_of
from ..hardware import Hardware
from ..recipes import Recipe
from .compiled import REFUSED
from .cpu import Compiled, openvino
from .gate import cosines

EXACT = 0.9999
_TOKENWISE = {"Add", "Subtract", "Multiply", "Gelu", "Relu", "Swish", "Sigmoid", "MVN", "MatMul"}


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
    with warnings.catch_warnings(action="ignore"):
        model = openvino.convert_model(module, example_input=examples[0], input=shapes)
    _keep_first_token(model)
    return model


def _keep_first_token(model: Any) -> None:
    """Where only the first token is returned, computes only that one after the last attention."""
    pick = model.get_results()[0].input_value(0).get_node()
    if pick.get_type_name() != "Gather" or [_constant(pick, 1), _constant(pick, 2)] != [0, 1]:
        return
    narrowed = [pick]
    for node in reversed(model.get_ordered_ops()):
        readers = [port.get_node() for out in node.outputs() for port in out.get_target_inputs()]
        if _is_tokenwise(node) and all(reader in narrowed for reader in readers):
            narrowed.append(node)
    for port in (port for node in narrowed[1:] for port in node.inputs()):
        source = port.get_source_output()
        if source.get_node() not in narrowed and _has_tokens(source):
            first = openvino.opset13.slice(source, [0], [1], [1], [1])
            port.replace_source_output(first.output(0))
    model.validate_nodes_and_infer_types()


def _is_tokenwise(node: Any) -> bool:
    kind = node.get_type_name()
    if kind not in _TOKENWISE or not _has_tokens(node.output(0)):
        return False
    if kind == "MatMul":
        return (
            not node.get_attributes()["transpose_a"] and len(node.get_input_partial_shape(1)) == 2
        )
    return kind != "MVN" or _constant(node, 1) in (-1, 2)


def _has_tokens(output: Any) -> bool:
    shape = output.get_partial_shape()
    return shape.rank == 3 and shape[1] != 1


def _constant(node: Any, port: int) -> float | None:
    source = node.input_value(port).get_node()
    values = source.get_data() if source.get_type_name() == "Constant" else np.empty(0)
    return values.item() if values.size == 1 else None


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
