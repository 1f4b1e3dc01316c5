"""`hmfs review`."""

from typing import Annotated

import typer

from .options import JsonOption, StoreOption, WhereOption
from .output import print_json, print_table, say


def review(
    id: Annotated[str | None, typer.Argument(help="A meme's id.")] = None,
    label: Annotated[
        list[str] | None, typer.Argument(help="Its label; for lists, each of its labels.")
    ] = None,
    skip: Annotated[bool, typer.Option("--skip", help="Record that you cannot tell.")] = False,
    none: Annotated[bool, typer.Option("--none", help="Give it the empty list.")] = False,
    queue: Annotated[
        str | None,
        typer.Option(help="informative or random: the meme's queue or, alone, the one to list."),
    ] = None,
    undo: Annotated[bool, typer.Option("--undo", help="Take back your latest review.")] = False,
    estimate: Annotated[
        bool, typer.Option("--estimate", help="Show what the random queue's reviews say.")
    ] = False,
    run: Annotated[str | None, typer.Option(help="The run to teach, or to judge.")] = None,
    reviewer: Annotated[str | None, typer.Option(help="Your name.")] = None,
    limit: Annotated[int, typer.Option(help="How many memes of the queue to list.")] = 20,
    split: Annotated[str | None, typer.Option(help="Only the memes of this split.")] = None,
    where: WhereOption = None,
    seed: Annotated[int, typer.Option(help="The random queue's order.")] = 0,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Give a meme a label that overrides its file's, or list the memes to review next."""
    from .. import featurestore
    from ..featurestore import HmfsError

    if (id is not None or queue is not None) + undo + estimate != 1:
        raise HmfsError("review does one thing. Give ID LABEL, --queue NAME, --undo or --estimate.")
    if id is not None:
        if bool(label) + skip + none != 1:
            raise HmfsError("a review needs one answer. Give a label after the id, or --skip.")
        given = None if skip else label or []
        done = featurestore.review(store, id, given, queue=queue, reviewer=reviewer)
        message = f"{id} is skipped." if skip else f"{id} is now {done.label}."
    elif undo:
        done = featurestore.undo_review(store, reviewer=reviewer)
        message = f"The review of {done.id} is undone."
    else:
        chosen = {"where": where, "split": split}
        if estimate:
            return _estimate(store, run, seed, chosen, as_json)
        return _list(store, queue or "", run, limit, seed, chosen, as_json)
    return print_json(done) if as_json else say(message)


def _list(
    store: str | None, queue: str, run: str | None, limit: int, seed: int, chosen: dict, json: bool
) -> None:
    from .. import heads
    from ..featurestore import HmfsError, unknown
    from ..featurestore.reviews.reviewing import QUEUES

    if queue not in QUEUES:
        raise unknown("queue", queue, QUEUES)
    if queue == "random":
        memes = heads.random_queue(store, limit, seed=seed, **chosen)
    elif run is None:
        raise HmfsError("the informative queue is a run's. Name one with --run; see hmfs runs.")
    else:
        memes = heads.informative_queue(store, run, limit, **chosen)
    if json:
        print_json(memes)
    else:
        print_table(memes.column_names, (list(row.values()) for row in memes.to_pylist()))


def _estimate(store: str | None, run: str | None, seed: int, chosen: dict, json: bool) -> None:
    from .. import heads

    found = heads.estimate(store, run, seed=seed, **chosen)
    if json:
        print_json(found)
    elif not found.reviewed:
        say("No meme of the random queue is reviewed yet. Run: hmfs review --queue random")
    else:
        shares = {f"label {name}": share for name, share in found.shares.items()}
        shares |= {"wrong in the files": found.wrong_file_labels, "run right": found.run_accuracy}
        rows = [(name, s.value, s.low, s.high) for name, s in shares.items() if s]
        title = f"{found.reviewed:,} of {found.population:,} memes are reviewed at random"
        unanswered = f", and {found.unanswered:,} more of the sample are unanswered"
        print_table(
            ["", "share", "95% from", "to"], rows, f"{title}{unanswered * bool(found.unanswered)}."
        )
