"""The GPU's path. Most of it runs on a CPU too; the tests of CUDA itself skip without a card."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, fields, replace
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch
from kit import draw_memes
from PIL import Image

from hmfs.encoders import Hardware, ImageRecipe, NewMeme, embed, encode
from hmfs.encoders.jobs import worker
from hmfs.encoders.jobs.running import Meme, Running
from hmfs.encoders.pretrained import CLIP, DISTILBERT, ENCODERS, RESNET50, VIT
from hmfs.encoders.runtimes import gate, loading
from hmfs.encoders.runtimes.gate import cosines
from hmfs.encoders.runtimes.gpu import OnDevice
from hmfs.encoders.thumbnails import THUMBNAILS
from hmfs.featurestore import HmfsError, Store, ingest
from hmfs.featurestore.arrays import to_matrix
from hmfs.queries import sql

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
PICTURES = [
    Image.fromarray(noise).resize(size, Image.Resampling.NEAREST)
    for noise, size in zip(
        np.random.default_rng(0).integers(256, size=(3, 30, 30, 3), dtype=np.uint8),
        [(700, 500), (90, 400), (1, 1)],
        strict=True,
    )
]


class Cramped(torch.nn.Module):
    """Runs out of memory above some number of values."""

    def __init__(self, room, error):
        super().__init__()
        self.room, self.error, self.tried = room, error, []

    def forward(self, x, y):
        self.tried.append(len(x))
        if x.numel() > self.room:
            raise self.error
        return x + y


@pytest.mark.parametrize(
    "error",
    [
        torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB"),
        RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
        RuntimeError("MPS backend out of memory (MPS allocated: 5.00 GB)"),
    ],
)
def test_a_batch_shrinks_until_it_fits_and_stays_so(error):
    module, x = Cramped(10, error), np.arange(42, dtype=np.float32).reshape(21, 2)
    network = OnDevice(module, "cpu", "fp32")
    assert np.array_equal(network(x, 2 * x), 3 * x)
    module.tried.clear()
    assert np.array_equal(network(x, x), 2 * x)
    assert module.tried == [5, 5, 5, 5, 1]
    module.tried.clear()
    network(*[np.ones((4, 5), np.float32)] * 2)  # Longer captions, so fewer of them.
    assert module.tried == [2, 2]


def test_no_room_for_one_meme_is_a_message_and_other_errors_are_not_retried():
    x = np.ones((4, 2), np.float32)
    with pytest.raises(HmfsError, match="too little free memory for one meme"):
        OnDevice(Cramped(1, torch.OutOfMemoryError("CUDA out of memory")), "cpu", "fp32")(x, x)
    module = Cramped(1, RuntimeError("a bug"))
    with pytest.raises(RuntimeError, match="a bug"):
        OnDevice(module, "cpu", "fp32")(x, x)
    assert module.tried == [4]


@pytest.mark.parametrize("recipe", [VIT, RESNET50, CLIP], ids=lambda recipe: recipe.name)
def test_the_quick_scaling_is_pillows_but_for_rounding(recipe):
    for picture in (*PICTURES, PICTURES[0].resize((2100, 2100))):
        quick = replace(recipe, precision="fp16").pixels(picture)
        apart = np.abs(quick.astype(int) - recipe.pixels(picture))
        assert apart.max() <= 2
        assert apart.mean() < 0.1


@pytest.mark.parametrize("recipe", [r for r in ENCODERS if r.proven], ids=lambda r: r.name)
def test_every_model_that_is_halved_throughout_runs_so(recipe, tiny_models):
    inputs = PICTURES[:1] if recipe.reads == "image" else ["a caption", "and a longer caption"]
    exact, half = (
        loading.load_torch(replace(recipe, precision=precision), Hardware()).encode(inputs)
        for precision in ("fp32", "fp16")
    )
    assert half.dtype == np.float32
    assert not np.array_equal(half, exact)
    assert cosines(half, exact).min() >= gate.STAND_IN


@dataclass(frozen=True, kw_only=True)
class Corners(ImageRecipe):
    """Goes the way that pictures go to a GPU, to a network that returns their first bytes."""

    def load(self, hardware):
        return self.around(lambda x: x.reshape(len(x), -1)[:, :768], Path(), gpu=True)

    def paths(self):
        return [self]


CORNERS = Corners(**{f.name: getattr(VIT, f.name) for f in fields(VIT)})


def decoding_processes():
    return [p for p in psutil.Process().children() if "popen_loky" in " ".join(p.cmdline())]


@pytest.fixture
def two_processes(monkeypatch):
    monkeypatch.setattr(worker, "_WORTH_PROCESSES", 0)
    monkeypatch.setattr(Hardware, "cores", 2)


def test_processes_decode_what_threads_do_and_leave_nothing_behind(store, tmp_path, request):
    folder = draw_memes(tmp_path / "memes", 40)
    images = sorted(folder.rglob("*.png")) or sorted(folder.rglob("*.jpg"))
    images[3].write_bytes(images[3].read_bytes()[:200])
    for each in (store, by_threads := Store(tmp_path / "threads")):
        ingest(each, folder)
    embed(by_threads, CORNERS)
    request.getfixturevalue("two_processes")
    seen = []
    result = embed(store, CORNERS, progress=lambda *_: seen.append(len(decoding_processes())))
    assert (result.computed, result.failed, max(seen)) == (39, 1, 2)
    assert decoding_processes() == []
    for query in ("SELECT id, vit FROM memes", "SELECT id, reason FROM failures"):
        assert sql(store, query) == sql(by_threads, query)
    hashes = [s.snapshot().memes([THUMBNAILS.feature.column]) for s in (store, by_threads)]
    assert hashes[0] == hashes[1]
    assert hashes[0].column(0).null_count == 1


def test_a_decoding_process_that_dies_is_a_message(store, tmp_path, two_processes, monkeypatch):
    ingest(store, draw_memes(tmp_path / "memes", 30))
    monkeypatch.setattr(Running, "_batches", lambda _, memes: ([n] for n in range(len(memes))))

    def kill(what, done, total):
        for process in decoding_processes() if done == 1 else ():
            os.kill(process.pid, signal.SIGKILL)

    with pytest.raises(HmfsError, match="decodes images was killed"):
        embed(store, CORNERS, progress=kill)
    monkeypatch.undo()
    result = embed(store, CORNERS)
    assert (result.computed + result.reused, result.failed) == (30, 0)
    assert result.reused >= 1


def test_the_next_batch_is_decoded_while_the_network_works_even_from_the_next_group(tmp_path):
    PICTURES[0].save(file := tmp_path / "a.png")
    prepared, overlapped = threading.Semaphore(0), []

    def prepare(picture):
        prepared.release()
        return np.zeros(1, np.uint8)

    def finish(arrays):
        if not overlapped:
            overlapped.append(all(prepared.acquire(timeout=60) for _ in range(2)))
        return np.ones((len(arrays), 768))

    model = CORNERS.load(Hardware())
    model = replace(model, stages=replace(model.stages, prepare=prepare, finish=finish))
    batches = Running(CORNERS, model).stream([[Meme(file, "")], [Meme(file, "")]])
    assert sorted(places for places, _ in batches) == [[0], [1]]
    assert overlapped == [True]


@needs_cuda
@pytest.mark.parametrize("recipe", [VIT, DISTILBERT], ids=lambda recipe: recipe.name)
def test_cuda_stores_half_precision_that_the_cpu_can_continue(
    recipe, store, tmp_path, tiny_models, two_processes
):
    ingest(store, draw_memes(tmp_path / "memes", 60))
    [result] = embed(store, recipe.name, device="cuda").features
    assert (result.precision, result.failed) == ("fp16", 0)
    rows = sql(store, f"SELECT image, text, {recipe.name} AS x FROM memes")
    memes = [NewMeme(row["image"], row["text"]) for row in rows.to_pylist()]
    exact = encode([recipe.feature], memes, device="cpu").x
    assert cosines(to_matrix(rows["x"]), exact).min() >= gate.STAND_IN


@needs_cuda
def test_threads_that_share_a_card_each_get_their_own_results():
    network = OnDevice(torch.nn.Identity(), "cuda", "fp32")
    batches = [np.full((64, 100_000), number, np.float32) for number in range(32)]
    with ThreadPoolExecutor(8) as pool:
        assert all(map(np.array_equal, pool.map(network, batches), batches))


@needs_cuda
def test_a_real_lack_of_memory_shrinks_the_batch():
    class Greedy(torch.nn.Module):
        def forward(self, x):
            tenth = torch.cuda.get_device_properties(x.device).total_memory // 10
            torch.empty(len(x) * tenth, dtype=torch.uint8, device=x.device)
            return x

    x = np.arange(32, dtype=np.float32)[:, None]
    assert np.array_equal(OnDevice(Greedy(), "cuda", "fp32")(x), x)
