"""What a model reads of a store, and the feature that records it."""

import math
from collections.abc import Collection
from dataclasses import asdict, replace

import pyarrow.compute as pc

from ...encoders.ocr import OCR
from ...encoders.text_columns import find_text_column, text_columns
from ...featurestore import Feature, HmfsError
from ...featurestore.texts import OF_COLUMN
from ...featurestore.views import identifier
from ...queries import Database
from ..endtoend.model import Model, Offer
from ..saved.outputs import NETWORK
from ..training.plan import Options

_WATCHED, _MOST_FOLDS = 2000, 20


def offer_of(db: Database, target: str, where: str | None) -> Offer:
    memes = db.select(["image", "split"], where=where, expressions={"y": identifier(target)})
    memes = memes.filter(memes["y"].is_valid())
    images = (memes.filter(pc.equal(memes["split"], "train")) or memes)["image"]
    own = [name for name, source in text_columns(db.snapshot).items() if not source]
    columns = {name.lower() for name in own if name != target}
    return Offer(2 * images.null_count < len(images), columns, len(images))


def sized(
    model: Model, options: Options, given: Collection[str], train: int
) -> tuple[Model, Options]:
    """A large train needs fewer epochs, and a smaller share of it tells when to stop."""
    if model.enough and "epochs" not in given:
        epochs = max(2, math.ceil(model.enough / max(train, 1)))
        model = replace(model, epochs=min(model.epochs, epochs))
    if "folds" not in given and not options.ensemble:
        options = replace(options, folds=max(5, min(train // _WATCHED, _MOST_FOLDS)))
    return model, options


def network_feature(db: Database, name: str, model: Model, target: str, seed: int) -> Feature:
    """The network before training. Its `columns` say where each other text comes from."""
    inputs, reads, columns = model.inputs(), set(), {}
    stored = [db.feature(feature) for feature in inputs.features]
    for typed in inputs.columns:
        column, source = find_text_column(db.snapshot, typed)
        if column == target:
            raise HmfsError(f"{column!r} is the target, so the model cannot read it. Leave it out.")
        if source:
            stored.append(db.snapshot.feature(source.name))
        else:
            reads.add(OF_COLUMN + column)
        columns[typed] = {"feature": source.name} if source else {"column": column}
    recipe = {
        "kind": NETWORK,
        "settings": asdict(model),
        "seed": seed,
        "picture": "image" in inputs.reads,
        "features": [feature.to_json() for feature in stored],
        "columns": columns,
    }
    reads |= {*inputs.reads, *(each for feature in stored for each in feature.reads)}
    fallback = OCR.feature if "text" in reads else None
    return Feature(name, recipe, tuple(sorted(reads)), fallback=fallback)
