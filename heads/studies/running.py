"""`study`: trains each arm of each experiment, measures it on dev, and compares."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import mean

from ...featurestore import HmfsError, Progress, Store, StoreLike, no_progress
from ...featurestore.errors import Unreachable
from ...featurestore.progress import log
from ...featurestore.remote.fetching import fetching_once
from ...queries import Database
from ...queries.pages import check_report
from ..evaluation.results import RULES_NOTE
from ..evaluation.scored import Scored
from ..measuring.metrics import TITLES
from .arms import QUICK_FINETUNE, QUICK_FIT, Trainer
from .design import Arm, Study
from .detector import CROPS, STAND_IN, why_not_yolo
from .published import find_study
from .report import write_report
from .results import ArmResult, StudyResult, gain, mean_score
from .sample import HELD_OUT, QUICK_DEV, Sample

MAX_SEEDS = 100


@dataclass(frozen=True)
class _Trained:
    experiment: int
    arm: Arm
    seeds: list[Scored]
    blind: list[Scored]
    """With `as_published`, the same arm tuned without sight of dev."""


def study(
    store: StoreLike = None,
    name: str | Study = "eleven",
    *,
    only: Sequence[int] = (),
    seeds: int = 1,
    quick: bool = False,
    as_published: bool = False,
    where: str | None = None,
    report: str | os.PathLike[str] | None = None,
    progress: Progress = no_progress,
) -> StudyResult:
    """Repeats a published study on the store. It embeds and trains only what is missing or stale.

    `only` picks experiments by number. `as_published` tunes on dev, and measures what that adds.
    An arm that cannot be trained is in `failures`, and the rest go on.
    """
    store, design = Store(store), name if isinstance(name, Study) else find_study(name)
    if strays := sorted(set(only) - design.experiments.keys()):
        numbers = ", ".join(map(str, design.experiments))
        raise HmfsError(f"{design.name!r} has no experiment {strays[0]}. Choose among {numbers}.")
    if not 1 <= seeds <= MAX_SEEDS:
        raise HmfsError(f"--seeds is {seeds}. Give a count from 1 to {MAX_SEEDS}.")
    if report is not None:
        check_report(report)
    sample, notes = Sample.of(Database(store), where), []
    sample.require(design.metric)
    crops = any(CROPS in arm.needs()[0] for _, arm in _arms(design, only))
    if crops and sample.has_images and (why := why_not_yolo(store.snapshot())):
        design = design.with_feature(CROPS, STAND_IN)
        notes.append(f"The crops come from DETR, not YOLO: {why}")
        log.info(notes[-1])

    trainer = Trainer(store, design, sample, quick, as_published, progress)
    trained, skipped, failed = [], set(), defaultdict(list)
    with fetching_once(store.scratch):
        for number, arm in _arms(design, only):
            if trainer.lacks_images(arm):
                skipped.add(number)
                continue
            try:
                blind = [trainer.scored(arm, seed, on_dev=False) for seed in range(seeds)]
                seen = [
                    trainer.scored(arm, seed, on_dev=True) for seed in range(seeds) if as_published
                ]
                trained.append(_Trained(number, arm, seen or blind, blind if seen else []))
            except Unreachable:
                raise
            except HmfsError as error:
                failed[str(error)].append(f"{number} ({arm.name})")
                log.warning(f"experiment {number} ({arm.name}) is left out: {error}")
    failures = [f"Not run, {', '.join(arms)}: {why}" for why, arms in failed.items()]
    if skipped:
        notes.append(
            "No labelled meme has an image, so these experiments are left out: "
            f"{', '.join(map(str, sorted(skipped)))}. To add images: hmfs ingest PATH --images DIR"
        )
    if not trained:
        raise HmfsError(next(iter(failed), None) or notes[-1])

    arms = [_measure(design, each, trained) for each in trained]
    notes += _cautions(trainer, trained, arms)
    about = design.name, design.title, design.source, design.metric
    result = StudyResult(*about, seeds, arms, notes, failures)
    if report is not None:
        write_report(result, report)
    return result


def _arms(design: Study, only: Sequence[int]) -> Iterator[tuple[int, Arm]]:
    for number, experiment in design.experiments.items():
        if not only or number in only:
            yield from ((number, arm) for arm in experiment.arms)


def _measure(design: Study, own: _Trained, trained: Sequence[_Trained]) -> ArmResult:
    experiment, metric = design.experiments[own.experiment], design.metric
    base = next((t for t in trained if t.experiment == (experiment.against or own.experiment)), own)
    against = (
        base.arm.name if base.experiment == own.experiment else f"experiment {base.experiment}"
    )
    return ArmResult(
        experiment=own.experiment,
        question=experiment.question,
        arm=_title(own),
        runs={each.run.name: each.measure()[metric] for each in own.seeds},
        score=mean_score(own.seeds, metric),
        train=own.seeds[0].run.rows,
        dev=len(own.seeds[0].ids),
        gain=None if base is own else gain(own.seeds, base.seeds, against, metric),
        optimism=gain(own.seeds, own.blind, "tuned on train", metric) if own.blind else None,
        published=own.arm.published,
    )


def _title(own: _Trained) -> str:
    """The arm's name, and what a reader of its row alone must know."""
    marks = {"DETR": STAND_IN in own.arm.needs()[0], "tuned on dev": own.blind}
    shown = ", ".join(mark for mark, applies in marks.items() if applies)
    return f"{own.arm.name} ({shown})" if shown else own.arm.name


def _cautions(
    trainer: Trainer, trained: Sequence[_Trained], arms: Sequence[ArmResult]
) -> Iterator[str]:
    scored = [each.seeds[0] for each in trained]
    if trainer.study.metric != "auroc" and (constant := arms[0].score.constant) is not None:
        yield f"The best constant guess scores {constant:.3f}."
    if not trainer.sample.dev:
        yield (
            f"The store has no dev split, so {HELD_OUT:.0%} of the labelled memes stand in for it. "
            "Reposts and templates stay on one side."
        )
    if trainer.quick:
        yield (
            f"This is a quick study: heads learn from at most {QUICK_FIT:,} memes, with little or "
            f"no search; fine-tuned models are smaller and learn briefly, from at most "
            f"{QUICK_FINETUNE:,}; and at most {QUICK_DEV} of dev are scored."
        )
    if added := [arm.optimism.value for arm in arms if arm.optimism]:
        yield (
            f"As published, the arms were tuned on the dev memes that are reported. Against the "
            f"same arms tuned on folds of train, that adds {mean(added):+.3f} "
            f"{TITLES[trainer.study.metric]} on average, and {max(added):+.3f} at most. "
            "Do not expect it of new memes."
        )
    if repeats := max(int(each.in_train.sum()) for each in scored):
        yield (
            f"Training memes or reposts of them make up {repeats:,} of the dev memes. "
            "For the score without them, run: hmfs evaluate RUN"
        )
    if any(each.run.rules for each in scored):
        yield f"In the rows marked 'with rules': {RULES_NOTE}"
