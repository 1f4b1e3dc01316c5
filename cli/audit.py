"""`hmfs audit`."""

from typing import TYPE_CHECKING, Annotated

import typer

from .options import JsonOption, StoreOption, WhereOption
from .output import print_json, print_table, progress_bars, say, warn

if TYPE_CHECKING:
    from ..queries import Finding

_FINDINGS_SHOWN, _IDS_SHOWN = 5, 4


def audit(
    kind: Annotated[
        list[str] | None,
        typer.Option(help="List all of one kind: leak, conflict, duplicate, template or label."),
    ] = None,
    run: Annotated[str | None, typer.Option(help="Judge labels by this run's scores.")] = None,
    features: Annotated[
        str, typer.Option(help="Judge labels by a linear model of these, as in vit,distilbert.")
    ] = "",
    where: WhereOption = None,
    report: Annotated[
        str | None, typer.Option(metavar="FILE.html", help="Show the findings side by side.")
    ] = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Find reposts, leaks across splits, conflicting and doubtful labels, and templates."""
    from .. import queries
    from ..queries.auditing.audit import KINDS

    chosen = {"run": run, "features": features, "kinds": kind or (), "where": where}
    with progress_bars() as progress:
        found = queries.audit(store, **chosen, report=report, progress=progress)
    for note in found.skipped:
        warn(note)
    if report:
        warn(f"Wrote {report}")
    if as_json:
        print_json(found)
        return
    rows = [(name, n, found.memes_in(name), KINDS[name]) for name, n in found.counts.items()]
    print_table(["kind", "findings", "memes", "what it is"], rows, f"{found.memes:,} memes")
    for name in filter(found.counts.get, found.counts):
        findings = [finding for finding in found.findings if finding.kind == name]
        say(f"\n{name}")
        for finding in findings if kind else findings[:_FINDINGS_SHOWN]:
            say(f"  {_line(finding, whole=bool(kind))}")
        if not kind and (more := len(findings) - _FINDINGS_SHOWN) > 0:
            say(f"  and {more:,} more: hmfs audit --kind {name}")


def _line(finding: "Finding", *, whole: bool) -> str:
    ids = finding.ids if whole else finding.ids[:_IDS_SHOWN]
    line = ", ".join(ids).replace("\n", " ")
    if finding.probability is not None:
        return f"{line}: probability {finding.probability:.3f}; likelier: {finding.suggested}"
    return line + (f" and {len(finding.ids) - len(ids):,} more" if ids != finding.ids else "")
