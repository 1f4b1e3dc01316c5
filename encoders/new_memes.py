"""Features for memes that are in no store, by the code and the numeric path that fill a store."""

import os
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa

from ..featurestore import Feature, HmfsError, Progress, no_progress
from ..featurestore.arrays import to_matrix
from ..featurestore.images import locate
from ..featurestore.progress import log
from ..featurestore.remote.fetching import Remote, fetching_once
from ..featurestore.texts import as_text
from .catalogue import encoder_of
from .encoder import BadInput, Encoder, Model
from .hardware import Hardware
from .jobs.running import Meme, Running, Values, source_for

_Sources = dict[tuple[Feature, tuple[int, ...]], list[Any]]


@dataclass(frozen=True)
class NewMeme:
    image: str | os.PathLike[str] | Remote | None = None
    text: str = ""
    columns: Mapping[str, Any] = field(default_factory=dict)
    """A text or a list of words for each other column that is to be read."""


@dataclass(frozen=True)
class Encoded:
    x: np.ndarray
    """The features side by side, with NaN where a meme lacks one."""
    reasons: list[str | None]
    """For each meme, why it lacks the first feature that it lacks."""


def encode(
    features: Sequence[Feature],
    memes: Sequence[NewMeme],
    *,
    device: str = "auto",
    progress: Progress = no_progress,
) -> Encoded:
    """Models stay loaded, so later calls cost only their encoding."""
    results = encode_values(features, memes, device=device, progress=progress)
    reasons = zip(*(result.errors for result in results), strict=True)
    return Encoded(
        np.hstack([to_matrix(result.values) for result in results]),
        [next(filter(None, errors), None) for errors in reasons],
    )


def encode_values(
    features: Sequence[Feature],
    memes: Sequence[NewMeme],
    *,
    device: str = "auto",
    progress: Progress = no_progress,
) -> list[Values]:
    """Each feature's values, of any type."""
    hardware = Hardware(device)
    hardware = replace(hardware, few=len(memes) < hardware.cores)
    sources: _Sources = {}
    with fetching_once():
        given = {f: [as_input(meme, *f.text_columns) for meme in memes] for f in features}
        return [_encode(encoder_of(f), given[f], hardware, sources, progress) for f in features]


def as_input(meme: NewMeme, column: str | None = None) -> Meme:
    """With its caption, or with the text of another column."""
    text = meme.text
    if column:
        given = {name.lower(): value for name, value in meme.columns.items()}
        if column.lower() not in given:
            option = shlex.quote(f"{column}=TEXT")
            raise HmfsError(f"the column {column!r} is read too. Give it with --column {option}")
        text = given[column.lower()]
    # Bytes of a command line that are not UTF-8 arrive as surrogates, which no tokenizer takes.
    text = as_text(text).encode(errors="replace").decode()
    return Meme(None if meme.image is None else locate(meme.image), text)


def _encode(
    encoder: Encoder,
    memes: list[Meme],
    hardware: Hardware,
    sources: _Sources,
    progress: Progress,
) -> Values:
    needy = [place for place, meme in enumerate(memes) if source_for(encoder, meme)]
    if needy and (source := source_for(encoder, memes[needy[0]])):
        if (key := (source.feature, tuple(needy))) not in sources:
            found = _encode(source, [memes[p] for p in needy], hardware, sources, progress)
            pairs = zip(found.values.to_pylist(), found.errors, strict=True)
            sources[key] = [BadInput(error) if error else v for v, error in pairs]
        memes = list(memes)
        for place, value in zip(needy, sources[key], strict=True):
            memes[place] = replace(memes[place], source=value)

    order: list[int] = []
    values, errors = [pa.nulls(0, encoder.value_type())], []
    for places, [batch] in Running(encoder, _loaded(encoder.feature, hardware)).run(memes):
        order += places
        values.append(batch.values)
        errors += batch.errors
        progress(encoder.name, len(order), len(memes))
    back = np.argsort(order)
    return Values(pa.concat_arrays(values).take(back), [errors[place] for place in back])


@lru_cache(maxsize=8)
def _loaded(feature: Feature, hardware: Hardware) -> Model:
    encoder = encoder_of(feature)
    if not encoder.runs_on(hardware):
        log.warning(
            f"{feature.name!r} was stored in {feature.recipe.get('precision')}, which cannot run "
            "here. Using fp32, so scores may differ a little from those of stored memes."
        )
        encoder = encoder.paths()[0]
    return encoder.load(hardware)
