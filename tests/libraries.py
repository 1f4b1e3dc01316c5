"""Each model as its own library's documentation runs it, with none of hmfs's code."""

from functools import partial

import numpy as np
import torch
import transformers


def first(output):
    return output.last_hidden_state[:, 0]


def last(output):
    return output.last_hidden_state[:, -1]


def mean(output):
    return output.last_hidden_state.mean(1)


def pooled(output):
    return output.pooler_output.flatten(1)


def _model(folder, method):
    model = transformers.AutoModel.from_pretrained(folder, dtype=torch.float32)
    return getattr(model, method)


@torch.inference_mode()
def pictures(folder, inputs, pick=pooled, method="forward"):
    run, prepare = _model(folder, method), transformers.AutoImageProcessor.from_pretrained(folder)
    return np.concatenate([pick(run(**prepare(one, return_tensors="pt"))) for one in inputs])


@torch.inference_mode()
def captions(folder, inputs, pick=first, method="forward", **options):
    """hmfs collapses white space on purpose, so the library is given it collapsed."""
    run, prepare = _model(folder, method), transformers.AutoTokenizer.from_pretrained(folder)
    options = {"truncation": True, "max_length": 512, "return_tensors": "pt", **options}
    return np.concatenate([pick(run(**prepare(" ".join(c.split()), **options))) for c in inputs])


def siglip_captions(folder, inputs):
    lowered = [caption.lower() for caption in inputs]
    options = {"padding": "max_length", "max_length": 64, "return_attention_mask": False}
    return captions(folder, lowered, pooled, "get_text_features", **options)


@torch.inference_mode()
def timm_pictures(folder, inputs):
    import timm

    model = timm.create_model(f"local-dir:{folder}", pretrained=True, num_classes=0).eval()
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    return np.concatenate([model(prepare(picture)[None]) for picture in inputs])


image_tower = partial(pictures, method="get_image_features")

BUILT_IN_WAYS = {
    "siglip2": image_tower,
    "clip": image_tower,
    "vit": partial(pictures, pick=first),
    "resnet50": timm_pictures,
    "siglip2_text": siglip_captions,
    "clip_text": partial(captions, pick=pooled, method="get_text_features", max_length=77),
    "xlnet": partial(captions, pick=last),
    **dict.fromkeys(["distilbert", "roberta", "mbert", "xlm_roberta"], captions),
}
