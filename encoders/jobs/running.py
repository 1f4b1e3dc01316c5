"""From memes to values: reading, decoding and encoding, on several threads at once.

`embed` and `predict` both come through here, so a new file gets what a stored one got.
"""

import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
from PIL import Image

from ...featurestore import HmfsError
from ...featurestore.arrays import is_vector, to_vectors
from ...featurestore.errors import BadImage
from ...featurestore.fingerprints import digest
from ...featurestore.images import Located, read_image
from ...featurestore.remote.fetching import InHand, Remote, fetch_ahead
from ...featurestore.texts import as_text
from ..encoder import BadInput, Encoder, Model
from ..images import decode
from . import decoders

_CHARACTERS_A_CAPTION = 150
"""A batch of long captions has fewer of them, so that it takes no longer."""
_HELD = 4
"""How many pictures of a large batch are in memory at their full size."""
_BATCHES_AHEAD = 4
"""While these wait for the GPU, every decoding process still has one."""


@dataclass(frozen=True)
class Meme:
    image: Located | None
    text: str
    """Its caption, or the other column that the encoder reads."""
    image_hash: str | None = None
    """If known, what the file's bytes must hash to."""
    source: Any = None
    """The value of the encoder that `source_for` names, or the `BadInput` that it ended in."""


def source_for(encoder: Encoder, meme: Meme) -> Encoder | None:
    """The encoder whose value is needed first for this meme."""
    if meme.image is None:
        return None
    return encoder.uses or (None if meme.text else encoder.fallback)


def input_for(encoder: Encoder, meme: Meme) -> Any:
    """What `encode` is given for this meme. Raises `BadInput`."""
    if isinstance(meme.source, BadInput):
        raise meme.source
    if encoder.reads == "text":
        return as_text(meme.source) if source_for(encoder, meme) else meme.text
    picture = picture_of(meme)
    return (picture, meme.source) if encoder.uses else picture


def picture_of(meme: Meme) -> Image.Image:
    """Raises `BadInput`."""
    try:
        return decode(bytes_of(meme))
    except BadImage as error:
        raise BadInput(str(error)) from None


def bytes_of(meme: Meme) -> bytes:
    """Its image's file. Raises `BadImage`."""
    if meme.image is None:
        raise BadImage("no image")
    data = read_image(meme.image)
    if meme.image_hash and digest(data) != meme.image_hash:
        raise BadImage("the file changed during the job")
    return data


@dataclass(frozen=True)
class Values:
    """For each meme a value, or null and the reason."""

    values: pa.Array
    errors: list[str | None]


class Running:
    """A loaded encoder. A `rider` is a cheap one that gets the same decoded pictures.

    A model with `stages` may have that many `processes` decode for it, until it is closed.
    """

    def __init__(
        self, encoder: Encoder, model: Model, rider: Encoder | None = None, processes: int = 0
    ) -> None:
        self._encoder, self._model, self._rider = encoder, model, rider
        self._turns = threading.Semaphore(model.workers)
        # One thread more than the model can use, so that the next batch is always decoded.
        self._threads, self._decoders = model.workers + 1, None
        if model.stages and processes > 1 and decoders.AVAILABLE:
            self._threads = processes + _BATCHES_AHEAD
            self._decoders = decoders.Decoders(processes, self._threads)

    def run(self, memes: Sequence[Meme]) -> Generator[tuple[list[int], list[Values]]]:
        """Yields each batch's places among `memes`, and the encoder's and the rider's values."""
        return self.stream([memes])

    def stream(self, groups: Iterable[Sequence[Meme]]) -> Generator[tuple[list[int], list[Values]]]:
        """As `run` on the groups end to end. Each is read when needed, with no pause between."""

        def batches() -> Iterator[tuple[list[int], list[Meme]]]:
            start = 0
            for memes in groups:
                if self._encoder.reads == "image":
                    fetch_ahead(meme.image for meme in memes)
                for places in self._batches(memes):
                    yield [start + place for place in places], [memes[place] for place in places]
                start += len(memes)

        return _as_completed(lambda b: (b[0], self._work(b[1])), batches(), self._threads)

    def close(self) -> None:
        if self._decoders:
            self._decoders.close()

    def _work(self, memes: list[Meme]) -> list[Values]:
        stages = self._model.stages
        memes = list(map(_fetched, memes)) if self._decoders else memes
        decode = partial(_decode, self._encoder, self._rider, stages and stages.prepare, memes)
        decoding = self._decoders.run(decode) if self._decoders else nullcontext(decode())
        with decoding as (inputs, ridden):
            return [_values(self._encoder, self._encode, inputs), *ridden]

    def _encode(self, inputs: Sequence[Any]) -> Any:
        with self._turns:
            return (self._model.stages.finish if self._model.stages else self._model.encode)(inputs)

    def _batches(self, memes: Sequence[Meme]) -> Iterator[list[int]]:
        size, places = self._model.batch_size, list(range(len(memes)))
        if self._model.stages:  # Few pictures are shared out, since a batch is decoded on one core.
            size = min(size, max(_HELD, -(-len(memes) // self._threads)))
        lengths = [len(meme.text) if self._encoder.reads == "text" else 0 for meme in memes]
        places.sort(key=lengths.__getitem__)
        start = 0
        while start < len(places):
            longest = lengths[places[min(start + size, len(places)) - 1]]
            count = max(1, size * _CHARACTERS_A_CAPTION // max(longest, _CHARACTERS_A_CAPTION))
            yield places[start : start + count]
            start += count


def _fetched(meme: Meme) -> Meme:
    if not isinstance(image := meme.image, Remote):
        return meme
    try:
        return replace(meme, image=InHand(image.address, image.allowed, data=image.read()))
    except BadImage as error:
        return replace(meme, source=BadInput(str(error)))


def _decode(
    encoder: Encoder,
    rider: Encoder | None,
    prepare: Callable[[Any], np.ndarray] | None,
    memes: list[Meme],
) -> tuple[list[Any], list[Values]]:
    """The encoder's input or error for each meme, and the rider's values."""
    inputs, ridden, step = [], [], _HELD if prepare else len(memes)
    for start in range(0, len(memes), step):
        items = [_or_error(input_for, encoder, meme) for meme in memes[start : start + step]]
        if rider:
            ridden.append(_values(rider, rider.encode, items))
        inputs += (x if not prepare or isinstance(x, BadInput) else prepare(x) for x in items)
    return inputs, [_joined(ridden)] if rider else []


def _joined(parts: Sequence[Values]) -> Values:
    errors = [error for part in parts for error in part.errors]
    return Values(pa.concat_arrays([part.values for part in parts]), errors)


def _as_completed[T, R](work: Callable[[T], R], items: Iterable[T], threads: int) -> Generator[R]:
    """Works on threads, never far ahead of its reader. One slow item holds up no other's result."""
    pool, waiting = ThreadPoolExecutor(threads), iter(items)
    under_way: set[Future[R]] = set()
    try:
        while True:
            under_way |= {
                pool.submit(work, i) for i in islice(waiting, 2 * threads - len(under_way))
            }
            if not under_way:
                return
            done, under_way = wait(under_way, return_when=FIRST_COMPLETED)
            for future in sorted(done, key=lambda future: future.exception() is not None):
                yield future.result()
    finally:
        pool.shutdown(cancel_futures=True)


def _or_error(function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return function(*arguments)
    except BadInput as error:
        return BadInput(str(error) or "bad input")  # Without the traceback, which holds pictures.


def _values(encoder: Encoder, encode: Callable[[Sequence[Any]], Any], inputs: list[Any]) -> Values:
    errors = [str(item) if isinstance(item, BadInput) else None for item in inputs]
    good = [place for place, error in enumerate(errors) if error is None]
    kind = encoder.value_type()
    encoded = _or_error(encode, [inputs[place] for place in good]) if good else []
    if isinstance(encoded, BadInput) and len(good) > 1:
        return _joined([_values(encoder, encode, [item]) for item in inputs])
    if isinstance(encoded, BadInput) or not good:
        return Values(pa.nulls(len(inputs), kind), [error or str(encoded) for error in errors])

    shape = np.shape(encoded) if is_vector(kind) else (len(encoded),)
    if shape != (len(good), encoder.width)[: 1 + is_vector(kind)]:
        raise HmfsError(
            f"the encoder {encoder.name!r} gave values of shape {shape} for {len(good)} inputs "
            f"and a width of {encoder.width}. Correct its `encode` or its `width`."
        )
    if is_vector(kind):
        matrix = np.asarray(encoded, dtype=np.float32)
        for row in np.flatnonzero(~np.isfinite(matrix).all(axis=1)):
            errors[good[row]] = "the encoder gave a value that is not a number"
        values = to_vectors(matrix)
    else:
        values = pa.array(encoded, kind)
    if any(errors):
        row = {place: row for row, place in enumerate(good) if errors[place] is None}
        values = values.take(pa.array([row.get(place) for place in range(len(inputs))], pa.int64()))
    return Values(values, errors)
