import csv
import json
import shutil
import subprocess
import sys

import numpy as np
import pyarrow.parquet as pq
import pytest
from fitted import KINDS, fill, fit_run
from kit import draw_memes, put
from toys import Toy

from hmfs.encoders import embed
from hmfs.featurestore import ingest
from hmfs.heads import Run, export, predict
from hmfs.queries import delete, sql


@pytest.fixture
def drawn(store, tiny_models, tmp_path):
    """The dev memes of a store with images and captions, on which `run` is fitted."""
    ingest(store, draw_memes(tmp_path / "memes", 40))
    embed(store, "vit", "distilbert", exact=True)
    fit_run(store, features="vit,distilbert")
    return sql(store, "SELECT id, image, text FROM memes WHERE split = 'dev'").to_pylist()


def test_a_new_file_scores_as_its_stored_row_does_even_with_no_store(store, drawn, hmfs, tmp_path):
    stored = [row["score"] for row in hmfs("predict", "run", "--split", "dev", "--json").json]
    new = [part for meme in drawn for part in (meme["image"], "--text", meme["text"])]
    assert hmfs("export", "run", tmp_path / "model").code == 0
    here = hmfs("predict", "run", *new, "--explain", "--json").json
    assert [row["id"] for row in here] == [meme["image"] for meme in drawn]
    assert [row["score"] for row in here] == pytest.approx(stored, abs=1e-4)
    assert len(set(stored)) == len(drawn)

    shutil.rmtree(store.path)
    away = hmfs("predict", tmp_path / "model", *new, "--explain", "--json").json
    assert list(here[0]["explanation"]["effects"]) == ["image", "caption"]
    assert away == [row | {"explanation": row["explanation"] | {"precedents": []}} for row in here]
    assert not store.path.exists()


def test_a_linear_head_scores_a_new_file_without_the_training_libraries(drawn):
    script = (
        "import sys; from hmfs.heads import predict;"
        f"assert predict(None, 'run', {drawn[0]['image']!r}, text='a')[0].score;"
        "print(*{'torch', 'sklearn', 'scipy', 'transformers', 'optuna'} & set(sys.modules))"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stdout.strip()) == (0, "")


def test_a_meme_that_cannot_be_scored_keeps_its_row_with_the_reason(store, drawn, hmfs, tmp_path):
    (folder := tmp_path / "new").mkdir()
    (folder / "a.png").write_text("not a picture")
    (folder / "notes.txt").write_text("nor this")
    shutil.copy(drawn[0]["image"], folder / "b.png")
    broken, whole = hmfs("predict", "run", folder, "--text", "a", "--json").json
    assert (broken["score"], broken["label"], bool(broken["reason"])) == (None, None, True)
    assert set(whole) == {"id", "score", "label"}

    put(store, {"id": ["bare", "late"], "image": [None, drawn[0]["image"]], "text": ["a", "b"]})
    result = hmfs("predict", "run", "--where", "split IS NULL", "--explain", "--json")
    assert [(row["id"], row["score"], row["reason"]) for row in result.json] == [
        ("bare", None, "no image"),
        ("late", None, "not embedded"),
    ]
    assert "hmfs embed --encoder vit" in result.err


def test_new_memes_must_bring_what_the_run_reads(store, drawn, hmfs):
    fit_run(store, "words", "distilbert")
    [stored] = predict(store, "words", where=f"id = '{drawn[0]['id']}'")
    [new] = predict(store, "words", text=drawn[0]["text"])
    assert (new.id, new.score) == ("text-1", pytest.approx(stored.score, abs=1e-4))
    image = drawn[0]["image"]
    embed(store, Toy(name="no_ocr"))
    fit_run(store, "typed", "no_ocr")
    fit_run(store, "both", "vit,no_ocr")
    assert "took them as empty" in hmfs("predict", "both", image).err
    for arguments, message in [
        (["typed", image], "captions only"),
        (["run", "--text", "a"], "reads images"),
        (["run", image, "--text", "a", "--text", "b"], "one --text for each image"),
        (["run", image, "--text", "a" * 30_000], "the limit is"),
        (["run", "gone.jpg"], "no file 'gone.jpg'"),
        (["run", ""], "no file ''"),
        (["run", "--split", "test"], "no test memes"),
        (["run", image, "--store", store.path / "gone"], "no store at"),
    ]:
        result = hmfs("predict", *arguments)
        assert (result.code, result.out, message in result.err) == (1, "", True)


def test_each_file_format_holds_the_same_scores(store, hmfs, tmp_path):
    fill(store, id=[f"={row}" for row in range(210)])
    fit_run(store)
    rows = [
        row | {"reason": None} for row in hmfs("predict", "run", "--split", "test", "--json").json
    ]
    for name, *more in (["a.jsonl"], ["a.parquet"], ["a.csv", "--challenge"]):
        assert hmfs("predict", "run", "--split", "test", "-o", tmp_path / name, *more).code == 0
    assert [json.loads(line) for line in (tmp_path / "a.jsonl").read_text().splitlines()] == rows
    assert pq.read_table(tmp_path / "a.parquet").to_pylist() == rows
    assert list(csv.reader((tmp_path / "a.csv").read_text().splitlines())) == [
        ["id", "proba", "label"],
        *(["'" + row["id"], str(row["score"]), str(row["label"])] for row in rows),
    ]


def test_among_several_classes_the_score_is_the_likeliest(store, tmp_path):
    fill(store)
    fit_run(store, target="kind")
    for each in predict(store, "run", split="dev", output=tmp_path / "a.parquet"):
        assert sum(each.probabilities.values()) == pytest.approx(1)
        assert each.score == each.probabilities[each.label] == max(each.probabilities.values())
    assert pq.read_schema(tmp_path / "a.parquet").names[4:] == [f"p_{kind}" for kind in KINDS]


@pytest.mark.parametrize(("target", "weight"), [("label", None), ("kind", "balanced")])
def test_effects_add_up_and_fall_on_the_input_that_matters(store, hmfs, tmp_path, target, weight):
    fill(store)
    fit_run(store, target=target, settings={"class_weight": weight})
    scored = predict(store, "run", split="dev", explain=True, output=tmp_path / "a.csv")
    effects = np.array([list(each.explanation.effects.values()) for each in scored])
    gaps = [each.score - each.explanation.baseline for each in scored]
    assert effects.sum(axis=1) == pytest.approx(gaps)
    signal, noise = np.abs(effects).mean(axis=0)
    assert signal > 3 * noise
    assert "baseline,effect_signal,effect_noise,precedents" in (tmp_path / "a.csv").read_text()
    assert "precedent" in hmfs("predict", "run", "--split", "test", "--explain").out


def test_precedents_are_the_nearest_other_training_memes_of_each_class(store):
    memes, vectors = fill(store)
    fit_run(store)
    units = [x / np.linalg.norm(x, axis=1, keepdims=True) for x in vectors.values()]
    cosines = np.mean([x[:120] @ x[0] for x in units], axis=0)
    gone, *others = np.argsort(-cosines)[1:]
    delete(store, memes["id"][gone])
    nearest = [r for y in (0, 1) for r in [r for r in others if memes["label"][r] == y][:3]]
    [meme] = predict(store, "run", where="id = 'meme000'", explain=True)
    assert [(p.id, p.label, p.similarity) for p in meme.explanation.precedents] == [
        (memes["id"][r], memes["label"][r], pytest.approx(cosines[r], abs=1e-5)) for r in nearest
    ]


@pytest.mark.parametrize("head", ["logistic", "knn"])
def test_an_export_scores_alike_and_names_no_training_meme(store, tmp_path, head):
    fill(store)
    fit_run(store, head=head, where="id != 'meme000' AND text != 'caption001'")
    result = export(store, "run", tmp_path / "model", recall=0.95)
    assert result.holds_vectors == (head == "knn")
    assert result.threshold != Run.open(store, "run").threshold
    for file in result.folder.iterdir():
        content = str(pq.read_table(file)) if file.suffix == ".parquet" else str(file.read_bytes())
        assert "meme0" not in content
        assert "caption0" not in content
    expected = predict(store, "run", split="dev", recall=0.95)
    assert predict(store, result.folder, split="dev") == expected


def test_bad_input_gets_a_message_and_harms_no_file(store, hmfs, tmp_path):
    fill(store)
    fit_run(store)
    fit_run(store, "kinds", target="kind")
    model, out = export(store, "run", tmp_path / "model").folder, tmp_path / "a.csv"
    before = sorted(tmp_path.rglob("*"))
    for arguments, message in [
        (["predict", "run"], "--split or --where"),
        (["predict", "run", "a.jpg", "--split", "dev"], "either new memes or stored"),
        (["predict", "rnu", "--split", "dev"], "Did you mean 'run'"),
        (["predict", tmp_path, "--split", "dev"], "not an exported run"),
        (["predict", "run", "--text", "a"], "your own vectors"),
        (["predict", "run", "--where", "nothing"], "nothing"),
        (["predict", "run", "--split", "dev", "-o", tmp_path / "a.xls"], ".csv"),
        (["predict", "run", "--split", "dev", "--challenge"], "--output"),
        (["predict", "kinds", "--split", "dev", "--challenge", "-o", out], "two classes"),
        (["predict", model, "--split", "dev", "--recall", "0.9"], "export it again"),
        (["evaluate", model], "is an export"),
        (["export", "run", tmp_path], "not an empty folder"),
        (["export", "run", model / "run.json"], "not an empty folder"),
        (["export", "rnu", tmp_path / "new"], "Did you mean 'run'"),
    ]:
        result = hmfs(*arguments)
        assert (result.code, result.out) == (1, "")
        assert message in result.err
    assert sorted(tmp_path.rglob("*")) == before
