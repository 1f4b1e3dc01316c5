"""A Hugging Face cache of tiny random models, under the built-in encoders' names and revisions."""

import json
import string

import torch
import transformers
from safetensors.torch import save_file

ONE_BLOCK = {"num_hidden_layers": 1, "intermediate_size": 128}
LETTERS = [*string.ascii_lowercase, *string.digits]


def word_pieces(folder):
    special = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    pieces = [*special, *LETTERS, *(f"##{letter}" for letter in LETTERS)]
    tokenizer = transformers.BertTokenizer({piece: id for id, piece in enumerate(pieces)})
    tokenizer.save_pretrained(folder)
    return len(pieces)


def vit(folder):
    transformers.ViTModel(transformers.ViTConfig(**ONE_BLOCK)).save_pretrained(folder)


def siglip2(folder):
    text = {**ONE_BLOCK, "vocab_size": word_pieces(folder)}
    config = transformers.SiglipConfig(text_config=text, vision_config=ONE_BLOCK)
    transformers.SiglipModel(config).save_pretrained(folder)


def distilbert(folder):
    config = transformers.DistilBertConfig(
        vocab_size=word_pieces(folder), n_layers=1, hidden_dim=128
    )
    transformers.DistilBertModel(config).save_pretrained(folder)


def roberta(folder):
    size = word_pieces(folder)
    config = transformers.RobertaConfig(vocab_size=size, max_position_embeddings=514, **ONE_BLOCK)
    transformers.RobertaModel(config).save_pretrained(folder)


def resnet50(folder):
    import timm

    arguments = {"layers": [1, 1, 1, 1]}
    model = timm.create_model("resnet50", num_classes=2, **arguments)
    save_file(model.state_dict(), folder / "model.safetensors")
    config = {"architecture": "resnet50", "num_classes": 2, "model_args": arguments}
    (folder / "config.json").write_text(json.dumps(config))


MAKERS = {
    "google/vit-base-patch16-224": vit,
    "google/siglip2-base-patch16-224": siglip2,
    "distilbert/distilbert-base-uncased": distilbert,
    "FacebookAI/roberta-base": roberta,
    "timm/resnet50.a1_in1k": resnet50,
}


def make(hub, repo, revision):
    folder = hub / f"models--{repo.replace('/', '--')}" / "snapshots" / revision
    folder.mkdir(parents=True)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        MAKERS[repo](folder)
