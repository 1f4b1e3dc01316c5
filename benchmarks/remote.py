"""Times fetching from a distant web server, and the commands on a bucket against a folder.

    python benchmarks/remote.py DATA [--bucket s3://BUCKET/PREFIX] [--latency 0.05]

DATA is a folder in the Hateful Memes layout. The web server is this program's own, and waits before
each answer. The bucket's prefix must be empty, and is emptied again. The encoders only decode, so
that the figures are those of storage.
"""

import argparse
import json
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.request import ProxyHandler, build_opener

import numpy as np
from ingest import read_rows
from measure import cpu_name

from hmfs.encoders import Encoder, embed
from hmfs.featurestore import ingest, status
from hmfs.featurestore.remote.bucket import BucketPath, concurrently
from hmfs.queries import sql

_BASELINE_IMAGES = 50


@dataclass(frozen=True, kw_only=True)
class Size(Encoder):
    reads: str = "image"
    width: int = 768

    def encode(self, inputs: Sequence[Any]) -> np.ndarray:
        return np.array([picture.size * 384 for picture in inputs], np.float32)


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def steps(store: object, data: object, **options: Any) -> dict[str, float]:
    store, encoders = str(store), [Size(name="one"), Size(name="two")]
    read, encode = partial(ingest, store, str(data), **options), partial(embed, store, encoders)
    work = {"ingest": read, "ingest, unchanged": read, "embed, two encoders": encode}
    work |= {"embed, unchanged": encode, "status": partial(status, store)}
    work |= {"sql, all vectors": partial(sql, store, "SELECT sum(one[1]) FROM memes")}
    return {name: seconds(each) for name, each in work.items()}


def from_the_web(data: Path, scratch: Path, latency: float) -> dict[str, float]:
    class Distant(SimpleHTTPRequestHandler):
        protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

        def send_head(self) -> Any:
            time.sleep(latency)
            return super().send_head()

        def log_message(self, format: str, *arguments: Any) -> None:
            pass

    ThreadingHTTPServer.request_queue_size = 128
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Distant, directory=data)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        host = f"127.0.0.1:{server.server_port}"
        rows = [row | {"img": f"http://{host}/{row['img']}"} for row in read_rows(data)]
        (table := scratch / "links.jsonl").write_text("\n".join(map(json.dumps, rows)))
        opener, some = build_opener(ProxyHandler({})), rows[:_BASELINE_IMAGES]
        alone = seconds(lambda: [opener.open(row["img"]).read() for row in some])
        took = steps(scratch / "web", table, allow_hosts=host)
        server.shutdown()
    rates = len(rows) / took["ingest"], len(some) / alone
    print("Images a second: {:.0f} by ingest, {:.0f} by a loop over urllib".format(*rates))
    return took


def in_a_bucket(data: Path, prefix: BucketPath) -> dict[str, float]:
    if prefix.exists():
        raise SystemExit(f"{prefix} is not empty.")
    names = {row["img"] for row in read_rows(data)} | {file.name for file in data.glob("*.jsonl")}
    try:
        concurrently(lambda name: (prefix / "data" / name).upload(data / name), names)
        return steps(prefix / "store", prefix / "data")
    finally:
        prefix.remove_tree()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=lambda path: Path(path).resolve())
    parser.add_argument("--bucket", type=BucketPath.parse)
    parser.add_argument("--latency", type=float, default=0.05)
    data, bucket, latency = vars(parser.parse_args()).values()
    print(f"{cpu_name()}; {len(read_rows(data)):,} memes")
    with tempfile.TemporaryDirectory() as scratch:
        took = {"folder": steps(Path(scratch, "local"), data)}
        took["web"] = from_the_web(data, Path(scratch), latency)
    took |= {"bucket": in_a_bucket(data, bucket)} if bucket else {}
    print(f"{'Seconds':<22}" + "".join(f"{place:>8}" for place in took))
    for step in took["folder"]:
        print(f"{step:<22}" + "".join(f"{each[step]:8.2f}" for each in took.values()))


if __name__ == "__main__":
    main()
