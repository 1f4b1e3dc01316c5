"""The built-in pretrained encoders. Adding one takes a few lines here and nothing else."""

from .recipes import ImageRecipe, TextRecipe

SIGLIP2 = ImageRecipe(
    name="siglip2",
    paired="siglip2_text",
    about="SigLIP 2 B/16, the picture",
    repo="google/siglip2-base-patch16-224",
    revision="75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2",
    licence="Apache-2.0",
    megabytes=1540,
    proven=True,
    architecture="SiglipVisionModel",
    pooling="pooler_output",
    width=768,
)
SIGLIP2_TEXT = TextRecipe(
    name="siglip2_text",
    paired="siglip2",
    about="SigLIP 2 B/16, the caption",
    repo=SIGLIP2.repo,
    revision=SIGLIP2.revision,
    licence="Apache-2.0",
    megabytes=1540,
    proven=True,
    architecture="SiglipTextModel",
    pooling="pooler_output",
    width=768,
    max_tokens=64,
    always_pad=True,
    lower_case=True,
    fast=("int8f-bf16", "int8f", "int8", "bf16", "fp16"),  # `int8s` makes its worst captions worse.
)
VIT = ImageRecipe(
    name="vit",
    about="ViT-B/16",
    repo="google/vit-base-patch16-224",
    revision="3f49326eb077187dfe1c2a2bb15fbd74e6ab91e3",
    licence="Apache-2.0",
    megabytes=346,
    proven=True,
    pooling="cls",
    width=768,
    # SigLIP 2 gets no fixed ranges: with them, a fine pattern comes out far from fp32.
    fast=("int8f-bf16", "int8f", "int8s", "bf16", "merged", "fp16"),
)
RESNET50 = ImageRecipe(
    name="resnet50",
    about="ResNet-50",
    repo="timm/resnet50.a1_in1k",
    revision="767268603ca0cb0bfe326fa87277f19c419566ef",
    licence="Apache-2.0",
    megabytes=102,
    proven=True,
    architecture="timm",
    pooling="mean",
    width=2048,
    shortest_side=235,
    resample="bicubic",
    mean=(0.485, 0.456, 0.406),
    std=(0.229, 0.224, 0.225),
    fast=("bf16", "fp16"),  # Our int8 path speeds up matrix products, and it has none.
)
DISTILBERT = TextRecipe(
    name="distilbert",
    about="DistilBERT, English",
    repo="distilbert/distilbert-base-uncased",
    revision="12040accade4e8a0f71eabdb258fecc2e7e948be",
    licence="Apache-2.0",
    megabytes=269,
    proven=True,
    pooling="cls",
    width=768,
)
ROBERTA = TextRecipe(
    name="roberta",
    about="RoBERTa base, English",
    repo="FacebookAI/roberta-base",
    revision="e2da8e2f811d1448a5b465c236feacd80ffbac7b",
    licence="MIT",
    megabytes=502,
    proven=True,
    pooling="cls",
    width=768,
)
MBERT = TextRecipe(
    name="mbert",
    about="BERT base, 104 languages",
    repo="google-bert/bert-base-multilingual-cased",
    revision="3f076fdb1ab68d5b2880cb87a0886f315b8146f8",
    licence="Apache-2.0",
    megabytes=717,
    proven=True,
    pooling="cls",
    width=768,
    fast=(),  # In int8 and in bf16 alike, some captions come out far from fp32.
)
XLM_ROBERTA = TextRecipe(
    name="xlm_roberta",
    about="XLM-RoBERTa base, 100 languages",
    repo="FacebookAI/xlm-roberta-base",
    revision="e73636d4f797dec63c3081bb6ed5c7b0bb3f2089",
    licence="MIT",
    megabytes=1130,
    proven=True,
    pooling="cls",
    width=768,
)
XLNET = TextRecipe(
    name="xlnet",
    about="XLNet base, English",
    repo="xlnet/xlnet-base-cased",
    revision=None,
    licence="MIT",
    megabytes=470,
    pooling="last",
    width=768,
)
CLIP = ImageRecipe(
    name="clip",
    paired="clip_text",
    about="CLIP ViT-B/32, the picture",
    repo="openai/clip-vit-base-patch32",
    revision=None,
    licence="MIT",
    megabytes=610,
    pooling="features",
    width=512,
    shortest_side=224,
    round_down=True,
    resample="bicubic",
    mean=(0.48145466, 0.4578275, 0.40821073),
    std=(0.26862954, 0.26130258, 0.27577711),
)
CLIP_TEXT = TextRecipe(
    name="clip_text",
    paired="clip",
    about="CLIP ViT-B/32, the caption",
    repo=CLIP.repo,
    revision=None,
    licence="MIT",
    megabytes=610,
    pooling="features",
    width=512,
    max_tokens=77,
)

ENCODERS = [
    *(SIGLIP2, VIT, RESNET50, CLIP),
    *(SIGLIP2_TEXT, DISTILBERT, ROBERTA, MBERT, XLM_ROBERTA, XLNET, CLIP_TEXT),
]
