"""The routes behind the gallery, a meme's page, the map and the comparison of runs."""

from functools import partial
from typing import Annotated, Any, Literal

import pyarrow as pa
import pyarrow.compute as pc
from fastapi import APIRouter, Query, Request

from ..featurestore import Feature, Snapshot, label_choices
from ..featurestore.columns import SCHEMA
from ..featurestore.hierarchy import Hierarchy
from ..featurestore.splits import SPLITS
from ..heads import Run, evaluate
from ..heads.measuring.metrics import TITLES
from ..heads.predicting.explain import explain
from ..heads.predicting.inputs import recorded_inputs, stored_part
from ..queries.database import searchable
from ..queries.projection import project
from .answers import Answer
from .limits import MAX_CONDITION, MAX_RUNS_COMPARED
from .live import View
from .scoring import Searching, search
from .service import Served
from .uploads import read_request

Where = Annotated[str | None, Query(max_length=MAX_CONDITION)]
_LONGEST_CELL = 2_000

router = APIRouter()


@router.get("/store")
async def overview(service: Served) -> Answer:
    def work() -> dict[str, Any]:
        view = service.live.view()
        runs = [_about(run) for run in service.stored_runs()]
        facts = view.commit.memo.get("facts", lambda: _facts(view))
        return {"name": view.db.store.path.name, **facts, "runs": runs}

    return await service.browsing.answer(work)


@router.get("/memes")
async def memes(
    service: Served,
    where: Where = None,
    run: str | None = None,
    order: Literal["highest", "lowest", "errors"] | None = None,
    offset: Annotated[int, Query(ge=0)] = 0,
    limit: Annotated[int, Query(ge=1, le=500)] = 60,
) -> Answer:
    def work() -> dict[str, Any]:
        view, scorer = service.live.view(), service.stored_run(run) if run else None
        rows = chosen = service.rows(view, where)
        if scorer and order:
            known, key = view.commit.scores(scorer), (order, scorer.created, chosen.tobytes())
            rows = view.memo.get(hash(key), partial(known.ranked, chosen, order, view.snapshot))
        return {"total": len(rows), "memes": view.cards(rows[offset : offset + limit], scorer)}

    return await (service.searching if where else service.browsing).answer(work)


class _Finding(Searching):
    run: str | None = None


@router.post("/search")
async def find(request: Request, service: Served) -> Answer:
    def work() -> Answer:
        view = service.live.view()
        found, run = search(view, asked, upload), asked.run and service.stored_run(asked.run)
        rows = view.commit.snapshot.rows_of(found["id"])
        return Answer(view.cards(rows, run or None, similarity=found["similarity"]))

    with service.searching.place():
        asked, upload = await read_request(request, _Finding, service.limits)
        return await service.searching.run(work, asker=request)


@router.get("/card")
async def card(service: Served, id: str, run: str | None = None) -> Answer:
    def work() -> dict[str, Any]:
        view = service.live.view()
        return view.cards(view.commit.row_of(id), service.stored_run(run) if run else None)[0]

    return await service.browsing.answer(work)


@router.get("/meme")
async def meme(service: Served, id: str) -> Answer:
    def work() -> dict[str, Any]:
        view = service.live.view()
        row, snapshot = view.commit.row_of(id), view.snapshot
        others = [name for name in snapshot.columns if name not in SCHEMA.names]
        [cells] = snapshot.take(["text", *others], row).to_pylist()
        reviews = snapshot.reviews.filter(pc.field("id") == id).to_pylist()
        return {
            "meme": view.cards(row, None)[0] | {"text": cells.pop("text")},
            # As text, since JavaScript would round a long number.
            "columns": {n: str(v)[:_LONGEST_CELL] for n, v in cells.items() if v is not None},
            "scores": [
                {"run": run.name, **view.commit.scores(run).of(row).to_pylist()[0]}
                for run in reversed(service.stored_runs())
            ],
            "reviews": [each | {"time": f"{each['time']:%FT%TZ}"} for each in reversed(reviews)],
        }

    return await service.browsing.answer(work)


@router.get("/explanation")
async def explanation(request: Request, service: Served, id: str, run: str) -> Answer:
    def work() -> dict[str, Any]:
        view, scorer = service.live.view(), service.stored_run(run)
        if any(feature.column not in view.snapshot.versions for feature in stored_part(scorer)[0]):
            return {"reason": "the store has lost a feature that it reads"}
        x = recorded_inputs(view.snapshot, scorer, view.commit.row_of(id))
        [why] = explain(view.db.store, scorer, [id], x, attention=())
        if why is None:
            return {"reason": "not all that it reads has been computed for this meme"}
        rows = view.commit.snapshot.rows_of(
            pa.array([each.id for each in why.precedents], pa.string())
        )
        cosines = pa.array([each.similarity for each in why.precedents], pa.float64())
        precedents = view.cards(rows, scorer, similarity=cosines)
        return {"baseline": why.baseline, "effects": why.effects, "precedents": precedents}

    return await service.analysing.answer(work, request)


@router.get("/map")
async def map_of(
    request: Request, service: Served, feature: str, where: Where = None, run: str | None = None
) -> Answer:
    def work() -> dict[str, Any]:
        view = service.live.view()
        chosen, rows = view.db.space(feature).feature, service.rows(view, where)
        key = chosen.column, hash(rows.tobytes())
        drawn = view.commit.memo.get(key, lambda: project(view.snapshot, chosen, rows))
        shown = view.snapshot.take(["id", "label"], drawn.rows).to_pydict()
        known = view.commit.scores(service.stored_run(run)).of(drawn.rows) if run else None
        x, y = drawn.points.round(5).T.tolist()
        scores = known["score"].to_pylist() if known else []
        points = {"ids": shown["id"], "labels": shown["label"], "x": x, "y": y, "scores": scores}
        return {"total": drawn.total, **points}

    return await service.analysing.answer(work, request)


@router.get("/comparison")
async def comparison(
    request: Request,
    service: Served,
    run: Annotated[list[str], Query(max_length=MAX_RUNS_COMPARED)],
    split: str = "dev",
) -> Answer:
    def compare(runs: list[Run]) -> dict[str, Any]:
        with service.using(*runs):
            result = evaluate(service.live.store, *runs, split=split)
        return {
            "split": split,
            "runs": [
                {"run": e.title, "rows": e.rows, "metrics": e.metrics, "fresh": e.without_train}
                for e in result.runs
            ],
            "pairs": result.pairs(),
            "cautions": result.all_cautions(),
            "titles": TITLES,
        }

    def work() -> dict[str, Any]:
        runs = [service.stored_run(name) for name in run]
        key = split, *((each.name, each.created) for each in runs)
        return service.live.view().memo.get(key, lambda: compare(runs))

    return await service.analysing.answer(work, request)


def _facts(view: View) -> dict[str, Any]:
    snapshot = view.snapshot
    memes = snapshot.memes(["image", "split"])
    splits = set(pc.unique(memes["split"]).drop_null().to_pylist())

    def searched_by(query: str | None) -> list[dict[str, str | None]]:
        return [{"name": f.name, "reads": _reads(f)} for f in searchable(snapshot, query)]

    return {
        "memes": snapshot.rows,
        "has_images": memes["image"].null_count < len(memes),
        "columns": snapshot.columns,
        "splits": [name for name in SPLITS if name in splits] + sorted(splits - set(SPLITS)),
        "labels": _labels(snapshot),
        "searches": {
            "meme": searched_by(None),
            "phrase": searched_by("text"),
            "picture": searched_by("image"),
        },
    }


def _labels(snapshot: Snapshot) -> dict[str, Any]:
    """A hierarchy's inner nodes come last, since the first labels get the keys."""
    choices, inner = label_choices(snapshot), Hierarchy.of(snapshot).inner
    named = dict(
        sorted(zip(choices.values, choices.names, strict=True), key=lambda p: p[0] in inner)
    )
    return {"kind": choices.kind, "values": list(named), "names": list(named.values())}


def _reads(feature: Feature) -> str | None:
    return {"image": "pictures", "text": "captions"}.get("+".join(feature.reads))


def _about(run: Run) -> dict[str, Any]:
    same = {name: getattr(run, name) for name in ("name", "head", "target", "rows", "rules")}
    chief, metric = next(iter(run.summary["metrics"].items()))
    return same | {
        "headline": {"title": TITLES[chief], "metric": metric, "on": run.summary["scored_on"]},
        "created": run.created,
        "features": [feature.name for feature in run.features],
        "values": run.classes,
        "names": run.class_names,
        "lists": run.lists,
        "parents": list(run.hierarchy.parents.items()) if run.hierarchy else [],
        "threshold": run.threshold if run.binary else None,
    }
