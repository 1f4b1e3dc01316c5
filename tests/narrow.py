"""ViT and RoBERTa of three layers and a width of 32, which train in a moment."""

import pytest
import torch


@pytest.fixture(scope="session")
def narrow_hub(tmp_path_factory):
    import transformers
    from tiny import word_pieces

    from hmfs.encoders.pretrained import ROBERTA, VIT

    hub = tmp_path_factory.mktemp("narrow")
    sizes = {"hidden_size": 32, "num_attention_heads": 2, "intermediate_size": 64}
    sizes |= {"num_hidden_layers": 3, "initializer_range": 0.15}
    vit, roberta = (
        hub / f"models--{recipe.repo.replace('/', '--')}" / "snapshots" / recipe.revision
        for recipe in (VIT, ROBERTA)
    )
    with torch.random.fork_rng():
        torch.manual_seed(0)
        transformers.ViTModel(transformers.ViTConfig(patch_size=56, **sizes)).save_pretrained(vit)
        config = transformers.RobertaConfig(vocab_size=word_pieces(roberta), **sizes)
        transformers.RobertaModel(config).save_pretrained(roberta)
    return hub


@pytest.fixture
def narrow_towers(narrow_hub, monkeypatch):
    from huggingface_hub import constants

    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(narrow_hub))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
