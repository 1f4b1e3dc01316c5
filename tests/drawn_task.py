"""Memes that are positive when the caption names the colour of the picture's blocks.

Either input alone says nothing: each colour, and each word, is as often in both classes.
"""

import numpy as np
from kit import put
from PIL import Image

COLOURS = {"red": (230, 30, 30), "blue": (30, 30, 230)}
FILLERS = ["so", "it", "is", "a", "my", "we", "go", "up", "on", "hm", "ah", "ok"]


def draw_task(store, folder, train=160, dev=80):
    folder.mkdir(exist_ok=True)
    random, names, memes = np.random.default_rng(0), list(COLOURS), []
    for number in range(train + dev):
        colour, word = names[number % 2], names[number // 2 % 2]
        # Blocks of chance brightness and a number keep the memes from counting as reposts.
        blocks = random.uniform(0.3, 1, (8, 8, 1)) * COLOURS[colour]
        picture = Image.fromarray(blocks.astype(np.uint8)).resize((32, 32), Image.NEAREST)
        picture.save(path := folder / f"{number}.png")
        text = " ".join([word, *random.choice(FILLERS, random.integers(3)), str(number)])
        split = "train" if number < train else "dev"
        memes.append((f"m{number}", str(path), text, int(colour == word), split))
    columns = zip(["id", "image", "text", "label", "split"], zip(*memes, strict=True), strict=True)
    put(store, {name: list(values) for name, values in columns})
    return store


QUICK = {"width": 32, "dropout": 0, "batch_size": 16, "learning_rate": 3e-3}
QUICK |= {"mixed_precision": False, "epochs": 8, "patience": 8}
SCRATCH = QUICK | {"size": 32}
