"""Why a meme has no value for a feature, and what to do about it."""

import numpy as np
import pyarrow.compute as pc

from ..featurestore import Feature, HmfsError, Snapshot
from ..featurestore.arrays import mask
from ..featurestore.features import DONE

NOT_EMBEDDED = "not embedded"
NO_IMAGE = "no image"


def reason_absent(feature: Feature, key: str | None, outcome: str | None) -> str:
    return outcome or (NO_IMAGE if feature.reads and key is None else NOT_EMBEDDED)


def reasons_absent(snapshot: Snapshot, feature: Feature, rows: np.ndarray) -> np.ndarray:
    """For each of these rows, the reason, or None where there is a value."""
    state, reasons = snapshot.state(feature).take(rows), np.full(len(rows), None, dtype=object)
    absent = ~mask(pc.equal(state["outcome"], DONE))
    lacking = state.filter(absent).to_pylist()
    reasons[absent] = [reason_absent(feature, meme["key"], meme["outcome"]) for meme in lacking]
    return reasons


def require_embedded(snapshot: Snapshot, feature: Feature, reasons: np.ndarray, what: str) -> None:
    if count := int((reasons == NOT_EMBEDDED).sum()):
        raise HmfsError(
            f"{feature.name!r} has not been computed for {count:,} of {len(reasons):,} "
            f"{f'{what} memes'.strip()}. {embed_step(snapshot, feature)}"
        )


def embed_step(snapshot: Snapshot, feature: Feature) -> str:
    if not feature.reads:
        return "Ingest their vectors."
    if feature.column not in snapshot.versions:
        return (
            f"The store has no version {feature.version} of it. "
            f"Run: hmfs embed --encoder {feature.column}"
        )
    superseded = snapshot.current[feature.name] != feature
    return f"Run: hmfs embed --encoder {feature.column if superseded else feature.name}"
