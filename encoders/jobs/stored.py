"""Memes of one commit, as an encoder reads them, here or on another machine."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from ...featurestore import Snapshot, Store
from ...featurestore.columns import IMAGE_HASH
from ...featurestore.features import DONE
from ...featurestore.texts import as_text
from ..encoder import BadInput, Encoder
from .running import Meme, input_for, source_for


class StoredMemes:
    """Memes are asked for by a table of their `row` and the row whose `file` is to be read."""

    def __init__(self, store: Store, snapshot: Snapshot, encoder: Encoder) -> None:
        self.store, self.encoder, self._version = store, encoder, snapshot.dataset.version
        self.snapshot = snapshot

    def __getstate__(self) -> dict[str, Any]:
        """Another machine opens the table for itself, with its own credentials."""
        return {name: value for name, value in vars(self).items() if name != "snapshot"}

    @cached_property
    def snapshot(self) -> Snapshot:
        return self.store.snapshot(reviewed=False).at(self._version)

    def memes(self, places: pa.Table) -> list[Meme]:
        [column] = self.encoder.feature.text_columns or ["text"]
        stored = self.snapshot.take(["image", column, IMAGE_HASH], places["file"].to_numpy())
        memes = [
            Meme(None if image is None else self.store.locate(image), as_text(text), image_hash)
            for image, text, image_hash in zip(*stored.to_pydict().values(), strict=True)
        ]
        needy = [at for at, meme in enumerate(memes) if source_for(self.encoder, meme)]
        if needy and (source := source_for(self.encoder, memes[needy[0]])):
            values = self._values(source, places["row"].to_numpy()[needy])
            for at, value in zip(needy, values, strict=True):
                memes[at] = replace(memes[at], source=value)
        return memes

    def inputs(self, places: pa.Table) -> Iterator[tuple[int, Any]]:
        """The row and the input of each meme that has a good one."""
        for row, meme in zip(places["row"].to_pylist(), self.memes(places), strict=True):
            with suppress(BadInput):
                yield row, input_for(self.encoder, meme)

    def _values(self, source: Encoder, rows: np.ndarray) -> list[Any]:
        feature = source.feature
        absent = BadInput(f"it has no {source.name!r} yet; run embed with --retry-failed")
        if feature.column not in self.snapshot.versions:
            return [absent] * len(rows)
        stored = self.snapshot.take([feature.column, feature.outcome], rows).to_pydict()
        return [
            value if outcome == DONE else BadInput(outcome) if outcome else absent
            for value, outcome in zip(*stored.values(), strict=True)
        ]
