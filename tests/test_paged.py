import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hmfs.featurestore import HmfsError, memory, paged
from hmfs.featurestore.memory import memory_limit
from hmfs.featurestore.paged import Paged

X = np.arange(600, dtype=np.float32).reshape(200, 3)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.integers(0, 199), max_size=60), st.sampled_from(["0kB", "1GB"]))
def test_rows_are_the_same_in_memory_and_in_a_file(rows, limit):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HMFS_MEMORY", limit)
        patch.setattr(paged, "PAGE", 16)
        x = Paged.of(X[:150]).then(Paged.of(X[150:])).map(lambda page: page[:, 1:] * 2).kept()
        assert x.small == (limit == "1GB")
        assert np.array_equal(x[np.array(rows, int)], X[rows, 1:] * 2)
        assert np.array_equal(x.mean(), X[:, 1:].mean(axis=0) * 2)


def test_kept_rows_are_read_once_and_leave_no_file(tmp_path, monkeypatch):
    monkeypatch.setenv("HMFS_MEMORY", "1kB")
    seen = []
    x = Paged(lambda rows: seen.extend(rows) or X[rows], np.arange(200), 3, tmp_path).kept()
    assert np.array_equal(x, X)
    assert seen == list(range(200))
    assert not any(tmp_path.iterdir())


def test_a_folder_that_cannot_take_the_rows_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("HMFS_MEMORY", "1kB")
    (tmp_path / "file").touch()
    with pytest.raises(HmfsError, match=r"cannot put .* in .*file.*Make room"):
        Paged(X.__getitem__, np.arange(200), 3, tmp_path / "file").kept()


def test_a_fault_in_reading_the_rows_is_not_blamed_on_the_folder(monkeypatch):
    def read(rows):
        raise ConnectionError

    monkeypatch.setenv("HMFS_MEMORY", "1kB")
    with pytest.raises(ConnectionError):
        Paged(read, np.arange(200), 3).kept()


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/a/b", {"a/memory.max": "5000", "a/b/memory.max": "max"}),
        ("0::/", {"memory.max": "5000\n"}),
        ("4:memory:/docker/x\n3:cpu:/", {"memory/memory.limit_in_bytes": "5000"}),
    ],
)
def test_the_limit_of_a_control_group_counts(membership, files, tmp_path, monkeypatch):
    for name, text in {**files, "own": membership}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(memory, "_GROUPS", tmp_path)
    monkeypatch.setattr(memory, "_MEMBERSHIP", tmp_path / "own")
    assert memory_limit() == 5000


def test_the_limit_can_be_set(monkeypatch):
    for text, size in {"1.5MB": 1.5e6, "2 mib": 2**21, "3k": 3000}.items():
        monkeypatch.setenv("HMFS_MEMORY", text)
        assert memory_limit() == size
    monkeypatch.setenv("HMFS_MEMORY", "4")
    with pytest.raises(HmfsError, match="such as 4GB"):
        memory_limit()
