import json
from dataclasses import dataclass

import pytest
from hypothesis import HealthCheck, settings

from hmfs.cli import main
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
