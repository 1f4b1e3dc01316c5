"""A real S3 server, SeaweedFS, on loopback. `make test-real` installs it."""

import json
import os
import shutil
import socket
import subprocess
import time
import uuid
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from hmfs.featurestore import HmfsError
from hmfs.featurestore.remote.bucket import BucketPath
from hmfs.featurestore.remote.s3 import calling

KEY, SECRET = "HMFSTESTKEY7Q2", "hmfs-test-secret-4f9c1e"
PORTS = ["master", "volume", "filer", "s3"]


def free_ports(count):
    with ExitStack() as held:
        sockets = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in sockets]


def aws_variables(endpoint):
    """With credentials and a region at hand, no client asks a metadata address for them."""
    return {
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_REGION": "us-east-1",
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    }


def isolate(patch, endpoint):
    """Leaves this process and its children no AWS setting or proxy but ours."""
    for name in list(os.environ):
        if name.startswith("AWS_") or name.lower().endswith("_proxy"):
            patch.delenv(name)
    for name, value in aws_variables(endpoint).items():
        patch.setenv(name, value)


class Server:
    def __init__(self, folder):
        self._folder = folder
        names = [f"{part}.port{grpc}" for part in PORTS for grpc in ("", ".grpc")]
        self._ports = dict(zip(names, free_ports(len(names)), strict=True))
        self.endpoint = f"http://127.0.0.1:{self._ports['s3.port']}"
        self.process = None

    def start(self):
        """Returns once it takes writes. The AWS variables must point at it."""
        weed = shutil.which("weed")
        assert weed, "SeaweedFS is not on the PATH. Run: make test-real"
        user = {"name": "hmfs", "credentials": [{"accessKey": KEY, "secretKey": SECRET}]}
        users = self._folder / "users.json"
        users.write_text(json.dumps({"identities": [user | {"actions": ["Admin"]}]}))
        options = self._ports | {
            "dir": self._folder,
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "master.telemetry": "false",
            "master.electionTimeout": "100ms",
            "master.heartbeatInterval": "30ms",
            "master.volumeSizeLimitMB": 1000,
            "volume.max": 1000,
            "volume.minFreeSpace": "10MiB",
            "s3": "true",
            "s3.config": users,
            "s3.port.iceberg": 0,
            "s3.localSocket": "s3.sock",
            "filer.localSocket": "filer.sock",
        }
        command = [weed, "server", *(f"-{name}={value}" for name, value in options.items())]
        with (self._folder / "log").open("ab") as log:
            self.process = subprocess.Popen(command, cwd=self._folder, stdout=log, stderr=log)
        deadline = time.monotonic() + 180
        while self.process.poll() is None and time.monotonic() < deadline:
            with suppress(OSError, HmfsError):
                socket.create_connection(("127.0.0.1", self._ports["s3.port"])).close()
                (self.bucket() / "ready").write_bytes(b"x" * 4096)
                return
            time.sleep(0.2)
        raise AssertionError((self._folder / "log").read_text()[-3000:])

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def bucket(self):
        """A new, empty one."""
        with calling("s3://") as client:
            client.create_bucket(Bucket=(name := f"b{uuid.uuid4().hex[:12]}"))
        return BucketPath(name)


def upload(folder, prefix):
    for file in filter(Path.is_file, folder.rglob("*")):
        (prefix / file.relative_to(folder).as_posix()).upload(file)
    return prefix


def download(prefix, folder):
    for found in prefix.objects():
        file = folder / found.path.key.removeprefix(prefix.prefix)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(found.path.read_bytes())
    return folder


@contextmanager
def watching(watch):
    """Calls `watch(operation, key)` before each request of hmfs's own client. It may raise."""

    def before(params, model, **_):
        watch(model.name, params.get("Key"))

    with calling("s3://") as client:
        events = client.meta.events
    events.register("provide-client-params.s3", before)
    try:
        yield
    finally:
        events.unregister("provide-client-params.s3", before)
