"""Which memes a run learns from, with which features, in which folds."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...encoders.catalogue import DEFAULT
from ...featurestore import Feature, HmfsError, Progress
from ...featurestore.arrays import mask, vector_width
from ...featurestore.columns import IMAGE_HASH, TEXT_HASH
from ...featurestore.features import DONE
from ...featurestore.hierarchy import Hierarchy
from ...featurestore.paged import Paged
from ...featurestore.progress import log
from ...featurestore.reviews.reviewed import CURRENT, in_state
from ...featurestore.views import ROW, identifier
from ...queries import Database, Matrix, read_matrix
from ...queries.absence import NOT_EMBEDDED, reasons_absent
from ...queries.reposts.groups import find_groups, read_identities
from ..link import indicators, is_lists, varies
from ..measuring.folds import lone_fold, make_folds, usual_fold_count
from ..rules import apply_rules
from ..target import all_classes, find_classes, find_hierarchy, to_y
from .crossfit import Examples, Pool
from .plan import Options

_FEWEST_OF_A_CLASS = 4
_HOLDOUT = 0.2


@dataclass(frozen=True)
class TrainingSet:
    examples: Examples
    rows: pa.Table
    """Each example's `id`, `label`, input hashes, `group` and `fold`."""
    features: list[Feature]
    widths: list[int]
    classes: list
    held_out: list[str]
    left_out: dict[str, int]
    """Labelled memes without a vector, by reason."""
    hierarchy: Hierarchy | None = None
    """None for one class a meme."""


def read_training_set(
    db: Database,
    names: Sequence[str] | None,
    target: str,
    where: str | None,
    options: Options,
    seed: int,
    progress: Progress,
    also: Sequence[str] = (),
) -> TrainingSet:
    """No `names` mean the default features, and None means none.

    `also` names features that the head is made for, and that join the default ones.
    """
    selected = db.select([ROW, "id", "split"], where=where, expressions={"y": identifier(target)})
    labelled, unsplit = _labelled_for_training(db, selected, target, where)
    hierarchy = find_hierarchy(db.snapshot, target)
    features = list(dict.fromkeys(map(db.feature, names or ())))
    if not features and names is not None:
        features = _default_features(db, labelled, also, target)
    if leaking := [feature.name for feature in features if target in feature.text_columns]:
        raise HmfsError(f"{leaking[0]!r} is made from the target, {target!r}. Leave it out.")
    memes = _read(db, features, labelled, "training")
    usable = memes.present & memes.x.finite()
    reasons = [why or "not finite" for why in memes.take(~usable).reasons]
    left_out = count_left_out(reasons, len(usable))
    if not usable.any():
        why = spelt(left_out)
        raise HmfsError(f"no training meme has all the features: {why}. Set --features.")

    ids, values = np.array(labelled["id"].to_pylist(), object), labelled["y"].to_pylist()
    groups = find_groups(read_identities(db.store, ids.tolist(), progress))
    held = np.zeros(len(ids), bool)
    share = _HOLDOUT * unsplit if options.holdout is None else options.holdout
    if share and "dev" not in db.select(["split"])["split"].unique().tolist():
        held = _hold_out(to_y(values, all_classes(values, hierarchy), hierarchy), groups, share)
    rows = np.flatnonzero(usable & ~held)
    values, groups, memes = [values[row] for row in rows], groups[rows], memes.take(rows)
    classes = find_classes(target, values, options.positive, hierarchy)
    options.check(target, len(classes), hierarchy is not None)
    y = to_y(values, classes, hierarchy)
    if (folds := _folds(y, groups, options, seed)) is None:
        _, firsts, sizes = np.unique(y, axis=0, return_index=True, return_counts=True)
        raise HmfsError(
            f"only one training meme has {target} = {values[firsts[sizes.argmin()]]!r}, so none "
            "is left to check a fit on. Label more of that class."
        )

    examples = Examples(ids[rows], memes.x, y, folds, _weights(y, groups, options))
    if options.pseudo_labels:
        examples = replace(examples, pool=_pool(db, features, selected, options))
    if options.tune_on == "dev":
        dev = labelled.filter(held) if held.any() else selected
        dev = dev if held.any() else dev.filter(pc.equal(dev["split"], "dev"))
        examples = replace(examples, dev=_dev(db, features, dev, classes, hierarchy))
    table = memes.rows.append_column("label", labelled["y"].take(rows))
    table = table.append_column("group", pa.array(groups)).append_column("fold", pa.array(folds))
    widths, held_out = list(memes.widths), ids[held].tolist()
    return TrainingSet(examples, table, features, widths, classes, held_out, left_out, hierarchy)


def count_left_out(reasons: Sequence[str], total: int) -> dict[str, int]:
    """Counts the reasons, commonest first. It warns unless every meme is left out."""
    counts = dict(Counter(reasons).most_common())
    if 0 < len(reasons) < total:
        log.warning(f"left out {len(reasons):,} of {total:,} training memes: {spelt(counts)}")
    return counts


def spelt(left_out: dict[str, int]) -> str:
    return "; ".join(f"{reason} ({count:,})" for reason, count in list(left_out.items())[:3])


def _labelled_for_training(
    db: Database, memes: pa.Table, target: str, where: str | None
) -> tuple[pa.Table, bool]:
    """The labelled memes of train or, where there is no train, those in no split; and which."""
    labelled = memes.filter(pc.invert(memes["y"].is_null(nan_is_null=True)))
    in_train, in_none = (
        mask(pc.equal(labelled["split"], "train")),
        mask(labelled["split"].is_null()),
    )
    if in_train.any() and target == "label":  # New memes are reviewed so that runs learn from them.
        reviewed = in_state(db.snapshot.reviews, CURRENT)["id"]
        in_train |= in_none & mask(pc.is_in(labelled["id"], reviewed))
    train, unsplit = labelled.filter(in_train), labelled.filter(in_none & ~in_train)
    if len(train) and len(unsplit):
        log.warning(
            f"{len(unsplit):,} labelled memes are in no split, and are not used. "
            "To train on them, ingest them with --split train."
        )
    if not len(train) and not len(unsplit):
        step = (
            "Loosen --where." if where else "Ingest labels for train, or choose another --target."
        )
        among = " that meets --where" * bool(where)
        raise HmfsError(f"no training meme{among} has a value for {target!r}. {step}")
    return (train, False) if len(train) else (unsplit, True)


def _read(
    db: Database, features: Sequence[Feature], memes: pa.Table, required: str | None = None
) -> Matrix:
    """Reads the vectors once, since heads go over them many times."""
    found = read_matrix(db, features, ["id", IMAGE_HASH, TEXT_HASH], where=db.among(memes["id"]))
    if required:
        found.require_embedded(required)
    return replace(found, x=found.x.kept())


def _dev(
    db: Database,
    features: Sequence[Feature],
    memes: pa.Table,
    classes: list,
    hierarchy: Hierarchy | None,
) -> tuple[Paged | np.ndarray, np.ndarray]:
    """With no features, as for a network, `x` holds each meme's row in the table."""
    y = to_y(memes["y"].to_pylist(), classes, hierarchy)
    x = _read(db, features, memes).x if features else memes[ROW].to_numpy()[:, None]
    usable = (mask(memes["y"].is_valid()) if is_lists(y) else y >= 0) & Paged.of(x).finite()
    if not varies(y[usable]):
        raise HmfsError("dev has no embedded memes of two classes to tune on. Leave out tune_on.")
    return x[usable], y[usable]


def _default_features(
    db: Database, memes: pa.Table, also: Sequence[str], target: str
) -> list[Feature]:
    snapshot = db.snapshot
    vectors = {n: f for n, f in snapshot.features.items() if vector_width(snapshot.kind(f))}
    vectors = {name: f for name, f in vectors.items() if target not in f.text_columns}
    if not vectors:
        raise HmfsError("the store has no features to learn from. Run: hmfs embed")
    has_pair = all(name in vectors for name in DEFAULT)
    names = [*DEFAULT, *also] if has_pair else vectors
    features = [vectors[name] for name in names if name in vectors]
    if lacking := [name for name in also if name not in vectors]:
        log.warning(
            f"this head is made to read {' and '.join(lacking)} too. "
            f"To add that, run: hmfs embed --encoder {','.join(lacking)}"
        )

    def outcomes(feature: Feature) -> set[str]:
        return {why or DONE for why in reasons_absent(snapshot, feature, memes[ROW].to_numpy())}

    found = {feature: outcomes(feature) for feature in features}
    # An image feature of memes that are only captions would leave every one of them out.
    features = [f for f in features if found[f] & {DONE, NOT_EMBEDDED}] or features
    if not has_pair:
        features = [f for f in features if NOT_EMBEDDED not in found[f]] or features
    log.info(f"Features: {', '.join(feature.name for feature in features)}")
    return features


def _hold_out(y: np.ndarray, groups: np.ndarray, share: float) -> np.ndarray:
    """One fold, the same for every seed and feature, so that runs can be compared on it."""
    folds = make_folds(y, groups, round(1 / share), seed=0)
    for fold in np.argsort(np.abs(np.bincount(folds) - share * len(y)), kind="stable"):
        held = folds == fold
        if varies(y[held]) and (indicators(y)[~held].sum(axis=0) >= _FEWEST_OF_A_CLASS).sum() > 1:
            log.info(
                f"The memes have no dev split, so {held.sum():,} of {len(held):,} are held out as "
                "dev, with reposts and templates kept together. To train on all: --set holdout=0"
            )
            return held
    log.warning("the memes have no dev split, and too few distinct ones to hold some out as dev")
    return np.zeros(len(y), bool)


def _folds(y: np.ndarray, groups: np.ndarray, options: Options, seed: int) -> np.ndarray | None:
    """Folds that each leave two classes to learn from, if there are any."""
    unasked = options.folds is None and not options.ensemble
    if unasked and (folds := lone_fold(y, groups)) is not None:
        log.info(f"One fold, of {(folds == 0).sum():,} memes, is enough to judge so many by.")
        return folds
    count = usual_fold_count(y) if unasked else options.folds or 5
    for units in (groups, np.arange(len(y))):
        folds = make_folds(y, units, count, seed)
        if all(varies(y[folds != fold]) for fold in range(folds.max() + 1)):
            if units is not groups:
                log.warning(
                    "all the memes of one class share a picture or caption, so the folds had to "
                    "split them, and scores will be too confident. Label more varied memes."
                )
            return folds
    return None


def _weights(y: np.ndarray, groups: np.ndarray, options: Options) -> np.ndarray | None:
    if not options.weighs_rows:
        return None
    weights = np.array(options.class_weights(y) or [1.0] * (y.max() + 1))[y]
    # Confounders share a picture or a caption and differ in label.
    labels_in_group = np.bincount(np.unique(np.c_[groups, y], axis=0)[:, 0])
    weights[labels_in_group[groups] > 1] *= options.confounders
    return weights / weights.mean()


def _pool(db: Database, features: Sequence[Feature], selected: pa.Table, options: Options) -> Pool:
    """Memes to pseudo-label. Whether one of dev or test has a label plays no part in this."""
    if options.pseudo_split:
        pool = db.select(["id", "split"], split=options.pseudo_split)
    else:
        pool = selected
    apart = mask(pc.is_in(pool["split"], pa.array(["dev", "test"])))
    unlabelled = mask(pc.is_in(pool["id"], selected.filter(selected["y"].is_null())["id"]))
    pool = pool.filter(np.where(apart, bool(options.pseudo_split), unlabelled))
    memes = _read(db, features, pool, "unlabelled")
    memes = memes.take(memes.present & memes.x.finite())
    if not len(memes):
        raise HmfsError(
            "there are no unlabelled memes to pseudo-label outside dev and test. Ingest some, or "
            "name a split whose labels will be ignored: --set pseudo_split=test"
        )
    ids = memes.rows["id"].to_pylist()
    identities = read_identities(db.store, ids) if options.rules else None
    return Pool(
        np.array(ids, object),
        memes.x,
        options.pseudo_labels or 1,
        lambda p: p if identities is None else apply_rules(p, identities),
    )
