"""Which addresses a data file may send hmfs to, and which must not be kept. No network is used."""

import ipaddress
import re
from dataclasses import dataclass
from urllib.parse import unquote

from ..errors import HmfsError
from .bucket import BucketPath, in_bucket

ADDRESS = "(https?|s3)://"
_ADDRESS = re.compile(ADDRESS, re.IGNORECASE | re.ASCII)
_PARTS = re.compile(r"(?P<scheme>\w+)://(?P<user>[^/?#]*@)?(?P<rest>[^?#]*)\??(?P<query>[^#]*)")
_SECRET = re.compile(
    r"sig(?!ht|n(?!ature))|token|key|secret|passw|credential|auth(?!or$)|session|hmac|policy|expire"
    r"|^(x-amz-|x-goog-)|^(s|se|st|ex|is|hm|oh|oe|jwt|sas|code|pwd|sign|hdnts|verify)$",
    re.IGNORECASE,
)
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
    start = f"{parts['scheme']}://{parts['rest']}"
    if in_bucket(cell):
        return cell.replace(parts["user"], "", 1) if parts["user"] else cell
    pairs = re.split("[&;]", parts["query"])
    plain = [pair for pair in pairs if not _SECRET.search(unquote(pair.partition("=")[0]))]
    if len(plain) == len(pairs) and not parts["user"]:
        return cell
    # What comes with a signature changes with it, so it stays only if the path names no file.
    named = len(plain) < len(pairs) and re.search(
        r"/.*\.(?!php|asp|jsp|cgi)\w{3,4}$", parts["rest"]
    )
    return start if named or not any(plain) else f"{start}?{'&'.join(plain)}"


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
