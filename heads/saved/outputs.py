"""A fine-tuned network is a feature of its run, whose values are its log-probabilities.

The store has no column for it. The run computes it, and keeps what it gave for dev and test.
"""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ...featurestore import Feature, Snapshot
from ...featurestore.arrays import differs, positions
from ...featurestore.columns import IMAGE_HASH, TEXT_HASH
from .saving import from_column, to_column

NETWORK = "network"


@dataclass(frozen=True)
class Attention:
    """Where a network looked. In each part, the shares add up to 1, unless it is empty."""

    image: str | None
    picture: list[list[float]]
    """Row by row, over the whole picture."""
    words: list[tuple[str, float]]
    attributes: list[tuple[str, float]] = field(default_factory=list)
    inputs: dict[str, float] = field(default_factory=dict)
    """How much each input counted, in a network that weighs them."""


def is_network(feature: Feature) -> bool:
    return feature.recipe.get("kind") == NETWORK


def stored_features(feature: Feature) -> list[Feature]:
    """What the store must hold for it: the features that a network reads, or else itself."""
    if not is_network(feature):
        return [feature]
    return [Feature.from_json(saved) for saved in feature.recipe["features"]]


def network_files(folder: Path, network: Feature) -> list[Path]:
    return sorted(folder.glob(f"*-{network.version}[-.]*"))


def input_hashes(snapshot: Snapshot, network: Feature, rows: np.ndarray) -> pa.Table:
    usual = snapshot.take(["id", IMAGE_HASH, TEXT_HASH], rows)
    columns = dict(zip(usual.column_names, usual.columns, strict=True))
    return pa.table(columns | snapshot.column_hashes([network], rows))


def keep_outputs(
    folder: Path, network: Feature, snapshot: Snapshot, rows: np.ndarray, x: np.ndarray
) -> None:
    kept = input_hashes(snapshot, network, rows).append_column("outputs", to_column(x))
    pq.write_table(kept, folder / f"outputs-{network.version}.parquet")


def kept_outputs(
    folder: Path, network: Feature, snapshot: Snapshot, rows: np.ndarray
) -> np.ndarray:
    """NaN for a meme that the run has not kept, or whose inputs have changed since."""
    x = np.full((len(rows), network.recipe["classes"]), np.nan, np.float32)
    if (file := folder / f"outputs-{network.version}.parquet").exists():
        kept: pa.Table = pq.read_table(file)
        now = input_hashes(snapshot, network, rows)
        places = positions(now["id"], kept["id"])
        found = np.flatnonzero(places >= 0)
        kept, now = kept.take(places[found]), now.take(found)
        same = ~np.logical_or.reduce([differs(kept[key], now[key]) for key in now.column_names])
        x[found[same]] = from_column(kept["outputs"])[same]
    return x
