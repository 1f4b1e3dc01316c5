"""Folders, zips, images and vectors."""

import json

import numpy as np
import pytest
from samples import archive, captions, counts, images, picture, save, stored, table

from hmfs.featurestore import HmfsError, ingest
from hmfs.featurestore.columns import IMAGE_HASH

LINES = '{"id": 1, "img": "img/a.png", "text": "a"}\n{"id": 2, "img": "b.png", "text": "b"}\n'


def vectors(store, name):
    return stored(store, store.snapshot().feature(name).column)


def test_a_folder_with_tables_ingests_nothing_else(store, tmp_path):
    folder = images(tmp_path / "set", "img/a.png", "images/b.png", "stray.png", "img/unused.png")
    save(folder / "train.jsonl", LINES)
    save(folder / "hierarchy.json", '{"ROOT": ["a"]}')
    save(folder / "categories.json", '[{"id": 1, "label": "cats"}]')
    save(folder / "sample_submission.csv", "id,label\n1,0\n")
    save(folder / "scored.csv", "id,score,label\n1,0.2,0\n")
    save(folder / "old/train.jsonl", '{"id": 3, "text": "c"}')
    save(folder / "._train.jsonl", b"\0\5")
    assert counts(ingest(store, folder)) == (2, 0, 0, 0)
    assert stored(store, "image", "label") == {
        "1": (str(folder / "img/a.png"), None),
        "2": (str(folder / "images/b.png"), None),
    }


def test_an_empty_split_is_skipped_but_an_unreadable_one_is_not(hmfs, tmp_path):
    folder = table(tmp_path / "set/train.csv", captions(0)).parent
    save(folder / "dev.jsonl", "")
    save(folder / "test.csv", "id,text\n")
    result = hmfs("ingest", folder)
    assert (result.code, result.err.count("skipped a file")) == (0, 2)
    save(folder / "test.csv", "a,b\n1,2\n")
    assert hmfs("ingest", folder).code == 1


def test_a_store_inside_the_folder_is_not_ingested(store, tmp_path):
    ingest(store, archive(tmp_path / "m.zip", {"a.png": picture(0)}))
    (images(tmp_path, "b.png") / "loop").symlink_to(tmp_path)
    ingest(store, tmp_path)
    assert list(stored(store)) == ["a.png", "b.png"]


def test_each_split_may_have_its_own_metadata(store, tmp_path):
    for split in ("train", "test"):
        folder = images(tmp_path / "set" / split, "0.png", seed=split)
        table(folder / "metadata.jsonl", [{"file_name": "0.png"}])
    ingest(store, tmp_path / "set")
    assert stored(store, "split") == {"train/0.png": "train", "test/0.png": "test"}


def test_a_missing_image_keeps_its_meme_until_it_arrives(hmfs, store, tmp_path):
    path = save(images(tmp_path, "img/a.png") / "m.jsonl", LINES)
    assert "b.png" in hmfs("ingest", path).err
    assert stored(store, IMAGE_HASH)["2"] is None
    images(tmp_path, "b.png")
    assert counts(ingest(store, path)) == (0, 1, 1, 0)


def test_images_that_lie_elsewhere_are_asked_for(store, tmp_path):
    path = save(tmp_path / "tables/m.jsonl", LINES.replace("b.png", "/content/drive/b.png"))
    with pytest.raises(HmfsError, match="--images"):
        ingest(store, path)
    ingest(store, path, images=images(tmp_path / "far", "a.png", "b.png"))
    assert stored(store, "image") == {n: str(tmp_path / f"far/{c}.png") for n, c in ("1a", "2b")}


def test_images_may_be_named_after_the_ids(store, tmp_path):
    path = table(tmp_path / "m.csv", captions(0, 1, start=7))
    ingest(store, path, images=archive(tmp_path / "i.zip", {"x/007.jpg": b"7", "x/8.png": b"8"}))
    files = map(store.locate, stored(store, "image").values())
    assert [file.read_bytes() for file in files] == [b"7", b"8"]


def test_a_zip_is_read_like_its_folder(store, tmp_path):
    members = {"set/dev.jsonl": LINES, "set/img/a.png": picture("a"), "set/b.png": picture("b")}
    path = archive(tmp_path / "m.zip", members | {"__MACOSX/set/._dev.jsonl": "junk"})
    assert counts(ingest(store, path)) == (2, 0, 0, 0)
    assert counts(ingest(store, path)) == (0, 0, 2, 0)
    path.unlink()
    assert store.locate(stored(store, "image")["1"]).read_bytes() == picture("a")


def test_nothing_in_a_zip_lands_or_reads_outside_the_store(store, tmp_path):
    private = images(tmp_path, "private.png") / "private.png"
    names = ["ok.png", "../out.png", str(tmp_path / "absolute.png"), "..\\back.png"]
    lines = "\n".join(json.dumps({"id": name, "img": name}) for name in [*names, str(private)])
    path = archive(tmp_path / "m.zip", {"m.jsonl": lines} | {name: picture(name) for name in names})
    ingest(store, path)
    assert {file.name for file in tmp_path.iterdir()} == {"m.zip", "private.png", "store"}
    assert not store.locate(stored(store, "image")[str(private)]).exists()


def test_a_zip_cannot_climb_to_a_file_outside_it(store, tmp_path):
    private = images(tmp_path, "private.png") / "private.png"
    lines = "id,img\n1,ok.png\n2,../private.png\n"
    ingest(store, archive(tmp_path / "m.zip", {"m.csv": lines, "ok.png": picture(0)}))
    assert store.locate(stored(store, "image")["2"]).resolve() != private


def test_a_failed_ingest_leaves_the_store_as_it_was(store, tmp_path):
    ingest(store, table(tmp_path / "m.csv", captions(0, 1)))
    before = {path for path in store.path.rglob("*") if path.is_file()}
    good = table(tmp_path / "more.csv", captions(1, start=5))
    bad = archive(tmp_path / "m.zip", {"a.png": picture(0), "m.csv": "img,label\na.png,unsure\n"})
    with pytest.raises(HmfsError, match="--positive"):
        ingest(store, good, bad)
    assert {path for path in store.path.rglob("*") if path.is_file()} == before


@pytest.mark.parametrize("kind", ["jsonl", "csv", "parquet"])
def test_a_column_of_float_lists_is_a_feature(kind, store, tmp_path):
    cells = [[0.5, 1.0], [2.0, -3.0], None, [1.0], [float("inf"), 0.0], [0.0, 0.0]]
    rows = [{"id": n, "text": "a", "clip": cell} for n, cell in enumerate(cells)]
    path = table(tmp_path / f"m.{kind}", rows)
    assert counts(ingest(store, path)) == (4, 0, 0, 2)
    assert vectors(store, "clip") == {"0": [0.5, 1], "1": [2, -3], "2": None, "5": [0, 0]}
    assert counts(ingest(store, path)) == (0, 0, 4, 2)


def test_npy_rows_follow_the_tables_even_past_a_rejected_row(store, tmp_path):
    train = save(
        tmp_path / "train.jsonl", '{"id": 1, "text": "a"}\nbroken\n\n{"id": 3, "text": "c"}'
    )
    dev = table(tmp_path / "dev.csv", captions(1, start=4))
    np.save(path := tmp_path / "clip.npy", np.arange(8.0).reshape(4, 2))
    for tables in ([], [train], [tmp_path]):
        with pytest.raises(HmfsError, match="4 vectors and no ids"):
            ingest(store, *tables, path)
    ingest(store, train, dev, path)
    assert vectors(store, "clip") == {"1": [0, 1], "3": [4, 5], "4": [6, 7]}


def test_each_table_may_bring_its_own_npy(store, tmp_path):
    paths = []
    for n, split in enumerate(["train", "dev"]):
        np.save(tmp_path / f"{split}_image.npy", np.full((1, 2), n, np.float16))
        paths += (
            table(tmp_path / f"{split}.csv", captions(n, start=n)),
            tmp_path / f"{split}_image.npy",
        )
    ingest(store, *paths[::2], *paths[1::2])
    assert vectors(store, "image") == {"0": [0, 0], "1": [1, 1]}


def test_npz_attaches_by_id(store, tmp_path):
    ingest(store, table(tmp_path / "m.csv", captions(0, 1)))
    np.savez(tmp_path / "clip.npz", ids=[1, 9, 0], embeddings=np.arange(6.0).reshape(3, 2))
    assert counts(ingest(store, tmp_path / "clip.npz")) == (0, 2, 0, 1)
    assert vectors(store, "clip") == {"0": [4, 5], "1": [0, 1]}


def test_no_pickle_is_loaded(store, tmp_path):
    np.savez(tmp_path / "v.npz", ids=np.array(["1"], dtype=object), x=np.ones((1, 2)))
    with pytest.raises(HmfsError, match="never loaded"):
        ingest(store, tmp_path / "v.npz")
