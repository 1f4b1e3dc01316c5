"""What the server refuses."""

import asyncio
import io
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest
from PIL import Image
from served import PATIENCE, TOKEN, client_of, make_store, serving
from starlette.exceptions import HTTPException

from hmfs.featurestore import ingest
from hmfs.heads import export
from hmfs.web import Limits, guard, scoring

BEARER = {"Authorization": f"Bearer {TOKEN}"}


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    return make_store(tmp_path_factory.mktemp("guarded"), 40)


@pytest.fixture(scope="module")
def client(made):
    with client_of(made[0], limits=Limits(1, PATIENCE, queue=1)) as client:
        yield client


@pytest.fixture(scope="module")
def exported(made):
    return export(made[0], "words", made[1].parent / "export").folder


def refused(answer):
    return answer.status_code, answer.json()["detail"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--host", "0.0.0.0"], "needs a token"),
        (["--host", ""], "needs a token"),
        (["--allow-host", "memes.example"], "needs a token"),
        (["--token", "short"], "16 or more"),
        (["--max-queue", "0"], "above 0"),
        (["--port", "70000"], "cannot listen"),
        (["--port", "0"], "there is no store"),
    ],
)
def test_it_does_not_start_unsafely_or_wrongly(hmfs, options, words):
    result = hmfs("serve", *options)
    assert result.code == 1 and words in result.err


def test_a_port_in_use_is_named(hmfs):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "is in use" in hmfs("serve", "--port", taken.getsockname()[1]).err


def test_the_command_serves_until_interrupted_and_never_prints_the_token(exported):
    with serving("--run", exported, HMFS_TOKEN=TOKEN) as (url, server):
        assert url.startswith("http://127.0.0.1:")
        with httpx2.Client(base_url=url, trust_env=False, timeout=None) as client:
            assert client.post("/predict", data={"text": "hi"}, headers=BEARER).status_code == 200
            assert client.get(f"/openapi.json?token={TOKEN}").status_code == 401
        server.send_signal(2)
        out, err = server.communicate()
    assert server.returncode == 0 and TOKEN not in out + err and "Traceback" not in err


def test_a_token_guards_all_but_health(exported):
    options = {"host": "0.0.0.0", "token": TOKEN, "allowed_hosts": ["memes.example"]}
    with client_of(None, exported, **options) as client:
        assert client.get("/health").status_code == 200
        for path in ("/", "/docs", "/openapi.json", "/api/memes", "/page/%2e%2e/app.py"):
            assert client.get(path).status_code in (401, 404 if "page" in path else 401)
        for wrong in ("", "Bearer ", f"Bearer {TOKEN}x", f"Basic {TOKEN}", "Bearer ü".encode()):
            assert client.post("/session", headers={"Authorization": wrong}).status_code == 401
        for host, status in {
            "memes.example": 200,
            "192.0.2.1:80": 200,
            "other.example": 400,
        }.items():
            assert client.get("/docs", headers=BEARER | {"Host": host}).status_code == status

        cookie = client.post("/session", headers=BEARER).headers["set-cookie"]
        assert TOKEN not in cookie and "HttpOnly" in cookie and "SameSite=strict" in cookie
        assert client.get("/openapi.json").json()["security"] == [{"token": []}]


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "[::1]:8000"}, 200),
        ({"Host": "127.0.0.1:9", "Origin": "http://127.0.0.1:9"}, 200),
        ({"Host": "other.example"}, 400),
        ({"Host": "localhost.other.example"}, 400),
        ({"Host": "localhost:8000@other.example"}, 400),
        ({"Host": "192.0.2.1"}, 400),
        ({"Origin": "http://other.example"}, 403),
        ({"Origin": "http://localhost:9"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
    ],
)
def test_host_and_origin_are_checked(client, headers, status):
    for answer in (
        client.get("/api/picture?id=00003", headers=headers),
        client.post("/predict", data={"text": "hi", "run": "words"}, headers=headers),
    ):
        assert answer.status_code == status
        assert "default-src 'none'" in answer.headers["content-security-policy"]


def test_a_request_cannot_name_a_file_or_a_url(client, made, exported):
    picture = made[1] / "img/00003.png"
    for path in ("/predict", "/similar"):
        for named in (str(picture), picture.as_uri(), "http://localhost:8000/api/picture?id=00003"):
            for body in ("json", "data"):
                status, detail = refused(client.post(path, **{body: {"image": named}}))
                assert status == 422 and "never read" in detail
    for path in (str(exported), "../../export"):
        assert (
            "no run named" in refused(client.post("/predict", json={"text": "a", "run": path}))[1]
        )
        assert "no run named" in refused(client.post("/api/refit", json={"run": path}))[1]
        assert client.get("/api/comparison", params={"run": path}).status_code == 400
    assert client.get("/api/picture", params={"id": str(picture)}).status_code == 404


def test_only_the_pictures_that_were_ingested_are_served(store, tmp_path):
    (tmp_path / "secret.png").write_text("a password")
    for name in ("swapped", "trailing"):
        Image.new("RGB", (8, 8)).save(tmp_path / f"{name}.jpg", comment=b"a password")
    with (tmp_path / "trailing.jpg").open("ab") as file:
        file.write(b"a password")
    (tmp_path / "memes.csv").write_text("id,image\na,secret.png\nb,swapped.jpg\nc,trailing.jpg\n")
    ingest(store, tmp_path / "memes.csv")
    Image.new("RGB", (8, 8), "red").save(tmp_path / "swapped.jpg")
    with client_of(store) as client:
        answers = [client.get("/api/picture", params={"id": id, "size": "large"}) for id in "abc"]
    assert [answer.status_code for answer in answers] == [404, 404, 200]
    assert not any(b"password" in answer.content for answer in answers)


def test_sql_reaches_no_file_by_any_route(client, tmp_path):
    (secret := tmp_path / "secret.csv").write_text("a\n00003\n")
    where = f"id IN (SELECT a FROM read_csv('{secret}'))"
    routes = ["memes?", "map?feature=shades&", "queue?queue=random&", "estimate?"]
    routes += ["queue?queue=informative&run=both&"]
    answers = [client.get(f"/api/{route}{httpx2.QueryParams(where=where)}") for route in routes]
    sent = {"id": "00003", "where": where}
    answers += [client.post(path, json=sent) for path in ("/similar", "/api/search")]
    for status, detail in map(refused, answers):
        assert status == 400 and "cannot reach files" in detail


def test_sql_is_stopped_at_its_time_limit(made):
    with client_of(made[0], limits=Limits(query_seconds=0.3)) as client:
        endless = "(SELECT sum(hash(range)) FROM range(10_000_000_000_000)) > 0"
        assert (
            "stopped after 0.3" in refused(client.get("/api/memes", params={"where": endless}))[1]
        )


def test_uploads_past_a_limit_are_refused(client):
    assert refused(client.post("/predict", files={"image": bytes(2**20 + 1)}))[0] == 413
    form = {"Content-Type": "application/json"}
    for body in (bytes(3 * 2**20), iter([bytes(2**20)] * 3)):  # The second has no stated length.
        status, detail = refused(client.post("/similar", content=body, headers=form))
        assert status == 413 and "1 MB" in detail
    Image.new("1", (10_000, 10_000)).save(huge := io.BytesIO(), "PNG")
    for path in ("/predict", "/similar"):
        status, detail = refused(client.post(path, files={"image": huge.getvalue()}))
        assert status == 422 and "10,000 x 10,000 pixels" in detail and "hmfs-" not in detail


def test_an_upload_that_stalls_loses_its_place(monkeypatch):
    monkeypatch.setattr(guard, "UPLOAD_SECONDS", 0.01)

    async def stalled():
        await guard._bounded(asyncio.Event().wait, 100, "")()

    with pytest.raises(HTTPException, match="408"):
        asyncio.run(stalled())


@pytest.mark.parametrize(
    ("path", "sent", "status", "words"),
    [
        ("/predict", {"json": {}}, 422, "one meme"),
        ("/predict", {"json": {"text": "a"}}, 422, "reads images"),
        ("/predict", {"json": {"caption": "a"}}, 422, "no field 'caption'"),
        ("/predict", {"json": [{"text": "a"}]}, 422, "not a JSON object"),
        ("/predict", {"json": {"text": "a" * 20_001}}, 422, "20000 characters"),
        ("/predict", {"json": {"id": "absent"}}, 404, "no meme"),
        ("/predict", {"files": {"image": b"words"}}, 422, "not a JPEG"),
        ("/predict", {"content": b"words"}, 415, "not JSON or a form"),
        ("/predict", {"data": {'{"text": "a"}': ""}}, 415, "Set Content-Type"),
        ("/predict", {"data": {"text": "a", "columns": '{"tags": "b"}'}}, 422, "no column named"),
        ("/similar", {"json": {"id": "00003", "feature": "~\0"}}, 422, "feature"),
        ("/similar", {"json": {"id": "00003", "text": "a"}}, 422, "one thing"),
        ("/similar", {"json": {"id": "00003", "k": 10**6}}, 422, "1000"),
        ("/similar", {"json": {"id": "00003", "feature": "shade"}}, 400, "Did you mean"),
        ("/api/review", {"json": {"id": "00003", "label": 2}}, 400, "no label"),
        ("/api/review", {"json": {"id": "00003"}}, 422, "label"),
    ],
)
def test_bad_input_is_explained(client, path, sent, status, words):
    found, detail = refused(client.post(path, **sent))
    assert found == status and words in detail


@pytest.mark.parametrize("kind", ["application/json", "multipart/form-data; boundary=a"])
@pytest.mark.parametrize("body", [b"[" * 100_000, b'{"id": "\\ud800", "label": 1}', b"\xff", b""])
def test_a_damaged_body_is_refused(client, kind, body):
    for path in ("/predict", "/api/review"):
        answer = client.post(path, content=body, headers={"Content-Type": kind})
        assert refused(answer)[0] in (400, 422)


def test_a_full_queue_refuses_while_other_work_goes_on(client, monkeypatch):
    entered, leave, predict_new = threading.Event(), threading.Event(), scoring.predict_new

    def held(*arguments):
        entered.set()
        leave.wait()
        return predict_new(*arguments)

    monkeypatch.setattr(scoring, "predict_new", held)
    sent = {"json": {"text": "a", "run": "words"}}
    with ThreadPoolExecutor() as pool:
        first = pool.submit(client.post, "/predict", **sent)
        entered.wait()
        others = [client.post("/predict", **sent), client.get("/health"), client.get("/api/memes")]
        leave.set()
    assert [answer.status_code for answer in (first.result(), *others)] == [200, 503, 200, 200]
    assert others[0].headers["retry-after"] == "1"
