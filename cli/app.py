"""The commands, and how each kind of ending reaches the user."""

import atexit
import gc
import logging
import os
import sys
from collections.abc import Sequence
from importlib import import_module

import typer

from .output import warn

COMMANDS = {
    "demo": ["demo"],
    "ingest": ["ingest"],
    "embed": ["embed", "encoders"],
    "fit": ["fit", "runs"],
    "finetune": ["finetune", "ensemble"],
    "evaluate": ["evaluate"],
    "study": ["study"],
    "predict": ["predict", "export"],
    "query": ["sql", "similar"],
    "audit": ["audit"],
    "review": ["review"],
    "serve": ["serve"],
    "store": ["status", "delete", "compact"],
}

_INTERRUPTED = 130  # Typer's exit status for Ctrl-C.

app = typer.Typer(
    help="Embed memes once; then train, compare, query and score in seconds.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for module, names in COMMANDS.items():
    for name in names:
        app.command()(getattr(import_module(f".{module}", __package__), name))


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        warn(prefix + record.getMessage())


def _set_up_process() -> None:
    """What a library must leave to the program that calls it."""
    os.environ.setdefault("LANCE_LOG", "error")  # Its warnings are for those who call it directly.
    # NumPy's idle threads would spin for many milliseconds, on cores that another library wants.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")
    # Searching all the libraries' objects for cycles, as they load and again at the exit, would
    # take a fifth of a short command.
    gc.set_threshold(*gc.get_threshold()[:2], 1000)
    atexit.register(_skip_last_search)


def _skip_last_search() -> None:
    if "triton" not in sys.modules:  # PyTorch's compiler would list what is left as leaks.
        gc.freeze()


def main(arguments: Sequence[str] | None = None) -> None:
    """Runs one command and exits. Only a bug ends in a traceback."""
    _set_up_process()
    log = logging.getLogger("hmfs")
    log.setLevel(logging.INFO)
    log.addHandler(notices := _Notices())
    try:
        app(args=arguments, prog_name="hmfs")
    except SystemExit as stop:
        if stop.code == _INTERRUPTED:
            warn("Interrupted. The store is whole; run the same command to go on.")
        raise
    except Exception as error:
        from ..featurestore.errors import message_for

        if (message := message_for(error)) is None:
            raise
        warn(f"error: {message}")
        sys.exit(1)
    finally:
        log.removeHandler(notices)
