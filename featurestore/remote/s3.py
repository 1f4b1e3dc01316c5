"""The S3 client, set up as the AWS tools are, and what its errors mean to the user."""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import cache
from typing import Any, NamedTuple

from ..errors import HmfsError, Unreachable

THREADS = 32
"""Requests under way at once."""
ATTEMPTS = 4
CONNECT_SECONDS = 5
SILENT_SECONDS = 10

_ABSENT = {"NoSuchKey", "NoSuchUpload", "404"}
_PASSING = {"RequestTimeout", "SlowDown", "429"}
_BAD_KEYS = {"InvalidAccessKeyId", "SignatureDoesNotMatch", "InvalidToken", "ExpiredToken"}
_making = threading.Lock()
_DOWN_SECONDS = 2
"""After a server fails to answer, so that a job's tidying up does not wait for it at each step."""
_down_until: dict[Any, float] = {}


class Denied(HmfsError):
    """The server refuses this one request."""


class Changed(HmfsError):
    """An object is not as a conditional request expected."""


class Unsupported(HmfsError):
    """The server does not have this part of S3."""


class _Connection(NamedTuple):
    client: Any
    credentials: Any


def _connection() -> _Connection:
    settings = sorted(item for item in os.environ.items() if item[0].startswith("AWS_"))
    with _making:
        return _connect(tuple(settings))


@cache
def _connect(settings: tuple[tuple[str, str], ...]) -> _Connection:
    from botocore.config import Config
    from botocore.session import Session

    config = Config(
        connect_timeout=CONNECT_SECONDS,
        read_timeout=SILENT_SECONDS,
        retries={"mode": "standard", "total_max_attempts": ATTEMPTS},
        max_pool_connections=2 * THREADS,
        # Many servers other than Amazon's refuse the checksums that are otherwise sent.
        request_checksum_calculation="when_required",
    )
    session, given = Session(), dict(settings)
    # Lance obeys AWS_ENDPOINT too, and the two clients must not call different servers.
    standard = given.keys() & {"AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"}
    endpoint = None if standard else given.get("AWS_ENDPOINT") or None
    session.get_component("response_parser_factory").set_parser_defaults(timestamp_parser=_time)
    try:
        client = session.create_client(
            "s3", given.get("AWS_REGION") or None, config=config, endpoint_url=endpoint
        )
    except ValueError:
        raise HmfsError(
            "the S3 endpoint or region is not valid. Set AWS_ENDPOINT_URL to a whole address, "
            "such as http://localhost:9000, and AWS_REGION to a name such as eu-west-1."
        ) from None
    return _Connection(client, session.get_credentials())


def _time(value: Any) -> datetime:
    """botocore's own parser would take most of the time of a listing."""
    from botocore.utils import parse_timestamp

    is_iso = isinstance(value, str) and value.endswith("Z")
    return datetime.fromisoformat(value) if is_iso else parse_timestamp(value)


@contextmanager
def calling(address: str) -> Iterator[Any]:
    """Yields the client. Of an error only the code is kept: its text can quote credentials."""
    from botocore import exceptions

    client = None
    try:
        client = _connection().client
        if time.monotonic() < _down_until.get(client, 0):
            raise unreachable(address, "does not answer")
        yield client
    except exceptions.ClientError as error:
        raise _refusal(address, error.response) from None
    except (exceptions.ConnectionError, exceptions.HTTPClientError):
        _down_until[client] = time.monotonic() + _DOWN_SECONDS
        raise unreachable(address, "does not answer") from None
    except exceptions.ParamValidationError:
        raise HmfsError(f"{address} is not a valid address. Give s3://BUCKET/PREFIX.") from None
    except exceptions.BotoCoreError as error:
        raise HmfsError(
            f"there are no usable AWS credentials for {address} ({type(error).__name__}). "
            "Set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
        ) from None


def unreachable(address: str, how: str) -> Unreachable:
    bucket = "/".join(address.split("/")[:3])
    return Unreachable(
        f"the S3 server of {bucket} {how}. Nothing is lost. Check the network and "
        "AWS_ENDPOINT_URL, then run the same command again."
    )


def _refusal(address: str, response: Any) -> Exception:
    code = response.get("Error", {}).get("Code", "")
    status = response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
    if code in _ABSENT:
        return FileNotFoundError(2, "No such object", address)
    if code == "NoSuchBucket":
        return Denied(f"the bucket of {address} does not exist. Check its name, or make it.")
    if code in _BAD_KEYS:
        return HmfsError(f"S3 refuses your AWS credentials ({code}). Renew or correct them.")
    if status == 403:
        return Denied(
            f"access to {address} is denied. Check your AWS credentials and their policy."
        )
    if status == 412:
        return Changed(f"{address} changed while it was in use. Run the same command again.")
    if status in (405, 501):
        return Unsupported(f"the S3 server of {address} lacks a call that hmfs needs. Upgrade it.")
    if status >= 500 or code in _PASSING:
        return unreachable(address, f"keeps failing ({code})")
    return Denied(f"S3 refuses a request for {address} ({code}). Check the address and the region.")


def lance_settings(bucket: str) -> dict[str, str]:
    """Sends Lance, which has a client of its own, to the same server as the same user."""
    with calling(f"s3://{bucket}") as client:
        settings = {
            "aws_region": _region(client, bucket),
            "connect_timeout": f"{CONNECT_SECONDS}s",
            # Lance repeats a read that was retried up to 16 times over, so these must be small.
            "client_max_retries": str(ATTEMPTS),
            "client_retry_timeout": str(CONNECT_SECONDS - 1),
        }
        if not (endpoint := client.meta.endpoint_url).endswith(".amazonaws.com"):
            settings |= {"aws_endpoint": endpoint, "allow_http": "true"}
        # Keys that expire are left to Lance to find and renew, since a job may outlast them.
        keys = _connection().credentials
        if keys and not hasattr(keys, "refresh_needed"):
            settings["aws_access_key_id"] = keys.access_key
            settings["aws_secret_access_key"] = keys.secret_key
            settings |= {"aws_session_token": keys.token} if keys.token else {}
    return settings


@cache
def _region(client: Any, bucket: str) -> str:
    """Where the bucket is. Unlike botocore, Lance does not follow a redirect to it."""
    from botocore.exceptions import ClientError

    try:
        response = client.head_bucket(Bucket=bucket)
    except ClientError as error:  # A refusal names the region too.
        response = error.response
    headers = response.get("ResponseMetadata", {}).get("HTTPHeaders", {})
    return headers.get("x-amz-bucket-region") or client.meta.region_name
