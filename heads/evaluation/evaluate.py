"""How well runs do on labelled memes, and how far those figures can be trusted."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np

from ...featurestore import HmfsError, Progress, StoreLike, no_progress
from ...featurestore.columns import FILES
from ...featurestore.splits import split_named
from ..measuring.metrics import measure
from ..predicting.scoring import RunLike, find_run, is_exported, whole_split, with_threshold
from ..saved.run import Run
from .compare import compare
from .prevalence import at_prevalence
from .results import Evaluation, Slice
from .scored import Scored, score_split, slice_column

MAX_SLICES = 200


def evaluate(
    store: StoreLike,
    *runs: RunLike,
    split: str = "dev",
    where: str | None = None,
    by: str | Sequence[str] = (),
    prevalence: float | None = None,
    threshold: float | None = None,
    precision: float | None = None,
    recall: float | None = None,
    report: str | os.PathLike[str] | None = None,
    progress: Progress = no_progress,
) -> Evaluation:
    """Measures the first run on a split. Later runs are in `others`, compared in `differences`.

    `by` slices by SQL expressions. `precision` or `recall` re-chooses the threshold on the run's
    out-of-fold scores, never on the memes being measured. `report` names an HTML file to write.
    """
    from ...queries import Database
    from ...queries.pages import check_report

    if prevalence is not None and not 0 < prevalence < 1:
        raise HmfsError(
            f"--prevalence is {prevalence:g}. Give a share between 0 and 1, such as 0.01 or 1%."
        )
    if report is not None:
        check_report(report)
    by = [by] if isinstance(by, str) else by
    chosen = [with_threshold(find_run(store, run), threshold, precision, recall) for run in runs]
    _check_comparable(chosen)

    db = Database(store)
    scored = [score_split(db, run, split, where, by, progress) for run in chosen]
    first, *others = (
        _summarise(each, split, where, by, prevalence, str(each.run.changes(db)) or None)
        for each in scored
    )
    differences = [found for a, b in combinations(scored, 2) for found in compare(a, b)]
    result = replace(first, others=others, differences=differences)
    if report is not None:
        from .report import write_report

        write_report(db.store, result, scored, report)
    return result


def _check_comparable(runs: Sequence[Run]) -> None:
    if not runs:
        raise HmfsError("no run was named. List them with: hmfs runs")
    for run in runs:
        if is_exported(run):
            raise HmfsError(
                f"'{run.folder}' is an export, which cannot tell its training memes from new ones. "
                f"Evaluate it in its store: hmfs evaluate {run.name}"
            )
        if [other.name for other in runs].count(run.name) > 1:
            raise HmfsError(f"{run.name!r} is named twice. Name each run once.")
        if not run.is_like(runs[0]):
            raise HmfsError(
                f"{runs[0].name!r} and {run.name!r} predict different things, so they cannot be "
                "compared. Evaluate them one at a time."
            )


def _summarise(
    scored: Scored,
    split: str,
    where: str | None,
    by: Sequence[str],
    prevalence: float | None,
    changes: str | None,
) -> Evaluation:
    fresh, hierarchy = ~scored.in_train, scored.run.hierarchy
    parents = {n: hierarchy.parents.get(n, []) for n in scored.classes} if hierarchy else None
    return Evaluation(
        run=scored.run.name,
        metrics=scored.measure(),
        split=split,
        where=where,
        rows=len(scored.ids),
        threshold=scored.run.threshold,
        rules=scored.run.rules,
        tuned_on_dev=scored.run.tuned_on_dev,
        changes=changes,
        left_out=scored.left_out,
        in_train=int(scored.in_train.sum()),
        without_train=scored.measure(fresh) if fresh.any() and not fresh.all() else None,
        classes=scored.classes,
        lists=scored.run.lists,
        hierarchy=parents,
        confusion=[] if scored.run.lists else _confusion(scored),
        per_class=[] if scored.run.binary else _per_class(scored),
        files=_files(scored, split),
        slices=[
            part
            for position, sql in enumerate(by)
            for part in _slices(scored, sql, scored.rows[slice_column(position)].to_pylist())
        ],
        at_prevalence=[] if prevalence is None else list(at_prevalence(scored, prevalence)),
    )


def _confusion(scored: Scored) -> list[list[int]]:
    count = len(scored.classes)
    cells = np.bincount(scored.truth * count + scored.predicted, minlength=count**2)
    return cells.reshape(count, count).tolist()


def _per_class(scored: Scored) -> list[Slice]:
    parts = []
    for index in range(len(scored.classes)) if scored.run.lists else scored.reported_classes():
        (actual, flagged), scores = scored.of_class(index), scored.probabilities[:, index]
        metrics = measure(actual * 1, np.c_[1 - scores, scores], flagged * 1, scored.groups)
        parts.append(Slice(scored.run.target, scored.classes[index], int(actual.sum()), metrics))
    return parts


def _files(scored: Scored, split: str) -> list[Slice]:
    """Each of a split's files, where it has several, as dev has `dev_seen` and `dev_unseen`."""
    whole, listed = whole_split(split), scored.rows[FILES].to_pylist()
    names = {name for names in listed for name in names or ()}
    own = {name for name in names if whole and split_named(name) == whole}
    if not 1 < len(own) <= MAX_SLICES:
        return []
    return _slices(scored, "file", [list(own.intersection(names or ())) for names in listed])


def _slices(scored: Scored, by: str, values: list[Any]) -> list[Slice]:
    """One slice for each value. A meme with a list is in the slice of each of its items."""
    members: dict[Any, list[int]] = defaultdict(list)
    for row, value in enumerate(values):
        for key in {_key(item) for item in (value if isinstance(value, list) else [value])}:
            members[key].append(row)
        if len(members) > MAX_SLICES:
            raise HmfsError(
                f"--by {by} has more than {MAX_SLICES} values. Put them into buckets, "
                'as in --by "length(text) // 50".'
            )
    return [
        Slice(by, key, len(members[key]), scored.measure(np.array(members[key])))
        for key in sorted(members, key=lambda key: (key is None, key))
    ]


def _key(value: Any) -> Any:
    if isinstance(value, list | dict):
        return str(value)
    return value if value == value else None  # NaN is no more a value than NULL is.
