"""`hmfs status`, `delete` and `compact`."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from .options import JsonOption, StoreOption, WhereOption
from .output import megabytes, print_json, print_table, say, warn

if TYPE_CHECKING:
    from ..queries import Deletion

_LABELS_SHOWN = 6


def status(store: StoreOption = None, as_json: JsonOption = False) -> None:
    """Show the memes by split and label, and each feature's version, coverage and size."""
    from .. import featurestore

    found = featurestore.status(store)
    if as_json:
        print_json(found)
        return
    say(f"{found.memes:,} memes in {found.store} ({megabytes(found.bytes)})\n")
    print_table(
        ["split", "memes", "unlabelled", "labels"],
        [(s.split or "(none)", s.memes, s.unlabelled, _labels(s.labels)) for s in found.splits],
    )
    say()
    if not found.features:
        say("No features yet. Run: hmfs embed")
        if found.runs:
            say(f"\nRuns: {', '.join(found.runs)}")
        return
    print_table(
        ["feature", "version", "precision", "width", "covered", "failed", "missing", "size"],
        [
            (
                *(f.name, f.version + ("" if f.current else " (not current)"), f.precision),
                *(f.width, f.covered, f.failed, f.missing, megabytes(f.bytes)),
            )
            for f in found.features
        ],
    )
    say(f"\nRuns: {', '.join(found.runs)}" if found.runs else "\nNo runs yet. Run: hmfs fit")


def _labels(counts: dict[str, int]) -> str:
    common = sorted(counts, key=lambda label: -counts[label])[:_LABELS_SHOWN]
    shown = [f"{label}: {count:,}" for label, count in counts.items() if label in common]
    others = len(counts) - len(shown)
    return ", ".join(shown) + (f" and {others} more" if others else "")


def delete(
    ids: Annotated[list[str] | None, typer.Argument(help="The ids of memes.")] = None,
    where: WhereOption = None,
    feature: Annotated[
        list[str] | None, typer.Option(help="A feature, or one NAME@VERSION of it.")
    ] = None,
    run: Annotated[list[str] | None, typer.Option(help="A run.")] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Erase memes, features or runs from every file of the store. Your image files stay."""
    from .. import queries
    from ..featurestore import HmfsError

    def confirm(deletion: "Deletion") -> bool:
        _describe(deletion)
        if not yes:
            print("Go on? [y/N] ", end="", file=sys.stderr, flush=True)
            if sys.stdin.readline().strip().lower() not in ("y", "yes"):
                warn("")
                raise HmfsError("nothing was deleted. To delete without being asked, give --yes.")
        return True

    done = queries.delete(
        store, *ids or [], where=where, features=feature or [], runs=run or [], confirm=confirm
    )
    if as_json:
        print_json(done)
    else:
        say("Deleted." if done.deleted else "No meme meets the condition. Nothing was deleted.")


def _describe(deletion: "Deletion") -> None:
    warn("This removes for good:")
    named = {"meme": deletion.memes, "feature": deletion.features, "run": deletion.runs}
    for kind, names in named.items():
        if names:
            listed = ", ".join(names[:5]) + (", ..." if len(names) > 5 else "")
            warn(f"  {len(names):,} {kind}{'s' * (len(names) > 1)}: {listed}")
    if deletion.affected_runs:
        warn(f"These runs were trained on some of that: {', '.join(deletion.affected_runs)}")


def compact(store: StoreOption = None, as_json: JsonOption = False) -> None:
    """Reclaim the space of old versions of the table, and merge its small fragments."""
    from .. import featurestore

    done = featurestore.compact(store)
    if as_json:
        print_json(done)
    else:
        say(f"The store went from {megabytes(done.bytes_before)} to {megabytes(done.bytes_after)}.")
