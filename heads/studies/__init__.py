"""Published studies, repeated on a store."""

from .design import Blend, Experiment, Finetune, Fit, Study
from .results import StudyResult
from .running import study

__all__ = ["Blend", "Experiment", "Finetune", "Fit", "Study", "StudyResult", "study"]
