"""The store's SQL views, with the searches of `nearest.py` beside them."""

from copy import copy
from typing import Any, Self

import numpy as np
import pyarrow as pa

from ..featurestore import Feature, HmfsError, Snapshot, StoreLike
from ..featurestore.arrays import Column, is_vector
from ..featurestore.progress import log
from ..featurestore.selecting import Parameters, Selector
from ..featurestore.views import ROW
from .nearest import Searches
from .neighbours import Space


def searchable(snapshot: Snapshot, reads: str | None) -> list[Feature]:
    """The features that an `image`, a `text` or else a stored meme can search.

    Those that read the query itself come first; then pictures, and the default encoders.
    """
    usable = [f for f in snapshot.features.values() if is_vector(snapshot.kind(f))]
    if reads:
        from ..encoders.pairs import is_paired

        usable = [f for f in usable if f.reads == (reads,) or is_paired(f)]
    return sorted(
        usable, key=lambda f: (f.reads != (reads or "image",), not f.name.startswith("siglip2"))
    )


class Database(Selector):
    """One commit of a store. Keep it between searches, and it keeps their vectors warm."""

    def __init__(
        self, store: StoreLike = None, snapshot: Snapshot | None = None, *, exact: bool = False
    ) -> None:
        super().__init__(store, snapshot)
        self.exact = exact
        """Whether its searches bypass the vector index."""
        self._spaces: dict[Feature, Space] = {}
        self._readers: dict[tuple[Feature, str], Feature] = {}
        self._searches: Searches | None = None

    def stream(self, text: str, parameters: Parameters = None) -> pa.RecordBatchReader:
        if self._searches:
            self._searches.forget()
        return super().stream(text, parameters)

    def space(self, name: str | None, reads: str | None = None) -> Space:
        """A feature's vectors. With no name, one that can be searched by `image` or `text`."""
        feature = self.feature(name) if name else self._default(reads)
        if feature not in self._spaces:
            self._spaces[feature] = Space(self.snapshot, feature)
        return self._spaces[feature]

    def allowed(self, where: str | None) -> np.ndarray | None:
        """Which memes meet a condition, if there is one."""
        if where is None:
            return None
        allowed = np.zeros(self.snapshot.rows, dtype=bool)
        allowed[self.select([ROW], where=where)[ROW].to_numpy()] = True
        return allowed

    def among(self, ids: Column) -> str:
        """A condition that these memes meet, until the next call."""
        self.connection.register("chosen_ids", pa.table({"id": ids}))
        return "id IN (SELECT id FROM chosen_ids)"

    def vector_for(self, feature: Feature, *, image: Any = None, text: str | None) -> np.ndarray:
        """A picture or a phrase, as a query of this feature's vectors."""
        from ..encoders import NewMeme, encode
        from ..encoders.pairs import reader_for

        if image is None and not (text or "").strip():
            raise HmfsError("the phrase is empty. Give some words to search by.")
        if (key := (feature, "text" if image is None else "image")) not in self._readers:
            self._readers[key] = reader_for(*key, self.snapshot)
        columns = dict.fromkeys(feature.text_columns, text)
        encoded = encode([self._readers[key]], [NewMeme(image, text or "", columns)])
        if reason := encoded.reasons[0]:
            raise HmfsError(f"cannot use {image or 'the text'}: {reason}.")
        return encoded.x

    def twin(self) -> Self:
        """The same commit and vectors on another connection, for use while this one is busy."""
        twin = copy(self)
        twin._searches, twin._ready_for_users = None, False
        vars(twin).pop("connection", None)
        return twin

    def _default(self, reads: str | None) -> Feature:
        if not (usable := searchable(self.snapshot, reads)):
            raise HmfsError(
                f"the store has no {reads or 'vector'} feature to search. Run: hmfs embed"
            )
        chosen = usable[0]
        if len(usable) > 1 and chosen not in self._spaces:
            others = ", ".join(f.name for f in usable if f != chosen)
            log.info("Comparing by %r. Other features to choose from: %s.", chosen.name, others)
        return chosen

    def _prepare_for_users(self) -> None:
        super()._prepare_for_users()
        self._searches = Searches(self.twin())
        self._searches.register(self.connection)

    def _error_for(self, message: str) -> HmfsError:
        return (self._searches and self._searches.error) or super()._error_for(message)
