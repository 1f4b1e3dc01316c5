"""A web server of images on loopback, which records what it is asked."""

import hashlib
import io
import json
import os
import socket
import threading
from collections import Counter
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from PIL import Image

from hmfs.featurestore.remote import web


def picture(number):
    Image.new("RGB", (8, 8), (number % 256, number // 256, 7)).save(data := io.BytesIO(), "PNG")
    return data.getvalue()


def table(path, images, **columns):
    """A JSONL file of memes whose ids count from 0."""
    rows = [{"id": n, "image": image, "text": f"meme {n}"} for n, image in enumerate(images)]
    rows = [row | {name: cells[n] for name, cells in columns.items()} for n, row in enumerate(rows)]
    path.write_text("\n".join(map(json.dumps, rows)))
    return path


def stay_on_loopback(patch, names):
    """No proxy and no resolver is asked. `names` has a function for each made-up name."""
    resolve = socket.getaddrinfo

    def numeric(host, port, family=0, type=0, proto=0, flags=0):
        host = names[host]() if host in names else host
        return resolve(host, port, family, type, proto, socket.AI_NUMERICHOST)

    patch.setattr(socket, "getaddrinfo", numeric)
    patch.setattr(web, "FIRST_PAUSE", 0)
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        patch.delenv(name)
    patch.delenv("HMFS_ALLOW_HOSTS", raising=False)
    web._pools.cache_clear()


class Host(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, address):
        super().__init__(address, _Handler)
        self.name = "{}:{}".format(*self.server_address)
        self.files, self.requests, self.etags = {}, [], True
        self.before = lambda request: None
        """May answer in the file's place, with a status and headers."""

    def add(self, count):
        self.files |= {f"/{n}.png": picture(n) for n in range(count)}
        return [f"http://{self.name}/{n}.png" for n in range(count)]

    def downloads(self):
        """How often each path was downloaded since the last call."""
        asked, self.requests = self.requests, []
        return Counter(request.path for request in asked if request.command == "GET")

    def handle_error(self, request, address):
        """Clients hang up on purpose."""


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self)
        data = self.server.files.get(urlsplit(self.path).path)
        etag = {"ETag": hashlib.sha256(data or b"").hexdigest()} if self.server.etags else {}
        answer = self.server.before(self)
        status, headers = answer or (
            200 if data else 404,
            {"Content-Length": len(data or b"")} | etag,
        )
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        if data and status == 200 and self.command == "GET":
            self.wfile.write(data)

    do_HEAD = do_CONNECT = do_GET

    def log_message(self, *arguments):
        pass


@contextmanager
def hosting(number="127.0.0.1", port=0, tls=None):
    with Host((number, port)) as host:
        host.socket = tls.wrap_socket(host.socket, server_side=True) if tls else host.socket
        threading.Thread(target=host.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield host
        finally:
            with suppress(OSError):
                host.shutdown()
