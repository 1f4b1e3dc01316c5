"""Each architecture learns what takes both inputs, and the towers are the published networks."""

import numpy as np
import pytest
import torch
from drawn_task import QUICK, SCRATCH, draw_task
from narrow import narrow_hub, narrow_towers  # noqa: F401
from PIL import Image

from hmfs.encoders.pretrained import DISTILBERT, ROBERTA, VIT
from hmfs.encoders.runtimes.networks import load_model
from hmfs.featurestore import Store
from hmfs.heads import finetune, predict
from hmfs.heads.endtoend import machine, scratch
from hmfs.heads.endtoend.batches import collate
from hmfs.heads.endtoend.model import Meme
from hmfs.heads.endtoend.vit_roberta import VitRoberta
from hmfs.heads.estimators.loop import Schedule, Shuffled, learnt, to_tensors, train

CPU = torch.device("cpu")
TOWERS = QUICK | {"tower_rate": 2e-3, "epochs": 6}
narrow = pytest.mark.usefixtures("narrow_towers")


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    folder = tmp_path_factory.mktemp("task")
    return draw_task(Store(folder / "store"), folder / "img")


@narrow
@pytest.mark.parametrize(
    ("model", "settings"),
    [
        ("cnn-gru", SCRATCH),
        ("self-attention", SCRATCH),
        ("cross-attention", SCRATCH),
        ("self-attention", TOWERS | {"pretrained": True, "epochs": 10}),
        ("cross-attention", TOWERS | {"pretrained": True, "epochs": 10}),
        ("vit-roberta", TOWERS | {"tune": "full"}),
        ("vit-roberta", TOWERS | {"tune": "top"}),
        ("vit-roberta", TOWERS | {"tune": "lora"}),
    ],
)
def test_a_model_learns_a_label_that_needs_picture_and_caption(task, model, settings):
    result = finetune(task, model, settings=settings)
    assert result.scored_on == "dev"
    assert result.metrics["auroc"].value > 0.9
    assert_scores_a_file_as_it_did_the_stored_meme(task, result.run)


def assert_scores_a_file_as_it_did_the_stored_meme(task, run):
    [stored] = predict(task, run, where="id = 'm200'")
    [meme] = task.snapshot().take(["image", "text"], np.array([200])).to_pylist()
    [new] = predict(task, run, meme["image"], text=meme["text"])
    assert new.score == pytest.approx(stored.score, abs=1e-6)


@pytest.mark.parametrize(("side", "array"), [(scratch.Cnn, "image"), (scratch.Gru, "text")])
def test_with_one_input_a_model_stays_at_chance(task, monkeypatch, side, array):
    def blank(self, meme, arrays=side.arrays):
        seen = arrays(self, meme)
        return seen | {array: np.zeros_like(seen[array])}

    monkeypatch.setattr(side, "arrays", blank)
    auroc = finetune(task, "cnn-gru", settings=SCRATCH).metrics["auroc"]
    assert auroc.low < 0.5 < auroc.high


@narrow
def test_mixed_precision_while_training_leaves_scoring_in_float32(task, monkeypatch):
    monkeypatch.setattr(machine, "_fast_half", lambda device: torch.bfloat16)
    settings = TOWERS | {"mixed_precision": True, "epochs": 1}
    result = finetune(task, "vit-roberta", settings=settings)
    assert result.device == "cpu in bfloat16"
    assert_scores_a_file_as_it_did_the_stored_meme(task, result.run)


def built(**settings):
    model = VitRoberta(**settings).suited_to(CPU)
    return model.build(model.recipes(), 2).eval()


def memes():
    noise = np.random.default_rng(0).integers(256, size=(2, 20, 30, 3), dtype=np.uint8)
    captions = ["a much longer caption", "short"]
    return [Meme("", Image.fromarray(n), text, {}) for n, text in zip(noise, captions, strict=True)]


@torch.no_grad()
def assert_towers_match_the_library(network, text=ROBERTA):
    alone = [to_tensors(collate([network.arrays(meme)]), CPU) for meme in memes()]
    cached = [{k: t[0].numpy() for k, t in network.frozen(each).items()} for each in alone]
    batch, vit, roberta = to_tensors(collate(cached), CPU), load_model(VIT), load_model(text)
    images = [vit((each["image"] / 127.5 - 1).permute(0, 3, 1, 2))[0][:, 0] for each in alone]
    texts = [roberta(each["text"])[0][:, 0] for each in alone]
    assert network.image.summary(batch) == pytest.approx(torch.cat(images), abs=0.01)
    assert network.text.summary(batch) == pytest.approx(torch.cat(texts), abs=0.01)


@narrow
@pytest.mark.parametrize("tune", ["full", "top", "lora", "frozen"])
def test_untrained_towers_give_the_librarys_first_tokens_through_cache_and_padding(tune):
    assert_towers_match_the_library(built(tune=tune))


@pytest.mark.real
@pytest.mark.parametrize("text", [ROBERTA, DISTILBERT], ids=lambda recipe: recipe.name)
def test_the_published_towers_give_the_librarys_first_tokens(text):
    assert_towers_match_the_library(built(text_encoder=text.name), text)


@narrow
def test_each_way_of_tuning_moves_its_own_weights():
    def moving(**settings):
        weights = built(**settings).image.named_parameters()
        return {name for name, weight in weights if weight.requires_grad}

    assert moving(tune="frozen") == set()
    assert {name[:7] for name in moving()} == {"upper.0"}
    assert {name[:7] for name in moving(layers=2)} == {"upper.0", "upper.1"}
    assert {name.split(".", 2)[2] for name in moving(tune="lora")} == {
        f"{linear}.{factor}.weight" for linear in ("query", "value") for factor in ("down", "up")
    }
    assert moving(tune="full") == dict(built(tune="full").image.named_parameters()).keys()


@narrow
def test_lower_layers_learn_more_slowly():
    network = built(tune="full", tower_rate=1e-2, layer_decay=0.5)
    blocks, arrays = network.image.upper, collate([network.arrays(meme) for meme in memes()])
    arrays |= {"target": np.eye(2, dtype=np.float32), "weight": np.ones(2, np.float32)}
    before = [block.down.weight.clone() for block in blocks]
    batches = Shuffled(arrays, 2, np.random.default_rng(0))
    train(network, batches, network.loss, Schedule(1, 1e-3, 0), rates=network.rates())
    # Adam's first step moves a weight by its learning rate.
    moved = [
        (b.down.weight - old).abs().max().item() for b, old in zip(blocks, before, strict=True)
    ]
    assert moved == pytest.approx([0.0025, 0.005, 0.01], rel=0.01)


def regression(size, **schedule):
    x = np.random.default_rng(0).normal(size=(24, 3)).astype(np.float32)
    torch.manual_seed(0)
    network = torch.nn.Linear(3, 1, bias=False)

    def loss(batch):
        return (network(batch["x"])[:, 0].float() - batch["x"].sum(1)).square().mean()

    batches = Shuffled({"x": x}, size, np.random.default_rng(0))
    train(network, batches, loss, Schedule(40, 0.1, 0, **schedule))
    return learnt(network)["weight"][0].tolist()


def test_accumulated_batches_train_as_one_large_batch_does():
    assert regression(4, accumulation=3) == pytest.approx(regression(12), abs=1e-5)


@pytest.mark.parametrize("half", [torch.bfloat16, torch.float16])
def test_mixed_precision_reaches_the_same_answer(half):
    assert regression(8, half=half) == pytest.approx([1, 1, 1], abs=0.02)
