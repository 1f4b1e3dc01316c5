"""Models that train on pixels, tokens and regions. Each module is imported when it is asked for."""

BUILT_IN = {
    "vit-roberta": "vit_roberta:VitRoberta",
    "cnn-gru": "scratch:CnnGru",
    "self-attention": "attention:SelfAttention",
    "cross-attention": "attention:CrossAttention",
    "visualbert": "single_stream:VisualBert",
    "uniter": "single_stream:Uniter",
    "mmbt": "single_stream:Mmbt",
    "oscar": "single_stream:Oscar",
    "vilbert": "two_stream:Vilbert",
    "lxmert": "two_stream:Lxmert",
    "prompthate": "prompthate:PromptHate",
    "sarcasm-fusion": "sarcasm:SarcasmFusion",
    "text": "text:Text",
}
