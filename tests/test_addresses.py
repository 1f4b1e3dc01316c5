"""Where an address in a data file can send hmfs. Only our own loopback servers are ever called."""

import itertools
import shutil
import ssl
import subprocess

import pytest
import s3
from hosting import hosting, picture, stay_on_loopback, table
from kit import holders_of
from toys import Toy

from hmfs.encoders import embed
from hmfs.featurestore import HmfsError, Store
from hmfs.featurestore.errors import BadImage, NotAllowed, NotReached
from hmfs.featurestore.remote import web
from hmfs.featurestore.remote.addresses import Allowed, host_named, is_public, without_secrets
from hmfs.featurestore.remote.bucket import BucketPath
from hmfs.featurestore.remote.fetching import Remote
from hmfs.queries import sql

PIXELS = Toy(name="pixels", reads="image")


@pytest.fixture
def names(monkeypatch):
    names = {"localhost": lambda: "127.0.0.1", "images.test": lambda: "127.0.0.1"}
    stay_on_loopback(monkeypatch, names)
    return names


@pytest.fixture
def host(names):
    with hosting() as host:
        host.add(3)
        yield host


@pytest.fixture
def first_is_public(monkeypatch):
    """127.0.0.1 plays the internet, and the rest of loopback a private network."""
    monkeypatch.setattr(web, "is_public", lambda number: number == "127.0.0.1")


def read(address, *allowed):
    return Remote(address, Allowed(frozenset(map(host_named, allowed)))).read()


def test_only_numbers_on_the_open_internet_are_public():
    private = """
        127.0.0.1 0.0.0.0 10.1.2.3 172.16.0.1 192.168.1.1 169.254.169.254 100.100.100.200
        168.63.129.16 192.0.0.192 198.18.0.1 224.0.0.1 255.255.255.255 :: ::1 fe80::1 fec0::1
        fd00:ec2::254 ff0e::1 ::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::a9fe:a9fe 64:ff9b:1::1
        2002:7f00:1:: 2001:0:4136:e378:8000:63bf:3fff:fdd2
    """
    assert list(filter(is_public, private.split())) == []
    assert all(map(is_public, ["93.184.216.34", "2606:2800:220:1::1", "64:ff9b::5db8:d822"]))


@pytest.mark.parametrize(
    ("address", "kept"),
    [
        ("https://a.test/m.jpg?w=200&author=me#top", None),
        ("https://a.test/media/F1?format=jpg&name=large", None),
        ("s3://bucket/what?token=is.jpg", None),
        ("img/a.jpg?sig=1", None),
        ("https://me:p@ss@a.test/m.jpg?w=2", "https://a.test/m.jpg?w=2"),
        ("HTTPS://a.test/m.jpg?X-Amz-Credential=K&X-Amz-Date=1", "HTTPS://a.test/m.jpg"),
        ("https://a.test/m.jpg?sv=2024&sp=r&%73ig=abc", "https://a.test/m.jpg"),
        ("https://a.test/m.jpg?id=7&access_token=abc", "https://a.test/m.jpg?id=7"),
        ("https://a.test/f0c1?Expires=1&Signature=a&Key-Pair-Id=K", "https://a.test/f0c1"),
        ("s3://KEY:SECRET@bucket/m.jpg", "s3://bucket/m.jpg"),
    ],
)
def test_an_address_is_kept_without_its_password_or_signature(address, kept):
    assert without_secrets(address) == (kept or address)


@pytest.mark.parametrize("start", ["https://a.test/get.php?token=", "https://a.test/m.jpg?key="])
def test_addresses_that_differ_only_in_a_secret_stay_apart(start):
    one, other = without_secrets(start + "hush1"), without_secrets(start + "hush2")
    assert (one != other, "hush" in one, without_secrets(one)) == (True, False, one)


def test_hosts_are_allowed_as_people_type_them():
    typed = ["Images.Test", "http://images.test:81/a.jpg?x", "[::1]:80", "s3://bucket/memes/"]
    assert [*map(host_named, typed)] == ["images.test", "images.test:81", "[::1]:80", "s3://bucket"]
    for bad in ("*", "", "a b", "s3://"):
        with pytest.raises(HmfsError):
            host_named(bad)


@pytest.mark.parametrize(
    "spelling",
    [
        *("127.0.0.1", "127.1", "2130706433", "0x7f000001", "0177.0.0.1", "[::ffff:127.0.0.1]"),
        *("localhost", "LOCALHOST", "images.test", "allowed.test:80@localhost"),
    ],
)
def test_a_private_host_is_not_called_however_it_is_spelt(host, spelling):
    with pytest.raises(NotAllowed, match="private network"):
        read(f"http://{spelling}:{host.server_port}/0.png", "allowed.test")
    assert host.requests == []


def test_allowing_a_port_allows_no_other(host):
    with hosting() as other, pytest.raises(NotAllowed):
        read(f"http://{host.name}/0.png", other.name)
    assert read(f"http://{host.name}/0.png", host.name) == picture(0)


def test_every_redirect_is_checked_and_carries_no_password_or_cookie(host):
    with hosting() as inner:
        [hidden] = inner.add(1)
        host.before = lambda _: (302, {"Location": hidden, "Set-Cookie": "a=b"})
        with pytest.raises(NotAllowed):
            read(f"http://{host.name}/0.png", host.name)
        assert inner.requests == []
        assert read(f"http://me:pw@{host.name}/0.png", host.name, inner.name) == picture(0)
        assert host.requests[-1].headers["Authorization"] == "Basic bWU6cHc="
        assert not {"Authorization", "Cookie"} & set(inner.requests[0].headers)
    for onward, reason in {"file:///etc/hostname": "not a valid", "/again": "redirects"}.items():
        host.before = lambda _, onward=onward: (302, {"Location": onward})
        with pytest.raises(BadImage, match=reason):
            read(f"http://{host.name}/0.png", host.name)


def test_a_name_that_changes_after_its_check_leads_where_it_did(host, names, first_is_public):
    with hosting("127.0.0.2", host.server_port) as inner:
        answers = itertools.chain(["127.0.0.1"], itertools.repeat("127.0.0.2"))
        names["images.test"] = answers.__next__
        assert read(f"http://images.test:{host.server_port}/1.png") == picture(1)
        assert host.requests[0].headers["Host"] == f"images.test:{host.server_port}"
        assert inner.requests == []


def test_a_proxy_is_told_the_checked_number_and_nothing_private(host, first_is_public, monkeypatch):
    for scheme in ("http", "https"):
        monkeypatch.setenv(f"{scheme}_proxy", f"http://{host.name}")
    with hosting() as public, hosting("127.0.0.2") as inner:
        with pytest.raises(NotAllowed):
            read(f"http://{inner.name}/0.png")
        assert read(f"http://images.test:{public.server_port}/0.png") == picture(0)
        with pytest.raises(NotReached):  # This proxy digs no tunnels.
            read(f"https://images.test:{public.server_port}/0.png")
    assert {r.path for r in host.requests} == {f"http://{public.name}/0.png", public.name}


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
def test_the_certificate_must_be_the_names(names, first_is_public, tmp_path, monkeypatch):
    make = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key "
        "-out cert -subj /CN=images.test -addext subjectAltName=DNS:images.test"
    )
    subprocess.run(make.split(), cwd=tmp_path, check=True, capture_output=True)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert"))
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "cert", tmp_path / "key")
    with hosting(tls=tls) as host:
        host.add(1)
        assert read(f"https://images.test:{host.server_port}/0.png") == picture(0)
        with pytest.raises(NotReached, match="certificate"):
            read(f"https://localhost:{host.server_port}/0.png")


def test_credentials_are_used_only_on_buckets_that_the_user_named(host, monkeypatch):
    s3.isolate(monkeypatch, f"http://{host.name}")
    with pytest.raises(NotAllowed, match="s3://secret"):
        read("s3://secret/0.png", "s3://named", "secret")
    for address in ("s3://named/../secret/0.png", "s3://named@secret/0.png", "s3://named"):
        with pytest.raises(BadImage, match="not a valid"):
            read(address, "s3://named")
    assert host.requests == []


def test_an_object_that_breaks_off_is_fetched_again(host, monkeypatch):
    s3.isolate(monkeypatch, f"http://{host.name}")
    host.files["/named/0.png"] = picture(0)
    faults = iter([(500, {}), (200, {"Content-Length": 9999, "ETag": "a"})])
    host.before = lambda request: next(faults, None)
    assert read("s3://named/0.png", "s3://named") == picture(0)


def test_a_server_with_no_conditional_writes_gets_no_store(host, monkeypatch):
    s3.isolate(monkeypatch, f"http://{host.name}")
    monkeypatch.setattr(BucketPath, "write_bytes", lambda *data, **conditions: "ignored")
    removed = []
    monkeypatch.setattr(BucketPath, "unlink", lambda path: removed.append(path))
    host.files["/named/hmfs.json"] = b"{}"
    with pytest.raises(HmfsError, match="no conditional writes"):
        BucketPath("named", "hmfs.json").require_conditional_writes()
    assert len(removed) == 1


def test_a_host_is_allowed_by_the_user_and_never_by_a_store(
    store, hmfs, host, tmp_path, monkeypatch
):
    memes = table(tmp_path / "memes.jsonl", host.add(3))
    refused = hmfs("ingest", memes)
    assert refused.code == 1
    assert "--allow-host 127.0.0.1" in refused.err
    assert host.requests == []
    assert hmfs("ingest", memes, "--allow-host", host.name, "--json").json["added"] == 3

    copy = Store(shutil.copytree(store.path, tmp_path / "copy"))
    host.downloads()
    with pytest.raises(HmfsError, match=r"HMFS_ALLOW_HOSTS=127\.0\.0\.1"):
        embed(copy, PIXELS)
    assert host.requests == []
    assert embed(store, PIXELS).computed == 3
    monkeypatch.setenv("HMFS_ALLOW_HOSTS", f"other.test,{host.name}")
    assert embed(copy, PIXELS).computed == 3


def test_one_private_address_among_others_is_a_failure_of_its_meme(store, hmfs, host, tmp_path):
    with hosting() as inner:
        memes = table(tmp_path / "memes.jsonl", [*host.add(2), *inner.add(1)])
        assert "private network" in hmfs("ingest", memes, "--allow-host", host.name).err
        assert (embed(store, PIXELS).computed, inner.requests) == (2, [])
    [failure] = sql(store, "FROM failures").to_pylist()
    assert (failure["id"], "private network" in failure["reason"]) == ("2", True)


def test_a_signed_image_is_kept_and_its_signature_is_not(store, hmfs, host, tmp_path):
    links = [
        f"http://{host.name}/0.png?X-Amz-Signature=hush&X-Amz-Security-Token={'t' * 1500}",
        f"http://me:hush@{host.name}/1.png",
        f"http://{host.name}/gone.png?token=hush",
    ]
    (memes := tmp_path / "memes.csv").write_text("\n".join(["url", *links]))
    done = hmfs("ingest", memes, "--allow-host", host.name, "--json")
    assert (done.json["added"], done.json["unreadable_images"]) == (3, 1)
    assert "hush" not in done.out + done.err
    host.files.clear()  # The signatures have expired.
    assert embed(store, PIXELS).computed == 2
    ids = sql(store, "SELECT id FROM memes")["id"].to_pylist()
    assert ids == [f"http://{host.name}/{name}.png" for name in ("0", "1", "gone")]
    assert holders_of(store, b"hush") == []


@pytest.mark.parametrize("place", ["gs://b/x", "s3:/b/x", "s3://", "s3://K:hush@b/x", "s3://b/a#b"])
def test_a_store_that_cannot_be_is_refused_without_a_call(hmfs, host, monkeypatch, place):
    s3.isolate(monkeypatch, f"http://{host.name}")
    result = hmfs("status", "--store", place)
    assert (result.code, host.requests) == (1, [])
    assert "s3://BUCKET" in result.err
    assert "hush" not in result.err
