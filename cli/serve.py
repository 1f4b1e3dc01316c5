"""`hmfs serve`."""

import sys
from typing import Annotated

import typer

from .options import JsonOption, StoreOption
from .output import print_json, say

_RUN = "What /predict uses: a run's name or an exported folder. Default: the newest run."
_TOKEN = "What every request must carry. Prefer the variable: others can see a command line."


def serve(
    run: Annotated[str | None, typer.Option("--run", metavar="RUN", help=_RUN)] = None,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="Any but loopback needs a token.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(metavar="N", help="0 picks a free one.")] = 8000,
    token: Annotated[str | None, typer.Option(envvar="HMFS_TOKEN", help=_TOKEN)] = None,
    allow_host: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Another name that it answers to.")
    ] = None,
    max_upload: Annotated[float, typer.Option(metavar="MB", help="The largest picture.")] = 20,
    query_seconds: Annotated[float, typer.Option(metavar="N", help="How long SQL may run.")] = 10,
    max_queue: Annotated[
        int, typer.Option(metavar="N", help="How many requests of a kind may wait.")
    ] = 64,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Serve a page for exploring and reviewing memes, and an API that scores them."""
    from .. import web

    def ready(url: str) -> None:
        if as_json:
            print_json({"url": url})
        else:
            say(f"Serving at {url}, with the API's reference at {url}/docs. Ctrl-C stops it.")
        sys.stdout.flush()

    web.serve(
        store,
        run,
        host=host,
        port=port,
        token=token,
        allowed_hosts=allow_host or (),
        limits=web.Limits(max_upload, query_seconds, max_queue),
        ready=ready,
    )
