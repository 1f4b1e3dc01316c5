"""`hmfs serve`, as a client on the same machine sees it.

    python benchmarks/serve.py predict STORE [--run NAME]    a store with pictures and a run
    python benchmarks/serve.py browse STORE...               stores of synthetic.py, smallest first

`browse` fits a run if the store has none, and leaves some undone reviews in it.
"""

import argparse
import json
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import httpx2
import psutil
from measure import HMFS, cpu_name

from hmfs.encoders import NewMeme, encode
from hmfs.featurestore import Store
from hmfs.heads import Run, runs
from hmfs.queries import sql

MEMES, CLIENTS, PAGE, CONNECTIONS, REPEATS = 64, 16, 60, 6, 5


@contextmanager
def served(store: Path, *options: str) -> Iterator[httpx2.Client]:
    """Prints the time to start, and the peak memory of the server and its children together."""
    command = [HMFS, "serve", "--store", store, "--port", "0", "--json", *options]
    began, peak, ended = time.perf_counter(), 0, threading.Event()
    server = psutil.Popen(command, stdout=subprocess.PIPE)

    def watch() -> None:
        nonlocal peak
        while not ended.is_set():
            with suppress(psutil.Error):
                family = [server, *server.children()]  # Slow enough to delay the client.
                for _ in range(40):
                    peak = max(peak, sum(each.memory_info().rss for each in family))
                    time.sleep(0.05)

    threading.Thread(target=watch, daemon=True).start()
    try:
        url = json.loads(server.stdout.readline())["url"]
        print(f"  ready in {time.perf_counter() - began:.1f} s")
        checks = {"response": [lambda answer: answer.raise_for_status()]}
        with httpx2.Client(
            base_url=url, timeout=None, trust_env=False, event_hooks=checks
        ) as client:
            yield client
        print(f"  peak memory {peak / 1e6:,.0f} MB")
    finally:
        ended.set()
        server.terminate()
        server.wait()


def milliseconds(work: Callable[..., Any], *arguments: Any) -> float:
    began = time.perf_counter()
    work(*arguments)
    return 1000 * (time.perf_counter() - began)


def gallery(client: httpx2.Client, number: int, **asked: str) -> None:
    """The requests that the page makes, with a browser's six connections for the pictures."""
    client.get("/api/store")
    memes = client.get("/api/memes", params={"offset": number * PAGE, **asked}).json()["memes"]
    pictures = [
        {"id": m["id"], "size": "blurred", "v": m["picture"]} for m in memes if m["picture"]
    ]
    with ThreadPoolExecutor(CONNECTIONS) as pool:
        list(pool.map(lambda params: client.get("/api/picture", params=params), pictures))


def predict(store: Path, name: str | None) -> None:
    run = Run.open(store, name or runs(store)[-1].name)
    rows = sql(store, f"SELECT image, text FROM memes WHERE text != '' LIMIT {MEMES}").to_pylist()
    memes = [NewMeme(Path(row["image"]), row["text"]) for row in rows]
    expected = [run.scores(run.probabilities(encode(run.features, [m]).x))[0] for m in memes]
    print(f"{run.name}: {run.head} on {', '.join(feature.name for feature in run.features)}")
    with served(store, "--run", run.name) as client:

        def ask(meme: NewMeme) -> float:
            files = {"image": Path(str(meme.image)).read_bytes()}
            return client.post("/predict", files=files, data={"text": meme.text}).json()["score"]

        own, whole = [], []
        for start in range(0, len(memes), 8):  # In turns, so that both meet the same machine.
            own += [milliseconds(encode, run.features, [m]) for m in memes[start : start + 8]]
            whole += [milliseconds(ask, meme) for meme in memes[start : start + 8]]
        added = median(a - b for a, b in zip(whole, own, strict=True))
        print(f"  encoders {median(own):.1f} ms, /predict {median(whole):.1f} ms, adds {added:.1f}")

        began = time.perf_counter()
        with ThreadPoolExecutor(CLIENTS) as pool:
            scores = list(pool.map(ask, memes * 2))
        rate = len(scores) / (time.perf_counter() - began)
        wrong = sum(abs(a - b) > 1e-6 for a, b in zip(scores, expected * 2, strict=True))
        print(f"  {CLIENTS} clients: {len(scores)} answers, {wrong} wrong, {rate:.1f} a second")

        pages = [milliseconds(partial(gallery, client, n, run=run.name)) for n in range(REPEATS)]
        print(f"  a new gallery page with its {PAGE} pictures: {median(pages):.0f} ms")


def steps(client: httpx2.Client, run: str, feature: str) -> dict[str, Callable[[int], Any]]:
    """Each takes the number of its repeat, so as to ask for something new."""

    def get(path: str, **params: Any) -> Any:
        return client.get(f"/api/{path}", params={"run": run, **params})

    def label(number: int) -> None:
        given = client.post("/api/review", json={"id": f"m{number}", "label": 1}).json()
        client.post("/api/undo", json={"review": given["review"]})

    page = partial(gallery, client, run=run)
    return {
        "gallery page": lambda n: page(300 * n),
        "with a new filter": lambda n: page(0, where=f"text LIKE '%cat%' AND topic % 5 = {n}"),
        "by score": lambda n: page(n, order="highest"),
        "a meme's page": lambda n: get("meme", id=f"m{n}"),
        "its neighbours": lambda n: client.post("/similar", json={"id": f"m{n}"}),
        "its precedents": lambda n: get("explanation", id=f"m{n}"),
        "map": lambda n: get("map", feature=feature),
        "informative queue": lambda n: get("queue", queue="informative"),
        "random queue": lambda n: get("queue", queue="random"),
        "review and undo": label,
        "evaluation": lambda n: get("comparison"),
    }


def browse(paths: list[Path], repeats: int) -> None:
    smallest: dict[str, list[float]] = {}
    for path in paths:
        store = Store(path)
        if not store.runs.names():
            command = [HMFS, "fit", "--head", "logistic", "--store", path]
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        snapshot = store.snapshot()
        print(f"{snapshot.rows:,} memes: ms the first time, and the median of {repeats} more")
        with served(path) as client:
            for name, step in steps(client, store.runs.names()[0], *snapshot.features).items():
                first, *later = (milliseconds(step, number) for number in range(repeats + 1))
                times = [first, median(later)]
                ratios = zip(times, smallest.setdefault(name, times), strict=True)
                print(f"  {name:20}", *(f"{a:8,.0f} ({a / b:4.1f} x)" for a, b in ratios))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["predict", "browse"])
    parser.add_argument("stores", type=Path, nargs="+")
    parser.add_argument("--run")
    parser.add_argument("--repeats", type=int, default=REPEATS)
    options = parser.parse_args()
    print(cpu_name())
    if options.what == "predict":
        predict(options.stores[0], options.run)
    else:
        browse(options.stores, options.repeats)


if __name__ == "__main__":
    main()
