"""`openai:MODEL`: captions encoded by any service that speaks OpenAI's embeddings protocol."""

import os
import random
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self
from urllib.parse import urlsplit

import numpy as np

from ..featurestore import HmfsError
from ..featurestore.files import cache_folder
from ..featurestore.fingerprints import digest
from ..featurestore.progress import log
from .encoder import BadInput, Encoder, Model
from .hardware import Hardware
from .ocr import OCR

if TYPE_CHECKING:
    from httpx2 import Response

URL, KEY = "OPENAI_BASE_URL", "OPENAI_API_KEY"
OPENAI = "https://api.openai.com/v1"
REQUEST_BYTES = 300_000
"""OpenAI's limit is this many tokens. A token is at least a byte, so no tokenizer is needed."""
ATTEMPTS = 7
LONGEST_WAIT = 120
_REFUSED = (400, 413, 422)


@dataclass(frozen=True, kw_only=True)
class Endpoint(Encoder):
    reads: str = "text"
    fallback: Encoder | None = OCR
    origin: str
    model: str
    address: str
    """Only ever compared with the user's. A store or a run never decides where captions go."""
    dimensions: int | None = None
    max_bytes: int = 8191
    """OpenAI takes 8,192 tokens an input."""
    blank: str = "."
    """What is sent for an empty caption, which the protocol refuses."""

    settings = ("dimensions",)

    def configured(self, settings: dict[str, Any]) -> Self:
        dimensions = str(settings["dimensions"])
        if not dimensions.isdecimal() or not int(dimensions):
            raise HmfsError(f"dimensions cannot be {dimensions!r}. Give a number such as 256.")
        return replace(self, dimensions=int(dimensions), width=int(dimensions))

    def load(self, hardware: Hardware) -> Model:
        service = _Service(self)

        def encode(captions: Sequence[str]) -> np.ndarray:
            texts = [self.clean(caption) for caption in captions]
            return np.concatenate([service.vectors(some) for some in _requests(texts)])

        return Model(encode, batch_size=128, workers=4)  # OpenAI takes 2,048 inputs a request.

    def clean(self, caption: str) -> str:
        cut = " ".join(caption.split()).encode()[: self.max_bytes]
        return cut.decode(errors="ignore") or self.blank


def named_endpoint(name: str, origin: str, model: str, earlier: Sequence[Encoder]) -> Endpoint:
    """The encoder that a user means by typing `openai:MODEL`, which is also their consent."""
    encoder = Endpoint(name=name, origin=origin, model=model, address=_address())
    (consent := _consent(encoder)).parent.mkdir(parents=True, exist_ok=True)
    consent.touch()
    stored = [found for found in earlier if isinstance(found, Endpoint)]
    if same := [found for found in stored if found.address == encoder.address]:
        return same[0]
    encoder = replace(encoder, dimensions=stored[0].dimensions if stored else None)
    return replace(encoder, width=_Service(encoder).vectors([encoder.blank]).shape[1])


def _url() -> str:
    return os.environ.get(URL, "").strip().rstrip("/").removesuffix("/embeddings") or OPENAI


def _address() -> str:
    """The user's service, without the password or query that its URL may carry."""
    with suppress(ValueError):
        parts = urlsplit(_url())
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
    raise HmfsError(f"{URL} is not a web address. Set it to one such as {OPENAI}")


def _consent(encoder: Endpoint) -> Path:
    """A file that says that the user has typed this model's name on this machine."""
    return cache_folder() / "services" / digest(f"{encoder.address} {encoder.model}".encode())


def _requests(texts: list[str]) -> Iterator[list[str]]:
    some, size = [], 0
    for text in texts:
        if (size := size + len(text.encode())) > REQUEST_BYTES:
            yield some
            some, size = [], len(text.encode())
        some.append(text)
    yield some


class _Service:
    def __init__(self, encoder: Endpoint) -> None:
        import httpx2

        named = os.environ.get(URL, "").strip() or _consent(encoder).exists()
        if _address() != encoder.address or not named:
            raise HmfsError(
                f"{encoder.name!r} sends captions and your {KEY} to {encoder.address}, which you "
                f"have not named. If you trust that address, set {URL} to it."
            )
        self._encoder, self._key = encoder, os.environ.get(KEY, "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise HmfsError(f"{KEY} has characters that no key has. Copy it again.")
        if not self._key and encoder.address == OPENAI:
            raise HmfsError(f"OpenAI needs a key. Set {KEY}, or set {URL} to another service.")
        url = httpx2.URL(_url())
        self._url = url.copy_with(path=f"{url.path.rstrip('/')}/embeddings")
        headers = {"Authorization": f"Bearer {self._key}"} if self._key else {}
        self._client = httpx2.Client(headers=headers, timeout=120, follow_redirects=False)

    def vectors(self, texts: list[str]) -> np.ndarray:
        """A refused request is halved, which suits a service that has lower limits."""
        response = self._post(texts)
        if response.status_code not in _REFUSED or texts == [self._encoder.blank]:
            return self._read(response, len(texts))
        if half := len(texts) // 2:
            return np.concatenate([self.vectors(texts[:half]), self.vectors(texts[half:])])
        self.vectors([self._encoder.blank])  # If it refuses that too, the caption is not at fault.
        raise BadInput(f"the service answered {self._reason(response)}")

    def _post(self, texts: list[str]) -> "Response":
        import httpx2

        encoder, trouble = self._encoder, ""
        body = {"model": encoder.model, "input": texts, "encoding_format": "float"}
        body |= {"dimensions": encoder.dimensions} if encoder.dimensions else {}
        for attempt in range(1, ATTEMPTS + 1):
            wait = 2**attempt * random.uniform(0.25, 0.5)
            try:
                response = self._client.post(self._url, json=body)
            except httpx2.RequestError as error:
                trouble = f"gave no answer ({self._without_key(str(error) or 'timed out')})"
                if isinstance(error, httpx2.ConnectError) and attempt == 3:
                    break
            else:
                passing = response.status_code in (408, 409, 429) or response.is_server_error
                if not passing or "insufficient_quota" in response.text[:2000]:
                    return response
                trouble = f"answered {self._reason(response)}"
                wait = max(wait, _seconds(response.headers.get("Retry-After", "")))
            if attempt == ATTEMPTS or wait > LONGEST_WAIT:
                break
            log.info("%s %s. Trying again in %.0f s.", encoder.address, trouble, wait)
            time.sleep(wait)
        raise HmfsError(f"{encoder.address} {trouble}. Check {URL}, or try again later.")

    def _read(self, response: "Response", count: int) -> np.ndarray:
        address, width = self._encoder.address, self._encoder.width
        if not response.is_success:
            raise HmfsError(
                f"{address} answered {self._reason(response)}. "
                f"Check the model's name, {KEY} and {URL}."
            )
        with suppress(ValueError, LookupError, TypeError, AttributeError):
            items = enumerate(response.json()["data"])
            found = {item.get("index", place): item["embedding"] for place, item in items}
            vectors = np.array([found[index] for index in range(count)], dtype=np.float32)
            if len(found) == count and vectors.shape == (count, width or vectors.shape[1] or 1):
                return vectors
        wanted = f"one vector of {width} values" if width else "one vector"
        raise HmfsError(f"{address} did not answer with {wanted} for each caption. Check {URL}.")

    def _reason(self, response: "Response") -> str:
        said = response.text
        with suppress(ValueError, LookupError, TypeError):
            said = str(response.json()["error"]["message"])
        # A refusal of a key often quotes part of it.
        said = "" if response.status_code in (401, 403) else self._without_key(said)
        said = " ".join(said.split())[:200].rstrip(".")
        return f"{response.status_code}: {said or self._without_key(response.reason_phrase)}"

    def _without_key(self, text: str) -> str:
        return text.replace(self._key, "[key]") if self._key else text


def _seconds(retry_after: str) -> float:
    """The header holds seconds or a date."""
    with suppress(ValueError):
        return float(retry_after)
    with suppress(ValueError):
        return parsedate_to_datetime(retry_after).timestamp() - time.time()
    return 0
