"""Models that train on pixels, tokens and regions. Each module is imported when it is asked for."""

BUILT_IN = {
    "vit-roberta": "vit_roberta:VitRoberta",
    "cnn-gru": "scratch:CnnGru",
    "self-attention": "attention:SelfAttention",
    "cross-attention": "attention:CrossAttention",
}
