"""`embed --ray`. The tests marked `real` run two nodes, which listen only on loopback."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import psutil
import pytest
import s3
from crashing import PIXELS, WORDS
from hosting import hosting, picture, table
from kit import draw_memes, put
from PIL import Image
from toys import Toy

from hmfs.encoders import embed
from hmfs.encoders.cluster import starting
from hmfs.encoders.cluster.starting import Shape, shape_for
from hmfs.encoders.pretrained import VIT
from hmfs.encoders.thumbnails import THUMBNAILS
from hmfs.featurestore import HmfsError, Store, ingest
from hmfs.featurestore.journal import Journal
from hmfs.queries import sql

TESTS = Path(__file__).parent


def captions(store, count):
    put(store, {"id": [str(n) for n in range(count)], "text": [f"text {n}" for n in range(count)]})


@pytest.mark.parametrize(
    ("nodes", "gpus", "shape"),
    [
        ([{"CPU": 0}, {"CPU": 64}, {"CPU": 16}], False, Shape(10, 8, 0)),
        ([{"CPU": 12}, {"CPU": 18}], False, Shape(5, 6, 0)),
        ([{"CPU": 8}, {"CPU": 96, "GPU": 8}, {"CPU": 16, "GPU": 1}], True, Shape(9, 12, 1)),
        ([{"CPU": 8}, {"GPU": 1}], True, None),
        ([{"memory": 1}], False, None),
    ],
)
def test_workers_fill_the_cluster(nodes, gpus, shape):
    assert shape_for(nodes, gpus) == shape


@pytest.mark.parametrize("address", ["", "head", "ray://127.0.0.1:10001", "127.0.0.1:99999"])
def test_what_is_no_address_is_refused(hmfs, store, address):
    captions(store, 1)
    result = hmfs("embed", "--encoder", "distilbert", "--ray", address)
    assert result.code
    assert "is not the address of a Ray cluster" in result.err


def test_a_missing_extra_and_a_chosen_card_are_named(store, monkeypatch):
    captions(store, 1)
    with pytest.raises(HmfsError, match="Use --device cuda, not cuda:1"):
        embed(store, WORDS, ray="local", device="cuda:1")
    monkeypatch.setattr(starting, "find_spec", lambda name: None)
    with pytest.raises(HmfsError, match=r"pip install 'hmfs\[ray\]'"):
        embed(store, WORDS, ray="local")


@pytest.fixture(scope="module")
def own_ray():
    """Keeps Ray out of the home folder, and away from any other Ray on this machine."""
    # A short path, since the names of sockets start with it.
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_TMPDIR", folder)
        patch.setenv("RAY_AUTH_TOKEN", "only-for-these-tests")
        patch.setenv("PYTHONPATH", str(TESTS), prepend=os.pathsep)
        yield patch


@pytest.mark.real
def test_a_local_ray_has_no_dashboard_listens_on_loopback_and_ends_with_the_job(store, own_ray):
    captions(store, 20)
    before, started, commands, hosts = set(psutil.Process().children(True)), set(), [], set()

    def look(what, done, total):
        for process in set(psutil.Process().children(True)) - before - started:
            started.add(process)
            try:
                commands.append(" ".join(process.cmdline()))
                hosts.update(c.laddr.ip for c in process.net_connections())
            except psutil.NoSuchProcess:
                continue

    assert embed(store, WORDS, ray="local", progress=look).computed == 20
    assert os.environ["RAY_USAGE_STATS_ENABLED"] == "0"
    assert any("raylet" in command for command in commands)
    assert not any("dashboard/dashboard.py" in command for command in commands)
    assert hosts
    assert hosts <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
    wait_until(lambda: not any(map(is_alive, started)))

    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        assert embed(store, WORDS, ray=address).reused == 20  # With no work, Ray is not needed.
        with pytest.raises(HmfsError, match=r"cannot use Ray at .*: Connection refused"):
            embed(store, replace(WORDS, salt="new"), ray=address)


@pytest.mark.real
def test_workers_use_a_store_and_images_in_a_bucket(store, s3_store, bucket, tmp_path, own_ray):
    folder = draw_memes(tmp_path / "memes", 12)
    ingest(s3_store, s3.upload(folder, bucket / "data"))
    ingest(store, folder)
    assert embed(s3_store, PIXELS, ray="local") == embed(store, PIXELS)
    query = "SELECT id, pixels FROM memes ORDER BY id"
    assert sql(s3_store, query) == sql(store, query)
    assert list(s3_store.journals.glob("*/*.arrow")) == []


def wait_until(condition):
    deadline = time.monotonic() + 300
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return found


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def workers():
    """Those of this test's own cluster."""
    ours = {process.pid for process in psutil.Process().children(True)}
    found = psutil.process_iter(["cmdline"])
    return {p for p in found if p.pid in ours and "MapWorker" in "".join(p.info["cmdline"] or [])}


@dataclass(frozen=True, kw_only=True)
class Doubled(Toy):
    def encode(self, inputs):
        return 2 * np.array([value[: self.width] for _, value in inputs])


@dataclass(frozen=True, kw_only=True)
class Demanding(Toy):
    """Its path is one that no worker can run."""

    precision: str = "fp16"

    def paths(self):
        return [replace(self, precision="fp32", salt="far"), self]

    def runs_on(self, hardware):
        return self.precision == "fp32" or not hardware.share


@pytest.mark.real
class TestTwoNodes:
    @pytest.fixture(scope="class")
    @staticmethod
    def address(own_ray, tiny_caches):
        hub, cache = map(str, tiny_caches)
        for name, value in {
            "HF_HUB_CACHE": hub,
            "HF_HUB_OFFLINE": "1",
            "HMFS_CACHE": cache,
        }.items():
            own_ray.setenv(name, value)
        own_ray.setenv("no_proxy", "127.0.0.1")
        with starting.on_loopback():
            from ray.cluster_utils import Cluster

            cluster = Cluster()
            try:
                for _ in range(2):
                    cluster.add_node(num_cpus=1)
                yield cluster.address
            finally:
                cluster.shutdown()

    def test_work_outlives_a_worker_and_then_the_driver(self, store, tmp_path, address):
        for each in (store, alone := Store(tmp_path / "alone")):
            captions(each, 1000)
        command = [sys.executable, TESTS / "crashing.py", "--slow", "0.1", "embed"]
        with subprocess.Popen([*command, "--encoder", "words", "--ray", address]) as driver:
            try:

                def journalled():
                    assert driver.poll() is None
                    return len(Journal(store, WORDS.feature).load())

                wait_until(lambda: journalled() > 1 and len(workers()) == 2)
                for victim in (first := workers()):
                    victim.kill()
                wait_until(lambda: not any(map(is_alive, first)))
                before = journalled()
                wait_until(lambda: journalled() > before)  # Ray has started others.
            finally:
                driver.kill()
        wait_until(lambda: not any(map(is_alive, workers())))

        kept = len(Journal(store, WORDS.feature).load().keys().unique())
        seen = []
        result = embed(store, WORDS, ray=address, progress=lambda *step: seen.append(step))
        assert (result.computed, result.reused) == (1000 - kept, kept)
        assert seen == sorted(seen)
        assert seen[-1] == ("words", 1000 - kept, 1000 - kept)
        embed(alone, WORDS)
        assert sql(store, "SELECT id, words FROM memes") == sql(
            alone, "SELECT id, words FROM memes"
        )
        assert list(store.journals.glob("*/*.arrow")) == []

    def test_networks_sources_and_failures_are_as_in_one_process(
        self, store, tmp_path, address, tiny_models
    ):
        folder = draw_memes(tmp_path / "memes", 8)
        for each in (store, alone := Store(tmp_path / "alone")):
            ingest(each, folder)
        missing, damaged = sql(store, "SELECT image FROM memes LIMIT 2")["image"].to_pylist()
        Path(missing).unlink()
        Path(damaged).write_bytes(b"not a picture")
        doubled = Doubled(name="doubled", reads="image", uses=VIT)
        results = [embed(store, doubled, ray=address), embed(alone, doubled, device="cpu")]
        assert results[0] == results[1]
        assert [(f.computed, f.failed) for f in results[0].features] == [(6, 2), (6, 2)]
        for query in ("SELECT id, vit, doubled FROM memes", "FROM failures ORDER BY ALL"):
            assert sql(store, query) == sql(alone, query)
        column = [THUMBNAILS.feature.column]
        assert store.snapshot().memes(column) == alone.snapshot().memes(column)

    def test_an_image_at_an_address_is_fetched_once_by_all_encoders(
        self, store, tmp_path, address, tiny_models
    ):
        encoders = PIXELS, Doubled(name="doubled", reads="image", uses=VIT)
        with hosting() as host:
            memes = table(tmp_path / "memes.jsonl", host.add(20))
            for each in (store, alone := Store(tmp_path / "alone")):
                ingest(each, memes, allow_hosts=host.name)
            host.files["/3.png"] = picture(99)  # The driver fetches this one, to hash it.
            del host.files["/4.png"]
            host.downloads()
            result = embed(store, *encoders, ray=address)
            downloads = host.downloads()
            assert result == embed(alone, *encoders, device="cpu")
        assert [(f.computed, f.failed) for f in result.features] == [(19, 1)] * 3
        assert downloads.pop("/4.png") == 2  # The driver makes sure that the fault is no node's.
        assert downloads == dict.fromkeys(host.files, 1)
        for query in ("SELECT id, pixels, doubled FROM memes", "FROM failures ORDER BY ALL"):
            assert sql(store, query) == sql(alone, query)

    def test_a_workers_own_trouble_is_said_and_fails_no_meme(
        self, store, tmp_path, address, monkeypatch
    ):
        # A path through /proc/self/cwd leads somewhere else for each process.
        monkeypatch.chdir(tmp_path)
        Image.new("RGB", (4, 4)).save("a.png")
        put(store, {"id": ["a"], "text": ["first"], "image": ["/proc/self/cwd/a.png"]})
        with starting.connected(address):
            with pytest.raises(HmfsError, match=r"Ray node .* cannot read /proc/self/cwd/a\.png"):
                embed(store, PIXELS, ray=address)
            assert len(sql(store, "FROM failures")) == 0

            shutil.copytree(store.path, "private")
            (private := Store("private")).path = Path("/proc/self/cwd/private")
            with pytest.raises(HmfsError, match=r"on the Ray node .*: there is no store at"):
                embed(private, WORDS, ray=address)

            embed(store, Demanding())
            put(store, {"id": ["b"], "text": ["second"]})
            with pytest.raises(HmfsError, match=r"on the Ray node .* computed in fp16"):
                embed(store, Demanding(), ray=address)
            with pytest.raises(HmfsError, match="has no GPU"):
                embed(store, WORDS, ray=address, device="cuda")
