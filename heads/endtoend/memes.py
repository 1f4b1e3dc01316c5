"""What a network reads of each meme, from a store or from new files, but for decoding its image."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa

from ...encoders import NewMeme
from ...encoders.jobs.running import Meme as Input
from ...encoders.new_memes import as_input, encode_values
from ...featurestore import Feature
from ...featurestore.texts import as_text
from ...queries import Database
from ...queries.absence import reasons_absent, require_embedded
from ..saved.outputs import stored_features

_PAGE = 256


@dataclass(frozen=True)
class Unopened:
    id: str
    input: Input
    features: Mapping[str, pa.Scalar]
    reason: str | None
    """Why it lacks a feature, or the text in its picture."""
    columns: Mapping[str, str] = field(default_factory=dict)


def stored_memes(
    db: Database, network: Feature, rows: np.ndarray, what: str = "chosen"
) -> Iterator[Unopened]:
    """Refuses memes that `embed` has not seen. The rest are read a page at a time."""
    snapshot, features = db.snapshot, stored_features(network)
    snapshot.require_columns(network)
    gaps = [reasons_absent(snapshot, feature, rows) for feature in features]
    for feature, reasons in zip(features, gaps, strict=True):
        require_embedded(snapshot, feature, reasons, what)
    ocr = network.fallback
    unread = np.ones(len(rows), bool)
    if ocr and ocr.column in snapshot.versions:
        unread = ~snapshot.covered(ocr)[rows]

    def page(part: slice) -> Iterator[Unopened]:
        memes = snapshot.take(
            ["id", "image", "text", *network.text_columns], rows[part]
        ).to_pylist()
        values = {feature.name: snapshot.values(feature, rows[part]) for feature in features}
        texts = snapshot.values(ocr, rows[part]) if ocr and not unread[part].all() else []
        for place, meme in enumerate(memes):
            image = db.store.locate(meme["image"]) if meme["image"] else None
            given = Input(image, meme["text"] or "")
            reason = next(filter(None, (gap[part][place] for gap in gaps)), None)
            own = {name: column[place] for name, column in values.items()}
            unopened = Unopened(meme["id"], given, own, reason, _texts(network, meme, own))
            is_read = not given.text and not unread[part][place]
            yield _with_text(unopened, texts[place]) if is_read else _captioned(unopened, ocr)

    return (meme for at in range(0, len(rows), _PAGE) for meme in page(slice(at, at + _PAGE)))


def new_memes(network: Feature, memes: Sequence[NewMeme]) -> Iterator[Unopened]:
    features = stored_features(network)
    for start in range(0, len(memes), _PAGE):
        page = memes[start : start + _PAGE]
        encoded = encode_values(features, page)
        for place, meme in enumerate(page):
            own = {f.name: each.values[place] for f, each in zip(features, encoded, strict=True)}
            reason = next(filter(None, (each.errors[place] for each in encoded)), None)
            given = {name: as_input(meme, name).text for name in network.text_columns}
            unopened = Unopened("", as_input(meme), own, reason, _texts(network, given, own))
            yield _captioned(unopened, network.fallback)


def _texts(
    network: Feature, columns: Mapping[str, Any], features: Mapping[str, pa.Scalar]
) -> dict[str, str]:
    """The other texts, from wherever the network took each when it was trained."""
    texts = {}
    for name, source in network.recipe.get("columns", {}).items():
        of_file = "column" in source
        value = columns[source["column"]] if of_file else features[source["feature"]].as_py()
        texts[name] = " ".join(as_text(value).split())
    return texts


def _captioned(meme: Unopened, ocr: Feature | None) -> Unopened:
    """With the text in its picture, if it has no caption."""
    if meme.reason or meme.input.text or not (ocr and meme.input.image):
        return meme
    [read] = encode_values([ocr], [NewMeme(meme.input.image)])
    if reason := read.errors[0]:
        return replace(meme, reason=reason)
    return _with_text(meme, read.values[0])


def _with_text(meme: Unopened, read: pa.Scalar) -> Unopened:
    return replace(meme, input=replace(meme.input, text=read["text"].as_py()))
