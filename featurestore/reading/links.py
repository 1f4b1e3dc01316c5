"""The images that a table gives by address."""

from collections.abc import Mapping, Sequence
from contextlib import closing

from ..errors import PASSING, BadImage, NotAllowed
from ..fingerprints import Fingerprint
from ..progress import Progress, log
from ..remote.addresses import Allowed
from ..remote.changes import fingerprint_remote
from ..remote.fetching import Fetcher, Remote
from .records import Batch, Picture, Row, Unpack


class Links:
    def __init__(
        self, allowed: Allowed, known: Mapping[str, Fingerprint], unpack: Unpack, progress: Progress
    ) -> None:
        self._allowed, self._known = allowed, known
        self._unpack, self._progress = unpack, progress
        self._seen: dict[str, Picture | BadImage] = {}

    def pictures(self, addresses: Sequence[str]) -> list[Picture | BadImage]:
        """A signature expires and must not be kept, so a signed image goes into the store."""
        new = [address for address in dict.fromkeys(addresses) if address not in self._seen]
        images = [Remote(address, self._allowed, None) for address in new]
        unpacked: dict[str, Picture] = {}

        def download(image: Remote) -> Fingerprint:
            data, found = fetcher.download(image)
            if str(image) != image.address:
                unpacked[image.address] = Picture(*self._unpack(data))
            return found

        with closing(Fetcher(None, patient=True)) as fetcher:
            known = list(map(self._known.get, new))
            found = fingerprint_remote(
                images, known, fetcher, download, self._progress, doubting=True
            )
        for address, each in zip(new, found, strict=True):
            picture = Picture(address, *each) if isinstance(each, Fingerprint) else each
            self._seen[address] = unpacked.get(address, picture)
        return [self._seen[address] for address in addresses]

    def attach(self, rows: Sequence[Row], batch: Batch) -> None:
        """Gives each row its picture if it can be had, and says why some cannot."""
        found = self.pictures([row.signed or row.reference or "" for row in rows])
        faults = []
        for row, each in zip(rows, found, strict=True):
            if isinstance(each, Picture):
                row.picture = each
            else:
                faults.append(each)
        refusals = [fault for fault in faults if isinstance(fault, NotAllowed)]
        if refusals:
            first = refusals[0]
            batch.fetch_fault = f"{first.reason}. If you trust it, pass --allow-host {first.host}"
        elif faults:
            batch.fetch_fault = str(faults[0]).removeprefix(PASSING)
        if 0 < len(faults) < len(batch.rows):
            counted = f"{len(faults):,} of its images could not be fetched"
            log.warning("%s: %s. For one: %s", batch.name, counted, batch.fetch_fault)
