"""A table gives the same memes however it was saved, and a bad row costs only itself."""

import datetime
import json
import tempfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import FORMATS, captions, counts, images, picture, save, stored, table, workbook

from hmfs.featurestore import HmfsError, Store, ingest

ROWS = [
    {"id": "01235", "img": "a.png", "text": 'a "quote", a; b\nand a line', "label": 1, "n": 2},
    {"id": "915657464401580033", "img": "b.png", "text": "NA", "label": 0, "n": None},
    {"id": "x", "img": "c.png", "text": "café 猫 👩‍🔬", "label": None, "n": 30},
]
CLEAN = "id,text,label\n1,one,0\n2,two,1\n"


@pytest.mark.parametrize("kind", FORMATS)
def test_every_format_gives_the_same_memes_and_twice_changes_nothing(kind, store, tmp_path):
    images(tmp_path / "img", "a.png", "b.png", "c.png")
    path = table(tmp_path / f"val.{kind}", ROWS)
    assert counts(ingest(store, path)) == (3, 0, 0, 0)
    assert stored(store, "image", "text", "label", "n", "split") == {
        row["id"]: (str(tmp_path / "img" / row["img"]), row["text"], row["label"], row["n"], "dev")
        for row in ROWS
    }
    version = store.snapshot().dataset.version
    assert counts(ingest(store, path)) == (0, 0, 3, 0)
    assert store.snapshot().dataset.version == version


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("\n", "\n\n  \n,,\n"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        "Labels, March\nSource: image,board,x,y\n\n" + CLEAN,
        " Meme ID ,CAPTION,Label \n1.0,one,0.0\n2.0,two,1.0",
        "id,text,label\n1,one,0\nid,text,label\n2,two,1\n",
        "label,text,id\nFALSE,one,1\nTRUE,two,2\n",
    ],
)
def test_csv_as_people_save_it(text, store, tmp_path):
    assert ingest(store, save(tmp_path / "memes.CSV", text)).rejected == 0
    assert stored(store, "text", "label") == {"1": ("one", 0), "2": ("two", 1)}
    assert store.snapshot().columns == ["id", "image", "text", "label", "split"]


@pytest.mark.parametrize("suffix", ["json", "jsonl"])
@pytest.mark.parametrize(
    "text",
    [
        '\ufeff{"id": 1, "text": "one"}\r\n\r\n{"ID": 2.0, "Text ": "two"}',
        '[{"id": 1, "text": "one"}, {"id": 2, "text": "two"}]',
        '{\n"version": 1, "memes": [{"id": 1, "text": "one"}, {"id": 2, "text": "two"}]}',
        '{\n"1": {"text": "one"}, "2": {"text": "two"}}',
    ],
)
def test_json_in_any_layout(text, suffix, store, tmp_path):
    ingest(store, save(tmp_path / f"memes.{suffix}", text))
    assert stored(store, "text") == {"1": "one", "2": "two"}


CAPTION = st.text(st.sampled_from("ab,;|\t\"'\n\\[]{} é猫\u2028"), min_size=1, max_size=8)


@settings(max_examples=60)
@given(
    st.sampled_from(FORMATS),
    st.dictionaries(
        st.from_regex(r"[0-9]{1,22}|[a-c]{1,3}", fullmatch=True).filter(str.isascii),
        st.tuples(CAPTION.map(str.strip).filter(bool), st.sampled_from([0, 1, None])),
        min_size=1,
        max_size=5,
    ),
)
def test_what_is_written_is_what_is_stored(kind, memes):
    rows = [{"id": key, "text": text, "label": label} for key, (text, label) in memes.items()]
    with tempfile.TemporaryDirectory() as folder:
        store = Store(Path(folder, "store"))
        ingest(store, table(Path(folder, f"memes.{kind}"), rows))
        assert stored(store, "text", "label") == memes


@settings(max_examples=120)
@given(st.sampled_from(FORMATS), st.floats(0, 1), st.integers(0, 30), st.binary(max_size=3))
def test_a_damaged_file_gives_rows_or_a_message(kind, where, cut, junk):
    with tempfile.TemporaryDirectory() as folder:
        path, store = table(Path(folder, f"m.{kind}"), captions(0, 1, 1)), Store(Path(folder, "s"))
        data = path.read_bytes()
        at = int(where * len(data))
        path.write_bytes(data[:at] + junk + data[at + cut :])
        try:
            assert ingest(store, path).added == store.snapshot().rows > 0
        except HmfsError:
            assert not store.path.exists()


def test_bad_json_rows_are_rejected_with_file_line_and_reason(hmfs, store, tmp_path):
    lines = [
        '{"id": 1, "text": "half an emoji \\ud83d"}',
        '{"id": 2, "text": ',
        "",
        '{"text": "nameless"}',
        '{"id": 5}',
        '{"id": 1, "text": "again"}',
        '{"id": 7, "text": "x", "split": "later"}',
        '{"id": 9.156574644015800e17, "text": "rounded"}',
        json.dumps({"id": 9, "text": "x" * 20_001}),
        '{"id": 10, "text": "x", "deep": ' + "[" * 40 + "]" * 40 + "}",
        "[1]",
    ]
    result = hmfs("ingest", path := save(tmp_path / "m.jsonl", "\n".join(lines)), "--json")
    reasons = {2: "JSON", 4: "no id", 5: "no image and no caption", 6: "line 1", 7: "'later'"}
    reasons |= {8: "lost digits", 9: "limit", 10: "nested", 11: "object"}
    assert (result.json["added"], result.json["rejected"]) == (1, len(reasons))
    for rejection in result.json["rejections"]:
        assert reasons[rejection["line"]] in rejection["reason"]
        assert f"{path}, line {rejection['line']}: " in result.err
    assert stored(store, "text") == {"1": "half an emoji ?"}


def test_a_bad_csv_row_takes_no_other_with_it(store, tmp_path):
    text = (
        'id,text,label\n1,"two\nlines",0\n2,"open,1\n3,fine,1\n4,bare, comma,0\n'
        '5,"fine, too",0\n8.4E+17,rounded,0\n7,short\nTotal,,2\n'
    )
    result = ingest(store, save(tmp_path / "m.csv", text))
    assert [rejection.line for rejection in result.rejections] == [4, 6, 8, 9, 10]
    assert stored(store, "label") == {"1": 0, "3": 1, "5": 0}


def test_tsv_without_quoting_keeps_its_quotes(store, tmp_path):
    ingest(store, save(tmp_path / "m.tsv", 'id\ttext\n1\t"hi" he said\n2\t"open\n3\tend"\n'))
    assert stored(store, "text") == {"1": '"hi" he said', "2": '"open', "3": 'end"'}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("m.csv", b"", "empty"),
        ("m.csv", "id,text\n", "no rows"),
        ("m.csv", "id,text\n1,café\n".encode("cp1252"), "UTF-8"),
        ("m.csv", "id,text\n1,a\n".encode("utf-16"), "UTF-8"),
        ("m.csv", "a,b\n1,2\n", "--map"),
        ("m.csv", "1,a.jpg,0\n2,b.jpg,1\n", "no header"),
        ("m.csv", "id,text,text\n1,a,b\n", "two columns"),
        ("m.json", '[{"id": 1,\n"text": ', "line 2"),
        ("m.jsonl", "<html>\n", "not valid JSON"),
        ("m.xlsx", "junk", "cannot read"),
        ("m.parquet", "junk", "cannot read"),
        ("m.zip", "junk", "cannot read"),
        ("m.npy", "junk", "damaged"),
        ("m.pdf", "junk", "cannot read"),
    ],
)
def test_an_unusable_file_gets_a_message_and_leaves_nothing(name, content, message, hmfs, store):
    result = hmfs("ingest", save(store.path.parent / name, content))
    assert result.code == 1
    assert message in result.err
    assert name in result.err
    assert not store.path.exists()


def test_map_names_columns_and_keeps_the_one_that_it_displaces(hmfs, store, tmp_path):
    path = table(tmp_path / "m.csv", [{"key": "k", "Text": "raw", "Clean Text": "clean"}])
    assert "'Clean Text'" in hmfs("ingest", path, "--map", "text=clean txt").err
    assert "ROLE=COLUMN" in hmfs("ingest", path, "--map", "key=id").err
    assert "text=Clean Text" in hmfs("ingest", path, "--map", "text=clean_text", "--map=id=key").out
    assert stored(store, "text", "text_file") == {"k": ("clean", "raw")}


def test_map_is_remembered(store, tmp_path):
    rows = [{"key": n, "text": f"t{n}", "label": 0, "sexist": 1} for n in range(2)]
    ingest(store, table(tmp_path / "m.csv", rows[:1]), mapping={"id": "key", "label": "sexist"})
    assert counts(ingest(store, table(tmp_path / "m.csv", rows))) == (1, 0, 1, 0)
    ingest(store, table(tmp_path / "plain.csv", captions(0, start=2)))
    assert stored(store, "label") == {"0": 1, "1": 1, "2": 0}


def test_embedded_images_go_by_their_file_names(store, tmp_path):
    rows = [{"image": {"bytes": picture("repost"), "path": name}} for name in ("a.png", "b.png")]
    ingest(store, table(tmp_path / "m.parquet", rows))
    ingest(store, save(tmp_path / "labels.csv", "file_name,label\nb.png,1\n"))
    assert stored(store, "label") == {"a.png": None, "b.png": 1}


def test_a_kept_column_does_not_take_a_role_later(store, tmp_path):
    ingest(store, table(tmp_path / "a.csv", [{"id": 1, "text": "own", "caption": "a dog"}]))
    ingest(store, table(tmp_path / "b.csv", [{"id": 1, "Caption": "a cat"}]))
    assert stored(store, "text", "caption") == {"1": ("own", "a cat")}


def test_other_columns_get_the_type_that_loses_nothing(store, tmp_path):
    text = (
        "id,text,count,score,code,big,ok,day,a.b\n"
        "1,a,3,1.5,007,99999999999999999999,TRUE,2024-01-31,NA\n2,b,n/a,2,12,1,false,,x\n"
    )
    ingest(store, save(tmp_path / "m.csv", text))
    assert stored(store, "count", "score", "code", "big", "ok", "day", "a.b") == {
        "1": (3, 1.5, "007", "9" * 20, True, datetime.date(2024, 1, 31), "NA"),
        "2": (None, 2.0, "12", "1", False, None, "x"),
    }
    more = [{"id": 3, "text": "c", "Count": "many", "code": 5, "tags": ["x"], "meta": {"a": 1}}]
    ingest(store, table(tmp_path / "more.jsonl", more))
    after = stored(store, "count", "code", "tags", "meta")
    assert (after["1"], after["3"]) == (("3", "007", None, None), ("many", "5", ["x"], '{"a": 1}'))


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,5", "1.234,5", "#DIV/0!"], [1.5, 1234.5, None]),
        (["1,234.5", "2"], [1234.5, 2]),
        (["31/01/2024", "1/2/2024"], [datetime.date(2024, 1, 31), datetime.date(2024, 2, 1)]),
        (["1/31/2024", "1/2/2024"], [datetime.date(2024, 1, 31), datetime.date(2024, 1, 2)]),
        (["1,234", "2"], None),
        (["01/02/2024"], None),
        (["1", "2", "about 3"], None),
    ],
)
def test_local_numbers_and_dates_are_read_unless_in_doubt(cells, expected, hmfs, store, tmp_path):
    text = "id;text;x\n" + "".join(f"{n};a;{cell}\n" for n, cell in enumerate(cells))
    result = hmfs("ingest", save(tmp_path / "m.csv", text))
    assert list(stored(store, "x").values()) == (expected or cells)
    assert ("'x' is kept as text" in result.err) == (expected is None)


def test_a_workbook_has_a_table_in_each_sheet(store, tmp_path):
    path = workbook(
        tmp_path / "m.xlsx",
        Notes=[["About this file"], ["Made in March"]],
        Train=[[], ["Our memes"], [None, "ID", "Text"], [None, 1, 420], [], [None, 9e17, "x"]],
        Test=[["id", "text"], [2, "two"]],
    )
    [rejection] = ingest(store, path).rejections
    assert (rejection.file, rejection.line) == (f"{path} (Train)", 6)
    assert stored(store, "text", "split") == {"1": ("420", "train"), "2": ("two", "test")}


def test_hugging_face_parquet_brings_its_images_and_class_names(store, tmp_path):
    label = {"_type": "ClassLabel", "names": ["hateful", "not_hateful"]}
    metadata = {"huggingface": json.dumps({"info": {"features": {"label": label}}})}
    (tmp_path / "hub/data").mkdir(parents=True)
    for split, labels in {"train": [0, 1], "test": [-1]}.items():
        cells = [{"bytes": picture((split, n)), "path": "0.png"} for n in labels]
        path = tmp_path / f"hub/data/{split}-00000-of-00001.parquet"
        pq.write_table(pa.table({"image": cells, "label": labels}, metadata=metadata), path)
    assert counts(ingest(store, tmp_path / "hub")) == (3, 0, 0, 0)
    assert counts(ingest(store, tmp_path / "hub")) == (0, 0, 3, 0)
    rows = stored(store, "image", "label", "split").values()
    assert [(store.locate(image).read_bytes(), *rest) for image, *rest in rows] == [
        (picture(("train", 0)), 1, "train"),
        (picture(("train", 1)), 0, "train"),
        (picture(("test", -1)), None, "test"),
    ]
