"""Scores pictures one by one as their paths arrive, for `hmfs predict --stdin`."""

import os
from collections.abc import Iterable, Iterator

from ...featurestore import HmfsError, StoreLike
from ...featurestore.progress import log
from ...featurestore.remote.addresses import without_secrets
from ..saved.run import Run
from .inputs import encode_inputs
from .predict import FileName, Prediction
from .scoring import RunLike, find_run, with_threshold


def predict_stream(
    store: StoreLike,
    run: RunLike,
    images: Iterable[FileName],
    *,
    threshold: float | None = None,
    precision: float | None = None,
    recall: float | None = None,
) -> Iterator[Prediction]:
    """Yields each image's prediction, with a `label` of 0 or 1, before it takes the next image.

    Captions are read from the pictures. One that cannot be scored has the `reason` instead.
    """
    run = with_threshold(find_run(store, run), threshold, precision, recall)
    if not run.binary:
        raise HmfsError(
            f"--stdin answers 0 or 1, and {run.name!r} has {len(run.classes)} "
            f"{'labels' if run.lists else 'classes'}. "
            "Use: hmfs predict RUN IMAGE..."
        )
    for feature in run.features:
        if feature.text_columns or "image" not in (feature.fallback or feature).reads:
            raise HmfsError(
                f"--stdin gives pictures alone, from which {feature.name!r} cannot be computed. "
                "Fit a run without that feature."
            )
    if run.rules:
        log.warning("the pair and triple rules need a stored split, so they are not applied.")
    return (_predict(run, image) for image in images)


def _predict(run: Run, image: FileName) -> Prediction:
    from ...encoders import NewMeme

    id = without_secrets(os.fsencode(image).decode(errors="backslashreplace"))
    if not id:
        return Prediction(id, None, None, "no path was given")
    encoded = encode_inputs(run, [NewMeme(image)])
    if reason := encoded.reasons[0]:
        return Prediction(id, None, None, reason)
    probabilities = run.probabilities(encoded.x)
    return Prediction(id, float(run.scores(probabilities)[0]), int(run.decide(probabilities)[0]))
