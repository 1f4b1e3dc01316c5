"""Heads: fitting them, judging them, and scoring memes with them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .contract import check_head
from .ensembling import ensemble
from .evaluation.evaluate import evaluate
from .export import export
from .finishing import FitResult
from .fitting import fit
from .listing import RunSummary, runs
from .lookup import find_head
from .predict import predict
from .run import Run
from .stream import predict_stream

if TYPE_CHECKING:
    from .endtoend.finetuning import finetune
    from .queues import informative_queue
    from .sampling import estimate, random_queue
    from .studies import study

_HEAVY = {
    "estimate": ".sampling",
    "finetune": ".endtoend.finetuning",
    "informative_queue": ".queues",
    "random_queue": ".sampling",
    "study": ".studies",
}

__all__ = [
    "FitResult",
    "Run",
    "RunSummary",
    "check_head",
    "ensemble",
    "estimate",
    "evaluate",
    "export",
    "find_head",
    "finetune",
    "fit",
    "informative_queue",
    "predict",
    "predict_stream",
    "random_queue",
    "runs",
    "study",
]


def __getattr__(name: str) -> Any:
    # These need the encoders and DuckDB, which scoring a file should not wait for.
    if name not in _HEAVY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HEAVY[name], __name__), name)
