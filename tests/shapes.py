"""Pictures of discs and squares, and a tiny YOLO that learns to find them."""

import random
from copy import deepcopy

import numpy as np
import torch
from PIL import Image, ImageDraw

CLASSES = ["disc", "square"]
SIZE = 96
_LAYERS = {
    "nc": len(CLASSES),
    "backbone": [
        [-1, 1, "Conv", [8, 3, 2]],
        [-1, 1, "Conv", [16, 3, 2]],
        [-1, 1, "Conv", [24, 3, 2]],
        [-1, 1, "Conv", [32, 3, 2]],
        [-1, 1, "Conv", [32, 3, 1]],
    ],
    "head": [[[-1], 1, "Detect", ["nc"]]],
}


def draw(shapes, size=(SIZE, SIZE)):
    """Each shape is a class and its left, top, right and bottom."""
    picture = Image.new("RGB", size, (114, 114, 114))
    pen = ImageDraw.Draw(picture)
    for name, sides in shapes:
        pen.ellipse(sides, "red") if name == "disc" else pen.rectangle(sides, "blue")
    return picture


def _scene(chance):
    """At most a shape in each half, so that none hides another."""
    shapes = []
    for start in (0, SIZE // 2):
        side = chance.randint(30, 46)
        left, top = start + chance.randint(0, SIZE // 2 - side), chance.randint(0, SIZE - side)
        if chance.random() < 0.8:
            shapes.append((chance.choice(CLASSES), (left, top, left + side, top + side)))
    return shapes


def _batch(chance):
    scenes = [_scene(chance) for _ in range(12)]
    pixels = torch.tensor(np.stack([draw(scene) for scene in scenes])).permute(0, 3, 1, 2)
    rows = torch.tensor(
        [[i, CLASSES.index(name), *sides] for i, s in enumerate(scenes) for name, sides in s]
    ).float()
    starts, ends = rows[:, 2:4] / SIZE, rows[:, 4:] / SIZE
    boxes = torch.cat([(starts + ends) / 2, ends - starts], dim=1)
    return {"img": pixels / 255, "batch_idx": rows[:, 0], "cls": rows[:, 1:2], "bboxes": boxes}


def save(model, file, size=SIZE):
    """As the trainer of ultralytics does: the whole module, in half precision."""
    model = deepcopy(model).half()
    model.criterion = None
    torch.save({"model": model, "ema": None, "train_args": {"imgsz": size}}, file)
    return file


def train(file, steps=200):
    """With the network and loss of ultralytics. Its trainer would download fonts."""
    from ultralytics.cfg import get_cfg
    from ultralytics.nn.tasks import DetectionModel

    chance, threads = random.Random(0), torch.get_num_threads()
    torch.set_num_threads(
        1
    )  # So that the sums, and the weights, are the same on any count of cores.
    with torch.random.fork_rng():
        torch.manual_seed(0)
        model = DetectionModel(deepcopy(_LAYERS), verbose=False).train()
    # Boxes start near the shapes' size. From the usual start, a class is now and then never learnt.
    model.model[-1].cv2[0][-1].bias.data[:] = -torch.arange(16.0).repeat(4) / 1.5
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 0.2  # The default is made for far more steps.
    model.args, model.names = get_cfg(), dict(enumerate(CLASSES))
    optimiser = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.01, total_steps=steps)
    for _ in range(steps):
        optimiser.zero_grad()
        model.loss(_batch(chance))[0].sum().backward()
        optimiser.step()
        schedule.step()
    torch.set_num_threads(threads)
    return save(model.eval(), file)
