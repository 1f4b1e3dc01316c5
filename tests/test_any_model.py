"""`hf:`, `timm:` and folders, on tiny models that are made here."""

import json
import shutil
from functools import partial
from types import SimpleNamespace

import huggingface_hub
import libraries
import numpy as np
import pytest
import tiny
import torch
import transformers
from kit import draw_memes, put
from PIL import Image
from safetensors.torch import save_file

from hmfs.encoders import Hardware, NewMeme, describe, embed, encode
from hmfs.encoders.origins import resolve
from hmfs.encoders.runtimes import convert, gate, loading
from hmfs.encoders.runtimes.compiled import compiled_file
from hmfs.encoders.runtimes.gate import cosines
from hmfs.encoders.weights import current_revision
from hmfs.featurestore import HmfsError, ingest

CPU = Hardware("cpu")
SMALL = {"hidden_size": 32, "num_attention_heads": 2}
CAPTIONS = ["a", "same size", "some more", "a much longer caption " * 3]
NOISE = np.random.default_rng(1).integers(256, size=(20, 20, 3), dtype=np.uint8)
PICTURES = [Image.fromarray(NOISE).resize(size) for size in [(301, 90), (166, 304), (64, 64)]]
bert = partial(tiny.bert, **SMALL)


@pytest.fixture(autouse=True)
def captions(tiny_models, store):
    torch.manual_seed(0)
    put(store, {"id": list("abcd"), "text": CAPTIONS})


@pytest.fixture
def publish(tmp_path, monkeypatch):
    """Puts a model in an empty Hugging Face cache."""
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))

    def publish(repo, make, commit="a" * 40):
        root = tmp_path / "hub" / f"models--{repo.replace('/', '--')}"
        (folder := root / "snapshots" / commit).mkdir(parents=True)
        make(folder)
        (root / "refs").mkdir(exist_ok=True)
        (root / "refs" / "main").write_text(commit)
        return folder

    return publish


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "My model").mkdir()
    return folder


@pytest.fixture
def unconverted(monkeypatch):
    """Most promises do not depend on OpenVINO, and converting takes a second."""
    monkeypatch.setattr(convert, "_traced", None)


def write(file, content):
    file.parent.mkdir(exist_ok=True)
    file.write_text(json.dumps(content))


def dinov2(folder):
    config = transformers.Dinov2Config(**SMALL, num_hidden_layers=1, image_size=56)
    transformers.Dinov2Model(config).save_pretrained(folder)
    sizes = {"size": {"shortest_edge": 63}, "crop_size": {"height": 56, "width": 56}}
    transformers.BitImageProcessor(**sizes).save_pretrained(folder)


def resnet(folder):
    config = transformers.ResNetConfig(hidden_sizes=[32], depths=[1], embedding_size=8)
    transformers.ResNetForImageClassification(config).save_pretrained(folder)
    transformers.ConvNextImageProcessor(size={"shortest_edge": 64}).save_pretrained(folder)


def deit(folder, **options):
    config = transformers.DeiTConfig(**SMALL, **tiny.ONE_BLOCK)
    transformers.DeiTForImageClassification(config).save_pretrained(folder)
    transformers.DeiTImageProcessor(do_normalize=False, **options).save_pretrained(folder)


def t5(folder):
    config = transformers.T5Config(vocab_size=tiny.word_pieces(folder), d_model=32, num_layers=1)
    transformers.T5EncoderModel(config).save_pretrained(folder)


def sentence_model(folder, pooling, steps=("Normalize",)):
    bert(folder)
    kinds = ["Transformer", "Pooling", *steps]
    modules = [
        {"path": f"{i}_{k}", "type": f"sentence_transformers.{k}"} for i, k in enumerate(kinds)
    ]
    write(folder / "modules.json", modules)
    write(folder / "1_Pooling/config.json", pooling)
    write(folder / "sentence_bert_config.json", {"max_seq_length": 12})


def vectors(store, typed, inputs):
    return resolve(str(typed), store.snapshot()).load(CPU).encode(inputs)


@pytest.mark.parametrize(
    ("make", "choice", "inputs", "library"),
    [
        (dinov2, "", PICTURES, libraries.pictures),
        (resnet, "", PICTURES, libraries.pictures),
        (deit, "", PICTURES, partial(libraries.pictures, pick=libraries.first)),
        (tiny.resnet50, "", PICTURES, libraries.timm_pictures),
        (tiny.clip, "", PICTURES, libraries.image_tower),
        (tiny.clip, ":text", CAPTIONS, libraries.BUILT_IN_WAYS["clip_text"]),
        (tiny.siglip2, ":text", CAPTIONS, libraries.siglip_captions),
        (bert, "", CAPTIONS, libraries.captions),
        (bert, ":mean", CAPTIONS, partial(libraries.captions, pick=libraries.mean)),
        (tiny.xlnet, "", CAPTIONS, libraries.BUILT_IN_WAYS["xlnet"]),
    ],
)
def test_a_model_gives_what_its_library_gives(
    store, folder, unconverted, make, choice, inputs, library
):
    make(folder)
    ours = vectors(store, f"{folder}{choice}", inputs)
    np.testing.assert_allclose(cosines(ours, library(folder, inputs)), 1, atol=1e-4)


def test_of_a_sequence_to_sequence_model_only_the_encoder_runs(store, folder):
    t5(folder)
    ids = transformers.AutoTokenizer.from_pretrained(folder)("some more", return_tensors="pt")
    tokens = transformers.T5EncoderModel.from_pretrained(folder)(ids["input_ids"]).last_hidden_state
    ours = vectors(store, f"{folder}:mean", ["some more"])
    np.testing.assert_allclose(ours, tokens.mean(1).detach(), atol=1e-4)


@pytest.mark.parametrize(
    ("pooling", "pick"),
    [
        ({"pooling_mode_cls_token": False, "pooling_mode_mean_tokens": True}, libraries.mean),
        ({"pooling_mode": "max"}, lambda output: output.last_hidden_state.amax(1)),
    ],
)
def test_a_sentence_model_keeps_its_own_steps(store, folder, pooling, pick):
    sentence_model(folder, pooling, ["Dense", "Normalize"])
    layer = {"in_features": 32, "out_features": 5, "bias": False}
    write(folder / "2_Dense/config.json", {**layer, "activation_function": "torch.nn.Tanh"})
    save_file(
        {"linear.weight": (weight := torch.randn(5, 32))}, folder / "2_Dense/model.safetensors"
    )
    prompts = {"prompts": {"query": "q "}, "default_prompt_name": "query"}
    write(folder / "config_sentence_transformers.json", prompts)

    pooled = libraries.captions(folder, [f"q {c}" for c in CAPTIONS], pick, max_length=12)
    expected = np.tanh(pooled @ weight.numpy().T)
    expected /= np.linalg.norm(expected, axis=1, keepdims=True)
    np.testing.assert_allclose(vectors(store, folder, CAPTIONS), expected, atol=1e-4)


def test_what_was_typed_and_the_columns_name_both_work(hmfs, store, publish, tmp_path, monkeypatch):
    publish("org/Small-BERT", bert)
    ingest(store, draw_memes(tmp_path / "memes", 40))
    [first] = hmfs("embed", "--encoder", "hf:org/Small-BERT", "--exact", "--json").json["features"]
    assert first["name"] == "hf_small_bert"
    query = "SELECT DISTINCT len(hf_small_bert) AS width FROM memes"
    assert hmfs("sql", query, "--json").json == [{"width": 32}]
    listed = hmfs("encoders", "--json").json[-1]
    assert (listed["name"], listed["about"]) == ("hf_small_bert", "hf:org/small-bert")

    monkeypatch.setattr(describe, "describe", None)
    monkeypatch.setattr(huggingface_hub, "snapshot_download", None)
    for name in ("hf:org/Small-BERT", "HF:org/small-bert", "hf_small_bert"):
        [again] = hmfs("embed", "--encoder", name, "--json").json["features"]
        assert (again["version"], again["computed"]) == (first["version"], 0)
        assert hmfs("fit", "--head", "logistic", "--features", name, "--name", "run").code == 0
    assert hmfs("predict", "run", "--text", "new words", "--json").json[0]["score"] is not None


def test_timm_finds_a_models_default_weights(store):
    recipe = resolve("timm:resnet50", store.snapshot())
    assert (recipe.name, recipe.repo) == ("timm_resnet50", "timm/resnet50.a1_in1k")


def test_models_of_one_name_get_a_column_each(store, publish, unconverted):
    for repo in ("one/vit", "other/vit"):
        publish(repo, bert)
    names = [f.name for f in embed(store, "hf:one/vit", "hf:other/vit").features]
    assert names[0] == "hf_vit" != names[1]
    assert [f.name for f in embed(store, "hf:other/vit", "hf:one/vit").features] == names[::-1]


@pytest.mark.parametrize(
    ("typed", "repo", "make"),
    [("hf:org/model", "org/model", bert), ("clip_text", "openai/clip-vit-base-patch32", tiny.clip)],
)
def test_a_store_stays_with_the_commit_that_it_first_saw(
    store, publish, unconverted, typed, repo, make
):
    publish(repo, make)
    [name] = [feature.name for feature in embed(store, typed).features]
    publish(repo, make, commit="b" * 40)
    assert embed(store, typed).computed == 0
    assert store.snapshot().feature(name).recipe["revision"] == "a" * 40


def test_a_changed_folder_is_a_new_version_and_never_fills_the_old(
    store, folder, unconverted, monkeypatch
):
    bert(folder)
    monkeypatch.chdir(folder.parent)
    [old] = embed(store, "My model/").features
    feature = store.snapshot().feature("./My model")
    assert (old.name, embed(store, folder).computed) == ("local_my_model", 0)

    bert(folder)
    put(store, {"id": ["new"], "text": ["more"]})
    with pytest.raises(HmfsError, match="has changed since"):
        embed(store, feature.column)
    with pytest.raises(HmfsError, match="has changed since"):
        encode([feature], [NewMeme(text="more")])
    [new] = embed(store, "local_my_model").features
    assert (new.name, new.computed) == (old.name, 5)
    assert new.version != old.version


def test_an_unknown_model_is_gated_on_more_memes(store, folder, monkeypatch, caplog):
    bert(folder)
    put(store, {"id": [str(n) for n in range(250)], "text": [f"n {n}" for n in range(250)]})
    monkeypatch.setattr(gate, "_worth_using", lambda *_: ["int8"])
    with caplog.at_level("INFO", "hmfs"):
        assert embed(store, folder, device="cpu").features[0].precision == "int8"
    assert "on 200 of your memes" in caplog.text


def test_pytorch_runs_what_openvino_cannot_convert(store, folder, unconverted, caplog):
    bert(folder)
    [result] = embed(store, folder, device="cpu").features
    assert (result.precision, result.computed) == ("fp32", 4)
    assert not compiled_file(resolve(str(folder), store.snapshot())).exists()
    assert "so PyTorch runs it" in caplog.text


def test_padding_on_a_gpu_leaves_every_pooling_as_it_is(store, folder, unconverted):
    bert(folder)
    for choice in ("mean", "max", "last"):
        recipe = resolve(f"{folder}:{choice}", store.snapshot())
        network = loading._torch_network(recipe, "cpu")
        padded = recipe.around(network, compiled_file(recipe).parent, gpu=True).encode(CAPTIONS)
        np.testing.assert_allclose(padded, recipe.load(CPU).encode(CAPTIONS), atol=1e-4)


def test_a_models_own_code_runs_only_when_asked(store, folder, unconverted, tmp_path, monkeypatch):
    bert(folder)
    (folder / "own.py").write_text(
        "import pathlib, transformers\n"
        f"pathlib.Path({str(ran := tmp_path / 'ran')!r}).touch()\n"
        "class Config(transformers.BertConfig): model_type = 'own'\n"
        "class Model(transformers.BertModel): config_class = Config\n"
    )
    own = {"model_type": "own", "auto_map": {"AutoConfig": "own.Config", "AutoModel": "own.Model"}}
    write(folder / "config.json", json.loads((folder / "config.json").read_text()) | own)
    with pytest.raises(HmfsError, match="HMFS_TRUST_REMOTE_CODE"):
        embed(store, folder)
    assert not ran.exists()

    monkeypatch.setenv("HMFS_TRUST_REMOTE_CODE", str(folder))
    monkeypatch.setattr(transformers.dynamic_module_utils, "HF_MODULES_CACHE", str(tmp_path / "py"))
    assert embed(store, folder).computed == 4
    assert ran.exists()


def pickled(folder):
    bert(folder)
    (folder / "model.safetensors").rename(folder / "pytorch_model.bin")


def without_tokenizer(folder):
    bert(folder)
    for file in folder.glob("token*"):
        file.unlink()


@pytest.mark.parametrize(
    ("make", "typed", "message"),
    [
        (pickled, "{}", "loads no pickles"),
        (without_tokenizer, "{}", "no tokenizer"),
        (bert, "{}:image", "Choose from: text, cls"),
        (partial(deit, do_pad=True, pad_size=256), "{}", "does more to a picture"),
        (partial(sentence_model, pooling={"pooling_mode": "weightedmean"}), "{}", "its pooling"),
        (shutil.rmtree, "{}", "there is no folder"),
        (shutil.rmtree, "org/model", "give hf:org/model"),
        (shutil.rmtree, "hf:org/nothing", "cannot download org/nothing"),
        (shutil.rmtree, "hf:", "names no model"),
        (shutil.rmtree, "timm:resnet18.a1_in1", "Did you mean 'resnet18.a1_in1k'"),
    ],
)
def test_a_model_that_cannot_be_used_gets_the_reason(hmfs, folder, make, typed, message):
    make(folder)
    result = hmfs("embed", "--encoder", typed.format(folder))
    assert result.code == 1
    assert message in result.err


def test_safetensors_come_from_the_hubs_bot_where_main_has_a_pickle(publish, monkeypatch):
    branches = {
        None: publish("org/old", pickled),
        "refs/pr/2": publish("org/old", bert, commit="2" * 40),
    }
    authors = {1: "SFconvertbot", 2: "SFconvertbot", 3: "SFconvertbot", 4: "stranger"}
    offers = [
        SimpleNamespace(num=n, author=author, git_reference=f"refs/pr/{n}")
        for n, author in authors.items()
    ]

    def files(repo, revision):
        other_weights = revision == "refs/pr/3"
        return [SimpleNamespace(path="pytorch_model.bin", blob_id=str(other_weights))]

    with monkeypatch.context() as online:
        online.setattr(huggingface_hub, "get_repo_discussions", lambda *_, **__: offers)
        online.setattr(huggingface_hub, "list_repo_tree", files)
        online.setattr(huggingface_hub, "snapshot_download", lambda _, **k: branches[k["revision"]])
        assert current_revision("org/old") == "2" * 40
    assert current_revision("org/old") == "2" * 40
