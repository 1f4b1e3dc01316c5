"""Input past a limit is refused by a real process that has little memory and little time."""

import io
import json
import os
import struct
import subprocess
import sys
import zipfile
import zlib

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from samples import archive, picture, save

from hmfs.featurestore.fingerprints import MAX_IMAGE_BYTES

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the caps are Linux's")

CAPS = """
import resource
resource.setrlimit(resource.RLIMIT_DATA, (1500 * 2**20,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
"""
INGEST = """
import json, sys
from hmfs.featurestore import HmfsError, ingest
for path in sys.argv[1:]:
    try:
        result = ingest(path + ".store", path)
        print(json.dumps(f"{result.rejections} unreadable: {result.unreadable_images}"))
    except HmfsError as error:
        print(json.dumps(str(error)))
"""
DECODE = """
import json, sys
from hmfs.encoders.images import decode
from hmfs.featurestore.images import BadImage, read_image
for path in sys.argv[1:]:
    try:
        print(json.dumps(str(decode(read_image(path)).size)))
    except BadImage as error:
        print(json.dumps(str(error)))
"""


def require_answers(script, expected):
    # Thread pools count against the cap, and grow with the machine.
    pools = ("OMP_NUM", "OPENBLAS_NUM", "LANCE_CPU", "TOKIO_WORKER")
    environment = os.environ | {f"{pool}_THREADS": "1" for pool in pools}
    command = [sys.executable, "-c", CAPS + script, *expected]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    for phrase, answer in zip(expected.values(), done.stdout.splitlines(), strict=True):
        assert phrase in json.loads(answer)


def hollow(path, size):
    with save(path, b"").open("wb") as file:
        file.truncate(size)
    return path


def declaring(path, size):
    """The zip, with its first member claiming to unpack to `size` bytes."""
    data = bytearray(path.read_bytes())
    struct.pack_into("<I", data, data.index(b"PK\1\2") + 24, size)
    return save(path, bytes(data))


def test_tables_and_archives_past_a_limit(tmp_path):
    zeros = {"a.png": bytes(2**20)}
    good = '{"id": 1, "text": "fine"}\n'
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = "id"
    book.save(tmp_path / "sparse.xlsx")
    repeated = pa.DictionaryArray.from_arrays([0] * 10_000, ["x" * 500_000])
    pq.write_table(pa.table({"text": repeated}), tmp_path / "echo.parquet", store_schema=False)
    with zipfile.ZipFile(tmp_path / "bzip.zip", "w", zipfile.ZIP_BZIP2) as file:
        file.writestr("a.png", picture(0))

    require_answers(
        INGEST,
        {
            declaring(archive(tmp_path / "bomb.zip", zeros), 2**32 - 2): "expands",
            declaring(archive(tmp_path / "bomb.xlsx", zeros), 2**32 - 2): "expands",
            declaring(archive(tmp_path / "bomb.npz", zeros), 2**32 - 2): "expands",
            declaring(archive(tmp_path / "liar.zip", zeros), 10): "cannot read",
            declaring(archive(tmp_path / "liar.xlsx", zeros), 10): "damaged",
            tmp_path / "bzip.zip": "compression",
            tmp_path / "sparse.xlsx": "limit",
            tmp_path / "echo.parquet": "expands",
            hollow(tmp_path / "huge.csv", 2**33): "limit",
            hollow(tmp_path / "set/huge.png", 2**33).parent: "unreadable: 1",
            save(tmp_path / "deep.json", "[" * 1_000_000): "nested",
            save(tmp_path / "deep.jsonl", good + '{"a":' * 1_000_000): "nested",
            save(
                tmp_path / "long.jsonl", good + json.dumps({"id": 2, "text": "x" * 10**7})
            ): "limit",
            save(tmp_path / "long.csv", "id,text\n1,a\n2," + "x" * 10**7): "limit",
            save(tmp_path / "wide.csv", "id,text" + ",x" * 10**5 + "\n1,a"): "limit",
            save(tmp_path / "quotes.csv", "id,text\n1,a\n" + '2,"a\n' * 20_000): "quotation",
        },
    )


def test_images_past_a_limit(tmp_path):
    data = io.BytesIO(picture(0)).getbuffer()
    data[16:24] = struct.pack(">II", 50_000, 50_000)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    gif = b"GIF89a" + struct.pack("<HH", 1, 1) + bytes(3)
    frame = b"!\xf9\4\x08\0\0\0\0," + struct.pack("<4H", 0, 0, 65_535, 65_535) + b"\0\2\0;"
    require_answers(
        DECODE,
        {
            save(tmp_path / "wide.png", bytes(data)): "limits",
            save(tmp_path / "frame.gif", gif + frame): "limit",
            hollow(tmp_path / "huge.png", MAX_IMAGE_BYTES * 50): "limit",
            save(tmp_path / "fine.png", picture(0)): "(1, 1)",
        },
    )
