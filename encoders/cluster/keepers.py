"""Images at addresses, fetched once for a whole cluster.

An encoder's workers end with it, and Ray gives the next one's pieces to other nodes. So each
address belongs to one keeper, which outlives them, and every worker asks that keeper for it.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any
from zlib import crc32

from ...featurestore import HmfsError
from ...featurestore.errors import BadImage
from ...featurestore.fingerprints import Fingerprint
from ...featurestore.remote.bucket import concurrently
from ...featurestore.remote.fetching import Fetcher, Remote
from ...featurestore.remote.s3 import THREADS
from .starting import RETRIES, import_ray

Download = tuple[bytes, Fingerprint]


class Keeper(Fetcher):
    """A Ray actor. If it dies, the one in its place fetches the images again."""

    def __init__(self, scratch: Path) -> None:
        super().__init__(scratch if scratch.is_dir() else None)
        self._handed: dict[Remote, Download] = {}

    def give(self, image: Remote) -> Download | Exception:
        """A fault is returned, since Ray would wrap it in tracebacks if it were raised."""
        try:
            return self.read(image), self.fingerprint(image)
        except (BadImage, HmfsError) as fault:
            return fault

    def take(self, image: Remote, download: Download) -> None:
        self._handed[image] = download
        self.fingerprint(image)

    def download(self, image: Remote) -> Download:
        return self._handed.pop(image, None) or super().download(image)


class Relay(Fetcher):
    """A worker's downloads, which come from the keepers if there are any."""

    def __init__(self, keepers: Sequence[Any]) -> None:
        super().__init__(None)
        self._keepers = keepers

    def download(self, image: Remote) -> Download:
        if not self._keepers:
            return super().download(image)
        answer = import_ray().get(_keeper_of(image, self._keepers).give.remote(image))
        if isinstance(answer, Exception):
            raise answer
        return answer


def start_keepers(drivers: Fetcher, scratch: Path) -> list[Any]:
    """One on each node that has CPUs, or one for each of its GPUs, which want more images.

    They are handed what the driver has fetched already.
    """
    ray = import_ray()
    keeper = ray.remote(
        num_cpus=0, max_concurrency=2 * THREADS, max_restarts=-1, max_task_retries=RETRIES
    )(Keeper)
    on = ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy
    keepers = [
        keeper.options(scheduling_strategy=on(node["NodeID"], soft=True)).remote(scratch)
        for node in ray.nodes()
        if node["Alive"] and node["Resources"].get("CPU")
        for _ in range(int(node["Resources"].get("GPU", 1)))
    ]

    def hand_over(fetched: tuple[Remote, Fingerprint]) -> None:
        image, fingerprint = fetched
        ray.get(_keeper_of(image, keepers).take.remote(image, (drivers.read(image), fingerprint)))

    concurrently(hand_over, drivers.fingerprints().items())
    return keepers


def _keeper_of(image: Remote, keepers: Sequence[Any]) -> Any:
    return keepers[crc32(image.address.encode()) % len(keepers)]
