"""A run's features side by side: stored vectors, and then what its fine-tuned networks compute.

All that scores memes reads them through here, and so treats the two kinds alike.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ...featurestore import Feature, Progress, Snapshot, no_progress
from ...featurestore.arrays import Column
from ...featurestore.paged import Paged
from ..saved.outputs import Attention, is_network, kept_outputs
from ..saved.run import Run

if TYPE_CHECKING:
    from ...encoders import Encoded, NewMeme
    from ...queries import Database, Matrix
    from ..endtoend.memes import Unopened


def stored_part(run: Run) -> tuple[list[Feature], list[int]]:
    features = [feature for feature in run.features if not is_network(feature)]
    return features, run.widths[: len(features)]


def read_inputs(
    db: Database, run: Run, columns: Sequence[str], progress: Progress, **chosen: Any
) -> Matrix:
    """As `read_matrix`. `columns` must hold `id`."""
    from ...queries import read_matrix

    memes = read_matrix(db, stored_part(run)[0], columns, **chosen)
    for network in filter(is_network, run.features):
        rows = db.snapshot.rows_of(memes.rows["id"])
        x = kept_outputs(run.folder, network, db.snapshot, rows)
        gaps = np.full((len(rows), 1), None, dtype=object)
        if len(lacking := np.flatnonzero(np.isnan(x[:, 0]))):
            from ..endtoend.memes import stored_memes
            from ..endtoend.saved import load_scorer

            unscored = stored_memes(db, network, rows[lacking])
            scored = load_scorer(run.folder, network).outputs(unscored, len(lacking), progress)
            x[lacking], gaps[lacking, 0] = scored.x, scored.reasons
        memes = replace(
            memes,
            x=memes.x.beside(Paged.of(x)),
            features=(*memes.features, network),
            widths=(*memes.widths, x.shape[1]),
            gaps=np.hstack([memes.gaps, gaps]),
        )
    return memes


def recorded_inputs(snapshot: Snapshot, run: Run, rows: np.ndarray) -> Paged:
    """Only what needs no computing, with NaN for the rest."""
    from ...queries.matrix import page_vectors

    x = page_vectors(snapshot, stored_part(run)[0], rows)
    for network in filter(is_network, run.features):
        x = x.beside(Paged.of(kept_outputs(run.folder, network, snapshot, rows)))
    return x


def encode_inputs(run: Run, memes: Sequence[NewMeme], progress: Progress = no_progress) -> Encoded:
    from ...encoders import Encoded, encode

    stored, _ = stored_part(run)
    parts = [encode(stored, memes, progress=progress)] if stored else []
    for network in filter(is_network, run.features):
        from ..endtoend.memes import new_memes
        from ..endtoend.saved import load_scorer

        scorer = load_scorer(run.folder, network)
        parts.append(scorer.outputs(new_memes(network, memes), len(memes), progress))
    reasons = zip(*(part.reasons for part in parts), strict=True)
    return Encoded(np.hstack([p.x for p in parts]), [next(filter(None, r), None) for r in reasons])


def stored_attention(db: Database, run: Run, ids: Column) -> Iterator[Attention | None]:
    def memes(network: Feature) -> Iterable[Unopened]:
        from ..endtoend.memes import stored_memes

        return stored_memes(db, network, db.snapshot.rows_of(ids))

    return _attention(run, memes)


def new_attention(run: Run, given: Sequence[NewMeme]) -> Iterator[Attention | None]:
    def memes(network: Feature) -> Iterable[Unopened]:
        from ..endtoend.memes import new_memes

        return new_memes(network, given)

    return _attention(run, memes)


def _attention(
    run: Run, memes: Callable[[Feature], Iterable[Unopened]]
) -> Iterator[Attention | None]:
    """That of the first network which has any. Nothing is computed until it is asked for."""
    for network in filter(is_network, run.features):
        from ..endtoend.saved import load_scorer

        if (scorer := load_scorer(run.folder, network)).attends:
            yield from map(scorer.attention, memes(network))
            return
