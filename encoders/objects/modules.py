"""The PyTorch modules of this package's recipes. Each takes bytes, height by width by colour."""

from typing import Any

import torch

from ..recipes import Recipe
from ..runtimes.networks import load_model

_IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class _Normalised(torch.nn.Module):
    def __init__(self, recipe: Recipe) -> None:
        super().__init__()
        self.model: Any = load_model(recipe)
        mean, std = (255 * torch.tensor(values).view(3, 1, 1) for values in _IMAGENET)
        self.mean, self.std = torch.nn.Buffer(mean), torch.nn.Buffer(std)

    def scaled(self, pixels: torch.Tensor) -> torch.Tensor:
        return (pixels.permute(0, 3, 1, 2).float() - self.mean) / self.std


class DetrNetwork(_Normalised):
    """A row for each query: its sides, then the probability of each class but "no object"."""

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        output = self.model(self.scaled(pixels))
        return torch.cat([corners(output.pred_boxes), output.logits.softmax(-1)[..., :-1]], dim=-1)


class MapNetwork(_Normalised):
    """A timm model's last activations, before it pools them: rows by columns by channels."""

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        return self.model.forward_features(self.scaled(pixels)).permute(0, 2, 3, 1)


class SightNetwork(torch.nn.Module):
    """The half of an Idefics 3 model that turns a picture into tokens for its language model."""

    def __init__(self, recipe: Recipe) -> None:
        super().__init__()
        whole: Any = load_model(recipe).model
        self.vision, self.connector = whole.vision_model, whole.connector

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        scaled = pixels.permute(0, 3, 1, 2).float() / 127.5 - 1
        return self.connector(self.vision(scaled).last_hidden_state)


def corners(boxes: torch.Tensor) -> torch.Tensor:
    """From centre, width and height to left, top, right and bottom."""
    centres, halves = boxes[..., :2], boxes[..., 2:] / 2
    return torch.cat([centres - halves, centres + halves], dim=-1)
