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
    transformers.ViTImageProcessor().save_pretrained(folder)


def siglip2(folder):
    text = {**ONE_BLOCK, "vocab_size": word_pieces(folder)}
    config = transformers.SiglipConfig(text_config=text, vision_config=ONE_BLOCK)
    transformers.SiglipModel(config).save_pretrained(folder)
    transformers.SiglipImageProcessor(resample=2).save_pretrained(folder)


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
    config["pretrained_cfg"] = model.pretrained_cfg
    (folder / "config.json").write_text(json.dumps(config))


def bert(folder, **sizes):
    config = transformers.BertConfig(vocab_size=word_pieces(folder), **ONE_BLOCK, **sizes)
    transformers.BertModel(config).save_pretrained(folder)


def xlm_roberta(folder):
    size = word_pieces(folder)
    config = transformers.XLMRobertaConfig(
        vocab_size=size, max_position_embeddings=514, **ONE_BLOCK
    )
    transformers.XLMRobertaModel(config).save_pretrained(folder)


def xlnet(folder):
    special = ["<unk>", "<s>", "</s>", "<cls>", "<sep>", "<pad>", "<mask>", "<eod>", "<eop>"]
    pieces = [(piece, -1.0) for piece in [*special, "\u2581", *LETTERS]]
    transformers.XLNetTokenizer(pieces).save_pretrained(folder)
    config = transformers.XLNetConfig(
        vocab_size=len(pieces), d_model=768, n_head=12, n_layer=1, d_inner=128
    )
    transformers.XLNetModel(config).save_pretrained(folder)


def clip(folder):
    pieces = [*LETTERS, *(f"{letter}</w>" for letter in LETTERS)]
    pieces += ["<|startoftext|>", "<|endoftext|>"]
    vocabulary = {piece: id for id, piece in enumerate(pieces)}
    transformers.CLIPTokenizer(vocabulary, merges=[]).save_pretrained(folder)
    transformers.CLIPImageProcessor().save_pretrained(folder)
    tower = {**ONE_BLOCK, "hidden_size": 128, "num_attention_heads": 2}
    # The published config has this wrong id too, which transformers makes allowance for.
    text = {**tower, "vocab_size": len(pieces), "bos_token_id": 0, "eos_token_id": 2}
    config = transformers.CLIPConfig(text_config=text, vision_config=tower)
    transformers.CLIPModel(config).save_pretrained(folder)


def detr(folder):
    backbone = transformers.ResNetConfig(
        embedding_size=8, hidden_sizes=[8] * 4, depths=[1] * 4, out_features=["stage4"]
    )
    sizes = {"d_model": 32, "encoder_layers": 1, "decoder_layers": 1, "num_queries": 4}
    names = {0: "cat", 1: "dog"}
    config = transformers.DetrConfig(backbone_config=backbone, id2label=names, **sizes)
    model = transformers.DetrForObjectDetection(config)
    model.class_labels_classifier.bias.data[:] = torch.tensor([1.0, 0, -1])
    model.save_pretrained(folder)


def smolvlm(folder):
    from tokenizers import Tokenizer, decoders, models

    words = ["?", ".", " a", " person", " cat", " holding", "ian", " Asian"]
    words += [f" {word}" for word in ("black", "white", "man", "woman", "old", "girls", "her")]
    tokenizer = Tokenizer(models.WordLevel({word: id for id, word in enumerate(words)}, "?"))
    tokenizer.decoder = decoders.Fuse()
    tokenizer.save(str(folder / "tokenizer.json"))
    tower = {**ONE_BLOCK, "hidden_size": 32, "num_attention_heads": 2}
    config = transformers.Idefics3Config(
        text_config={**tower, "model_type": "llama", "vocab_size": len(words)},
        vision_config={**tower, "image_size": 512, "patch_size": 64},
        pad_token_id=0,
    )
    transformers.Idefics3ForConditionalGeneration(config).save_pretrained(folder)


MAKERS = {
    "facebook/detr-resnet-50": detr,
    "HuggingFaceTB/SmolVLM-256M-Instruct": smolvlm,
    "google-bert/bert-base-multilingual-cased": bert,
    "FacebookAI/xlm-roberta-base": xlm_roberta,
    "xlnet/xlnet-base-cased": xlnet,
    "openai/clip-vit-base-patch32": clip,
    "google/vit-base-patch16-224": vit,
    "google/siglip2-base-patch16-224": siglip2,
    "distilbert/distilbert-base-uncased": distilbert,
    "FacebookAI/roberta-base": roberta,
    "timm/resnet50.a1_in1k": resnet50,
}


def make(hub, repo, revision):
    folder = hub / f"models--{repo.replace('/', '--')}" / "snapshots" / (revision or "0" * 40)
    folder.mkdir(parents=True)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        MAKERS[repo](folder)
