"""Why a meme has no value for a feature, and what to do about it."""

from ..featurestore import Feature, Snapshot

NOT_EMBEDDED = "not embedded"
NO_IMAGE = "no image"


def reason_absent(feature: Feature, key: str | None, outcome: str | None) -> str:
    return outcome or (NO_IMAGE if feature.reads and key is None else NOT_EMBEDDED)


def embed_step(snapshot: Snapshot, feature: Feature) -> str:
    if not feature.reads:
        return "Ingest their vectors."
    superseded = feature.column in snapshot.versions and snapshot.current[feature.name] != feature
    if feature.column not in snapshot.versions:
        return (
            f"The store has no version {feature.version} of it. "
            f"Run: hmfs embed --encoder {feature.column}"
        )
    return f"Run: hmfs embed --encoder {feature.column if superseded else feature.name}"
