"""Later files find their memes; edits are updates; strangers and leaks are kept out."""

import shutil

import pytest
from samples import captions, counts, images, picture, save, stored, table

from hmfs.featurestore import HmfsError, ingest
from hmfs.featurestore.columns import FILES, IMAGE_HASH


def data_set(folder, size=4, seed=""):
    rows = [
        {"id": f"0{n}", "img": f"img/0{n}.png", "text": f"{seed} caption {n}", "label": n % 2}
        for n in range(1, size + 1)
    ]
    images(folder, *(row["img"] for row in rows), seed=seed)
    table(folder / "train.jsonl", rows)
    return folder


@pytest.mark.parametrize(
    "sheet",
    [
        "id,label\nsub/b.png,1\n",
        "id,label\nb,1\n",
        "File Name,label\nB.PNG,1\n",
        "path,label\nC:\\memes\\sub\\b.png,1\n",
        "which,label\nsub/b.png,1\n",
        "id,image,label\n77,b.png,1\n",
    ],
)
@pytest.mark.parametrize("place", ["set", "elsewhere"])
def test_a_label_sheet_attaches_by_id_path_or_file_name(sheet, place, store, tmp_path):
    folder = images(tmp_path / "set", "a.png", "sub/b.png")
    ingest(store, folder)
    assert counts(ingest(store, save(tmp_path / place / "labels.csv", sheet))) == (0, 1, 0, 0)
    assert stored(store, "image", "label") == {
        "a.png": (str(folder / "a.png"), None),
        "sub/b.png": (str(folder / "sub/b.png"), 1),
    }


@pytest.mark.parametrize(
    "sheet",
    [
        "id,label\n1,0\n",
        "img,label\n01.png,0\n",
        "text,label\ncaption 1,0\n",
        "id,img,label\n1,01.png,0\n",
    ],
)
def test_a_sheet_finds_memes_that_have_ids(sheet, store, tmp_path):
    rows = [{"id": "01", "img": "01.png", "text": "caption 1", "label": 1}]
    ingest(store, table(images(tmp_path / "set", "01.png") / "m.csv", rows))
    assert counts(ingest(store, save(tmp_path / "set/labels.csv", sheet))) == (0, 1, 0, 0)
    assert stored(store, "label") == {"01": 0}


def test_a_name_that_fits_two_memes_or_none_is_rejected(store, tmp_path):
    ingest(store, images(tmp_path / "set", "2023/1.png", "2024/1.png", "2024/2.png"))
    sheet = save(tmp_path / "l.csv", "image,label\n1.png,1\n2023/2.png,1\n9.png,1\n2024/1.png,0\n")
    assert [rejection.line for rejection in ingest(store, sheet).rejections] == [2, 3, 4]
    assert stored(store, "label") == {"2023/1.png": None, "2024/1.png": 0, "2024/2.png": None}


def test_a_table_that_comes_after_its_images_adds_no_meme(store, tmp_path):
    folder = data_set(tmp_path / "set", 1)
    ingest(store, folder / "img")
    assert counts(ingest(store, folder)) == (0, 1, 0, 0)
    assert stored(store, "id_file", "label") == {"01.png": ("01", 1)}


def test_a_sheet_that_numbers_its_rows_in_its_own_way_is_refused(store, tmp_path):
    ingest(store, data_set(tmp_path / "set"))
    with pytest.raises(HmfsError, match="--prefix"):
        ingest(store, save(tmp_path / "l.csv", "id,img,label\n01,04.png,0\n02,03.png,1\n"))


@pytest.mark.parametrize("ids", [("1", "01"), ("01", "1"), ("01", "001")])
def test_ids_that_differ_in_their_zeros_are_two_memes(ids, store, tmp_path):
    for name in ids:
        save(tmp_path / f"{name}.png", picture("repost"))
        row = {"id": name, "img": f"{name}.png", "text": "same"}
        assert ingest(store, table(tmp_path / "m.csv", [row])).added == 1


def test_a_name_with_zeros_does_not_label_one_without(store, tmp_path):
    ingest(store, images(tmp_path / "set", "1.png", "2.png"))
    ingest(store, save(tmp_path / "l.csv", "file_name,label\n01.png,1\n2.png,1\n"))
    assert stored(store, "label") == {"1.png": None, "2.png": 1}


def test_images_may_come_after_their_captions(store, tmp_path):
    ingest(store, table(tmp_path / "m.csv", captions(0, 1, start=9)))
    assert counts(ingest(store, images(tmp_path / "set", "09.png", "10.png"))) == (0, 2, 0, 0)


def test_the_order_of_sheet_and_images_does_not_matter(store, tmp_path):
    sheet = save(tmp_path / "labels.csv", "file,label\na.png,1\n")
    ingest(store, sheet, images(tmp_path / "set", "a.png"))
    assert stored(store, "label") == {"a.png": 1}


def test_a_blank_cell_erases_nothing(store, tmp_path):
    row = {"id": 1, "img": "a.png", "text": "a", "label": 1, "split": "dev", "n": 5, "note": "x"}
    ingest(store, table(images(tmp_path, "a.png") / "m.csv", [row]))
    before = stored(store, *store.snapshot().plain_columns[1:])
    blank = table(tmp_path / "blank.csv", [dict.fromkeys(row, " ") | {"id": 1}])
    assert counts(ingest(store, blank)) == (0, 0, 1, 0)
    assert stored(store, *store.snapshot().plain_columns[1:]) == before


def test_edits_are_updates(store, tmp_path):
    folder = data_set(tmp_path / "set")
    ingest(store, folder)
    hashes = stored(store, IMAGE_HASH)
    save(folder / "img/01.png", picture("new"))
    assert counts(ingest(store, folder)) == (0, 1, 3, 0)
    assert stored(store, IMAGE_HASH)["01"] != hashes["01"]
    assert ingest(store, save(tmp_path / "fix.csv", "id,text\n02,wholly new words\n")).updated == 1
    assert stored(store, "text")["02"] == "wholly new words"


def test_a_moved_folder_is_relinked(store, tmp_path):
    ingest(store, data_set(tmp_path / "old"))
    hashes = stored(store, IMAGE_HASH)
    shutil.move(tmp_path / "old", tmp_path / "new")
    assert counts(ingest(store, tmp_path / "new")) == (0, 4, 0, 0)
    assert stored(store, "image")["01"] == str(tmp_path / "new/img/01.png")
    assert stored(store, IMAGE_HASH) == hashes


@pytest.mark.parametrize(
    "make",
    [
        lambda folder, seed: data_set(folder, 1, seed),
        lambda folder, seed: images(folder, "1.png", seed=seed),
        lambda folder, seed: table(
            folder / "m.csv", [{"id": n, "text": f"{seed} number {n}"} for n in range(3)]
        ),
    ],
)
def test_an_unrelated_set_with_the_same_ids_is_refused(make, store, tmp_path):
    size = ingest(store, make(tmp_path / "a", "one")).added
    before, other = stored(store, "text", "image"), make(tmp_path / "b", "two")
    with pytest.raises(HmfsError, match="--prefix"):
        ingest(store, other)
    assert stored(store, "text", "image") == before
    assert counts(ingest(store, other, prefix="b/")) == (size, 0, 0, 0)
    assert counts(ingest(store, other, prefix="b/")) == (0, 0, size, 0)
    assert counts(ingest(store, other, overwrite=True)) == (0, size, 0, 0)


def test_files_that_each_number_their_rows_from_zero_are_refused(store, tmp_path):
    for split in ("train", "test"):
        table(tmp_path / f"set/{split}.csv", [{"id": n, "text": f"{split}{n}"} for n in range(3)])
    with pytest.raises(HmfsError, match="--prefix"):
        ingest(store, tmp_path / "set")


def test_rows_without_ids_keep_theirs_when_the_file_grows(store, tmp_path):
    images(tmp_path, "t.png")
    rows = [{"img": "t.png", "text": "one"}, {"img": "t.png", "text": "two"}, {"text": "three"}]
    assert counts(ingest(store, table(tmp_path / "m.csv", rows))) == (3, 0, 0, 0)
    assert counts(ingest(store, table(tmp_path / "m.csv", [{"text": "0"}, *rows[::-1]]))) == (
        1,
        0,
        3,
        0,
    )


def test_a_meme_remembers_the_files_that_listed_it(store, tmp_path):
    table(tmp_path / "set/dev_seen.jsonl", captions(0, 1))
    table(tmp_path / "set/dev_unseen.jsonl", captions(1, 0, start=1))
    assert counts(ingest(store, tmp_path / "set")) == (3, 0, 0, 0)
    assert stored(store, "split", FILES) == {
        "0": ("dev", ["dev_seen"]),
        "1": ("dev", ["dev_seen", "dev_unseen"]),
        "2": ("dev", ["dev_unseen"]),
    }


@pytest.mark.parametrize("commands", ["train test", "test train", "train;test", "test;train"])
def test_a_meme_in_two_splits_stays_out_of_train(commands, hmfs, store, tmp_path):
    table(tmp_path / "train.csv", captions(0, 1))
    table(tmp_path / "test.csv", captions(1, 0, start=1))
    for command in commands.split(";"):
        result = hmfs("ingest", *(tmp_path / f"{name}.csv" for name in command.split()))
    assert "'1'" in result.err
    assert stored(store, "split") == {"0": "train", "1": "test", "2": "test"}
    assert stored(store, FILES)["1"] == ["test"]


def test_a_set_can_be_split_anew(store, tmp_path):
    rows = captions(0, 1)
    for first, second in (rows, rows[::-1]):
        table(tmp_path / "set/train.csv", [first])
        table(tmp_path / "set/dev.csv", [second])
        assert ingest(store, tmp_path / "set").rejected == 0
    assert stored(store, "split", FILES) == {"0": ("dev", ["dev"]), "1": ("train", ["train"])}
    ingest(store, tmp_path / "set/dev.csv", split="Training")
    assert stored(store, "split")["0"] == "train"


@pytest.mark.parametrize(
    ("name", "split"),
    [
        ("Validation.csv", "dev"),
        ("memes-test.csv", "test"),
        ("trainLabels.csv", "train"),
        ("latest.csv", None),
        ("train_test.csv", None),
        ("dev/memes.csv", None),
        ("dev/metadata.csv", "dev"),
    ],
)
def test_the_split_comes_from_the_column_or_else_the_name(name, split, store, tmp_path):
    ingest(store, save(tmp_path / name, "id,text,split\n1,a,\n2,b,VAL\n"))
    assert stored(store, "split") == {"1": split, "2": "dev"}
