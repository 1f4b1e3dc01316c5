"""`study`: what it trains, what it reuses, and what it says of its figures."""

import re
from dataclasses import replace

import numpy as np
import pytest
from kit import draw_memes, put
from toys import Toy

from hmfs.encoders.catalogue import BUILT_IN
from hmfs.encoders.objects import yolo
from hmfs.featurestore import HmfsError, ingest
from hmfs.heads import Run, evaluate, fit, study
from hmfs.heads.studies import Experiment, Fit, Study, arms, sample
from hmfs.heads.studies.detector import why_not_yolo

ROWS = 160
IDS = [f"m{row}" for row in range(ROWS)]
LABELS = [row % 2 for row in range(ROWS)]
SPLITS = ["train"] * 100 + ["dev"] * 60
NOISE = Fit("noise", "logistic", ("noise",), trials=0, published=0.5306)
SIGNAL = Fit("signal", "logistic", ("signal",), trials=0)
SMALL = Study(
    name="small",
    title="A <small> study",
    source="Hateful Memes",
    experiments={
        1: Experiment("Which feature", [NOISE, SIGNAL]),
        2: Experiment("Again", [replace(SIGNAL, name="the same")], against=1),
    },
)


@pytest.fixture(autouse=True)
def no_download_and_no_litter(monkeypatch, tmp_path):
    def refuse(url, file):
        raise HmfsError("cannot download YOLO.")

    monkeypatch.setattr(yolo, "_download", refuse)
    monkeypatch.chdir(tmp_path)


def fill(store, splits=SPLITS):
    noise = np.random.default_rng(0).normal(size=(2, ROWS, 8)).astype(np.float32)
    vectors = {"noise": noise[0], "signal": noise[1] + np.float32(LABELS)[:, None]}
    captions = [f"caption {row}" for row in range(ROWS)]
    put(store, {"id": IDS, "text": captions, "label": LABELS, "split": splits}, vectors)
    return store


def created(store):
    return {name: store.runs.describe(name)["created"] for name in store.runs.names()}


def test_its_figures_are_those_of_evaluate(store):
    noise, signal, same = study(fill(store), SMALL).arms
    both = evaluate(store, *signal.runs, *noise.runs)
    assert [signal.score, noise.score] == [run.metrics["auroc"] for run in both.runs]
    paired = both.differences[0]
    expected = pytest.approx((paired.value, paired.low, paired.high))
    assert (signal.gain.value, signal.gain.low, signal.gain.high) == expected
    assert (noise.gain, signal.gain.against, signal.gain.verdict) == (None, "noise", "better")
    assert (same.gain.against, same.runs) == ("experiment 1", signal.runs)


def test_it_goes_on_from_where_it_stopped(store):
    def stop_at_second_arm(*_):
        if store.runs.names():
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        study(fill(store), SMALL, progress=stop_at_second_arm)
    first = created(store)
    result = study(store, SMALL)
    after = created(store)
    assert (len(first), len(after)) == (1, 2)
    assert first.items() <= after.items()
    assert (study(store, SMALL), created(store)) == (result, after)


CHANGES = {
    "label": lambda store: put(store, {"id": ["m0"], "label": [1]}),
    "caption": lambda store: put(store, {"id": ["m0"], "text": ["caption 1"]}),
    "split": lambda store: put(store, {"id": ["m120"], "split": ["train"]}),
    "vector": lambda store: put(store, {"id": ["m0"]}, {"signal": np.ones((1, 8), np.float32)}),
    "meme": lambda store: put(
        store,
        {"id": ["new"], "text": ["new"], "label": [1], "split": ["train"]},
        {"signal": np.ones((1, 8), np.float32)},
    ),
    "run": lambda store: fit(store, "logistic", features="noise", name="small-1-signal"),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_stale_arm_is_trained_again(store, change):
    study(fill(store), SMALL, only=[2])
    CHANGES[change](store)
    before = created(store)
    study(store, SMALL, only=[2])
    assert created(store).keys() == before.keys()
    assert created(store) != before


def test_new_dev_labels_change_the_figures_and_no_run(store):
    [before], runs = study(fill(store), SMALL, only=[2]).arms, created(store)
    put(store, {"id": IDS[100:], "label": [1 - label for label in LABELS[100:]]})
    [after] = study(store, SMALL, only=[2]).arms
    assert created(store) == runs
    assert after.score.value == pytest.approx(1 - before.score.value)


def test_each_seed_has_a_row_and_the_arm_has_their_mean(store):
    arm = Fit("noise", "mlp", ("noise",), trials=0, settings={"epochs": 1, "folds": 2})
    result = study(fill(store), replace(SMALL, experiments={1: Experiment("", [arm])}), seeds=3)
    [found], rows = result.arms, result.rows()
    assert [Run.open(store, row["run"]).seed for row in rows] == [0, 1, 2]
    assert len({row["auroc"] for row in rows}) == 3
    assert found.score.value == pytest.approx(np.mean([row["auroc"] for row in rows]))
    assert found.score.low < found.score.value < found.score.high


def test_tuning_on_dev_is_marked_and_its_optimism_measured(store, tmp_path):
    arm = Fit("noise", "knn", ("noise",), trials=15)
    design = replace(SMALL, experiments={1: Experiment("", [arm])})
    [blind] = study(fill(store), design).arms
    result = study(store, design, as_published=True, report=tmp_path / "page.html")
    [seen] = result.arms
    assert seen.arm == "noise (tuned on dev)"
    assert seen.optimism.value == pytest.approx(seen.score.value - blind.score.value)
    assert seen.optimism.value > 0
    assert f"adds {seen.optimism.value:+.3f} AUROC" in (tmp_path / "page.html").read_text()
    assert any("tuned on dev" in caution for caution in evaluate(store, *seen.runs).cautions())
    assert not evaluate(store, *blind.runs).cautions()


def test_quick_embeds_trains_and_scores_a_bounded_sample(store, monkeypatch):
    monkeypatch.setattr(arms, "QUICK_FIT", 40)
    monkeypatch.setattr(sample, "QUICK_DEV", 30)
    monkeypatch.setitem(BUILT_IN, "words", Toy())
    design = replace(SMALL, experiments={1: Experiment("", [Fit("words", "logistic", ("words",))])})
    [arm] = study(fill(store), design, quick=True).arms
    snapshot = store.snapshot()
    assert (arm.train, arm.dev, snapshot.covered(snapshot.feature("words")).sum()) == (40, 30, 70)


@pytest.mark.parametrize("split", ["train", None])
def test_without_dev_every_arm_is_measured_on_the_same_held_out_memes(store, split):
    result = study(fill(store, [split] * ROWS), SMALL, only=[1])
    one, other = (Run.open(store, row["run"]) for row in result.rows())
    assert one.held_out() == other.held_out()
    assert not set(one.held_out()) & set(one.training()["id"].to_pylist())
    assert [(arm.train, arm.dev) for arm in result.arms] == [(128, 32)] * 2
    assert "no dev split" in result.notes[0]


def test_one_arm_that_cannot_be_trained_does_not_stop_the_rest(store):
    broken = replace(NOISE, settings={"C": -1})
    result = study(fill(store), replace(SMALL, experiments={1: Experiment("", [broken, SIGNAL])}))
    assert [arm.arm for arm in result.arms] == ["signal"]
    assert result.failures[0].startswith("Not run, 1 (noise): C cannot be -1")


def test_the_report_stands_alone_and_marks_the_published_figures(store, tmp_path):
    result = study(fill(store), SMALL, report=tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert not re.search(r"<script|src=|href=|url\(", page)
    assert "A &lt;small&gt; study" in page
    assert "published, on Hateful Memes" in page
    assert (page.count('class="published"'), page.count('class="dot"')) == (1, 3 + 2)
    assert all(f"{arm.score.value:.3f}" in page for arm in result.arms)


def test_captions_alone_get_the_experiment_that_needs_no_image(store, hmfs, monkeypatch, tmp_path):
    monkeypatch.setitem(BUILT_IN, "distilbert", Toy(name="distilbert"))
    fill(store)
    done = hmfs("study", "--quick")
    assert "left out: 1, 3, 4, 5, 6, 7, 8, 9, 10, 11" in done.out
    assert re.search(r"published \(Hateful Memes\)\n.*\n 2 Caption alone .* 0\.633\n", done.out)
    assert (tmp_path / "hmfs-study-eleven.html").exists()
    [row] = hmfs("study", "--quick", "--only", "1-2", "--json").json
    assert list(row) == ["experiment", "arm", "run", "auroc", "low", "high"]
    assert row["experiment"] == 2
    assert "No labelled meme has an image" in hmfs("study", "challenge").err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["chalenge"], "Did you mean 'challenge'"),
        (["--only", "12"], "no experiment 12"),
        (["--only", "3-1"], "is not like"),
        (["--seeds", "0"], "Give a count"),
        (["--report", "page.csv"], "End it in .html"),
        (["--where", "label = 1"], "Label some of another class"),
        (["--where", "split = 'train'"], "dev needs labelled memes"),
        (["--where", "colour = 1"], "colour"),
    ],
)
def test_bad_input_is_refused_before_any_work(store, hmfs, arguments, message):
    fill(store)
    done = hmfs("study", *arguments)
    assert done.code
    assert message in done.err
    assert store.runs.names() == []


def test_yolo_is_used_only_where_its_weights_can_be_had(store, monkeypatch, tmp_path):
    monkeypatch.setattr(yolo, "find_spec", bool)
    monkeypatch.setenv("HMFS_CACHE", str(tmp_path / "cache"))
    snapshot = fill(store).snapshot()
    assert "YOLO" in why_not_yolo(snapshot)
    (tmp_path / "cache/yolo").mkdir(parents=True, exist_ok=True)
    (tmp_path / "cache/yolo/yolov8n.pt").touch()
    assert why_not_yolo(snapshot) is None


def test_all_eleven_run_on_a_bare_store(store, hmfs, tiny_models, tmp_path):
    ingest(store, draw_memes(tmp_path / "memes", 24))
    done = hmfs("study", "--quick", "--json")
    rows = done.json
    assert [row["experiment"] for row in rows] == [
        1,
        2,
        3,
        3,
        4,
        4,
        5,
        5,
        6,
        6,
        6,
        7,
        7,
        7,
        8,
        9,
        10,
        11,
    ]
    assert all(0 <= row["low"] <= row["auroc"] <= row["high"] <= 1 for row in rows)
    assert rows[5]["arm"] == "crops (DETR)"
    assert "The crops come from DETR" in done.err
    assert Run.open(store, rows[5]["run"]).features[0].name == "vit_detr"
