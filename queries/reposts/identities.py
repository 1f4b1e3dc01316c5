"""What memes are recognised by: their image file, their thumbnail and their caption."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from ...featurestore import Progress, Store, StoreLike, no_progress
from ...featurestore.arrays import Column, positions
from ...featurestore.columns import IMAGE_HASH

Reader = Callable[[np.ndarray], np.ndarray]
"""From some memes' numbers to their thumbnails."""

# Listed, since "not a word character" would take emoji and the vowels of Indic scripts too.
_PUNCTUATION = re.compile(r"[!-/:-@\[-`{-~\xa1-\xbf\u2000-\u206f\u3001-\u3011]")


@dataclass(frozen=True)
class Identities:
    files: list[str | None]
    """The hash of each image file."""
    captions: list[str]
    pictured: np.ndarray
    """Which memes have a thumbnail."""
    thumbnails: Reader
    """They stay in the store until they are needed."""

    def __len__(self) -> int:
        return len(self.captions)

    def __add__(self, other: "Identities") -> "Identities":
        def thumbnails(memes: np.ndarray) -> np.ndarray:
            ours = memes < len(self)
            parts = [(self, memes[ours]), (other, memes[~ours] - len(self))]
            read = np.concatenate([side.thumbnails(some) for side, some in parts if len(some)])
            return read[np.argsort(np.argsort(~ours, kind="stable"))]

        pictured = np.r_[self.pictured, other.pictured]
        return Identities(
            self.files + other.files, self.captions + other.captions, pictured, thumbnails
        )


def read_identities(
    store: StoreLike, ids: Sequence[str] | Column, progress: Progress = no_progress
) -> Identities:
    """The identities of `ids`, in that order. An id that the store lacks matches nothing."""
    from ...encoders.embedding import make_thumbnails
    from ...encoders.thumbnails import to_pictures

    feature = make_thumbnails(store, progress)
    snapshot = Store(store).snapshot(reviewed=False)
    memes = snapshot.memes(["id", IMAGE_HASH, "text"])
    rows = positions(ids if isinstance(ids, Column) else pa.array(ids, pa.string()), memes["id"])
    memes = memes.take(pa.array(rows, mask=rows < 0))
    stored = feature is not None and feature.column in snapshot.versions

    def thumbnails(some: np.ndarray) -> np.ndarray:
        assert feature
        return to_pictures(snapshot.values(feature, rows[some]))

    return Identities(
        files=memes[IMAGE_HASH].to_pylist(),
        captions=[plain_caption(text) for text in memes["text"].to_pylist()],
        pictured=(rows >= 0) & (snapshot.covered(feature)[rows] if feature and stored else False),
        thumbnails=thumbnails,
    )


def plain_caption(text: str | None) -> str:
    """A caption without the case, spacing and punctuation that retyping changes."""
    folded = unicodedata.normalize("NFKC", text or "").casefold()
    return " ".join(_PUNCTUATION.sub(" ", folded).split())
