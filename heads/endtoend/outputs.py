"""A fine-tuned network is a feature of its run, whose values are its log-probabilities.

The store has no column for it. The run computes it, and keeps what it gave for dev and test.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ...featurestore import Feature, Snapshot
from ...featurestore.arrays import differs, positions
from ...featurestore.columns import IMAGE_HASH, TEXT_HASH
from ..saving import from_column, to_column

NETWORK = "network"
_KEYS = ["id", IMAGE_HASH, TEXT_HASH]


@dataclass(frozen=True)
class Attention:
    """Where a network looked. The picture's shares add up to 1, and so do the words'."""

    image: str
    picture: list[list[float]]
    """Row by row, over the whole picture."""
    words: list[tuple[str, float]]


def is_network(feature: Feature) -> bool:
    return feature.recipe.get("kind") == NETWORK


def stored_features(feature: Feature) -> list[Feature]:
    """What the store must hold for it: the features that a network reads, or else itself."""
    if not is_network(feature):
        return [feature]
    return [Feature.from_json(saved) for saved in feature.recipe["features"]]


def network_files(folder: Path, network: Feature) -> list[Path]:
    return sorted(folder.glob(f"*-{network.version}[-.]*"))


def keep_outputs(
    folder: Path, network: Feature, snapshot: Snapshot, rows: np.ndarray, x: np.ndarray
) -> None:
    kept = snapshot.take(_KEYS, rows).append_column("outputs", to_column(x))
    pq.write_table(kept, folder / f"outputs-{network.version}.parquet")


def kept_outputs(
    folder: Path, network: Feature, snapshot: Snapshot, rows: np.ndarray
) -> np.ndarray:
    """NaN for a meme that the run has not kept, or whose image or caption has changed since."""
    x = np.full((len(rows), network.recipe["classes"]), np.nan, np.float32)
    if (file := folder / f"outputs-{network.version}.parquet").exists():
        kept: pa.Table = pq.read_table(file)
        now = snapshot.take(_KEYS, rows)
        places = positions(now["id"], kept["id"])
        found = np.flatnonzero(places >= 0)
        kept, now = kept.take(places[found]), now.take(found)
        same = ~np.logical_or.reduce([differs(kept[key], now[key]) for key in _KEYS])
        x[found[same]] = from_column(kept["outputs"])[same]
    return x
