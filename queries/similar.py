"""`hmfs similar`: the stored memes that are nearest to one of them, a picture or a phrase."""

import os

import pyarrow as pa

from ..featurestore import Feature, HmfsError, StoreLike
from ..featurestore.arrays import is_vector
from ..featurestore.progress import log
from .database import Database
from .neighbours import search, stored_vectors, vector_feature


def similar(
    store: StoreLike,
    id: str | int | None = None,
    *,
    image: str | os.PathLike[str] | None = None,
    text: str | None = None,
    feature: str | None = None,
    where: str | None = None,
    k: int = 10,
) -> pa.Table:
    """`id`, `similarity`, `text`, `label` and `split` of the `k` nearest memes, best first."""
    if [id, image, text].count(None) != 2:
        raise HmfsError("give one thing to search by: a meme's id, --image FILE or --text TEXT.")
    db = Database(store)
    needs = "image" if image is not None else "text" if text is not None else None
    chosen = vector_feature(db, feature) if feature else _default(db, needs)
    if needs is None:
        rows, vectors = stored_vectors(db, chosen, [str(id)])
        return search(db, chosen, vectors, k, where, rows)[0]

    from ..encoders import NewMeme, encode

    if chosen.reads and chosen.reads != (needs,):
        raise HmfsError(f"{chosen.name!r} does not read {needs}. Choose another --feature.")
    encoded = encode([chosen], [NewMeme(image, text or "")])
    if reason := encoded.reasons[0]:
        raise HmfsError(f"cannot use {image or 'the text'}: {reason}.")
    return search(db, chosen, encoded.x, k, where)[0]


def _default(db: Database, needs: str | None) -> Feature:
    """Pictures before captions, and the default encoders before others."""
    snapshot = db.snapshot
    usable = [
        feature
        for feature in snapshot.features.values()
        if is_vector(snapshot.kind(feature)) and (needs is None or feature.reads == (needs,))
    ]
    if not usable:
        raise HmfsError(f"the store has no {needs or 'vector'} feature to search. Run: hmfs embed")
    chosen = min(usable, key=lambda f: ("image" not in f.reads, not f.name.startswith("siglip2")))
    if len(usable) > 1:
        log.info("Comparing by %r. To choose another, give --feature.", chosen.name)
    return chosen
