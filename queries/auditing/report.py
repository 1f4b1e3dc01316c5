"""The audit's findings, side by side, in a page that needs no script, network or other file."""

import os
from collections import Counter
from typing import Any

import pyarrow as pa

from ..database import Database
from ..pages import pictures_of, write_page
from .audit import KINDS, Audit, Finding

FINDINGS_SHOWN = 150  # Shared among the kinds.
MEMES_SHOWN = 4
_CHOSEN_FROM = 1000
_TELLING = {"leak": "split", "conflict": "label"}


def write_report(db: Database, result: Audit, path: str | os.PathLike[str]) -> None:
    each = FINDINGS_SHOWN // max(1, sum(map(bool, result.counts.values())))
    shown = {kind: [f for f in result.findings if f.kind == kind][:each] for kind in result.counts}
    ids = pa.array(
        {id for some in shown.values() for f in some for id in f.ids[:_CHOSEN_FROM]}, pa.string()
    )
    rows = db.snapshot.rows_of(ids)
    columns = ["id", "image", "text", "label", "split"]
    memes = {meme["id"]: meme for meme in db.snapshot.take(columns, rows).to_pylist()}
    names = db.snapshot.meta.get("classes")

    def spelt(label: Any) -> str:
        if isinstance(label, list):
            return "; ".join(label) or "none"
        if label is None:
            return "unlabelled"
        return names[label] if names and isinstance(label, int) else f"label {label}"

    write_page(
        __package__,
        path,
        "report.html",
        result=result,
        kinds=KINDS,
        sections={kind: [(f, _telling(f, memes)) for f in some] for kind, some in shown.items()},
        spelt=spelt,
        picture=pictures_of(db.store),
    )


def _telling(finding: Finding, memes: dict[str, dict]) -> list[dict]:
    """A few of its memes, which differ in what the finding is about."""
    seen: Counter[str] = Counter()

    def earlier_like(meme: dict) -> int:
        seen[value := str(meme[_TELLING.get(finding.kind, "text")])] += 1
        return seen[value]

    return sorted((memes[id] for id in finding.ids[:_CHOSEN_FROM]), key=earlier_like)[:MEMES_SHOWN]
