"""The routes behind review: the queues, labels and undo, the estimate, and fitting again."""

from typing import Any, Literal

from fastapi import APIRouter
from pydantic import BaseModel, ConfigDict, StrictInt, StrictStr

from ..featurestore import HmfsError, review, undo_review
from ..heads import estimate, informative_queue, random_queue
from .answers import Answer
from .browsing import Where
from .service import Served

Queue = Literal["informative", "random"]

router = APIRouter()


class _Body(BaseModel):
    model_config = ConfigDict(extra="forbid")


class _Reviewing(_Body):
    id: str
    label: StrictInt | StrictStr | list[StrictStr] | None
    queue: Queue | None = None
    reviewer: str | None = None


class _Undoing(_Body):
    review: str


class _Refitting(_Body):
    run: str | None = None


@router.get("/queue")
async def next_memes(
    service: Served,
    queue: Queue,
    run: str | None = None,
    where: Where = None,
    split: str | None = None,
) -> Answer:
    def work() -> list[dict[str, Any]]:
        view = service.live.view()
        if queue == "random":
            found = random_queue(view.db, where=where or None, split=split)
            return view.cards(view.commit.snapshot.rows_of(found["id"]), None)
        if run is None:
            raise HmfsError("the informative queue needs a run. To make one, run: hmfs fit")
        scorer = service.stored_run(run)
        found = informative_queue(view.db, scorer, where=where or None, split=split)
        return view.cards(view.commit.snapshot.rows_of(found["id"]), scorer, reason=found["reason"])

    return await service.searching.answer(work)


@router.get("/estimate")
async def estimates(
    service: Served, run: str | None = None, where: Where = None, split: str | None = None
) -> Answer:
    def work() -> Any:
        db, scorer = service.live.view().db, service.stored_run(run) if run else None
        return estimate(db, scorer, where=where or None, split=split)

    return await service.searching.answer(work)


@router.post("/review")
async def label(service: Served, given: _Reviewing) -> Answer:
    """Answers once the review is on disk."""
    store, whose = service.live.store, {"queue": given.queue, "reviewer": given.reviewer or None}
    return await service.saving.answer(lambda: review(store, given.id, given.label, **whose))


@router.post("/undo")
async def undo(service: Served, given: _Undoing) -> Answer:
    return await service.saving.answer(lambda: undo_review(service.live.store, given.review))


@router.get("/refit")
async def refit_status(service: Served) -> Answer:
    return Answer(service.refits.status)


@router.post("/refit")
async def refit(service: Served, given: _Refitting) -> Answer:
    def work() -> dict[str, Any]:
        service.refits.start(service.live.store, given.run and service.stored_run(given.run).name)
        return service.refits.status

    return await service.saving.answer(work)
