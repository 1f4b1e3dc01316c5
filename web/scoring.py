"""The routes for programs: `/predict`, `/similar` and `/health`."""

from typing import Any

import pyarrow as pa
from fastapi import APIRouter, Request
from pydantic import BaseModel, Field, field_validator
from pydantic_core import from_json
from starlette.exceptions import HTTPException

from .. import heads, queries
from ..featurestore import HmfsError
from ..featurestore.views import literal
from ..heads import Run
from ..heads.predicting.given import given_memes
from ..heads.predicting.predict import predict_new
from ..heads.predicting.predictions import Prediction
from .answers import Answer
from .limits import MAX_CONDITION, MAX_NEIGHBOURS
from .live import View
from .service import Served, Service
from .uploads import Asking, Upload, as_file, documented, read_request

Label = int | float | bool | str


class Scoring(Asking):
    run: str | None = Field(None, description="A run of the store. Default: the served one.")
    columns: dict[str, str] = Field({}, description="The text of other columns that it reads.")

    @field_validator("columns", mode="before")
    @classmethod
    def _from_form(cls, given: Any) -> Any:
        return from_json(given) if isinstance(given, str) else given


class Searching(Asking):
    feature: str | None = Field(None, pattern=r"^[^\x00]*$", description="What to compare by.")
    where: str | None = Field(None, max_length=MAX_CONDITION, description="An SQL condition.")
    k: int = Field(10, ge=1, le=MAX_NEIGHBOURS, description="How many memes.")


class Scored(BaseModel):
    run: str = Field(description="The run that scored it.")
    id: str = Field(description="The stored meme's id, or the upload's name.")
    score: float = Field(description="The positive class's probability, or else the likeliest's.")
    label: Label | None = Field(None, description="Its class, unless the run predicts lists.")
    labels: list[str] | None = Field(None, description="Its labels, if the run predicts lists.")
    probabilities: dict[str, float] | None = Field(None, description="Unless the run is binary.")


class Neighbour(BaseModel):
    id: str
    similarity: float = Field(description="The cosine.")
    text: str = Field(description="Its caption.")
    label: Label | list[str] | None = Field(description="Its latest review's, else its file's.")
    split: str | None


class Health(BaseModel):
    status: str = Field(description="Always `ok`.")


class Refusal(BaseModel):
    detail: str = Field(description="What is wrong, and what to do about it.")


_REFUSALS: dict[int | str, dict[str, Any]] = {
    status: {"model": Refusal, "description": meaning}
    for status, meaning in {
        400: "No such run or feature, or SQL that is wrong or past its limits.",
        401: "The token is missing or wrong.",
        404: "No such meme.",
        413: "The upload is too large.",
        422: "A field is wrong, or the picture cannot be used.",
        503: "The queue is full. Try again.",
    }.items()
}
router = APIRouter()


@router.post(
    "/predict", response_model=Scored, responses=_REFUSALS, openapi_extra=documented(Scoring)
)
async def predict(request: Request, service: Served) -> Answer:
    """Scores one meme as `hmfs predict` does. With no `text`, it is read from the picture."""
    with service.scoring.place():
        asked, upload = await read_request(request, Scoring, service.limits)
        if (asked.id is None) == (upload is None and asked.text is None and not asked.columns):
            raise HTTPException(422, "there must be one meme. Send image and text, or a stored id.")
        if asked.id is None:
            return await service.scoring.run(_new, service, asked, upload)
        return await service.searching.run(_stored, service, asked)


@router.post(
    "/similar",
    response_model=list[Neighbour],
    responses=_REFUSALS,
    openapi_extra=documented(Searching),
)
async def similar(request: Request, service: Served) -> Answer:
    """The stored memes nearest to one of `image`, `text` and `id`, best first."""
    with service.searching.place():
        asked, upload = await read_request(request, Searching, service.limits)
        return await service.searching.run(
            lambda: Answer(search(service.live.view(), asked, upload).to_pylist())
        )


@router.head("/health", include_in_schema=False)
@router.get("/health", response_model=Health)
async def health() -> Answer:
    """Answers once the models are loaded. It needs no token, and waits in no queue."""
    return Answer({"status": "ok"})


def search(view: View, asked: Searching, upload: Upload | None) -> pa.Table:
    if [upload, asked.text, asked.id].count(None) != 2:
        raise HTTPException(422, "there must be one thing to search by. Send image, text or id.")
    if asked.id is not None:
        view.commit.row_of(asked.id)
    chosen = {"feature": asked.feature, "where": asked.where or None, "k": asked.k}
    with as_file(upload) as picture:
        try:
            return queries.similar(view.db, asked.id, image=picture, text=asked.text, **chosen)
        except HmfsError as error:
            if picture is None or str(picture) not in str(error):
                raise
            raise HTTPException(422, str(error).replace(str(picture), "the picture")) from None


def _stored(service: Service, asked: Scoring) -> Answer:
    view, run, id = service.live.view(), service.run(asked.run), str(asked.id)
    view.commit.row_of(id)
    with service.using(run):
        found = heads.predict(view.db.store, run, where=f"id = {literal(id)}")
    return _answer(run, found[0] if found else Prediction(id, None, None, "it has been deleted"))


def _new(service: Service, asked: Scoring, upload: Upload | None) -> Answer:
    run = service.run(asked.run)
    with as_file(upload) as picture:
        try:
            ids, memes = given_memes(run, [picture] if picture else [], asked.text, asked.columns)
        except HmfsError as error:
            fact = str(error).partition(". ")[0]  # Its next step is in the command's terms.
            step = "Send what it reads, as image, text and columns, or a stored meme's id."
            raise HTTPException(422, f"{fact}. {step}") from None
        with service.using(run):
            return _answer(run, *predict_new(run, [upload.name] if upload else ids, memes))


def _answer(run: Run, scored: Prediction) -> Answer:
    if scored.reason:
        raise HTTPException(422, f"{run.name!r} cannot score this meme: {scored.reason}.")
    return Answer({"run": run.name, **scored.to_json()})
