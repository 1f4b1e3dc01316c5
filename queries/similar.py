"""`hmfs similar`: the stored memes that are nearest to one of them, a picture or a phrase."""

import os

import pyarrow as pa

from ..featurestore import HmfsError, StoreLike
from ..featurestore.images import named
from .database import Database


def similar(
    store: StoreLike | Database,
    id: str | int | None = None,
    *,
    image: str | os.PathLike[str] | None = None,
    text: str | None = None,
    feature: str | None = None,
    where: str | None = None,
    k: int = 10,
    exact: bool = False,
) -> pa.Table:
    """`id`, `similarity`, `text`, `label` and `split` of the `k` nearest memes, best first.

    `exact` bypasses the vector index. Given a `Database`, later calls find its vectors warm.
    """
    if [id, image, text].count(None) != 2:
        raise HmfsError("give one thing to search by: a meme's id, --image FILE or --text TEXT.")
    db = store if isinstance(store, Database) else Database(store)
    space = db.space(feature, "image" if image is not None else None if text is None else "text")
    allowed, exact = db.allowed(where), exact or db.exact
    if id is None:
        vector = db.vector_for(
            space.feature, image=None if image is None else named(image), text=text
        )
        found = space.search(vector, k, allowed, exact=exact)
    else:
        ids = pa.array([str(id).encode(errors="replace")], pa.string())
        found = space.neighbours_of(ids, k, allowed, exact)
    space.warn_of_gaps(allowed)
    return found.table(db.snapshot)
