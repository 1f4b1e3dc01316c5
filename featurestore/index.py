"""LanceDB's vector index on a feature: vectors in clusters, at one byte a value.

It has segments, which each cover some fragments. The commit that rewrites a fragment's vectors
takes that fragment out of its segment, even if the segment is still being built. So the index never
answers for a vector that has changed, and whoever searches reads the loose fragments themselves.
"""

import json
from typing import Any

import numpy as np
import pyarrow as pa
from lance._dataset.scanner import serialize_row_addrs

from .features import Feature
from .snapshot import Snapshot

NOTES = "hmfs.segment."
"""With a segment's id, the table's setting that holds its `probes` and whether it is `complete`."""
USUAL_K = 11
"""Ten neighbours of a stored meme, and the meme itself."""
_EFFORT = 0.65
"""For any other search, Lance chooses the clusters. At 0.5 it aims at a recall of 0.95."""
_REFINE, _QUERIES_AT_ONCE = 4, 256


class VectorIndex:
    """What one snapshot has of a feature's index, which may be nothing."""

    def __init__(self, snapshot: Snapshot, feature: Feature) -> None:
        self._dataset, self._column = snapshot.dataset, feature.column
        fragments = self._dataset.get_fragments()
        self._numbers = np.array([fragment.fragment_id for fragment in fragments], dtype=np.int64)
        self._starts = np.array([span.start for span in snapshot.spans], dtype=np.int64)
        # Rows that another program has deleted leave gaps between Lance's addresses.
        whole = sum(fragment.physical_rows for fragment in fragments) == snapshot.rows
        found = [i for i in self._dataset.describe_indices() if whole and i.name == self._column]
        self.segments = [s for index in found for s in index.segments if len(s.fragment_ids)]
        covered = {number for segment in self.segments for number in segment.fragment_ids}
        self.loose = [i for i, number in enumerate(self._numbers) if number not in covered]
        """The fragments that it does not cover."""
        settings = self._dataset.config()
        notes = [json.loads(settings.get(NOTES + s.uuid, "{}")) for s in self.segments]
        self._probes = [note.get("probes", 0) for note in notes]
        self.complete = bool(notes) and all(note.get("complete") for note in notes)
        """Whether `embed` has been through every meme that it covers."""

    def nearest(
        self, queries: np.ndarray, k: int, allowed: np.ndarray | None, stored: bool
    ) -> tuple[np.ndarray, np.ndarray] | None:
        """Each query's likely `k` nearest rows and their true cosines. None if it finds too few.

        `stored` says that the queries are vectors of the table, as when the probes were measured.
        """
        reach, among = {"search_effort": _EFFORT}, None
        if allowed is not None:
            among = serialize_row_addrs(self._addresses(np.flatnonzero(allowed)).tolist())
            # The fewer rows a filter leaves, the further away the nearest of them are.
            reach["search_effort"] += (1 - _EFFORT) * (1 - allowed.mean()) ** 2
        elif stored and k <= USUAL_K and all(self._probes):
            reach = {"nprobes": max(self._probes)}
        segments, rows, cosines = [segment.uuid for segment in self.segments], [], []
        for some in np.split(queries, range(_QUERIES_AT_ONCE, len(queries), _QUERIES_AT_ONCE)):
            found = self.search(some, k, segments, reach, among).sort_by("query_index")
            cosines.append(1 - found["_distance"].to_numpy())
            if len(found) < k * len(some) or not np.isfinite(cosines[-1]).all():
                return None
            rows.append(self._rows(found["_rowaddr"].to_numpy().astype(np.int64)))
        return np.concatenate(rows).reshape(-1, k), np.concatenate(cosines).reshape(-1, k)

    def search(
        self,
        queries: np.ndarray,
        k: int,
        segments: list[str],
        reach: dict[str, Any],
        among: bytes | None = None,
    ) -> pa.Table:
        """Lance's own answer. Its distances are from the stored vectors, not the index's bytes."""
        alone = len(queries) == 1  # Which Lance answers sooner than a batch of one.
        asked = {"column": self._column, "q": queries[0] if alone else queries, "k": k}
        found = self._dataset.scanner(
            ["_distance"],
            nearest={**asked, **reach, "refine_factor": _REFINE},
            index_segments=segments,
            row_addr_allowlist=among,
            prefilter=True,
            fast_search=True,
            with_row_address=True,
        ).to_table()
        return found.append_column("query_index", pa.repeat(0, len(found))) if alone else found

    def _addresses(self, rows: np.ndarray) -> np.ndarray:
        fragments = np.searchsorted(self._starts, rows, side="right") - 1
        return (self._numbers[fragments] << 32) + rows - self._starts[fragments]

    def _rows(self, addresses: np.ndarray) -> np.ndarray:
        order = np.argsort(self._numbers)
        fragments = order[np.searchsorted(self._numbers, addresses >> 32, sorter=order)]
        return self._starts[fragments] + (addresses & 0xFFFFFFFF)
