"""Encoders turn memes into features: recipes, decoding, runtimes and the embed job."""

from .embedding import EmbedResult, FeatureResult, embed, make_thumbnails
from .encoder import BadInput, Encoder, Model
from .hardware import Hardware
from .listing import list_encoders
from .new_memes import Encoded, NewMeme, encode
from .recipes import ImageRecipe, TextRecipe

__all__ = [
    "BadInput",
    "EmbedResult",
    "Encoded",
    "Encoder",
    "FeatureResult",
    "Hardware",
    "ImageRecipe",
    "Model",
    "NewMeme",
    "TextRecipe",
    "embed",
    "encode",
    "list_encoders",
    "make_thumbnails",
]
