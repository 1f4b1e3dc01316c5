"""Merging tokens, on a small ViT that knows no positions, so that equal patches stay equal."""

import numpy as np
import torch
import transformers

from hmfs.encoders import Hardware
from hmfs.encoders.runtimes.convert import _traced
from hmfs.encoders.runtimes.cpu import Compiled
from hmfs.encoders.runtimes.merging import MERGES, merge_tokens


class FirstToken(torch.nn.Module):
    def __init__(self):
        super().__init__()
        sizes = {"hidden_size": 32, "num_attention_heads": 2, "intermediate_size": 32}
        config = transformers.ViTConfig(num_hidden_layers=4, initializer_range=0.2, **sizes)
        self.vit = transformers.ViTModel(config).eval().requires_grad_(False)
        self.vit.embeddings.position_embeddings.zero_()

    def forward(self, pixels):
        return self.vit(pixels).last_hidden_state[:, 0]


def test_joining_the_tokens_of_a_plain_area_changes_nothing():
    torch.manual_seed(0)
    module, pixels = FirstToken(), torch.randn(1, 3, 224, 224)
    pixels[:, :, 48:176] = 0.5
    model = merge_tokens(_traced(module, [(pixels,)]), {0: 24, 1: 16})
    softmaxes = [node for node in model.get_ordered_ops() if node.get_type_name() == "Softmax"]
    assert [node.get_output_shape(0)[3] for node in softmaxes] == [197, 173, 157, 157]
    merged = Compiled(model, "merged", Hardware("cpu"))(pixels.numpy())
    np.testing.assert_allclose(merged, module(pixels), atol=1e-3)


def test_the_merges_that_stored_vectors_depend_on_are_as_they_were():
    assert MERGES == {4: 24, 6: 24, 8: 16}
