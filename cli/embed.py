"""`hmfs embed` and `hmfs encoders`."""

from typing import Annotated

import typer

from .options import JsonOption, StoreOption, WhereOption, parse_settings
from .output import print_json, print_table, progress_bars, warn


def embed(
    encoder: Annotated[
        list[str] | None,
        typer.Option(help="What to compute; repeat for several. Default: siglip2, siglip2_text."),
    ] = None,
    column: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="What text encoders read in place of the caption."),
    ] = None,
    exact: Annotated[bool, typer.Option("--exact", help="Use fp32, not the fast path.")] = False,
    where: WhereOption = None,
    retry_failed: Annotated[
        bool, typer.Option("--retry-failed", help="Try again the memes that failed.")
    ] = False,
    device: Annotated[str, typer.Option(help="auto, cpu, cuda, cuda:N or mps.")] = "auto",
    ray: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS", help="Encode on a Ray cluster: HOST:PORT, auto or local."),
    ] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Change an encoder's setting."),
    ] = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Compute features for the memes that lack them. A stopped job resumes."""
    from .. import encoders
    from ..featurestore.texts import names_in

    names = names_in(encoder) or encoder or []  # An empty name is refused, not the default.
    with progress_bars() as progress:
        result = encoders.embed(
            store,
            *names,
            column=column or "text",
            exact=exact,
            where=where,
            retry_failed=retry_failed,
            device=device,
            ray=ray,
            settings=parse_settings(settings),
            progress=progress,
        )
    if as_json:
        print_json(result)
    else:
        print_table(
            ["feature", "version", "precision", "computed", "reused", "failed"],
            [
                (f.name, f.version, f.precision, f.computed, f.reused, f.failed)
                for f in result.features
            ],
        )
    if result.failed:
        warn("Some memes failed. To see why, run: hmfs sql 'FROM failures'")


def encoders(store: StoreOption = None, as_json: JsonOption = False) -> None:
    """List the encoders, and whether their weights are on this machine."""
    from ..encoders import list_encoders

    found = list_encoders(store)
    if as_json:
        print_json(found)
        return
    cached = {True: "yes", False: "no", None: ""}
    print_table(
        ["encoder", "input", "width", "MB", "licence", "cached", "about"],
        [
            (e.name, e.input, e.width, e.megabytes, e.licence, cached[e.cached], e.error or e.about)
            for e in found
        ],
    )
    warn("--encoder also takes hf:ORG/MODEL, timm:NAME, openai:MODEL or a model's folder.")
