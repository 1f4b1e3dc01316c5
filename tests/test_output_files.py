import csv
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from hmfs.featurestore.errors import HmfsError
from hmfs.queries.output import write_table, writing

TABLE = pa.table(
    {
        "id": ["01235", "9007199254740993"],
        "text": ['two\nlines, "quoted" 猫\u2028', None],
        "score": [-0.25, float("nan")],
        "labels": [["a", "b"], []],
    }
)


def read_csv(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file))


def test_each_format_keeps_the_values(tmp_path):
    for name in ("a.CSV", "a.jsonl", "a.parquet"):
        write_table(TABLE, tmp_path / name)
    first = TABLE.to_pylist()[0]
    assert read_csv(tmp_path / "a.CSV")[1] == ["01235", first["text"], "-0.25", '["a", "b"]']
    assert [json.loads(line) for line in (tmp_path / "a.jsonl").read_text().splitlines()] == [
        first,
        {"id": "9007199254740993", "text": None, "score": None, "labels": []},
    ]
    assert pq.read_table(tmp_path / "a.parquet").to_pylist()[0] == first


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-A1", "-1+A1", "@SUM(A1)", " =1", "\t1", "＝1"])
def test_a_formula_stays_text_in_cells_and_headers(tmp_path, text):
    write_table(pa.table({text: [text, "-5", "a=b"]}), tmp_path / "a.csv")
    assert read_csv(tmp_path / "a.csv") == [["'" + text], ["'" + text], ["-5"], ["a=b"]]


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (path := tmp_path / "a.csv").write_text("old")
    with pytest.raises(HmfsError, match="No space left"), writing(path) as draft:
        draft.write_text("half")
        raise OSError(28, "No space left on device")
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("a.csv", "old")]


def test_a_private_file_stays_private(tmp_path):
    (path := tmp_path / "a.csv").touch(0o600)
    write_table(TABLE, path)
    assert path.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("name", "message"), [("a.xls", "no format"), ("gone/a.csv", "no folder"), (".", "not a file")]
)
def test_a_bad_destination_is_refused(tmp_path, name, message):
    with pytest.raises(HmfsError, match=message):
        write_table(TABLE, tmp_path / name)
