"""`ocr`: the text in a picture, which stands in for a caption that is absent."""

from .recipe import OCR, Ocr

__all__ = ["OCR", "Ocr"]

ENCODERS = [OCR]
