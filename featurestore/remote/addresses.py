"""Which addresses a data file may send hmfs to, and which must not be kept. No network is used."""

import ipaddress
import re
from dataclasses import dataclass
from urllib.parse import unquote

from ..errors import HmfsError
from ..fingerprints import digest
from .bucket import BucketPath, in_bucket

ADDRESS = "(https?|s3)://"
_ADDRESS = re.compile(ADDRESS, re.IGNORECASE | re.ASCII)
_PARTS = re.compile(r"(?P<scheme>\w+)://(?P<user>[^/?#]*@)?(?P<rest>[^?#]*)\??(?P<query>[^#]*)")
# The names of a query's parameters, in lower case.
_SIGNATURE = re.compile(r"x-amz-.*|x-goog-.*|sig|sign|.*signature|.*hmac|hm|oh|hdnts")
_WITH_A_SIGNATURE = re.compile(
    r"expires?|policy|key-pair-id|.*accesskeyid|googleaccessid|s[eprtv]|spr|sk..?.?|ex|is|oe|_nc_.*"
)
_TOKEN = re.compile(r".*(token|secret|passw|credential|session|api.?key).*|auth(?!or$).*|jwt|pwd")
_KEY = re.compile(r".*key|code|s")  # As often the name of an image as a secret.
_NAMES_A_FILE = re.compile(r"/.*\.(?!php|asp|jsp|cgi)\w{3,4}$")
_CARRIES_IPV4 = ipaddress.ip_network("64:ff9b::/96")
_INTERNET_V6 = ipaddress.ip_network("2000::/3")
_AZURE_HOST = ipaddress.ip_address("168.63.129.16")  # A public number that never leaves the host.


def is_address(cell: object) -> bool:
    return isinstance(cell, str) and _ADDRESS.match(cell) is not None


def is_public(number: str) -> bool:
    """Whether an IP address is on the open internet. IPv6 can wrap IPv4 in several ways."""
    address = ipaddress.ip_address(number)
    if isinstance(address, ipaddress.IPv6Address):
        if address in _CARRIES_IPV4:
            return is_public(str(ipaddress.IPv4Address(int(address) & 0xFFFF_FFFF)))
        if address not in _INTERNET_V6 or address.sixtofour or address.teredo:
            return False
    elif address.packed[:3] == bytes([192, 0, 0]):  # Only newer Pythons count all of it private.
        return False
    return address.is_global and not address.is_multicast and address != _AZURE_HOST


def without_secrets(cell: str) -> str:
    """An address less its user, password and signature. Any other is returned as it is."""
    if not is_address(cell) or not (parts := _PARTS.match(cell)):
        return cell
    if in_bucket(cell):
        return cell.replace(parts["user"], "", 1) if parts["user"] else cell
    names = {pair: unquote(pair.partition("=")[0]).lower() for pair in parts["query"].split("&")}

    def take(kind: re.Pattern[str]) -> list[str]:
        pairs = [pair for pair, name in names.items() if kind.fullmatch(name)]
        for pair in pairs:
            del names[pair]
        return pairs

    if signature := take(_SIGNATURE):
        take(_WITH_A_SIGNATURE)
    tokens, keys = take(_TOKEN), take(_KEY)
    if not (signature or tokens or keys or parts["user"]):
        return cell
    # A secret may be all that tells two images apart, so its hash stays.
    telling = "&".join(keys if _NAMES_A_FILE.search(parts["rest"]) else keys + tokens)
    query = f"?{'&'.join(names)}" if any(names) else ""
    mark = f"#{digest(telling.encode(errors='replace'))[:12]}" if telling else ""
    return f"{parts['scheme']}://{parts['rest']}{query}{mark}"


def host_named(typed: str) -> str:
    """One spelling for what users allow: `host`, `host:port` or `s3://bucket`."""
    from urllib3.util import parse_url

    if in_bucket(typed := typed.strip()):
        return f"s3://{BucketPath.parse(typed).bucket}"
    try:
        url = parse_url(typed if "://" in typed else f"//{typed}")
    except ValueError:
        url = None
    if not url or not re.fullmatch(r"[\w.-]+|\[[\da-f:.]+\]", url.host or "", re.IGNORECASE):
        raise HmfsError(
            f"{without_secrets(typed)!r} is not a host. Give HOST, HOST:PORT or s3://BUCKET."
        )
    return (url.netloc or "").lower()


@dataclass(frozen=True)
class Allowed:
    """The private hosts and the buckets that the user has named."""

    hosts: frozenset[str] = frozenset()

    def host(self, name: str, port: int) -> bool:
        return not self.hosts.isdisjoint([name, f"{name}:{port}"])

    def bucket(self, name: str) -> bool:
        return f"s3://{name}" in self.hosts
