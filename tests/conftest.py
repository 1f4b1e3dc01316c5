import json
import os
from dataclasses import dataclass

import pytest
import s3
from filelock import FileLock
from hypothesis import HealthCheck, settings

from hmfs.cli import main
from hmfs.encoders.catalogue import BUILT_IN
from hmfs.featurestore import Store

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck
)
settings.load_profile("seeded")


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def store(tmp_path, monkeypatch):
    """A store that does not exist yet, and is the default one."""
    monkeypatch.setenv("HMFS_STORE", str(tmp_path / "store"))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    return Store()


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    """SeaweedFS on loopback, for tests marked `real`."""
    server = s3.Server(tmp_path_factory.mktemp("s3"))
    try:
        with pytest.MonkeyPatch.context() as patch:
            s3.isolate(patch, server.endpoint)
            server.start()
        yield server
    finally:
        server.kill()


@pytest.fixture
def bucket(s3_server, tmp_path, monkeypatch):
    """An empty bucket, which this process and its children reach by the AWS variables."""
    s3.isolate(monkeypatch, s3_server.endpoint)
    monkeypatch.setenv("HMFS_CACHE", str(tmp_path / "cache"))
    return s3_server.bucket()


@pytest.fixture
def s3_store(store, bucket, monkeypatch):
    """A store in a bucket that does not exist yet, and is the default one."""
    monkeypatch.setenv("HMFS_STORE", f"{bucket}/memes/store")
    return Store()


@pytest.fixture
def hmfs(store, capsys):
    """Runs a command in this process. A traceback fails the test."""

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return Result(stop.value.code or 0, *capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def tiny_caches(tmp_path_factory):
    """The folders of tiny weights and of their compiled forms, which parallel workers share."""
    root = tmp_path_factory.getbasetemp()
    root = root.parent if "PYTEST_XDIST_WORKER" in os.environ else root
    with FileLock(root / "hub.lock"):
        if not (root / "hub").exists():
            import tiny

            networks = [getattr(encoder, "network", encoder) for encoder in BUILT_IN.values()]
            recipes = [e for e in networks if getattr(e, "repo", None) in tiny.MAKERS]
            for repo, revision in {(recipe.repo, recipe.revision) for recipe in recipes}:
                tiny.make(root / "hub", repo, revision)
    return root / "hub", root / "compiled"


@pytest.fixture
def tiny_models(tiny_caches, monkeypatch):
    """The built-in encoders work offline with tiny weights, here and in child processes."""
    from huggingface_hub import constants

    from hmfs.encoders import embedding, new_memes
    from hmfs.encoders.runtimes import compiled, convert

    hub, cache = map(str, tiny_caches)
    for name, value in {"HF_HUB_CACHE": hub, "HF_HUB_OFFLINE": "1"}.items():
        monkeypatch.setenv(name, value)
        monkeypatch.setattr(constants, name, value)
    monkeypatch.setenv("HMFS_CACHE", cache)
    # Starting a process for each conversion would cost more than the conversions do.
    monkeypatch.setattr(compiled, "convert_apart", convert.convert)
    # Or the path of a small store would depend on which tests had compiled its encoder before.
    monkeypatch.setattr(embedding, "TRIAL", 0)
    new_memes._loaded.cache_clear()
