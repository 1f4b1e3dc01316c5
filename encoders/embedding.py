"""`hmfs embed`: brings features up to date, computing only what the store lacks."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ..featurestore import Feature, HmfsError, Progress, Snapshot, Store, StoreLike, no_progress
from ..featurestore.arrays import Column
from ..featurestore.errors import PASSING
from ..featurestore.features import DONE, KEY_COLUMNS, uncaptioned
from ..featurestore.fingerprints import digest
from ..featurestore.indexing import index_features
from ..featurestore.progress import log
from ..featurestore.refresh import in_portions
from .catalogue import DEFAULT, encoder_of
from .encoder import Encoder
from .hardware import Hardware
from .jobs.job import Job, passing
from .jobs.versions import check_settings, configure, continued, pinned
from .jobs.worker import Machines, ThisMachine
from .origins import named_apart, resolve
from .text_columns import reading
from .thumbnails import THUMBNAILS

TRIAL = 50
"""A store with fewer memes is someone trying hmfs out, and should not wait for a compiler."""
_REAL_JOB = 1_000


@dataclass(frozen=True)
class FeatureResult:
    name: str
    version: str
    precision: str | None
    computed: int
    """Values that this call encoded."""
    reused: int
    """Memes that had their value already, or share their input with another."""
    failed: int


@dataclass(frozen=True)
class EmbedResult:
    features: list[FeatureResult]

    @property
    def computed(self) -> int:
        return sum(feature.computed for feature in self.features)

    @property
    def reused(self) -> int:
        return sum(feature.reused for feature in self.features)

    @property
    def failed(self) -> int:
        return sum(feature.failed for feature in self.features)


def embed(
    store: StoreLike,
    *encoders: str | Encoder | Feature | Sequence[str | Encoder | Feature],
    column: str | Sequence[str] = "text",
    exact: bool = False,
    where: str | None = None,
    retry_failed: bool = False,
    device: str = "auto",
    ray: str | None = None,
    settings: Mapping[str, Any] | None = None,
    progress: Progress = no_progress,
) -> EmbedResult:
    """Computes features for the memes that meet `where`. With no encoder, the default pair.

    An encoder is a name, an `Encoder`, or one stored version: `name@version` or a `Feature`.
    `column` is what the text encoders read: the caption, another text column, or several.
    `ray` is the address of a Ray cluster whose workers are to encode, or `local`.
    """
    store, settings = Store(store), settings or {}
    asked = [e for some in encoders for e in (some if isinstance(some, list | tuple) else [some])]
    with store.writing(), _machines(store, device, ray) as machines:
        snapshot = store.snapshot()
        requests = _requests(store, snapshot, asked, column, settings)
        requests = [(named_apart(e, [e for e, _ in requests]), fixed) for e, fixed in requests]
        check_settings([encoder for encoder, _ in requests], settings)
        session = _Session(store, machines, exact, retry_failed, progress)
        memes = _select(store, snapshot, where)
        wanted = [encoder for encoder, _ in requests]

        def work(portion: pa.Table) -> None:
            for some in _phases(portion, wanted):
                for encoder, fixed in requests:
                    session.bring_up(encoder, some, fixed)

        in_portions(store, memes, _looked_at(memes, wanted), work, progress)
        result = session.result(memes["id"])
        index_features(store, session.computed)
    if where is None:
        _refuse_total_failure(store, result, wanted)
    return result


def make_thumbnails(store: StoreLike, progress: Progress = no_progress) -> Feature | None:
    """Fills in any thumbnails that `embed` has not. None if no meme has an image."""
    store = Store(store)
    memes = store.snapshot().memes(["id", "image"])
    if memes["image"].null_count == len(memes):
        return None
    # Images that could not be fetched are left to `embed`, or every fit would wait for them.
    state = store.snapshot().state(THUMBNAILS.feature)
    if len(ids := state["id"].filter(pc.and_(state["outcome"].is_null(), state["key"].is_valid()))):

        def work(portion: pa.Table) -> None:
            Job(store, THUMBNAILS, portion["id"], False).run(
                ThisMachine(Hardware()), None, progress
            )

        with store.writing():
            untried = memes.filter(pc.is_in(memes["id"], ids))
            in_portions(store, untried, untried["id"], work, progress, refreshing=False)
    return THUMBNAILS.feature


def _machines(store: Store, device: str, ray: str | None) -> AbstractContextManager[Machines]:
    if ray is None:
        return nullcontext(ThisMachine(Hardware(device, brief=store.snapshot().rows < TRIAL)))
    from .cluster.pool import RayCluster

    return RayCluster(ray, device)


def _requests(
    store: Store,
    snapshot: Snapshot,
    asked: Sequence[Any],
    column: str | Sequence[str],
    settings: Mapping[str, Any],
) -> list[tuple[Encoder, bool]]:
    columns = [column] if isinstance(column, str) else list(column or ["text"])
    others = [name for name in columns if name.strip().lower() != "text"]
    asked = asked or (DEFAULT[1:] if others == columns else DEFAULT)
    requests = [_request(store, snapshot, a, name, settings) for a in asked for name in columns]
    if others and not any(encoder.text_column for encoder, _ in requests):
        raise HmfsError(
            f"none of these encoders can read the column {others[0]!r}. "
            "Name a text encoder, such as roberta."
        )
    return requests


def _request(
    store: Store, snapshot: Snapshot, asked: Any, column: str, settings: Mapping[str, Any]
) -> tuple[Encoder, bool]:
    """The encoder, and whether its version is fixed."""
    if isinstance(asked, Feature):
        return encoder_of(asked), True
    if isinstance(asked, Encoder):
        return reading(resolve(asked, snapshot), column, snapshot), False
    asked = str(asked)  # A model's folder may be a Path.
    if re.fullmatch(r"[\w-]+@[0-9a-f]{6}", asked):
        return pinned(store, asked), True
    return configure(reading(resolve(asked, snapshot), column, snapshot), snapshot, settings), False


def _select(store: Store, snapshot: Snapshot, where: str | None) -> pa.Table:
    columns = ["id", "label", *KEY_COLUMNS]
    if where is None:
        return snapshot.memes(columns)
    from ..featurestore.selecting import Selector

    memes = Selector(store, snapshot).select(columns, where=where)
    if not len(memes):
        log.warning("No meme meets the condition, so there is nothing to embed.")
    return memes


def _looked_at(memes: pa.Table, encoders: list[Encoder]) -> Column:
    """The ids of the memes whose images these encoders depend on."""
    visual = ["image" in encoder.feature.reads for encoder in encoders]
    if all(visual) and len(memes) and memes["image"].null_count == len(memes):
        raise HmfsError(
            "none of these memes has an image. "
            "Ingest them with --images DIR, or choose a text encoder such as distilbert."
        )
    if any(visual):
        return memes["id"]
    if any(encoder.fallback for encoder in encoders):
        return memes["id"].filter(uncaptioned(memes))
    return memes["id"][:0]


def _refuse_total_failure(store: Store, result: EmbedResult, wanted: list[Encoder]) -> None:
    """When no meme succeeds, the fault is not the memes'."""
    for each in result.features:
        asked = any(encoder.name == each.name for encoder in wanted)
        if asked and each.failed > 1 and not each.computed + each.reused:
            snapshot = store.snapshot()
            [feature] = (
                f
                for f in snapshot.versions.values()
                if (f.name, f.version) == (each.name, each.version)
            )
            reasons = snapshot.state(feature)["outcome"]
            [(reason, _)] = Counter(reasons.drop_null().to_pylist()).most_common(1)
            step = (
                "If their folder has moved, ingest it again; else mend that and use --retry-failed."
            )
            raise HmfsError(
                f"{each.name!r} failed for all {each.failed:,} memes, most often with: {reason}. "
                + ("Then run the same command again." if reason.startswith(PASSING) else step)
            )


def _phases(memes: pa.Table, encoders: list[Encoder]) -> list[pa.Table]:
    """Where captions must first be read from pictures, labelled memes go first, to be fitted on."""
    labelled = memes["label"].is_valid()
    slow = pc.any(pc.and_not(uncaptioned(memes), labelled)).as_py()
    if slow and pc.any(labelled).as_py() and any(encoder.fallback for encoder in encoders):
        return [memes.filter(labelled), memes]
    return [memes]


@dataclass
class _Session:
    store: Store
    machines: Machines
    exact: bool
    retry_failed: bool
    progress: Progress
    computed: Counter[Feature] = field(default_factory=Counter)

    def bring_up(self, encoder: Encoder, memes: pa.Table, fixed: bool) -> Encoder:
        """Runs an encoder's sources and then the encoder. Returns it with its path settled."""
        if not len(memes):
            return encoder
        if "image" in encoder.feature.reads and memes["image"].null_count == len(memes):
            log.warning("None of these memes has an image, so %r is skipped.", encoder.name)
            return encoder
        if encoder.uses:
            encoder = replace(encoder, uses=self.bring_up(encoder.uses, memes, fixed))
        if encoder.fallback and len(bare := memes.filter(uncaptioned(memes))):
            # Its version is part of ours even where no meme needs it, so it has one path.
            self.bring_up(encoder.fallback, bare, fixed=True)
        # A second job waits and then reuses the first one's values, on the first one's path.
        name = f"embed-{digest(encoder.name.encode())[:16]}"
        with self.store.lock(name, waiting_for=f"another embed of {encoder.name!r}"):
            encoder = encoder if fixed else self._settle(encoder, memes["id"])
            job = Job(self.store, encoder, memes["id"], self.retry_failed)
            rider = THUMBNAILS if encoder.reads == "image" and not encoder.uses else None
            self.computed[job.feature] += job.run(self.machines, rider, self.progress)
        return encoder

    def result(self, ids: Column) -> EmbedResult:
        snapshot, results, unfetched = self.store.snapshot(), [], []
        for feature, computed in self.computed.items():
            state = snapshot.state(feature)
            outcomes = state["outcome"].filter(pc.is_in(state["id"], ids)).drop_null()
            done = len(outcomes.filter(pc.equal(outcomes, DONE)))
            unfetched = max(unfetched, outcomes.filter(passing(outcomes)), key=len)
            about = (feature.name, feature.version, feature.recipe.get("precision"))
            results.append(
                FeatureResult(*about, computed, max(done - computed, 0), len(outcomes) - done)
            )
        if len(unfetched):
            reason = str(unfetched[0]).removeprefix(PASSING)
            log.warning(
                "images that were not fetched (the next embed tries them again): "
                f"{len(unfetched):,}. For one: {reason}"
            )
        return EmbedResult(results)

    def _settle(self, encoder: Encoder, ids: Column) -> Encoder:
        if self.exact:
            return encoder.paths()[0]
        if (begun := continued(encoder, self.store)) and not self._has_outgrown(begun, ids):
            return begun
        if len(encoder.paths()) == 1:
            return encoder
        return Job(self.store, encoder, ids, retry_failed=False).fastest(self.machines)

    def _has_outgrown(self, begun: Encoder, ids: Column) -> bool:
        """Whether a real job follows a trial in fp32, whose few values are best computed again."""
        if len(ids) < _REAL_JOB or begun != begun.paths()[0]:
            return False
        snapshot = self.store.snapshot()
        return begun.feature.column in snapshot.versions and (
            0 < snapshot.covered(begun.feature).sum() < TRIAL
        )
