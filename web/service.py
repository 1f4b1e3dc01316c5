"""What the routes share: the store, the runs with their models loaded, and the lanes."""

import io
import threading
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path
from typing import Annotated

import numpy as np
from fastapi import Depends, Request
from PIL import Image
from starlette.exceptions import HTTPException

from .. import queries
from ..encoders import Hardware, NewMeme
from ..encoders.catalogue import encoder_of
from ..featurestore import Feature, HmfsError, Store, StoreLike, unknown
from ..featurestore.progress import log
from ..featurestore.views import ROW
from ..heads import Run
from ..heads.predicting.inputs import stored_part
from ..heads.predicting.predict import predict_new
from ..heads.predicting.scoring import RunLike, find_run, is_exported
from ..heads.saved.outputs import is_network
from ..queries.database import searchable
from .lanes import Lane
from .limits import Limits
from .live import Live, Memo, View
from .refitting import Refits
from .uploads import Upload, as_file

_PICTURES_WAITING = 512
_SANDBOX_MEGABYTES = 1500


class Service:
    def __init__(self, store: StoreLike, run: RunLike | None, limits: Limits) -> None:
        chosen = None if run is None else find_run(store, run)
        self._exported = chosen if chosen and is_exported(chosen) else None
        self.limits, self._loaded, self._networks = limits, Memo(32), threading.RLock()
        self._live = self._sandbox = None
        # Whoever serves an export has not asked to show a store that happens to be here.
        if store is not None or not self._exported:
            store = Store(store)
            allowed = queries.Limits(limits.query_seconds, _SANDBOX_MEGABYTES)
            self._sandbox = queries.Sandbox(store, allowed)
            self._live = Live(store, self._sandbox)
        self._default, self._named = chosen and chosen.name, chosen is not None
        self.refits, self.pictures = Refits(), Memo(2_000)
        # One meme at a time gets all the cores.
        self.scoring = Lane(1, limits.queue)
        self.searching = Lane(2, limits.queue)
        self.browsing = Lane(4, limits.queue)
        self.analysing = Lane(1, limits.queue)
        self.saving = Lane(1, limits.queue)
        self.drawing = Lane(max(4, Hardware().cores), _PICTURES_WAITING)

    @property
    def has_store(self) -> bool:
        return self._live is not None

    @property
    def live(self) -> Live:
        if self._live is None:
            raise HTTPException(404, "this server has an export and no store. Give it --store too.")
        return self._live

    @property
    def default_run(self) -> str | None:
        """The newest run when first asked for. A later fit must not change the API's answers."""
        if self._default is None and self._live and (runs := self.stored_runs()):
            self._default = runs[-1].name
        return self._default

    def stored_runs(self) -> list[Run]:
        """Oldest first, without any that is damaged or just deleted."""
        found = []
        for name in self.live.store.runs.names():
            with suppress(HmfsError, OSError, ValueError):
                found.append(self.stored_run(name))
        return sorted(found, key=lambda run: run.created)

    def stored_run(self, name: str) -> Run:
        """By name alone, never by a path. Its model stays loaded until it is fitted again."""
        store = self.live.store
        created = store.runs.describe(name).get("created")
        return self._loaded.get((name, created), lambda: Run.open(store, name))

    def run(self, name: str | None) -> Run:
        """The run that `/predict` is asked for."""
        if (name := name or self.default_run) is None:
            raise HmfsError("the store has no runs. To make one, run: hmfs fit")
        if self._exported and name == self._exported.name:
            return self._exported
        if self._live is None:
            raise unknown("run", name, [str(self._default)])
        return self.stored_run(name)

    def rows(self, view: View, where: str | None) -> np.ndarray:
        """The memes that meet a visitor's condition."""
        if not where:
            return np.arange(view.snapshot.rows)
        # It can read `predictions`, which a fit changes without a commit.
        key = where, tuple(run.created for run in self.stored_runs())
        return view.memo.get(key, lambda: view.db.select([ROW], where=where))[ROW].to_numpy()

    def using(self, *runs: Run) -> AbstractContextManager[object]:
        """A fine-tuned network swaps its folds' weights in place, so it serves one thread."""
        shared = any(is_network(feature) for run in runs for feature in run.features)
        return self._networks if shared else nullcontext()

    def warm(self) -> None:
        """Loads what the first requests would wait for. Only a run that was named must load."""
        Image.new("RGB", (224, 224), "white").save(blank := io.BytesIO(), "PNG")
        with as_file(Upload("", blank.getvalue())) as picture:
            try:
                if self.default_run:
                    self._warm_run(self.run(None), picture)
            except HmfsError as error:
                if self._named:
                    raise
                log.warning(f"/predict is not ready: {error}")
            if self._live:
                self._warm_searches(self._live.view().db, picture)

    def _warm_run(self, run: Run, picture: Path | None) -> None:
        if not all(feature.reads for feature in run.features):
            return
        if self._named or all(map(_is_at_hand, stored_part(run)[0])):
            log.info("Loading the models of %r.", run.name)
            columns = dict.fromkeys(run.text_columns, "a text")
            for caption in ("a caption", ""):  # With none, it is read from the picture.
                predict_new(run, [""], [NewMeme(picture, caption, columns)])

    def _warm_searches(self, db: queries.Database, picture: Path | None) -> None:
        db.select(["id"], where="false")
        for image, reads in ((picture, "image"), (None, "text")):
            for feature in searchable(db.snapshot, reads)[:1]:
                with suppress(HmfsError):
                    if _is_at_hand(db.space(feature.column).feature):
                        db.vector_for(feature, image=image, text="a phrase")

    def close(self) -> None:
        for lane in vars(self).values():
            if isinstance(lane, Lane):
                lane.close()
        self.refits.stop()
        if self._sandbox:
            self._sandbox.close()


def _is_at_hand(feature: Feature) -> bool:
    """Someone who only wants to browse should not wait for a download."""
    return encoder_of(feature).is_cached() is not False


async def _service(request: Request) -> Service:
    return request.app.state.service


Served = Annotated[Service, Depends(_service)]
