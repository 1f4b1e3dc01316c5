"""`ingest`: read everything, work out one commit, and say what was made of the files."""

import gc
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from os import PathLike
from typing import Any

from ..errors import HmfsError, unknown
from ..hierarchy import Hierarchy
from ..intake import intake
from ..memes import Upsert
from ..progress import Progress, log, no_progress
from ..remote.addresses import host_named
from ..remote.allowed import allowed_for, remember
from ..remote.bucket import in_bucket
from ..reviews.reviewed import require_reviews_kept
from ..snapshot import Snapshot
from ..splits import SPLITS, split_named
from ..store import StoreLike
from .cells import to_class
from .hierarchies import read_hierarchy
from .labels import LabelUse
from .merge import Merge, merge
from .options import Options
from .records import Rejection
from .roles import checked_mapping
from .semeval import mend_line_breaks
from .sources import Sources, existing
from .upsert import Labels, final_labels, to_upsert

_REJECTIONS_SHOWN = 10


@dataclass(frozen=True)
class FileRead:
    file: str
    rows: int
    split: str | None
    """For the rows that have none of their own."""
    columns: dict[str, str]
    """The file's column for each of id, image, text, label and split that it has."""
    other_columns: list[str]


@dataclass(frozen=True, repr=False)
class IngestResult:
    added: int
    updated: int
    unchanged: int
    rejected: int
    rejections: list[Rejection]
    files: list[FileRead]
    labels: list[LabelUse]
    """The mapping that was used."""
    label_form: str
    """`label` (one value a meme), `labels` (a list of classes) or `votes`."""
    features: list[str]
    """The user's own vectors."""
    unreadable_images: int
    hierarchy: dict[str, list[str]] | None
    """The parents of each label, if the store has a hierarchy."""

    def __repr__(self) -> str:
        names = ("added", "updated", "unchanged", "rejected")
        return f"IngestResult({', '.join(f'{name}={getattr(self, name)}' for name in names)})"


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Rows hold no cycles, and scanning millions of them for some takes a third of the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_collector_paused()
def ingest(
    store: StoreLike,
    *paths: str | PathLike[str],
    images: str | PathLike[str] | None = None,
    split: str | None = None,
    mapping: Mapping[str, str] | None = None,
    positive: Iterable[str | int] | str | int = (),
    ignore: Iterable[str | int] | str | int = (),
    hierarchy: str | PathLike[str] | None = None,
    prefix: str | None = None,
    overwrite: bool = False,
    allow_hosts: Iterable[str] | str = (),
    progress: Progress = no_progress,
) -> IngestResult:
    """Adds or updates the memes in tables, folders, zips, images and vector files, in one commit.

    `images` is the folder or zip that the tables' image paths start from. `mapping` names the
    column for a role, as in `{"text": "caption"}`. Labels in `positive` become 1 and the others 0;
    those in `ignore` are left unlabelled. `prefix` goes before every id. `overwrite` lets rows
    replace stored memes that they do not resemble, and labels replace another kind of label.
    `hierarchy` is `persuasion`, a file, or `none`; the store keeps it for later ingests.
    A path may be in a bucket. `allow_hosts` are private hosts, and other buckets, that the tables'
    image addresses may lead to.
    """
    if not paths:
        raise HmfsError("there is nothing to ingest. Name a table, a folder, a zip or an image.")
    if split is not None and not split_named(split):
        raise unknown("split", split, SPLITS)
    options = Options(
        split=split_named(split or ""),
        mapping=checked_mapping(mapping or {}),
        positive=_values(positive),
        ignore=_values(ignore),
        prefix=prefix or "",
        overwrite=overwrite,
        hierarchy=None if hierarchy is None else read_hierarchy(hierarchy),
    )
    if options.hierarchy and (options.positive or {"class", "votes"} & options.mapping.keys()):
        raise HmfsError(
            "a hierarchy is for lists of labels. Leave out --hierarchy, or else --positive and "
            "any --map of class or votes."
        )
    sources = list(dict.fromkeys(map(existing, paths)))
    folder = None if images is None else existing(images)
    hosts = [*map(host_named, [allow_hosts] if isinstance(allow_hosts, str) else allow_hosts)]
    hosts += [str(path) for path in (*sources, folder) if in_bucket(path)]
    plans: list[tuple[Merge, Labels]] = []

    with intake(store) as job:
        reader = Sources(job, options, allowed_for(job.store.path, hosts), progress)
        batches = reader.read(sources, folder)
        mend_line_breaks(batches, options.hierarchy or Hierarchy.of(job.store.snapshot()))

        def plan(snapshot: Snapshot) -> Upsert:
            merged = merge(snapshot, batches, options)
            if not merged.sources:
                first = next((str(r) for batch in merged.batches for r in batch.rejections), "")
                raise HmfsError(f"no row can be ingested. {first or 'All rows are blank'}.")
            plans[:] = [(merged, final_labels(snapshot, merged, options))]
            if not overwrite:
                require_reviews_kept(job.store.snapshot(), merged.labeller.scheme)
            return to_upsert(snapshot, *plans[0], options)

        counts = job.put(plan)
        remember(job.store.path, hosts)
    return _report(counts, *plans[0])


def _values(values: Any) -> tuple[str, ...]:
    values = [values] if isinstance(values, str | int) else values
    return tuple(filter(None, map(to_class, values)))


def _report(counts: tuple[int, int, int], merged: Merge, labels: Labels) -> IngestResult:
    batches, memes = merged.batches, merged.memes
    rejections = [r for batch in batches for r in sorted(batch.rejections, key=lambda r: r.line)]
    for rejection in rejections[:_REJECTIONS_SHOWN]:
        log.warning("rejected %s", rejection)
    if (more := len(rejections) - _REJECTIONS_SHOWN) > 0:
        log.warning(f"{more:,} more rows were rejected; --json lists them all")

    unreadable = [
        memes.image[at] for at in merged.sources if memes.image[at] and not memes.hash[at]
    ]
    for examples, what in (
        (unreadable, "images that are missing, unreadable or too large (their memes are kept)"),
        (merged.moved, "memes that changed split (runs fitted earlier may have seen them)"),
        (labels.disputed, "memes that two files label differently (the later file prevails)"),
    ):
        if examples:
            log.warning("%s: %s, such as %s", what, f"{len(examples):,}", examples[0])
    if labels.undecided and merged.labeller.form == "votes":
        log.info(f"Memes left unlabelled because their votes tie: {labels.undecided:,}")

    return IngestResult(
        *counts,
        rejected=len(rejections),
        rejections=rejections,
        files=[FileRead(b.name, len(b.rows), b.split, b.columns, [*b.others]) for b in batches],
        labels=merged.labeller.uses(),
        label_form=merged.labeller.form,
        features=list(dict.fromkeys(name for batch in batches for name in batch.vectors)),
        unreadable_images=len(unreadable),
        hierarchy=merged.labeller.hierarchy.parents or None,
    )
