"""Hierarchical fusion, the `text` model, and the study of the two."""

import numpy as np
import pytest
import torch
from drawn_task import QUICK, draw_task
from kit import put
from narrow import narrow_hub, narrow_towers  # noqa: F401

from hmfs.encoders import embed
from hmfs.featurestore import HmfsError, Store
from hmfs.heads import Run, finetune, predict, study
from hmfs.heads.endtoend.batches import Cache, Epochs, collate
from hmfs.heads.endtoend.model import Meme
from hmfs.heads.endtoend.sarcasm import SarcasmFusion
from hmfs.heads.estimators.loop import State, to_tensors
from hmfs.heads.finetuning.inputs import sized
from hmfs.heads.training.plan import Options
from hmfs.queries import Database

CPU = torch.device("cpu")
PAPER = QUICK | {"pretrained": False, "learning_rate": 5e-3}
TOWER = QUICK | {"tower_rate": 2e-3}
TEXT = {key: value for key, value in TOWER.items() if key != "width"} | {"tweets": True}
narrow = pytest.mark.usefixtures("narrow_towers")


def tweets(store, count=240):
    """Sarcastic when the caption and the attributes disagree. Neither alone says anything."""
    moods, skies = ["love", "hate"], [["sun", "sky"], ["rain"]]
    memes = {
        "id": [f"m{n}" for n in range(count)],
        "text": [f"{moods[n % 2]} {'it ' * (n % 3)}{n}" for n in range(count)],
        "attributes": [skies[n // 2 % 2] for n in range(count)],
        "label": [int(n % 2 != n // 2 % 2) for n in range(count)],
        "both": [int(n % 4 == 2) for n in range(count)],
        "split": ["train" if n < count * 2 // 3 else "dev" for n in range(count)],
    }
    put(store, memes)
    return store


def auroc(store, **settings):
    return finetune(store, "sarcasm-fusion", settings=PAPER | settings).metrics["auroc"]


@pytest.mark.usefixtures("tiny_models")
def test_fusion_learns_a_drawn_label_that_needs_picture_and_caption(store, tmp_path, hmfs):
    draw_task(store, tmp_path / "img")
    put(store, {"id": ["m200"], "attributes": ["<b>wall"]})
    with pytest.raises(HmfsError, match="hmfs embed --encoder resnet50_grid"):
        auroc(store)
    embed(store, "resnet50_grid", exact=True, settings={"size": 64})
    assert auroc(store, epochs=12, patience=12).value > 0.9
    for using in ("text", "image"):
        alone = auroc(store, using=using, epochs=4)
        assert alone.low < 0.5 < alone.high

    [stored] = predict(store, "sarcasm-fusion", where="id = 'm200'")
    [meme] = store.snapshot().take(["image", "text"], np.array([200])).to_pylist()
    given = meme["image"], "--text", meme["text"], "--column", "attributes=<b>wall", "--explain"
    page = tmp_path / "page.html"
    [new] = hmfs("predict", "sarcasm-fusion", *given, "--drawing", page, "--json").json
    assert new["score"] == pytest.approx(stored.score, abs=1e-5)
    attention = new["explanation"]["attention"]
    assert np.shape(attention["picture"]) == (2, 2)
    assert [word for word, _ in attention["words"]] == meme["text"].split()
    assert [word for word, _ in attention["attributes"]] == ["b", "wall"]
    assert list(attention["inputs"]) == ["text", "image", "attributes"]
    assert sum(attention["inputs"].values()) == pytest.approx(1)
    assert "data:image/jpeg" in page.read_text()


@pytest.mark.usefixtures("tiny_models")
def test_without_a_column_the_attributes_are_the_features(store, tmp_path):
    draw_task(store, tmp_path / "img", train=16, dev=4)
    settings = PAPER | {"using": "text,attributes", "epochs": 1}
    with pytest.raises(HmfsError, match="hmfs embed --encoder attributes"):
        finetune(store, "sarcasm-fusion", settings=settings)
    embed(store, "attributes", exact=True, settings={"size": 64, "confidence": 0.001})
    run = finetune(store, "sarcasm-fusion", settings=settings).run
    [meme] = store.snapshot().take(["image", "text"], np.array([19])).to_pylist()
    [new] = predict(store, run, meme["image"], text=meme["text"], explain=True)
    [value] = store.snapshot().values(store.snapshot().feature("attributes"), np.array([19]))
    words = " ".join(value["words"].as_py()).split()
    assert words
    assert [word for word, _ in new.explanation.attention.attributes] == words
    assert new.score == pytest.approx(predict(store, run, where="id = 'm19'")[0].score, abs=1e-5)


@narrow
@pytest.mark.parametrize(
    ("model", "settings"),
    [("sarcasm-fusion", PAPER), ("sarcasm-fusion", TOWER), ("text", TEXT)],
)
def test_with_no_images_a_model_reads_the_caption_and_the_attributes(store, model, settings):
    # A narrow random transformer is slow to learn a disagreement. Of `both`, one input gives 0.83.
    target = "both" if model == "text" else "label"
    result = finetune(tweets(store), model, target=target, settings=settings)
    assert result.metrics["auroc"].value > 0.9
    [stored] = predict(store, model, where="id = 'm200'")
    [new] = predict(store, model, text="LOVE it it 200", columns={"attributes": "sun, sky"})
    assert new.score == pytest.approx(stored.score, abs=1e-5)


def test_an_edit_of_the_attributes_is_noticed_by_the_run(store):
    run = finetune(tweets(store), "sarcasm-fusion", settings=PAPER).run
    [before] = predict(store, run, where="id = 'm200'")
    put(store, {"id": ["m0", "m200"], "attributes": [["rain"], ["rain"]]})
    [after] = predict(store, run, where="id = 'm200'")
    assert (before.label, after.label) == (0, 1)
    assert Run.open(store, run).changes(Database(store)).edited == 1


def built(**settings):
    model = SarcasmFusion(pretrained=False, using="text,attributes", width=8, **settings)
    memes = [
        Meme("", None, caption, {}, {"attributes": attributes})
        for caption, attributes in [("a b", "x y"), ("a b c d e f", "z"), ("a b", "z"), ("", "")]
    ]
    torch.manual_seed(0)
    network = model.suited_to(CPU).build(model.survey(memes * 2, np.zeros(8)), 2).eval()
    return network, [network.arrays(meme) for meme in memes]


@torch.no_grad()
@pytest.mark.parametrize(
    "settings",
    [{}, {"reader": "cnn"}, {"representation_fusion": False}, {"modality_fusion": False}],
)
def test_padding_changes_no_score(settings):
    network, memes = built(**settings)
    alone = torch.cat([network(to_tensors(collate([meme]), CPU)) for meme in memes])
    assert network(to_tensors(collate(memes), CPU)) == pytest.approx(alone, abs=1e-6)


@torch.no_grad()
@pytest.mark.parametrize("early", [True, False])
@pytest.mark.parametrize("representation", [True, False])
def test_each_fusion_is_the_only_way_for_attributes_to_reach_its_stage(early, representation):
    network, memes = built(early_fusion=early, representation_fusion=representation)
    read = network._read(to_tensors(collate([memes[0], memes[2]]), CPU))
    states, weights = read[0].vectors, network._represented(read)[0].weights
    assert torch.allclose(states[0], states[1], atol=1e-7) != early
    assert bool((weights == 0.5).all()) != representation


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--set", "using=txt"], "Did you mean 'text'"),
        (["--set", "using=3"], "names with commas"),
        (["--set", "attributes=atributes"], "Did you mean 'attributes'"),
        (["--set", "attributes=label"], "'label' is no text"),
        (["--set", "pretrained=false", "--set", "layers=2"], "no towers"),
        (["--set", "using=attributes", "--target", "attributes"], "is the target"),
    ],
)
def test_bad_settings_get_a_message(store, hmfs, arguments, message):
    put(store, {"id": ["a"], "text": ["x"], "attributes": ["y"], "label": [1]})
    done = hmfs("finetune", "--model", "sarcasm-fusion", *arguments)
    assert done.code == 1
    assert message in done.err


def test_batches_by_length_show_each_meme_once_with_little_padding(tmp_path):
    lengths, cache = np.random.default_rng(0).integers(1, 40, 400), Cache(tmp_path)
    list(cache.extend({"mask": torch.ones(1, length)} for length in lengths))
    numbers = np.arange(400)
    batches = list(Epochs(cache, numbers, {"row": numbers}, 8, 0, State(), cache.lengths()))
    assert sorted(np.concatenate([batch["row"] for batch in batches])) == list(numbers)
    assert all((batch["mask"].sum(axis=1) == lengths[batch["row"]]).all() for batch in batches)
    assert sum(batch["mask"].size for batch in batches) < 1.05 * lengths.sum()


def test_a_large_train_gets_fewer_epochs_and_more_folds_unless_they_are_set():
    def schedule(train, given=()):
        model, options = sized(SarcasmFusion(), Options(folds=3), given, train)
        return model.epochs, options.folds

    assert [schedule(n) for n in (3000, 19_816, 10**6)] == [(8, 5), (2, 9), (2, 20)]
    assert schedule(19_816, {"epochs", "folds"}) == (8, 3)


@narrow
def test_the_study_runs_what_needs_no_image_and_trains_again_after_an_edit(tmp_path):
    store = tweets(Store(tmp_path / "store"), 48)
    result = study(store, "sarcasm", quick=True)
    assert not result.failures
    assert [arm.experiment for arm in result.arms] == [1, 1, 1, 3, 3, 3, 3, 5, 5]
    assert "left out: 2, 4" in result.notes[0]

    def created():
        return [Run.open(store, *arm.runs).created for arm in result.arms[:3]]

    before = created()
    put(store, {"id": ["m0"], "attributes": [["fog"]]})
    study(store, "sarcasm", quick=True, only=[1])
    assert [then == now for then, now in zip(before, created(), strict=True)] == [True, True, False]
