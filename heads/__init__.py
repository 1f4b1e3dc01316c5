"""Heads: fitting them, judging them, and scoring memes with them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .contract import check_head as check_head
    from .evaluation.evaluate import evaluate as evaluate
    from .finetuning.finetune import finetune as finetune
    from .predicting.export import export as export
    from .predicting.predict import predict as predict
    from .predicting.stream import predict_stream as predict_stream
    from .reviewing.queues import informative_queue as informative_queue
    from .reviewing.sampling import estimate as estimate
    from .reviewing.sampling import random_queue as random_queue
    from .saved.listing import RunSummary as RunSummary
    from .saved.listing import runs as runs
    from .saved.lookup import find_head as find_head
    from .saved.run import Run as Run
    from .studies import study as study
    from .training.ensembling import ensemble as ensemble
    from .training.finishing import FitResult as FitResult
    from .training.fitting import fit as fit

# Each is imported when it is first asked for, so that scoring a file does not wait for the rest.
_MODULES = {
    "FitResult": "training.finishing",
    "Run": "saved.run",
    "RunSummary": "saved.listing",
    "check_head": "contract",
    "ensemble": "training.ensembling",
    "estimate": "reviewing.sampling",
    "evaluate": "evaluation.evaluate",
    "export": "predicting.export",
    "find_head": "saved.lookup",
    "finetune": "finetuning.finetune",
    "fit": "training.fitting",
    "informative_queue": "reviewing.queues",
    "predict": "predicting.predict",
    "predict_stream": "predicting.stream",
    "random_queue": "reviewing.sampling",
    "runs": "saved.listing",
    "study": "studies",
}
__all__ = [*_MODULES]  # pyright: ignore[reportUnsupportedDunderAll]


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_MODULES[name]}", __name__), name)


def __dir__() -> list[str]:
    return __all__
