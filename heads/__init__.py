"""Heads: fitting them, judging them, and scoring memes with them."""

from .contract import check_head
from .evaluation.evaluate import evaluate
from .export import export
from .fitting import FitResult, fit
from .listing import RunSummary, runs
from .lookup import find_head
from .predict import predict
from .run import Run
from .stream import predict_stream

__all__ = [
    "FitResult",
    "Run",
    "RunSummary",
    "check_head",
    "evaluate",
    "export",
    "find_head",
    "fit",
    "predict",
    "predict_stream",
    "runs",
]
