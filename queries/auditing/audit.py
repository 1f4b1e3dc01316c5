"""`hmfs audit`: reposts, leaks, conflicts, templates and doubtful labels."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...featurestore import Feature, HmfsError, Progress, StoreLike, no_progress, unknown
from ...featurestore.arrays import mask, vector_width
from ...featurestore.texts import names_in
from ...featurestore.views import ROW
from ..database import Database
from ..pages import check_report
from ..reposts.groups import Identities, Kin, read_identities
from .mislabels import Scores, probe_scores, require_run_of_label, run_scores

KINDS = {
    "leak": "a repost across splits",
    "conflict": "a repost with another label",
    "duplicate": "a repost, even resized or recompressed",
    "template": "the same picture with another caption, which is not a leak",
    "label": "probably mislabelled, by out-of-fold scores",
}
_FEWEST_LABELLED = 20


@dataclass(frozen=True, slots=True)
class Finding:
    kind: str
    ids: list[str]
    probability: float | None = None
    """For `label`: that of the label which the meme has."""
    suggested: Any = None
    """For `label`: a likelier one."""


@dataclass(frozen=True, repr=False)
class Audit:
    memes: int
    counts: dict[str, int]
    """Of findings, by kind."""
    findings: list[Finding]
    skipped: list[str]
    """What could not be checked, and why."""

    def memes_in(self, kind: str) -> int:
        return sum(len(finding.ids) for finding in self.findings if finding.kind == kind)

    def __repr__(self) -> str:
        return f"Audit(memes={self.memes}, counts={self.counts}, skipped={self.skipped})"


def audit(
    store: StoreLike = None,
    *,
    run: str | None = None,
    features: str | Sequence[str] = (),
    kinds: str | Sequence[str] = (),
    where: str | None = None,
    report: str | os.PathLike[str] | None = None,
    progress: Progress = no_progress,
) -> Audit:
    """What may be wrong with the memes that meet `where`. With no `kinds`, all of them.

    Reposts across splits with two labels are a `leak`, a `conflict` and a `duplicate`. Labels are
    judged by a `run`, or else by a linear model of `features`. `report` names an HTML page.
    """
    wanted, names = names_in(kinds) or list(KINDS), names_in(features)
    if strange := [kind for kind in wanted if kind not in KINDS]:
        raise unknown("kind of finding", strange[0], KINDS)
    if run is not None and names:
        raise HmfsError("a run has features of its own. Give --run or --features.")
    if report is not None:
        check_report(report)
    db = Database(store)
    if run is not None:
        require_run_of_label(db.store, db.snapshot, run)
    judge = _features(db, names) if run is None else run
    memes = db.select([ROW, "id", "label", "split"], where=where)
    if not len(memes) and where is not None:
        raise HmfsError("no meme meets --where. Change it.")

    identities = read_identities(db.store, memes["id"], progress)
    skipped = list(_gaps(db, memes, identities, wanted))
    kin = Kin(identities, progress)
    del identities
    findings = [finding for finding in _kindred(memes, kin) if finding.kind in wanted]
    if "label" in wanted and memes["label"].null_count < len(memes):
        findings += _mislabelled(db, memes, kin, judge, skipped, progress)
    counts = {kind: sum(f.kind == kind for f in findings) for kind in KINDS if kind in wanted}
    result = Audit(len(memes), counts, findings, skipped)
    if report is not None:
        from .report import write_report

        write_report(db, result, report)
    return result


def _features(db: Database, names: list[str]) -> list[Feature]:
    from ...encoders.catalogue import DEFAULT

    snapshot = db.snapshot
    vectors = [name for name, f in snapshot.features.items() if vector_width(snapshot.kind(f))]
    if names:
        return [db.space(name).feature for name in names]
    return [snapshot.features[n] for n in (DEFAULT if set(DEFAULT) <= set(vectors) else vectors)]


def _gaps(db: Database, memes: pa.Table, found: Identities, kinds: list[str]) -> Iterator[str]:
    imaged = mask(db.snapshot.memes(["image"])["image"].is_valid())[memes[ROW].to_numpy()]
    if not imaged.any():
        yield "No meme has an image, so equal captions count as reposts, and there is no template."
    elif unread := int((imaged & ~found.pictured).sum()):
        yield f"{unread:,} images cannot be read, so their memes are matched by file and caption."
    if imaged.any() and not any(found.captions):
        yield "No meme has a caption, so reposts are told from templates by their pixels alone."
    if "leak" in kinds and pc.count_distinct(memes["split"]).as_py() < 2:
        yield "The memes are not in two splits, so there is no leak to find."
    if {"conflict", "label"} & set(kinds) and memes["label"].null_count == len(memes):
        yield "No meme has a label, so there is no conflict or wrong label to find."


def _kindred(memes: pa.Table, kin: Kin) -> Iterator[Finding]:
    ids, reposts = np.array(memes["id"].to_pylist(), object), kin.reposts
    repeated = _sets(reposts)
    for kind, column in (("leak", "split"), ("conflict", "label")):
        values = memes[column].to_pylist()
        for some in repeated:
            known = (values[meme] for meme in some.tolist() if values[meme] is not None)
            if len({frozenset(v) if isinstance(v, list) else v for v in known}) > 1:
                yield Finding(kind, ids[some].tolist())
    yield from (Finding("duplicate", ids[some].tolist()) for some in repeated)
    for some in _sets(kin.pictures):
        if np.ptp(reposts[some]):
            yield Finding("template", ids[some].tolist())


def _sets(numbers: np.ndarray) -> list[np.ndarray]:
    """The memes that have each number, where there are several; the largest set first."""
    sizes = np.bincount(numbers)[numbers]
    order = np.lexsort([numbers, -sizes])[: (sizes > 1).sum()]
    return np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1) if len(order) else []


def _mislabelled(
    db: Database,
    memes: pa.Table,
    kin: Kin,
    judge: str | list[Feature],
    skipped: list[str],
    progress: Progress,
) -> list[Finding]:
    labelled = mask(memes["label"].is_valid())
    if isinstance(judge, str):
        memes = memes.filter(labelled)
        scores = run_scores(db.store, db.snapshot, judge, memes["id"], memes["label"])
        why = f"{judge!r} recorded no out-of-fold score for them"
    else:
        covered = np.zeros(db.snapshot.rows, bool)
        for feature in judge:
            covered |= db.snapshot.covered(feature)
        usable = labelled & covered[memes[ROW].to_numpy()]
        memes, why = memes.filter(usable), "they have no vectors. Run: hmfs embed"
        scores = _probed(db, memes, judge, kin.groups[usable], progress)
    if scores is None:
        few = f"that takes {_FEWEST_LABELLED} memes with vectors, and labels that differ"
        skipped.append(f"No label is checked: {few + '.' if len(memes) else why}")
        return []
    if lacking := labelled.sum() - np.isfinite(scores.probabilities[:, 0]).sum():
        skipped.append(f"{lacking:,} labels are not checked: {why}" + "." * isinstance(judge, str))
    ids = memes["id"].to_pylist()
    return [Finding("label", [ids[meme]], p, better) for meme, p, better in scores.suspects()]


def _probed(
    db: Database, memes: pa.Table, features: list[Feature], groups: np.ndarray, progress: Progress
) -> Scores | None:
    labels = memes["label"]
    if len(memes) < _FEWEST_LABELLED or labels[1:].equals(labels[:-1]):
        return None
    return probe_scores(db.snapshot, features, memes[ROW].to_numpy(), labels, groups, progress)
