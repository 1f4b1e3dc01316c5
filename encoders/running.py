"""From memes to values: reading, decoding and encoding, on several threads at once.

`embed` and `predict` both come through here, so a new file gets what a stored one got.
"""

import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
from PIL import Image

from ..featurestore import HmfsError
from ..featurestore.arrays import is_vector, to_vectors
from ..featurestore.fingerprints import digest
from ..featurestore.texts import as_text
from .encoder import BadInput, Encoder, Model
from .images import BadImage, decode, read_image

T = TypeVar("T")
R = TypeVar("R")
_CHARACTERS_A_CAPTION = 150
"""A batch of long captions has fewer of them, so that it takes no longer."""


@dataclass(frozen=True)
class Meme:
    image: Path | None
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
    if meme.image is None:
        raise BadInput("no image")
    try:
        data = read_image(meme.image)
        if meme.image_hash and digest(data) != meme.image_hash:
            raise BadInput("the file changed during the job")
        return decode(data)
    except BadImage as error:
        raise BadInput(str(error)) from None


@dataclass(frozen=True)
class Values:
    """For each meme a value, or null and the reason."""

    values: pa.Array
    errors: list[str | None]


class Running:
    """A loaded encoder. A `rider` is a cheap one that gets the same decoded pictures."""

    def __init__(self, encoder: Encoder, model: Model, rider: Encoder | None = None) -> None:
        self._encoder, self._model, self._rider = encoder, model, rider
        self._turns = threading.Semaphore(model.workers)

    def run(self, memes: Sequence[Meme]) -> Generator[tuple[list[int], list[Values]]]:
        """Yields each batch's places among `memes`, and the encoder's and the rider's values."""

        def work(places: list[int]) -> tuple[list[int], list[Values]]:
            inputs = [_or_error(input_for, self._encoder, memes[place]) for place in places]
            ridden = [_values(self._rider, self._rider.encode, inputs)] if self._rider else []
            return places, [_values(self._encoder, self._encode, inputs), *ridden]

        # One thread more than the model can use, so that the next batch is always decoded.
        return _as_completed(work, self._batches(memes), self._model.workers + 1)

    def _encode(self, inputs: Sequence[Any]) -> Any:
        with self._turns:
            return self._model.encode(inputs)

    def _batches(self, memes: Sequence[Meme]) -> Iterator[list[int]]:
        size, places = self._model.batch_size, list(range(len(memes)))
        lengths = [len(meme.text) if self._encoder.reads == "text" else 0 for meme in memes]
        places.sort(key=lengths.__getitem__)
        start = 0
        while start < len(places):
            longest = lengths[places[min(start + size, len(places)) - 1]]
            count = max(1, size * _CHARACTERS_A_CAPTION // max(longest, _CHARACTERS_A_CAPTION))
            yield places[start : start + count]
            start += count


def encode_all(model: Model, inputs: Sequence[Any]) -> np.ndarray:
    """The vectors of inputs that are known to be good."""
    size = min(model.batch_size, -(-len(inputs) // model.workers))
    batches = (inputs[start : start + size] for start in range(0, len(inputs), size))
    with ThreadPoolExecutor(model.workers) as pool:
        return np.concatenate(list(pool.map(model.encode, batches)))


def _as_completed(work: Callable[[T], R], items: Iterable[T], threads: int) -> Generator[R]:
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
        alone = [_values(encoder, encode, [item]) for item in inputs]
        return Values(pa.concat_arrays([a.values for a in alone]), [a.errors[0] for a in alone])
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
