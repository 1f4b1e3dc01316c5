"""Heads: fitting them, judging them, and scoring memes with them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .contract import check_head
from .evaluation.evaluate import evaluate
from .listing import RunSummary, runs
from .lookup import find_head
from .predicting.export import export
from .predicting.predict import predict
from .predicting.stream import predict_stream
from .run import Run
from .training.ensembling import ensemble
from .training.finishing import FitResult
from .training.fitting import fit

if TYPE_CHECKING:
    from .endtoend.finetuning import finetune
    from .reviewing.queues import informative_queue
    from .reviewing.sampling import estimate, random_queue
    from .studies import study

_HEAVY = {
    "estimate": ".reviewing.sampling",
    "finetune": ".endtoend.finetuning",
    "informative_queue": ".reviewing.queues",
    "random_queue": ".reviewing.sampling",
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
