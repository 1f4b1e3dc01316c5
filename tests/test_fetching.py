"""Images at web addresses, from a server of ours on loopback."""

import threading
from dataclasses import dataclass

import numpy as np
import pytest
from hosting import hosting, picture, stay_on_loopback, table
from toys import Toy

from hmfs.encoders import Model, NewMeme, embed, encode
from hmfs.encoders.catalogue import BUILT_IN
from hmfs.encoders.encoder import Stages
from hmfs.encoders.hardware import Hardware
from hmfs.encoders.jobs import worker
from hmfs.featurestore import HmfsError, ingest, refresh, status
from hmfs.featurestore.fingerprints import MAX_IMAGE_BYTES
from hmfs.featurestore.remote import web
from hmfs.queries import sql

PIXELS = Toy(name="pixels", reads="image")
OTHER = Toy(name="other", reads="image", salt="other")


@dataclass(frozen=True, kw_only=True)
class Cropper(Toy):
    def encode(self, inputs):
        return super().encode([picture for picture, _ in inputs])


@dataclass(frozen=True, kw_only=True)
class Staged(Toy):
    def load(self, hardware):
        return Model(
            self.encode, batch_size=2, stages=Stages(np.asarray, lambda x: np.ones((len(x), 4)))
        )


@pytest.fixture
def host(monkeypatch):
    stay_on_loopback(monkeypatch, {})
    with hosting() as host:
        monkeypatch.setenv("HMFS_ALLOW_HOSTS", host.name)
        yield host


@pytest.fixture
def memes(store, host, tmp_path):
    """Ingests that many from the host."""

    def add(count):
        ingest(store, file := table(tmp_path / "memes.jsonl", host.add(count)))
        host.downloads()
        return file

    return add


def column(store, name, view="memes"):
    return sql(store, f"SELECT {name} FROM {view} ORDER BY id")[name].to_pylist()


@pytest.mark.parametrize("room", [2**30, 400])
def test_a_job_fetches_each_image_once(store, host, memes, monkeypatch, tmp_path, room):
    monkeypatch.setattr(refresh, "MOST_KEPT_BYTES", room)
    memes(12)
    result = embed(store, PIXELS, OTHER, Cropper(name="crops", reads="image", uses=PIXELS))
    assert [(each.computed, each.reused) for each in result.features] == [(12, 0)] * 3
    assert host.downloads() == dict.fromkeys(host.files, 1)
    assert list(store.scratch.iterdir()) == []

    for name, data in host.files.items():
        (tmp_path / name[1:]).write_bytes(data)
    ingest(local := tmp_path / "local", table(tmp_path / "l.jsonl", [n[1:] for n in host.files]))
    embed(local, PIXELS)
    assert column(store, "pixels") == column(local, "pixels")


def test_decoding_processes_are_handed_the_bytes(store, host, memes, monkeypatch):
    monkeypatch.setattr(worker, "_WORTH_PROCESSES", 0)
    monkeypatch.setattr(Hardware, "cores", 2)
    memes(6)
    del host.files["/5.png"]
    assert embed(store, Staged(name="staged", reads="image"), PIXELS).computed == 10
    assert set(host.downloads().values()) == {1}


def test_images_are_fetched_side_by_side(store, host, memes):
    together = threading.Barrier(16, timeout=60)
    host.before = lambda request: request.command == "GET" and together.wait() and None
    memes(16)
    assert embed(store, PIXELS).computed == 16
    assert not together.broken


def test_a_change_is_noticed_without_downloading_the_rest(store, host, memes):
    file = memes(5)
    embed(store, PIXELS)
    host.downloads()
    assert (ingest(store, file).unchanged, embed(store, PIXELS).computed) == (5, 0)
    assert not host.downloads()
    host.files["/3.png"] = picture(99)
    assert embed(store, PIXELS).computed == 1
    assert host.downloads() == {"/3.png": 1}


def test_with_no_etag_a_change_shows_when_the_image_is_next_fetched(store, host, memes):
    host.etags = False
    file = memes(3)
    embed(store, PIXELS)
    before, host.files["/1.png"] = column(store, "pixels"), picture(99)
    host.downloads()
    assert embed(store, PIXELS).computed == 0
    assert embed(store, PIXELS, OTHER).failed == 0
    assert host.downloads() == dict.fromkeys(host.files, 1)
    assert [a == b for a, b in zip(before, column(store, "pixels"), strict=True)] == [1, 0, 1]
    host.files["/2.png"] = picture(98)
    assert ingest(store, file).updated == 1


def test_a_hiccup_is_retried(store, host, memes):
    memes(1)
    faults = iter([(503, {}), (429, {"Retry-After": 0}), (200, {"Content-Length": 9999})])
    host.before = lambda request: next(faults, None) if request.command == "GET" else None
    assert embed(store, PIXELS).computed == 1


def test_a_passing_fault_is_tried_again_and_a_lasting_one_is_not(store, host, memes, caplog):
    memes(4)
    host.before = lambda r: (503, {}) if r.path == "/1.png" else None
    del host.files["/2.png"]
    assert embed(store, PIXELS).failed == 2
    assert "the next embed tries them again" in caplog.text
    host.before = lambda request: None
    assert embed(store, PIXELS).computed == 1
    assert column(store, "reason", "failures") == ["127.0.0.1 answers HTTP 404"]


def test_an_image_that_ingest_could_not_fetch_is_picked_up_by_embed(store, host, memes):
    host.before = lambda r: (503, {}) if r.path == "/1.png" else None
    memes(3)
    host.before = lambda request: None
    assert embed(store, PIXELS).computed == 3
    assert host.downloads() == dict.fromkeys(host.files, 1)


def test_a_server_that_goes_away_stops_the_job_which_then_resumes(store, host, memes):
    memes(200)
    gone = lambda r: r.command == "GET" and int(r.path[1:-4]) >= 10  # noqa: E731
    host.before = lambda request: (503, {}) if gone(request) else None
    with pytest.raises(HmfsError, match="can no longer be fetched"):
        embed(store, PIXELS)
    assert len(host.downloads()) < 200
    host.before = lambda request: None
    assert embed(store, PIXELS).failed == 0
    assert status(store).features[0].covered == 200


def test_an_outage_costs_no_vector(store, host, memes):
    file = memes(3)
    embed(store, PIXELS)
    host.before = lambda request: (503, {})
    assert ingest(store, file).unchanged == 3
    assert embed(store, PIXELS).reused == 3


def test_too_large_or_too_slow_an_image_is_a_failure(store, host, memes, monkeypatch):
    memes(4)
    host.files["/2.png"] = bytes(5000)
    sizes = {"/1.png": (200, {"Content-Length": MAX_IMAGE_BYTES + 1}), "/2.png": (200, {})}
    host.before = lambda request: sizes.get(request.path)
    monkeypatch.setattr(web, "MAX_IMAGE_BYTES", 4000)
    assert embed(store, PIXELS).failed == 2
    assert all("limit" in reason for reason in column(store, "reason", "failures"))
    monkeypatch.setattr(web, "MAX_SECONDS", -1)
    with pytest.raises(HmfsError, match="took more than"):
        embed(store, OTHER)


def test_a_new_meme_can_be_an_address(store, host, memes, monkeypatch):
    memes(1)
    embed(store, PIXELS)
    monkeypatch.setitem(BUILT_IN, "pixels", PIXELS)
    monkeypatch.setitem(BUILT_IN, "other", OTHER)
    host.downloads()
    found = encode([PIXELS.feature, OTHER.feature], [NewMeme(f"http://{host.name}/0.png")])
    assert np.array_equal(found.x[:, :4], np.float32(column(store, "pixels")))
    assert host.downloads() == {"/0.png": 1}


@pytest.mark.parametrize("name", ["{n}.png", "meme-{n}.png"])
def test_copies_beside_the_table_are_used_and_nothing_is_fetched(store, host, tmp_path, name):
    (folder := tmp_path / "data" / "img").mkdir(parents=True)
    rows = [f"meme-{n},{link}" for n, link in enumerate(host.add(3))]
    (folder.parent / "memes.csv").write_text("\n".join(["id,Image URL", *rows]))
    for n in range(3):
        (folder / name.format(n=n)).write_bytes(picture(n))
    ingest(store, folder.parent)
    assert column(store, "image") == [str(folder / name.format(n=n)) for n in range(3)]
    assert host.requests == []


def test_addresses_that_end_alike_are_different_memes(store, host, tmp_path):
    host.files = {"/a/image.png": picture(1), "/c/image.png": picture(2)}
    for folders in ("a", "bc"):
        rows = [f"http://{host.name}/{folder}/image.png,{folder}" for folder in folders]
        (file := tmp_path / "memes.csv").write_text("\n".join(["url,text", *rows]))
        ingest(store, file)
    assert column(store, "text") == ["a", "b", "c"]
