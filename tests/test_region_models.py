"""The transformers over tokens and regions, and PromptHate."""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pytest
import torch
import transformers
from drawn_task import draw_task
from kit import put
from narrow import narrow_hub, narrow_towers  # noqa: F401
from tiny import word_pieces

from hmfs.encoders import Encoder, embed
from hmfs.encoders.catalogue import BUILT_IN
from hmfs.encoders.pretrained import XLM_ROBERTA
from hmfs.featurestore import HmfsError
from hmfs.heads import Run, export, finetune, predict
from hmfs.heads.endtoend.batches import collate
from hmfs.heads.endtoend.model import Meme, find_model
from hmfs.heads.endtoend.regions import BERT

PRESETS = ["visualbert", "uniter", "mmbt", "oscar", "vilbert", "lxmert"]
WIDTH = 6
SIZES = {"hidden_size": 32, "num_attention_heads": 2, "intermediate_size": 64}
SIZES |= {"initializer_range": 0.15}
QUICKLY = {"epochs": 12, "patience": 12, "learning_rate": 3e-3, "tower_rate": 3e-3}
REGIONS = QUICKLY | {"depth": 2, "dropout": 0}
PROMPTS = QUICKLY | {"text_encoder": "xlm_roberta", "tune": "full", "words": "n,y", "draws": 2}


@dataclass(frozen=True, kw_only=True)
class Seeing(Encoder):
    """Stands in for a detector and a describer, with values of the real ones' types."""

    reads: str = "image"
    blind: bool = False

    def value_type(self):
        real = BUILT_IN[self.name]
        return (real if self.name == "description" else _narrowed(real)).value_type()

    def encode(self, inputs):
        return [self.value(np.asarray(picture) * (not self.blind) / 255) for picture in inputs]

    def value(self, pixels):
        """One region for each of up to three of the picture's blocks."""
        colours = pixels[::4, 0][: 1 + int(pixels[0, 0].max() * 255) % 3]
        name, zeros = "z" if colours[0, 0] > colours[0, 2] else "q", [0.0] * WIDTH
        boxes = [
            {"class": name, "geometry": [row / 3] * 7, "vector": [*colour, *colour]}
            for row, colour in enumerate(colours)
        ]
        values = {"regions": {"boxes": boxes, "vector": zeros}, "description": name}
        return values.get(self.name, {"words": ["x"], "vector": zeros})


def _narrowed(encoder):
    return type(encoder)(**vars(encoder) | {"width": WIDTH})


@pytest.fixture(scope="session")
def more_towers(narrow_hub):  # noqa: F811
    kinds = {BERT: transformers.BertModel, XLM_ROBERTA: transformers.XLMRobertaForMaskedLM}
    for recipe, kind in kinds.items():
        name = f"models--{recipe.repo.replace('/', '--')}"
        make(narrow_hub / name / "snapshots" / recipe.revision, kind, num_hidden_layers=12)


def make(folder, kind, **sizes):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        if kind is transformers.XLMRobertaForMaskedLM:
            # Sharp attention stands in for pretraining, without which two tokens in forty are lost.
            sizes = {"num_hidden_layers": 2, "hidden_dropout_prob": 0.0, "initializer_range": 0.3}
        model = kind(kind.config_class(vocab_size=word_pieces(folder), **SIZES | sizes))
    model.save_pretrained(folder)
    return model.eval()


@pytest.fixture(autouse=True)
def offline(more_towers, narrow_towers): ...  # noqa: F811


def task(store, tmp_path, model, blind=False, **sizes):
    draw_task(store, tmp_path / "pictures", **sizes)
    embed(store, [Seeing(name=name, blind=blind) for name in find_model(model).features])
    settings = PROMPTS | {"max_tokens": 4, "draws": 1} if model == "prompthate" else REGIONS
    return settings | {"mixed_precision": False}


def meme(caption, picture_seed=0, id=""):
    pixels = np.random.default_rng(picture_seed).random((12, 1, 3))
    encoders = [Seeing(name=name) for name in ("regions", "description", "attributes")]
    values = {each.name: pa.scalar(each.value(pixels), each.value_type()) for each in encoders}
    return Meme(id, None, caption, values)


def built(name, memes, **settings):
    model = find_model(name)(**settings).suited_to(torch.device("cpu"))
    facts = model.survey(memes, np.arange(len(memes)) % 2)
    return model.build(facts, 2).eval(), facts


def batch_of(network, memes):
    arrays = collate([network.arrays(each) for each in memes])
    return network.frozen({name: torch.from_numpy(array) for name, array in arrays.items()})


MEMES = [meme("a cat " * (1 + number), number, str(number)) for number in range(6)]


@pytest.mark.parametrize("model", [*PRESETS, "prompthate"])
def test_it_learns_a_task_that_needs_picture_and_caption(store, tmp_path, model):
    settings = task(store, tmp_path, model)
    result = finetune(store, model, name="run", settings=settings)
    assert result.metrics["auroc"].value > 0.95
    started = XLM_ROBERTA.repo if model == "prompthate" else BERT.repo
    assert store.runs.describe("run")["summary"]["heads"][0]["learned"]["started_from"] == started

    [stored] = predict(store, "run", where="id = 'm200'")
    caption = store.snapshot().memes(["text"])["text"][200].as_py()
    [new] = predict(store, "run", tmp_path / "pictures/200.png", text=caption)
    assert new.score == pytest.approx(stored.score, abs=1e-5)
    exported = export(store, "run", tmp_path / "exported")
    assert (exported.holds_captions, exported.holds_vectors) == (model == "prompthate", False)


@pytest.mark.parametrize(
    ("model", "lacking"), [("uniter", "caption"), ("lxmert", "picture"), ("prompthate", "picture")]
)
def test_with_one_input_it_stays_at_chance(store, tmp_path, model, lacking):
    settings = task(store, tmp_path, model, blind=lacking == "picture")
    if lacking == "caption":
        put(store, {"id": [f"m{n}" for n in range(240)], "text": [f"{n}" for n in range(240)]})
    score = finetune(store, model, settings=settings).metrics["auroc"]
    assert score.low < 0.5 < score.high


@pytest.mark.parametrize("name", [*PRESETS, "prompthate"])
def test_padding_changes_no_score(name):
    network, _ = built(name, MEMES, **(PROMPTS if name == "prompthate" else {}))
    with torch.no_grad():
        alone = torch.cat([network(batch_of(network, [each])) for each in MEMES])
        assert torch.allclose(network(batch_of(network, MEMES)), alone, atol=1e-4)


@pytest.mark.parametrize("name", [*PRESETS, "prompthate"])
def test_it_trains_in_mixed_precision(name):
    top = PROMPTS | {"tune": "top", "layers": 1}
    network, _ = built(name, MEMES, **(top if name == "prompthate" else {"masked_regions": 0.5}))
    labels = {"target": torch.eye(2)[[0, 1] * 3], "weight": 1}
    with torch.autocast("cpu", torch.bfloat16):
        loss = network.train().loss(batch_of(network, MEMES) | labels)
    loss.backward()
    assert all(w.grad.isfinite().all() for w in network.parameters() if w.grad is not None)
    assert 0 < loss.item() < 20


@pytest.mark.parametrize("name", ["uniter", "vilbert"])
def test_masked_region_modelling_learns_to_fill_in_what_it_hides(name):
    torch.manual_seed(0)
    network, _ = built(name, MEMES, masked_regions=0.5, depth=2, dropout=0)
    batch = batch_of(network, MEMES) | {"target": torch.eye(2)[[0, 1] * 3], "weight": 0}
    optimiser, losses = torch.optim.Adam(network.parameters(), 3e-3), []
    for _ in range(80):
        optimiser.zero_grad()
        (loss := network.loss(batch)).backward()
        optimiser.step()
        losses.append(loss.item())
    assert np.mean(losses[-10:]) < np.mean(losses[:5]) / 2


def test_visualbert_from_its_checkpoint_is_the_library_s_model(tmp_path):
    sizes = {"num_hidden_layers": 2, "visual_embedding_dim": WIDTH}
    library = make(tmp_path, transformers.VisualBertForPreTraining, **sizes).visual_bert
    (tmp_path / "tokenizer.json").unlink()  # It is published without one.
    network, facts = built("visualbert", MEMES, checkpoint=str(tmp_path), depth=12)
    batch = batch_of(network, MEMES)
    theirs = library(
        batch["text"],
        batch["mask"],
        visual_embeds=batch["vectors"],
        visual_attention_mask=batch["regions"],
    )
    ours, _ = network.meet(network.read(batch), batch["vectors"], batch)
    assert torch.allclose(ours, theirs.last_hidden_state[:, 0], atol=1e-4)
    assert facts["notes"] == {"started_from": str(tmp_path)}


def test_lxmert_from_its_checkpoint_is_the_library_s_model(tmp_path):
    sizes = {"l_layers": 2, "r_layers": 1, "x_layers": 2, "visual_feat_dim": WIDTH}
    library = make(tmp_path, transformers.LxmertModel, **sizes)
    network, _ = built("lxmert", MEMES, checkpoint=str(tmp_path), depth=12)
    batch = batch_of(network, MEMES)
    seen = batch["vectors"], batch["geometry"][..., :4]
    theirs = library(batch["text"], *seen, batch["mask"], batch["regions"])
    ours, regions = network.meet(network.read(batch), batch["vectors"], batch)
    assert torch.allclose(ours, theirs.language_output[:, 0], atol=1e-4)
    assert torch.allclose(regions[:, 0], theirs.vision_output[:, 0], atol=1e-4)


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("uniter", {"checkpoint": "nobody/nothing"}, "cannot download nobody/nothing"),
        ("uniter", {"checkpoint": XLM_ROBERTA.repo}, "is of type xlm-roberta"),
        ("prompthate", {"words": "good"}, "2 classes need 2 different words"),
    ],
)
def test_what_was_asked_for_is_never_replaced_by_something_else(name, settings, message):
    with pytest.raises(HmfsError, match=message):
        built(name, MEMES, **settings)


def test_a_prompt_has_one_blank_and_never_shows_a_meme_its_own_answer():
    network, facts = built("prompthate", MEMES, **PROMPTS)
    assert {each["id"] for each in facts["memory"]} == {each.id for each in MEMES}
    for each in [*MEMES, meme("[MASK] [SEP]")]:
        arrays = network.arrays(each)
        for draw in arrays["text"].T:
            assert np.array_equal(draw == network.tokenizer.mask_token_id, arrays["blank"])
            own, *shown, _ = network.tokenizer.decode(draw[1:]).split("[SEP]")
            assert [part.split()[-2] for part in shown] == ["n", "y"]
            assert own.partition("it was")[0].strip() not in [
                part.partition("it was")[0].strip() for part in shown
            ]


def test_the_ladder_gives_each_step_its_gain(store, tmp_path, hmfs):
    task(store, tmp_path, "uniter", train=24, dev=12)
    done = hmfs("study", "challenge", "--quick", "--report", tmp_path / "ladder.html")
    gains = re.findall(r"^ (\d) .* [+-]\d\.\d{3} \(.* experiment (\d)", done.out, re.MULTILINE)
    assert gains == [(str(step), str(step - 1)) for step in range(2, 7)]
    assert "on real reposts they are wrong" in done.out
    assert Run.open(store, "challenge-6-with-rules-quick").rules
    assert len(Run.open(store, "challenge-5-all-six-models-quick").summary["heads"]) == 6


def test_as_published_a_network_stops_on_dev_and_says_so(store, tmp_path):
    settings = task(store, tmp_path, "uniter", train=40, dev=20) | {"epochs": 3}
    result = finetune(store, "uniter", settings=settings | {"tune_on": "dev"})
    best = max(epoch.fold_auroc for epoch in result.curve)
    assert result.metrics["auroc"].value == pytest.approx(best)
    assert Run.open(store, result.run).tuned_on_dev
