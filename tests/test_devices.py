"""Where heads train, and what they score with."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from fitted import fill

from hmfs.encoders import Hardware
from hmfs.featurestore import HmfsError
from hmfs.heads import Run, find_head, fit, predict
from hmfs.heads.estimators import BUILT_IN, neural
from hmfs.heads.estimators.devices import boosting_device, training_device
from hmfs.heads.estimators.loop import to_tensors

NEURAL = [name for name in BUILT_IN if issubclass(find_head(name), neural.Concat)]
X = np.random.default_rng(0).normal(size=(60, 12)).astype(np.float32)


def fitted(name):
    y = X[:, :3] > 0 if name == "hierarchical" else X[:, :3].argmax(axis=1)
    edges = {"edges": [(0, 2)]} if name == "hierarchical" else {}
    return find_head(name)(widths=[4, 5, 3], epochs=2, **edges).fit(X, y), y


@pytest.mark.parametrize("name", NEURAL)
def test_numpy_scores_as_pytorch_does(name):
    head, _ = fitted(name)
    assert head.programs_.keys() == head._functions(head._network).keys()
    replayed = head.predict_proba(3 * X)
    del head.programs_, head._network
    assert replayed == pytest.approx(head.predict_proba(3 * X), abs=1e-5)


def test_a_network_that_numpy_cannot_follow_is_scored_by_pytorch():
    class Odd(neural.Mlp):
        def _build(self):
            network = super()._build()
            network.blocks.append(torch.nn.Softsign())
            return network

    head = Odd(epochs=20).fit(X, X[:, 0] > 0)
    assert not head.programs_
    assert head.score(X, X[:, 0] > 0) > 0.8


def test_scoring_with_neural_heads_does_not_import_pytorch(store):
    fill(store)
    for head in ("mlp", "hierarchical"):
        fit(store, head, settings={"epochs": 1, "folds": 2})
    script = """
import sys
from hmfs.heads import predict
assert all(predict(sys.argv[1], run, split="test")[0].score for run in ("mlp", "hierarchical"))
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script, store.path], check=True)


@pytest.mark.parametrize("name", NEURAL)
def test_a_loss_keeps_all_its_tensors_on_the_device(name):
    """PyTorch's `meta` device holds no values, and refuses tensors of the CPU as a GPU does."""
    head, y = fitted(name)
    batch = {"x": X, **head._targets(y, np.ones(len(y), np.float32))}
    batch |= dict.fromkeys(["friend", "foe"], np.ones((len(y), head.hidden), np.float32))
    head._network.to("meta").train()
    head._loss(to_tensors(batch, torch.device("meta"))).backward()
    assert all(weight.grad.is_meta for weight in head._network.parameters())


def test_a_card_is_chosen_where_it_pays_or_is_asked_for(monkeypatch):
    monkeypatch.setattr(Hardware, "device", "cuda")
    monkeypatch.setattr("xgboost.build_info", lambda: {"USE_CUDA": True})
    for choose in (training_device, boosting_device):
        asked = [("auto", 8_500), ("auto", 100_000), ("cuda", 10), ("cpu", 100_000)]
        assert [choose(*each) for each in asked] == ["cpu", "cuda", "cuda", "cpu"]
    monkeypatch.setattr("xgboost.build_info", lambda: {"USE_CUDA": False})
    assert boosting_device("auto", 100_000) == "cpu"
    with pytest.raises(HmfsError, match="without CUDA"):
        boosting_device("cuda", 10)


@pytest.mark.parametrize(("device", "fact"), [("cuda:99", "finds no"), ("tpu", "no device named")])
def test_a_device_that_is_not_there_is_refused(device, fact, store, hmfs):
    fill(store)
    refused = hmfs("fit", "--head", "mlp", "--device", device)
    assert refused.code == 1
    assert fact in refused.err


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA card")
@pytest.mark.parametrize("head", ["xgboost", *NEURAL])
def test_a_run_from_a_card_is_as_good_and_scores_without_one(head, store, monkeypatch):
    fill(store, train=600)
    card, cpu = (fit(store, head, name=device, device=device) for device in ("cuda", "cpu"))
    assert Run.open(store, "cuda").model.members[0].models[0].device == "cuda"
    assert card.metrics["auroc"].value == pytest.approx(cpu.metrics["auroc"].value, abs=0.05)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    script = (
        "import sys, hmfs.heads as h; print(h.predict(sys.argv[1], 'cuda', split='dev')[0].score)"
    )
    score = subprocess.check_output([sys.executable, "-c", script, store.path])
    assert float(score) == pytest.approx(predict(store, "cuda", split="dev")[0].score, abs=1e-5)
