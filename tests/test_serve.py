"""What the API and the page's routes answer."""

import base64
import io
import json
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import s3
from fitted import KINDS, fill, fit_run
from kit import draw_memes, put
from PIL import Image
from served import AWKWARD_IDS, MARKUP, Shades, client_of, make_store
from toys import Toy

from hmfs.encoders import embed
from hmfs.featurestore import Store, ingest
from hmfs.heads import evaluate, export, fit, predict
from hmfs.queries import delete, similar, sql


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    return make_store(tmp_path_factory.mktemp("served"))


@pytest.fixture(scope="module")
def client(made):
    with client_of(made[0]) as client:
        yield client


@pytest.fixture
def copy(made, tmp_path):
    return Store(shutil.copytree(made[0].path, tmp_path / "copy"))


def ok(answer):
    assert answer.status_code == 200, answer.text
    return answer.json()


def get(client, path, **values):
    return ok(client.get(f"/api/{path}", params=values))


def test_predict_gives_the_commands_score_by_form_json_and_id(client, made):
    store, picture = made[0], made[1] / "img/00007.png"
    [expected] = predict(store, "both", picture, text="a new caption")
    data = picture.read_bytes()
    form = client.post("/predict", files={"image": ("a.png", data)}, data={"text": "a new caption"})
    assert ok(form) == {
        "run": "both",
        "id": "a.png",
        "score": expected.score,
        "label": expected.label,
    }
    sent = {"image": base64.b64encode(data).decode(), "text": "a new caption"}
    assert ok(client.post("/predict", json=sent))["score"] == expected.score

    [words] = predict(store, "words", text="a new caption")
    assert ok(client.post("/predict?run=words", json=sent))["score"] == words.score
    stored = {each.id: each.score for each in predict(store, "both", split="train")}
    for id in AWKWARD_IDS:
        assert ok(client.post("/predict", json={"id": id}))["score"] == pytest.approx(stored[id])


def test_sixteen_clients_each_get_their_own_answer(client, made):
    files = sorted((made[1] / "img").iterdir())[:48]
    expected = predict(made[0], "both", *files, text=[file.name for file in files])

    def ask(file):
        sent = {"files": {"image": (file.name, file.read_bytes())}, "data": {"text": file.name}}
        return ok(client.post("/predict", **sent))

    with ThreadPoolExecutor(16) as pool:
        answers = list(pool.map(ask, files))
    assert [answer["id"] for answer in answers] == [file.name for file in files]
    assert [answer["score"] for answer in answers] == pytest.approx([p.score for p in expected])


def test_an_export_is_served_with_no_store(made, tmp_path, monkeypatch):
    folder = export(made[0], "words", tmp_path / "export").folder
    monkeypatch.setenv("HMFS_STORE", str(made[0].path))
    with client_of(None, folder) as client:
        [expected] = predict(made[0], "words", text="hello")
        assert ok(client.post("/predict", data={"text": "hello"}))["score"] == expected.score
        assert client.post("/predict", data={"text": "hello", "run": "both"}).status_code == 400
        assert client.post("/similar", data={"text": "hello"}).status_code == 404
        assert client.get("/api/memes").status_code == 404
        assert client.get("/").url.path == "/docs"


def test_similar_gives_the_commands_rows(client, made):
    store, picture = made[0], made[1] / "img/00007.png"
    for asked in ({"id": AWKWARD_IDS[1], "k": 3, "where": "label = 1"}, {"text": "my cat"}):
        assert ok(client.post("/similar", json=asked)) == similar(store, **asked).to_pylist()
    found = ok(client.post("/similar", files={"image": picture.read_bytes()}))
    assert found == similar(store, image=picture).to_pylist()


def test_openapi_describes_both_kinds_of_body(client):
    paths = ok(client.get("/openapi.json"))["paths"]
    assert set(paths) == {"/predict", "/similar", "/health"}
    bodies = paths["/predict"]["post"]["requestBody"]["content"]
    assert bodies["multipart/form-data"]["schema"]["properties"]["image"]["format"] == "binary"
    assert "run" in bodies["application/json"]["schema"]["properties"]


def test_the_gallery_filters_orders_and_pages(client, made):
    joined = "FROM memes JOIN predictions p USING (id) WHERE run = 'both' AND split = 'train'"
    keys = {"highest": "-score", "lowest": "score"}
    for order, key in keys.items():
        expected = sql(made[0], f"SELECT id, score {joined} ORDER BY {key}").to_pylist()
        page = get(client, "memes", where="split = 'train'", run="both", order=order, offset=50)
        assert page["total"] == 60
        assert [{"id": m["id"], "score": m["score"]} for m in page["memes"]] == expected[50:]
    memes = get(client, "memes", run="both", order="errors", limit=80)["memes"]
    wrong = [meme["label"] != meme["predicted"] for meme in memes]
    assert any(wrong) and wrong == sorted(wrong, reverse=True)


def test_a_memes_page_has_its_scores_and_precedents(client, made):
    id = AWKWARD_IDS[0]
    about = get(client, "meme", id=id)
    assert about["meme"]["text"] == MARKUP
    assert [(s["run"], s["out_of_fold"]) for s in about["scores"]] == [
        ("both", True),
        ("words", True),
    ]
    [expected] = predict(made[0], "both", where=f"id = '{id}'", explain=True)
    found = get(client, "explanation", id=id, run="both")["precedents"]
    assert [meme["id"] for meme in found] == [p.id for p in expected.explanation.precedents]


def test_the_comparison_is_that_of_evaluate(client, made):
    [pair] = get(client, "comparison", run=["both", "words"])["pairs"]
    assert pair == [vars(each) for each in evaluate(made[0], "both", "words").differences]


def test_the_map_has_a_point_for_each_chosen_meme(client):
    drawn = get(client, "map", feature="shades", where="split = 'dev'", run="both")
    assert {len(drawn[name]) for name in ("ids", "labels", "scores", "x", "y")} == {20}
    assert get(client, "map", feature="shades", where="false")["total"] == 0


@pytest.mark.parametrize("id", AWKWARD_IDS)
def test_a_picture_is_drawn_again_and_a_blurred_one_has_no_detail(client, id):
    for size, side in {"blurred": 16, "large": 320}.items():
        answer = client.get("/api/picture", params={"id": id, "size": size})
        image = Image.open(io.BytesIO(answer.content))
        assert (image.format, image.size) == ("JPEG", (side, side))


def test_other_processes_commits_are_seen(copy, made, tmp_path):
    picture = made[1] / "img/00003.png"
    rows = [{"id": "00004", "text": "in train"}, {"id": "00003", "text": "in dev"}, {"id": "new"}]
    rows = [{"text": "new", "img": str(picture)} | row for row in rows]
    (edits := tmp_path / "edits.jsonl").write_text("\n".join(map(json.dumps, rows)))
    chosen = "id IN ('00003', '00004', 'new')"
    with client_of(copy) as client:
        assert get(client, "memes", where=chosen, run="both")["total"] == 2
        ingest(copy, edits)
        memes = get(client, "memes", where=chosen, run="both")["memes"]
        assert [(m["text"], m["score"]) for m in memes] == [(r["text"], None) for r in rows]

        embed(copy, Shades(), Toy())
        scores = [meme["score"] for meme in get(client, "memes", where=chosen, run="both")["memes"]]
        assert scores == pytest.approx([each.score for each in predict(copy, "both", where=chosen)])

        assert client.get("/api/picture?id=new").status_code == 200
        delete(copy, "new", runs=["words"])
        assert client.get("/api/picture?id=new").status_code == 404
        assert [run["name"] for run in get(client, "store")["runs"]] == ["both"]


def test_reviews_leave_the_queue_can_be_undone_and_feed_a_refit(copy):
    with client_of(copy) as client:
        first, second, *_ = get(client, "queue", queue="informative", run="both")
        for meme in (first, second):
            sent = {"id": meme["id"], "label": 1 - meme["label"], "queue": "informative"}
            given = ok(client.post("/api/review", json=sent))
        ok(client.post("/api/undo", json={"review": given["review"]}))
        waiting = [meme["id"] for meme in get(client, "queue", queue="informative", run="both")]
        assert first["id"] not in waiting and second["id"] in waiting
        assert get(client, "card", id=first["id"])["label"] == 1 - first["label"]

        assert ok(client.post("/api/refit", json={"run": "both"}))["state"] == "running"
        while (status := get(client, "refit"))["state"] == "running":
            time.sleep(0.1)
        assert status == {"state": "done", "run": "both-r1", "source": "both"}
        assert evaluate(copy, "both").changes and not evaluate(copy, "both-r1").changes
        assert ok(client.post("/predict", json={"id": "00003"}))["run"] == "both"

        [drawn, *_] = get(client, "queue", queue="random")
        ok(client.post("/api/review", json={"id": drawn["id"], "label": 1, "queue": "random"}))
        assert get(client, "estimate")["reviewed"] >= 1


@pytest.mark.parametrize("kind", ["classes", "lists"])
def test_classes_and_lists_are_served(store, tmp_path, kind):
    memes, vectors = fill(Store(tmp_path / "other"))
    labels = [
        name and ([name] * (name != "none") if kind == "lists" else name) for name in memes["kind"]
    ]
    put(store, memes | {"label": labels}, vectors)
    fit_run(store)
    with client_of(store) as client:
        choices = get(client, "store")["labels"]
        assert (choices["kind"], choices["values"]) == (kind, KINDS[kind == "lists" :])
        [expected] = predict(store, "run", where="id = 'meme205'")
        assert ok(client.post("/predict", json={"id": "meme205"})) == {
            "run": "run",
            **expected.to_json(),
        }
        assert get(client, "card", id="meme205", run="run")["predicted"] == expected.label
        [worst] = get(client, "memes", run="run", order="errors", limit=1)["memes"]
        assert worst["label"] != worst["predicted"]
        ok(client.post("/api/review", json={"id": worst["id"], "label": worst["predicted"]}))
        assert get(client, "memes", run="run", order="errors", limit=1)["memes"] != [worst]
        assert np.isfinite(get(client, "map", feature="signal")["x"]).all()


@pytest.mark.real
def test_a_store_and_its_pictures_are_served_from_a_bucket(s3_store, bucket, tmp_path):
    ingest(s3_store, s3.upload(draw_memes(tmp_path / "memes", 40), bucket / "data"))
    embed(s3_store, Shades())
    with client_of(s3_store) as client:
        fit(s3_store, "logistic", name="run")
        ok(client.post("/api/review", json={"id": "00003", "label": 1}))
        [meme] = get(client, "memes", where="id IN (SELECT id FROM reviews)", run="run")["memes"]
        sent = {"image": (tmp_path / "memes/img/00003.png").read_bytes()}
        assert ok(client.post("/predict", files=sent))["score"] == pytest.approx(meme["score"])
        assert client.get("/api/picture?id=00003").headers["content-type"] == "image/jpeg"
        assert len(get(client, "explanation", id="00003", run="run")["precedents"]) == 6
