"""Labels mean what the file meant, or the user is asked."""

import pytest
from samples import captions, counts, images, save, stored, table

from hmfs.featurestore import HmfsError, ingest


@pytest.fixture
def labelled(store, tmp_path):
    """Ingests a meme for each label, and gives all the store's labels."""

    def run(*labels, start=0, kind="jsonl", **options):
        ingest(
            store, table(tmp_path / f"m{start}.{kind}", captions(*labels, start=start)), **options
        )
        return list(stored(store, "label").values())

    return run


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ([0, 1.0, "1", True, "No", " YES ", "", "n/a", None], [0, 1, 1, 1, 0, 1, None, None, None]),
        (["Hateful", "not_hateful", "Not Hateful"], [1, 0, 0]),
        (["non-offensive", "offensive"], [0, 1]),
        (["Cat", "dog", "none", "cat"], ["Cat", "dog", "none", "Cat"]),
        ([0, 1, 2], ["0", "1", "2"]),
        ([["a", "b"], [], ["b"], None], [["a", "b"], [], ["b"], None]),
        (["a|b", "b"], [["a", "b"], ["b"]]),
        (["a, b", "b"], [["a", "b"], ["b"]]),
        (["['a', 'x, y']", "[]", "['a' 'b']"], [["a", "x, y"], [], ["a", "b"]]),
        (["x, y", "b", "c"], ["x, y", "b", "c"]),
        ([[1, 1, 0], [0, 0, 1], [1, 0], [1], []], [1, 0, None, 1, None]),
        (["yes;yes;no", "no;no"], [1, 0]),
        ([["a", "a", "b"], ["c", "b", "c"], ["a", "b", "c"]], ["a", "c", None]),
    ],
)
def test_plain_labels_need_no_option(given, expected, labelled):
    assert labelled(*given) == expected


@pytest.mark.parametrize(
    ("given", "asks_for"),
    [
        (["cat", "dog"], "--positive"),
        (["safe", "not safe"], "--positive"),
        ([1, 2], "--positive"),
        (["hateful"], "--positive"),
        ([0, 1, 1, -1], "--ignore -1"),
        (["yes", "no", "no", "unsure"], "--ignore unsure"),
        (["hateful", "not hateful", "Not sure"], "--ignore 'Not sure'"),
        ([0, 1, 0, 1, "spam", "spam"], "--positive"),
        ([0.2, 0.9, 0.4], "score"),
        ([[1, 0, 0], [0, 1, 0], [0, 1, 0]], "votes="),
    ],
)
def test_doubtful_labels_are_asked_about(given, asks_for, labelled, store):
    with pytest.raises(HmfsError, match=asks_for):
        labelled(*given)
    assert not store.exists()


def test_one_mistyped_label_rejects_its_row(store, tmp_path):
    result = ingest(store, table(tmp_path / "m.csv", captions(0, 1, "1O", 1)))
    assert [(r.line, "'1O'" in r.reason) for r in result.rejections] == [(4, True)]
    assert stored(store, "label") == {"0": 0, "1": 1, "3": 1}


@pytest.mark.parametrize("values", [(0, 1, 2), ("not hateful", "hateful", "hatefull")])
def test_one_slip_among_many_rows_makes_no_third_class(values, labelled):
    assert labelled(*values[:2] * 15, values[2]) == [0, 1] * 15


def test_the_mapping_is_printed(hmfs, tmp_path):
    path = table(tmp_path / "m.csv", captions("bad", "fine", "fine", "unsure"))
    assert "Did you mean 'bad'" in hmfs("ingest", path, "--positive", "bda").err
    printed = hmfs("ingest", path, "--positive", "BAD", "--ignore", "unsure").out
    lines = [line.split() for line in printed.splitlines()]
    assert lines[-5:-2] == [["fine", "0", "2"], ["bad", "1", "1"], ["unsure", "unlabelled", "1"]]


def test_the_mapping_outlives_the_ingest(labelled, store):
    labelled("bad", "fine", "unsure", positive="bad", ignore="unsure")
    labelled(1, 0, start=3)
    assert labelled("Fine", "unsure", "bad", start=5) == [1, 0, None, 1, 0, 0, None, 1]
    assert store.snapshot().meta["classes"] == ["fine", "bad"]
    with pytest.raises(HmfsError, match="'awful'"):
        labelled("awful", start=8)
    assert labelled("awful", start=8, positive="awful")[-1] == 1


def test_a_later_file_with_few_classes_joins_the_stored_ones(labelled):
    labelled(0, 1, 2)
    assert labelled(1, 0, start=3) == ["0", "1", "2", "1", "0"]


def test_a_single_class_joins_stored_lists(labelled):
    labelled(["a", "x, y"], ["x"])
    assert labelled("A", "x, y", start=2, kind="csv")[2:] == [["a"], ["x, y"]]


def test_labels_never_change_meaning_under_those_that_stay(labelled):
    labelled("cat", "dog", "dog", positive="cat")
    with pytest.raises(HmfsError, match="other 1 labelled"):
        labelled("cat", "dog", positive="dog")
    with pytest.raises(HmfsError, match="lists of classes"):
        labelled(["a", "b"], ["b"], ["a"])
    assert labelled("cat", "dog", "dog", positive="dog") == [0, 1, 1]
    assert labelled("a", "b", mapping={"class": "label"}, overwrite=True) == ["a", "b", None]


def test_classes_become_binary_on_request(labelled, store):
    labelled("none", "mild", "severe")
    assert labelled("none", "mild", "severe", positive=["mild", "severe"]) == [0, 1, 1]
    assert store.snapshot().meta["classes"] == ["none", "mild / severe"]


def test_positive_applies_to_lists(labelled):
    assert labelled(["a", "b"], ["b"], [], positive="a") == [1, 0, 0]


def test_votes_are_counted_after_the_mapping(labelled):
    votes = [["a", "b", "ok"], ["ok", "ok", "a"], ["?", "?", "a"], ["?", "?", "?"]]
    assert labelled(*votes, positive=["a", "b"], ignore="?") == [1, 0, 1, None]


@pytest.mark.parametrize(
    ("text", "mapping"),
    [
        ("id,text,rater 1,rater 2,rater 3\n1,a,1,1,0\n2,b,0,,0\n3,c,1,0,\n", {}),
        ("id,text,ann,bo,cy\n1,a,1,1,0\n2,b,0,,0\n3,c,1,0,\n", {"votes": "ann,bo,cy"}),
        ("id,text,annotator,label\n1,a,x,0\n1,a,y,1\n1,a,z,1\n2,b,x,0\n3,c,x,1\n3,c,y,0\n", {}),
        ("id,text,label\n1,a,0\n1,a,1\n1,a,1\n2,b,0\n3,c,1\n3,c,0\n", {"votes": "label"}),
    ],
)
def test_votes_in_columns_or_in_rows(text, mapping, store, tmp_path):
    result = ingest(store, save(tmp_path / "m.csv", text), mapping=mapping)
    assert (counts(result), result.label_form) == ((3, 0, 0, 0), "votes")
    assert stored(store, "label") == {"1": 1, "2": 0, "3": None}


def test_folders_name_the_class_and_the_split(store, tmp_path):
    names = ["train/hateful/1.png", "train/not_hateful/1.png", "val/hateful/x/2.png", "test/3.png"]
    ingest(store, images(tmp_path / "set", *names))
    expected = [(1, "train"), (0, "train"), (1, "dev"), (None, "test")]
    assert stored(store, "label", "split") == dict(zip(names, expected, strict=True))


def test_an_image_that_is_moved_to_another_class_is_relabelled(store, tmp_path):
    folder = images(tmp_path / "set", "cat/1.png", "cat/2.png", "dog/1.png")
    with pytest.raises(HmfsError, match="--positive"):
        ingest(store, folder)
    ingest(store, folder, positive="dog")
    (folder / "cat/2.png").rename(folder / "dog/2.png")
    assert counts(ingest(store, folder)) == (0, 1, 2, 0)
    assert stored(store, "label") == {"cat/1.png": 0, "cat/2.png": 1, "dog/1.png": 1}


@pytest.mark.parametrize(
    "names", [["a.png", "x/b.png", "y/c.png"], ["2023/a.png", "2024/b.png"], ["memes/a.png"]]
)
def test_not_every_folder_is_a_class(names, store, tmp_path):
    ingest(store, images(tmp_path / "set", *names))
    assert stored(store, "label") == dict.fromkeys(names)
