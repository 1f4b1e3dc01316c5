"""Scores stored memes and new files."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from ...featurestore import HmfsError, Progress, Store, StoreLike, no_progress
from ...featurestore.images import named
from ...featurestore.paged import Paged
from ...featurestore.progress import log
from ..saved.outputs import Attention
from ..saved.run import RULES_NOTE, Run
from .explain import explain as explain_scores
from .given import FileName, given_memes
from .inputs import encode_inputs, new_attention, stored_attention
from .predictions import Prediction, Predictions
from .scoring import RunLike, find_run, read_memes, with_threshold
from .submission import check_submission, write_submission

if TYPE_CHECKING:
    from ...encoders import NewMeme

_Memes = tuple[list[str], Paged, list[str | None], Iterator[Attention | None]]


def predict(
    store: StoreLike,
    run: RunLike,
    *images: FileName,
    text: str | Sequence[str] | None = None,
    columns: Mapping[str, str | Sequence[str]] | None = None,
    split: str | None = None,
    where: str | None = None,
    explain: bool = False,
    threshold: float | None = None,
    precision: float | None = None,
    recall: float | None = None,
    output: FileName | None = None,
    challenge: bool = False,
    drawing: FileName | None = None,
    progress: Progress = no_progress,
) -> Predictions:
    """Scores new memes (`images`, `text`) or stored ones (`split`, `where`), in order.

    `run` is a name in the store, or an exported folder, which needs no store. `text` is one caption
    for every image, or one for each, and so is each of the other `columns` that the run reads.
    `output` names a CSV, JSONL or Parquet file to write as well; with `challenge`, its columns are
    `id,proba,label`, or for lists it is SemEval's JSON. With `explain`, `drawing` names an HTML
    page for the attention of a model that has some.
    """
    stored = not (images or text or columns) and not isinstance(text, str)
    if stored != (split is not None or where is not None):
        raise HmfsError(
            "predict scores either new memes or stored ones. "
            "Give IMAGE and --text, or else --split or --where."
        )
    if challenge and output is None:
        raise HmfsError("--challenge is a layout for a file. Name the file: --output FILE.csv")
    run = with_threshold(find_run(store, run), threshold, precision, recall)
    if output is not None:
        from ...queries.output import table_format

        (check_submission if challenge and run.lists else table_format)(output)
    if challenge and not (run.binary or run.lists):
        raise HmfsError(f"--challenge needs two classes, and {run.name!r} has more. Leave it out.")

    if stored:
        ids, x, reasons, attention = _stored(store, run, split, where, progress)
    else:
        ids, memes = given_memes(run, images, text, columns or {})
        encoded = encode_inputs(run, memes, progress)
        x, reasons, attention = encoded.x, encoded.reasons, new_attention(run, memes)
    if Store(store).runs.holds(run.folder):
        _warn_of_changes(store, run)
    probabilities = run.probabilities(x)
    if run.rules and stored:
        log.warning(RULES_NOTE)
        probabilities = run.with_rules(store, ids, probabilities)
    elif run.rules:
        log.warning("the pair and triple rules need a stored split, so they were not applied.")
    explanations = explain_scores(store, run, ids, x, attention) if explain else []
    predictions = Predictions(run, ids, probabilities, reasons, run.rules and stored, explanations)
    if unscored := Counter(reason.partition(":")[0] for reason in reasons if reason):
        counts = ", ".join(f"{count:,} ({why})" for why, count in unscored.most_common(5))
        log.warning(f"memes with no score: {counts}.")
    if drawing is not None and any(each and each.attention for each in explanations):
        from .drawing import draw_attention

        draw_attention(run.name, predictions, drawing, Store(store).locate if stored else named)
    if output is not None and challenge and run.lists:
        write_submission(((each.id, each.label) for each in predictions), output)
    elif output is not None:
        from ...queries.output import write_table

        write_table(predictions.to_table(challenge), output)
    return predictions


def predict_new(run: Run, ids: Sequence[str], memes: Sequence["NewMeme"]) -> list[Prediction]:
    """Scores memes that the caller has already checked, with no store and no warnings."""
    encoded = encode_inputs(run, memes)
    probabilities = run.probabilities(encoded.x)
    return list(Predictions(run, ids, probabilities, encoded.reasons))


def _warn_of_changes(store: StoreLike, run: Run) -> None:
    from ...queries import Database

    if changes := run.changes(Database(store)):
        log.warning(f"since {run.name!r} was fitted: {changes}.")


def _stored(
    store: StoreLike, run: Run, split: str | None, where: str | None, progress: Progress
) -> _Memes:
    from ...queries import Database

    db = Database(store)
    memes = read_memes(db, run, ["id"], split, where, progress=progress)
    if not len(memes) and where is None:
        raise HmfsError(f"the store has no {split} memes. To see its splits, run: hmfs status")
    if not len(memes):
        log.warning("no meme meets --where.")
    try:
        memes.require_embedded("chosen")
    except HmfsError as fact_and_step:
        log.warning(fact_and_step)
    ids = memes.rows["id"]
    return ids.to_pylist(), memes.x, memes.reasons, stored_attention(db, run, ids)
