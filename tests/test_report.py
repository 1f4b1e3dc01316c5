from html.parser import HTMLParser

import numpy as np
import pytest
from fitted import fill, fit_run
from kit import put
from PIL import Image
from sklearn import metrics as sk

from hmfs.heads import evaluate, predict
from hmfs.heads.evaluation.charts import curves

MARKUP = '"><script>alert(1)</script><img src=x> {{ 7 * 7 }}'


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.links += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


@pytest.mark.parametrize("target", ["label", "kind"])
def test_the_page_stands_alone_and_users_text_stays_text(store, tmp_path, target):
    memes, _ = fill(store, text=[f"{row} {MARKUP}" for row in range(210)])
    fit_run(store, target=target)
    fit_run(store, "other", "noise", target=target)
    Image.new("RGB", (900, 600), "red").save(tmp_path / "a.png")
    images = [str(tmp_path / name) for name in ("a.png", "gone.png")] * 40
    put(store, {"id": memes["id"][120:200], "image": images, "note": [MARKUP] * 80})
    path = tmp_path / "report.html"
    result = evaluate(store, "run", "other", by="note", prevalence=0.01, report=path)
    page = Page(path)
    assert not {"script", "link"} & set(page.tags)
    assert {link.partition(",")[0] for link in page.links} == {"data:image/jpeg;base64"}
    assert page.tags.count("figure") == (3 if target == "label" else 6)
    assert f"note: {MARKUP}" in page.text
    assert "can no longer be read" in page.text
    assert f"{result.metrics['auroc'].value:.3f}" in page.text


def test_the_most_confident_miss_comes_first_and_no_right_answer_is_shown(store, tmp_path):
    labels = fill(store)[0]["label"][120:200]
    fit_run(store, features="noise")
    evaluate(store, "run", report=tmp_path / "report.html")
    text = Page(tmp_path / "report.html").text
    scored = list(zip(predict(store, "run", split="dev"), labels, strict=True))
    misses = sorted((each.score, each.id) for each, label in scored if label > each.label)
    assert text[text.index("meme1") :].startswith(misses[0][1])
    assert not [each.id for each, label in scored if label == each.label and each.id in text]


def test_one_class_gets_a_page_without_curves(store, tmp_path):
    fill(store)
    fit_run(store)
    evaluate(store, "run", where="label = 0", prevalence=0.1, report=tmp_path / "report.html")
    page = Page(tmp_path / "report.html")
    assert "undefined" in page.text
    assert "figure" not in page.tags


def test_the_curves_enclose_their_metrics_and_stay_small():
    random = np.random.default_rng(0)
    scores = random.random(50_000)
    actual = random.random(50_000) < scores
    drawn = curves("run", actual, scores, scores > 0.5, np.arange(50_000))
    for points, metric in [
        (drawn.roc, sk.roc_auc_score),
        (drawn.precision_recall, sk.average_precision_score),
    ]:
        assert sk.auc(*np.transpose(points)) == pytest.approx(metric(actual, scores), abs=0.003)
        assert len(points) < 3000
    assert all(abs(score - share) < 0.02 for score, share, _, _ in drawn.calibration)
