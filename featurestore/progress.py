"""How a long job speaks while it runs."""

import logging
from collections.abc import Callable

Progress = Callable[[str, int, int], None]
"""Called with what is being done, how much of it is done, and how much there is."""

log = logging.getLogger("hmfs")


def no_progress(what: str, done: int, total: int) -> None:
    pass
