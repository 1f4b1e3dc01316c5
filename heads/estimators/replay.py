"""Scores with a trained network without importing PyTorch, which takes two seconds.

A network is written once, in PyTorch. After training, the calls that it makes are noted as JSON,
and NumPy makes them again. A program can name only the operations listed here.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from ..link import softmax

if TYPE_CHECKING:
    from torch import Tensor, nn


def _gelu(x: np.ndarray) -> np.ndarray:
    """By Abramowitz and Stegun's 7.1.26, which is as exact as float32 and quicker than SciPy."""
    size = np.abs(x)
    t, tail = 1 / (1 + 0.2316419 * size), np.exp(-0.5 * x * x)
    series = 0.5307027 * t
    for term in (-0.7265760, 0.7107069, -0.1422484, 0.1274148):
        series += term
        series *= t
    return np.maximum(x, 0) - size * series * tail


def _layer_norm(x: np.ndarray, _: Any, weight: np.ndarray, bias: np.ndarray, eps: float) -> Any:
    x = x - x.mean(axis=-1, keepdims=True)
    return x / np.sqrt(np.square(x).mean(axis=-1, keepdims=True) + eps) * weight + bias


def _normalize(x: np.ndarray, p: float, dim: int, eps: float, out: None) -> np.ndarray:
    return x / np.linalg.norm(x, p, dim, keepdims=True).clip(eps)


def _flatten(x: np.ndarray, start: int, end: int = -1) -> np.ndarray:
    end = end % x.ndim + 1
    return x.reshape(*x.shape[:start], int(np.prod(x.shape[start:end])), *x.shape[end:])


_OPERATIONS: dict[str, Callable[..., Any]] = {
    "__getitem__": lambda x, index: x[tuple(index) if isinstance(index, list) else index],
    "add": lambda x, other: x + other,
    "cat": lambda parts, dim: np.concatenate(parts, dim),
    "div": lambda x, other: x / other,
    "dropout": lambda x, **_: x,
    "flatten": _flatten,
    "flip": lambda x, dim: np.flip(x, dim),
    "gelu": lambda x, approximate="none": _gelu(x),
    "layer_norm": _layer_norm,
    "linear": lambda x, weight, bias: x @ weight.T + bias,
    "mean": lambda x, dim: x.mean(dim),
    "mul": lambda x, other: x * other,
    "normalize": _normalize,
    "prod": lambda x, dim: x.prod(dim),
    "softmax": lambda x, dim, **_: softmax(x, dim),
    "split": lambda x, sizes, dim: np.split(x, np.cumsum(sizes)[:-1], dim),
    "stack": lambda parts, dim: np.stack(parts, dim),
    "sum": lambda x, dim, keepdim=False: x.sum(dim, keepdims=keepdim),
    "unbind": lambda x, dim: list(np.moveaxis(x, dim, 0)),
}


def replay(program: np.ndarray, weights: Mapping[str, np.ndarray], x: np.ndarray) -> np.ndarray:
    """What the recorded function gives for these rows."""
    values: dict[str, Any] = {**weights, "x": x}
    for operation, arguments, keywords, names in json.loads(program.tobytes()):
        given = {key: _decoded(item, values) for key, item in keywords.items()}
        x = _OPERATIONS[operation](*_decoded(arguments, values), **given)
        values.update(zip(names, x if isinstance(x, list) else [x], strict=True))
    return x


def _decoded(item: Any, values: Mapping[str, Any]) -> Any:
    if isinstance(item, dict):
        return values[item["value"]] if "value" in item else slice(*item["slice"])
    return [_decoded(part, values) for part in item] if isinstance(item, list) else item


def record(
    network: nn.Module, function: Callable[[Tensor], Tensor], x: np.ndarray
) -> np.ndarray | None:
    """The program of one of the network's functions, if it gives the same for the rows `x`."""
    import torch
    from torch.overrides import TorchFunctionMode

    weights, given = network.state_dict(keep_vars=True), torch.tensor(x[:1])
    names = {tensor: name for name, tensor in {**weights, "x": given}.items()}
    steps = []

    def encoded(item: Any) -> Any:
        if isinstance(item, torch.Tensor):
            return {"value": names.get(item)}
        if isinstance(item, slice):
            return {"slice": [item.start, item.stop, item.step]}
        return [encoded(part) for part in item] if isinstance(item, list | tuple) else item

    class Recorder(TorchFunctionMode):
        def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None):  # noqa: ANN204
            result = func(*args, **(kwargs or {}))
            keywords = {key: encoded(item) for key, item in (kwargs or {}).items()}
            parts = result if isinstance(result, tuple) else [result]
            own = [f"{len(steps)}:{place}" for place in range(len(parts))]
            steps.append([func.__name__, encoded(args), keywords, own])
            names.update(zip(parts, own, strict=True))
            return result

    with torch.no_grad():
        expected = function(torch.tensor(x)).numpy()
        with Recorder():
            function(given)
    try:
        program = np.frombuffer(json.dumps(steps).encode(), np.uint8)
        again = replay(program, {name: w.detach().numpy() for name, w in weights.items()}, x)
    except (KeyError, TypeError, ValueError):  # It does something that is not listed.
        return None
    same = again.shape == expected.shape and np.allclose(again, expected, rtol=1e-3, atol=1e-3)
    return program if same else None
