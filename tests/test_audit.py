"""`hmfs audit`, on drawn memes and made-up vectors."""

import json
import re

import numpy as np
import pytest
from fitted import fill, fit_run
from kit import put
from lettering import write
from PIL import Image

from hmfs.featurestore import HmfsError, ingest, review
from hmfs.queries import audit


def found(result, kind):
    return sorted(finding.ids for finding in result.findings if finding.kind == kind)


@pytest.fixture
def planted(store, tmp_path):
    memes = [  # Id, picture, size, caption, label, split.
        ("first", 0, 400, "one joke", 1, "train"),
        ("smaller", 0, 180, "ONE  JOKE", 0, "dev"),
        ("reused", 0, 400, "<b>quite another</b>", 0, "test"),
        ("second", 1, 400, "a fine day", 0, "train"),
        ("again", 1, 300, "a fine day", None, "train"),
        ("alone", 2, 400, "a fine day", 1, "dev"),
    ]
    lines = []
    for id, seed, side, text, label, split in memes:
        blobs = np.random.default_rng(seed).integers(256, size=(9, 9, 3), dtype=np.uint8)
        picture = Image.fromarray(blobs).resize((400, 400), Image.Resampling.BICUBIC)
        write(picture, " ".join(text.upper().split()), (200, 40))
        picture.resize((side, side)).save(tmp_path / f"{id}.jpg", quality=50)
        row = {"id": id, "img": f"{id}.jpg", "text": text, "label": label, "split": split}
        lines.append(json.dumps(row))
    (tmp_path / "memes.jsonl").write_text("\n".join(lines))
    ingest(store, tmp_path / "memes.jsonl")
    return [meme[0] for meme in memes]


@pytest.mark.parametrize("captions", [True, False])
def test_each_kind_of_repost_is_found_with_no_features(store, planted, captions):
    if not captions:
        put(store, {"id": planted, "text": [""] * len(planted)})
    result = audit(store)
    assert found(result, "duplicate") == [["first", "smaller"], ["second", "again"]]
    assert found(result, "leak") == found(result, "conflict") == [["first", "smaller"]]
    assert found(result, "template") == [["first", "smaller", "reused"]]
    assert any("hmfs embed" in note for note in result.skipped)
    assert any("pixels alone" in note for note in result.skipped) != captions
    review(store, "smaller", 1)
    assert audit(store, kinds="conflict").counts == {"conflict": 0}


def test_the_command_prints_filters_and_reports(hmfs, planted, tmp_path):
    leak = hmfs("audit", "--json").json["findings"][0]
    assert (leak["kind"], leak["ids"]) == ("leak", ["first", "smaller"])
    assert hmfs("audit", "--json", "--where", "split = 'train'").json["counts"]["leak"] == 0
    (tmp_path / "again.jpg").unlink()
    assert "first, smaller, reused" in hmfs("audit", "--report", tmp_path / "audit.html").out
    page = (tmp_path / "audit.html").read_text()
    assert "&lt;b&gt;quite another" in page and "The image cannot be read" in page
    assert set(re.findall(r'(?:src|href)="(data:|.)', page)) == {"data:", "#"}
    for wrong in (["--kind", "leek"], ["--run", "no"], ["--features", "no"], ["--where", "false"]):
        assert hmfs("audit", *wrong).code == 1


def test_captions_alone_give_what_they_can(store):
    put(store, {"id": ["a", "b", "c"], "text": ["Same words", "same  words!", "others"]})
    result = audit(store)
    assert [(f.kind, f.ids) for f in result.findings] == [("duplicate", ["a", "b"])]
    assert len(result.skipped) == 3


@pytest.mark.parametrize("classes", [[0, 1], ["cat", "dog", "owl"], [["a"], ["a", "b"], []]])
@pytest.mark.parametrize("run", [None, "run"])
def test_wrong_labels_are_found_with_or_without_a_run(store, classes, run):
    random, count = np.random.default_rng(0), 300
    truth = random.integers(len(classes), size=count)
    given = np.where(np.arange(count) % 50, truth, (truth + 1) % len(classes))
    ids = [f"m{n:03}" for n in range(count)]
    memes = {"id": ids, "text": ids, "label": [classes[n] for n in given]}
    memes["split"] = ["train"] * 200 + ["dev"] * 100
    put(store, memes, {"signal": random.normal(size=(count, 3)) + 9 * np.eye(3)[truth]})
    if run:
        fit_run(store, features="signal")
    result = audit(store, run=run)
    wrong = [([ids[n]], classes[truth[n]]) for n in range(0, count, 50)]
    assert all((finding.ids, finding.suggested) in wrong for finding in result.findings)
    assert len(result.findings) >= len(wrong) - bool(run)


def test_a_rare_class_that_nothing_foretells_is_not_suspect(store):
    fill(store, train=400, dev=0, test=0, label=[int(n % 20 == 0) for n in range(400)])
    assert audit(store).counts["label"] == 0


def test_a_memes_reposts_do_not_vouch_for_its_label(store):
    random = np.random.default_rng(0)
    y = random.integers(2, size=200)
    x = random.normal(size=(200, 100)) + 2 * y[:, None] * (np.arange(100) < 20)
    rows = np.r_[np.arange(200), np.zeros(6, int)]
    memes = {"id": [f"m{n}" for n in range(206)], "text": [f"joke {row}" for row in rows]}
    put(store, memes | {"label": np.where(rows, y[rows], 1 - y[0])}, {"signal": x[rows]})
    assert len(found(audit(store), "label")) == 7


def test_a_run_of_another_column_is_refused(store):
    fill(store)
    with pytest.raises(HmfsError, match="predicts 'kind'"):
        audit(store, run=fit_run(store, target="kind").run)
