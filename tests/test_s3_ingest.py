"""Data sets and images in a bucket of a real S3 server."""

import json
import shutil
from collections import Counter
from contextlib import contextmanager

import numpy as np
import pytest
import s3
from hosting import picture, table
from kit import draw_memes
from toys import Toy

from hmfs.encoders import embed
from hmfs.featurestore import HmfsError, ingest
from hmfs.queries import delete, sql

pytestmark = pytest.mark.real
PIXELS = Toy(name="pixels", reads="image")
OTHER = Toy(name="other", reads="image", salt="other")


@contextmanager
def image_requests():
    asked = Counter()
    with s3.watching(lambda call, key: (key or "").endswith(".png") and asked.update([call])):
        yield asked


def rows(store, columns):
    return [tuple(row.values()) for row in sql(store, f"SELECT {columns} FROM memes").to_pylist()]


def test_images_are_fetched_once_a_job_and_changes_are_found_by_listing(store, bucket, tmp_path):
    memes = s3.upload(draw_memes(tmp_path / "memes", 30), bucket / "memes")
    with image_requests() as asked:
        assert ingest(store, f"{memes}/").added == 30
        assert asked == {"GetObject": 30}
        assert embed(store, PIXELS, OTHER).computed == 60
        assert asked == {"GetObject": 60}
        assert (ingest(store, str(memes)).unchanged, embed(store, PIXELS).computed) == (30, 0)
        assert asked["GetObject"] == 60
        assert asked["HeadObject"] < 20  # Only for the small table.
    (memes / "img/00004.png").write_bytes(picture(1))
    (memes / "img/00005.png").unlink()
    with image_requests() as asked:
        assert embed(store, PIXELS, OTHER).computed == 2
    assert asked == {"GetObject": 1}
    assert rows(store, "count(pixels)") == [(30,)]


def test_a_prefix_of_pictures_is_read_as_a_folder_is(s3_store, bucket):
    names = ["train/hateful/a b+%41#é.png", "train/benign/b.png", "test/benign/c.png"]
    for number, name in enumerate([*names, ".hidden.png"]):
        (bucket / name).write_bytes(picture(number))
    for _ in range(2):  # The second time, the store lies among them.
        ingest(s3_store, str(bucket), positive="hateful")
    assert sorted(rows(s3_store, "id, image, label, split")) == [
        (name, f"{bucket}/{name}", int("hateful" in name), name.split("/")[0])
        for name in sorted(names)
    ]
    assert embed(s3_store, PIXELS).computed == 3
    assert ingest(s3_store, f"{bucket}/{names[1]}").added == 0


def test_a_local_table_finds_its_images_in_a_bucket(store, bucket, tmp_path):
    for number in range(2):
        (bucket / f"pictures/{number}.png").write_bytes(picture(number))
    memes = table(tmp_path / "memes.jsonl", ["0.png", "1", "gone.png"])
    assert ingest(store, memes, images=f"{bucket}/pictures").unreadable_images == 2
    assert rows(store, "image")[0] == (f"{bucket}/pictures/0.png",)


def test_a_zip_and_vectors_are_read_from_a_bucket(s3_store, bucket, tmp_path):
    (files := tmp_path / "files").mkdir()
    shutil.make_archive(files / "memes", "zip", draw_memes(tmp_path / "memes", 8))
    np.savez(
        files / "own.npz", ids=[f"{n:05}" for n in range(8)], vectors=np.eye(8, dtype=np.float32)
    )
    s3.upload(files, bucket / "in")
    assert ingest(s3_store, f"{bucket}/in/memes.zip", f"{bucket}/in/own.npz").features == ["own"]
    assert embed(s3_store, PIXELS).computed == 8
    delete(s3_store, "00000")
    assert len(list(s3_store.unpacked.glob("*/*"))) == 7


def test_a_table_reaches_no_other_bucket_and_no_local_file(
    store, s3_server, bucket, hmfs, tmp_path
):
    (private := s3_server.bucket() / "private.png").write_bytes(picture(1))
    (local := tmp_path / "local.png").write_bytes(picture(2))
    (bucket / "0.png").write_bytes(picture(0))
    cells = ["0.png", str(private), str(local), f"../{private.bucket}/private.png"]
    lines = (json.dumps({"id": n, "image": cell}) for n, cell in enumerate(cells))
    (memes := bucket / "memes.jsonl").write_bytes("\n".join(lines).encode())

    done = hmfs("ingest", memes, "--json")
    assert done.json["unreadable_images"] == 3
    assert f"--allow-host s3://{private.bucket}" in done.err
    assert embed(store, PIXELS).computed == 1
    ingest(store, str(memes), allow_hosts=f"s3://{private.bucket}")
    assert embed(store, PIXELS).computed == 1


def test_a_prefix_with_nothing_is_an_error(store, bucket):
    with pytest.raises(HmfsError, match="there is no file or folder s3://"):
        ingest(store, f"{bucket}/memes")
