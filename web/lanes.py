"""Each kind of work has its own threads and queue, so that a slow kind holds up no other."""

import asyncio
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import Request

from .answers import Answer


class Lane:
    """Only the event loop's thread calls it."""

    def __init__(self, threads: int, places: int) -> None:
        self._pool, self._turns = ThreadPoolExecutor(threads), asyncio.Semaphore(threads)
        self._places, self._taken = places, 0

    @contextmanager
    def place(self) -> Iterator[None]:
        """Taken before an upload is read, so that the queue's length bounds memory too."""
        if self._taken >= self._places:
            message = f"the queue is full, at {self._places:,} requests. Try again in a moment."
            raise HTTPException(503, message, {"Retry-After": "1"})
        self._taken += 1
        try:
            yield
        finally:
            self._taken -= 1

    async def run[T](
        self, work: Callable[..., T], *arguments: Any, asker: Request | None = None
    ) -> T:
        """With `asker`, the work is dropped if that request has been given up by its turn."""
        async with self._turns:
            if asker and await asker.is_disconnected():
                raise HTTPException(408, "the request was given up.")
            return await asyncio.wrap_future(self._pool.submit(work, *arguments))

    async def answer(self, work: Callable[[], Any], asker: Request | None = None) -> Answer:
        with self.place():
            return await self.run(lambda: Answer(work()), asker=asker)

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)
