"""`openai:MODEL`, against a mock of the service on loopback."""

import json
import shutil
import threading
from dataclasses import replace
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import numpy as np
import pytest
from kit import put
from toys import vector_of

from hmfs.encoders import NewMeme, embed, encode, endpoints, new_memes
from hmfs.featurestore import HmfsError
from hmfs.featurestore.arrays import to_matrix
from hmfs.queries import sql

KEY = "sk-not-a-real-key"


class Handler(BaseHTTPRequestHandler):
    """Keeps OpenAI's limits, with a byte for a token, and answers in reverse order."""

    def do_POST(self):
        service = self.server
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        service.requests.append((self.path, self.headers["Authorization"], body))
        sizes = [len(text.encode()) for text in body["input"]]
        if service.script:
            return self.answer(*service.script.pop(0))
        too_much = (
            len(sizes) > service.inputs or sum(sizes) > 300_000 or max(sizes) > service.tokens
        )
        if too_much or not min(sizes):
            service.refusals += 1
            return self.answer(400, {"error": {"message": "past a limit"}})
        vectors = [vector_of(text, width=body.get("dimensions", 4)) for text in body["input"]]
        data = [{"index": i, "embedding": v.tolist()} for i, v in enumerate(vectors)]
        return self.answer(200, {"data": data[::-1]})

    def answer(self, status, body, headers=()):
        self.send_response(status)
        for name, value in dict(headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def service(store, tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        vars(server).update(requests=[], script=[], waits=[], refusals=0, inputs=2048, tokens=8192)
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
        monkeypatch.setenv("HMFS_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(endpoints, "OPENAI", f"{server.url}/default")
        clock = SimpleNamespace(sleep=server.waits.append, time=lambda: 0)
        monkeypatch.setattr(endpoints, "time", clock)
        new_memes._loaded.cache_clear()
        put(store, {"id": ["first"], "text": ["first"]})
        yield server
        server.shutdown()


def add(store, captions):
    put(store, {"id": [str(n) for n in range(len(captions))], "text": captions})


def test_captions_go_in_batches_and_only_once(store, service):
    add(store, [f"caption {n}" for n in range(299)])
    [result] = embed(store, "openai:Small-3").features
    assert (result.name, result.computed) == ("openai_small_3", 300)
    assert sorted(len(body["input"]) for *_, body in service.requests) == [1, 44, 128, 128]
    sent = {(path, key, body["model"]) for path, key, body in service.requests}
    assert sent == {("/v1/embeddings", f"Bearer {KEY}", "Small-3")}
    stored = sql(store, "SELECT text, openai_small_3 FROM memes")
    expected = [vector_of(text) for text in stored["text"].to_pylist()]
    np.testing.assert_array_equal(to_matrix(stored["openai_small_3"]), expected)
    assert embed(store, "openai:Small-3").computed == embed(store, result.name).computed == 0
    assert len(service.requests) == 4


def test_empty_and_long_captions_stay_inside_the_limits(store, service):
    embed(store, "openai:m")
    model = new_memes._loaded(store.snapshot().feature("openai:m"), None)
    vectors = model.encode(["", " \n", *["猫" * 5000] * 50])
    assert service.refusals == 0
    np.testing.assert_array_equal(vectors, [vector_of(".")] * 2 + [vector_of("猫" * 2730)] * 50)


def test_a_service_with_lower_limits_fails_only_the_caption_that_is_too_long(store, service):
    service.inputs, service.tokens = 3, 20
    add(store, [*"abcdefg", "long " * 10])
    [result] = embed(store, "openai:m").features
    assert (result.computed, result.failed) == (8, 1)
    assert "past a limit" in str(sql(store, "FROM failures").to_pylist())


def test_it_waits_as_long_as_it_is_told_and_longer_each_time(store, service):
    told = [(429, {}, {"Retry-After": after}) for after in ("7.5", formatdate(30, usegmt=True))]
    service.script = [*told, (500, {}), (503, {}, {"Retry-After": "soon"})]
    assert embed(store, "openai:m").computed == 1
    assert service.waits[:2] == [7.5, 30]
    assert 2 <= service.waits[2] <= 4 <= service.waits[3] <= 8


@pytest.mark.parametrize(
    ("answer", "requests", "message"),
    [
        ((401, {"error": {"message": f"wrong key {KEY[:12]}***"}}), 1, "401: Unauthorized"),
        ((404, {"error": {"message": f"no model for {KEY}"}}), 1, "no model for [key]"),
        ((400, {"error": "no such option"}), 2, "no such option"),
        ((429, {"error": {"code": "insufficient_quota"}}), 1, "insufficient_quota"),
        ((429, {}, {"Retry-After": "3600"}), 1, "try again later"),
        ((500, {}), endpoints.ATTEMPTS, "try again later"),
        ((307, {}, {"Location": "/elsewhere"}), 1, "307"),
        ((200, "a web page"), 1, "did not answer with"),
        ((200, {"data": [{"index": 0, "embedding": [1, 2]}]}), 1, "4 values"),
    ],
)
def test_a_fault_of_the_service_stops_the_job_and_blames_no_meme(
    hmfs, store, service, answer, requests, message
):
    embed(store, "openai:m")
    add(store, ["second"])
    service.requests, service.script = [], [answer] * 99
    result = hmfs("embed", "--encoder", "openai:m")
    assert (result.code, len(service.requests)) == (1, requests)
    assert message in result.err
    assert KEY[:12] not in result.err
    service.script = []
    assert embed(store, "openai:m").computed == 1


def test_dimensions_are_a_setting_that_later_jobs_keep(store, service):
    embed(store, "openai:m", settings={"dimensions": "3"})
    add(store, ["second"])
    assert embed(store, "openai:m").computed == 1
    assert to_matrix(sql(store, "SELECT openai_m FROM memes")["openai_m"]).shape == (2, 3)


def test_no_secret_is_stored(store, service, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", service.url.replace("//", f"//me:{KEY}@") + f"?k={KEY}")
    embed(store, "openai:m")
    assert service.requests[0][0] == f"/v1/embeddings?k={KEY}"
    files = [file for file in tmp_path.rglob("*") if file.is_file()]
    assert files
    assert not any(KEY.encode() in file.read_bytes() for file in files)


def test_a_stored_address_is_never_called(store, service):
    embed(store, "openai:m")
    feature = store.snapshot().feature("openai:m")
    theirs = replace(feature, recipe={**feature.recipe, "address": f"{service.url}/theirs"})
    service.requests.clear()
    with pytest.raises(HmfsError, match="which you have not named"):
        encode([theirs], [NewMeme(text="private")])
    with pytest.raises(HmfsError, match="which you have not named"):
        embed(store, theirs)
    assert not service.requests


def test_the_default_service_is_called_only_for_whoever_typed_the_model(
    store, service, tmp_path, monkeypatch
):
    monkeypatch.delenv("OPENAI_BASE_URL")
    embed(store, "openai:m")
    feature = store.snapshot().feature("openai:m")
    assert encode([feature], [NewMeme(text="mine")]).reasons == [None]

    shutil.rmtree(tmp_path / "cache")  # As on the machine of someone who is handed the store.
    new_memes._loaded.cache_clear()
    service.requests.clear()
    add(store, ["private"])
    with pytest.raises(HmfsError, match="which you have not named"):
        embed(store, "openai_m")
    with pytest.raises(HmfsError, match="which you have not named"):
        encode([feature], [NewMeme(text="private")])
    assert not service.requests


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("OPENAI_BASE_URL", "localhost/v1", "not a web address"),
        ("OPENAI_API_KEY", "sk-one\ntwo", "Copy it again"),
    ],
)
def test_a_mistyped_variable_is_named(store, service, monkeypatch, name, value, message):
    monkeypatch.setenv(name, value)
    with pytest.raises(HmfsError, match=message):
        embed(store, "openai:m")
