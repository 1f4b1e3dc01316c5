"""The OCR models come with the package, so these tests run real weights with no network."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from kit import put
from lettering import backdrop, meme, panels, write
from PIL import Image

from hmfs.encoders import Hardware, NewMeme, embed, encode
from hmfs.encoders.catalogue import BUILT_IN
from hmfs.encoders.ocr import OCR
from hmfs.encoders.ocr.recognition import spell
from hmfs.featurestore import HmfsError, ingest
from hmfs.queries import sql

# Debian's fonts-wqy-microhei and fonts-noto-core. Pillow finds them by name.
CHINESE, TAMIL = "wqy-microhei.ttc", "NotoSansTamil-Bold.ttf"
RAIN, HOME = "இன்று மழை பெய்கிறது", "நான் வீட்டுக்கு போகிறேன்"


@pytest.fixture(scope="module")
def read():
    return OCR.reader(Hardware())


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "bare").mkdir()
    return tmp_path / "bare"


@pytest.fixture
def no_tesseract(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path / "nothing"))


def column(store, name):
    return dict(zip(*sql(store, f"SELECT id, {name} FROM memes").to_pydict().values(), strict=True))


@pytest.mark.parametrize(
    "lines",
    [
        ("ONE DOES NOT SIMPLY", "WALK INTO MONDAY"),
        ("When it's 5 pm on Friday", "and the build is green!"),
        ("bila gaji baru masuk", "tapi hutang lagi banyak"),
    ],
    ids=["capitals", "english", "malay"],
)
def test_latin_script_is_read_from_top_to_bottom(read, lines):
    assert read(meme(*lines))["text"] == "\n".join(lines)


@pytest.mark.real
def test_chinese_is_read_in_rows_and_in_columns_from_the_right(read):
    lines = ("今天又要加班", "老闆說沒有問題")
    assert read(meme(*lines, letters=48, font=CHINESE))["text"] == "\n".join(lines)

    picture, columns = backdrop(), ("床前明月光", "疑是地上霜")
    for x, text in zip((420, 220), columns, strict=True):
        write(picture, "\n".join(text), (x, 240), 48, CHINESE)
    assert read(picture)["text"] == "\n".join(columns)


@pytest.mark.real
@pytest.mark.parametrize(
    ("ink", "outline"), [("white", "black"), ("yellow", "black"), ("black", "white")]
)
def test_tamil_is_read_with_no_option(read, ink, outline):
    picture = meme(RAIN, HOME, letters=40, font=TAMIL, ink=ink, outline=outline)
    assert read(picture)["text"] == f"{RAIN}\n{HOME}"


@pytest.mark.real
@pytest.mark.parametrize("language", ["auto", "tamil"])
def test_four_languages_share_a_picture(language):
    picture = backdrop((720, 560))
    lines = {"MONDAY AGAIN": None, "今天又要加班": CHINESE, RAIN: TAMIL, "jom pergi makan": None}
    for row, (text, font) in enumerate(lines.items()):
        write(picture, text, (360, 70 + 140 * row), 42, font)
    read = OCR.configured({"language": language}).reader(Hardware())
    assert read(picture)["text"] == "\n".join(lines)


@pytest.mark.real
def test_without_tesseract_only_tamil_memes_fail_and_they_can_be_retried(
    store, folder, monkeypatch
):
    meme(RAIN, HOME, font=TAMIL).save(folder / "tamil.png")
    meme("आज बारिश हो रही है", "मैं घर जा रहा हूँ", font="NotoSansDevanagari-Bold.ttf").save(
        folder / "hindi.png"
    )
    ingest(store, folder)
    with monkeypatch.context() as patch:
        patch.setenv("PATH", str(folder))
        embed(store, "ocr")
    [failure] = sql(store, "SELECT id, reason FROM failures").to_pylist()
    assert failure["id"] == "tamil.png"
    assert "tesseract-ocr-tam" in failure["reason"]
    assert embed(store, "ocr", retry_failed=True).computed == 1
    assert column(store, "ocr")["tamil.png"] == f"{RAIN}\n{HOME}"


def test_boxes_are_where_the_lines_were_drawn(read):
    picture = backdrop((1200, 700))
    drawn = [
        write(picture, "UP HERE", (300, 100), 64),
        write(picture, "DOWN THERE", (800, 600), 64),
    ]
    boxes = read(picture)["boxes"]
    assert [box["text"] for box in boxes] == ["UP HERE", "DOWN THERE"]
    found = [[box[side] for side in ("left", "top", "right", "bottom")] for box in boxes]
    assert np.abs(np.subtract(found, drawn)).max() < 20


@pytest.mark.parametrize(
    "rows",
    [
        [[("first", "second"), ("third", "fourth")]],
        [[("first", "second")], [("third", "fourth")]],
        [[("one", "two"), ("three", "four")], [("five", "six"), ("seven", "eight")]],
    ],
    ids=["side by side", "stacked", "grid"],
)
def test_a_comic_is_read_panel_by_panel(read, rows):
    expected = [text for row in rows for panel in row for text in panel]
    assert read(panels(rows))["text"].lower().split() == expected


def test_blocks_side_by_side_are_not_interleaved(read):
    picture = backdrop((800, 500))
    write(picture, "A TITLE OVER BOTH OF THEM", (400, 50), 44)
    write(picture, "what they\nthink that\nwe do", (200, 250))
    write(picture, "what we\nreally do\nall day", (600, 250))
    expected = "A TITLE OVER BOTH OF THEM what they think that we do what we really do all day"
    assert read(picture)["text"].split() == expected.split()


@pytest.mark.parametrize("degrees", [-25, 12])
def test_tilted_text_is_read(read, degrees):
    picture = backdrop()
    write(picture, "this is fine really", (320, 240), 44)
    tilted = picture.rotate(degrees, Image.Resampling.BICUBIC, fillcolor="grey")
    assert read(tilted)["text"] == "this is fine really"


@pytest.mark.parametrize(
    ("size", "letters"),
    [
        ((4000, 3000), 200),
        ((1600, 1200), 20),
        ((170, 120), 16),
        ((1500, 36), 24),
        ((400, 5000), 36),
    ],
    ids=["huge", "small print", "thumbnail", "banner", "tall"],
)
def test_text_is_found_at_any_size(read, size, letters):
    picture = backdrop(size)
    write(picture, "still here today", (size[0] / 2, size[1] / 2), letters)
    assert read(picture)["text"] == "still here today"


@pytest.mark.parametrize("size", [(1, 1), (2, 7), (65_535, 1), (3, 65_535), (640, 480)])
def test_a_picture_without_text_gives_the_empty_string(read, size, no_tesseract):
    noise = np.random.default_rng(0).integers(256, size=(size[1], size[0], 3), dtype=np.uint8)
    for picture in (backdrop(size), Image.fromarray(noise)):
        assert read(picture) == {"text": "", "boxes": []}


def test_a_repeated_letter_counts_twice_only_across_a_blank():
    alphabet = ["", "a", "b", " "]
    reading = spell(np.eye(4)[[3, 1, 1, 0, 1, 3, 0, 3, 2, 2, 3]], alphabet)
    assert (reading.text, reading.confidence) == ("aa b", 1)


def test_every_text_encoder_falls_back_on_ocr():
    fallbacks = [encoder.fallback for encoder in BUILT_IN.values() if encoder.reads == "text"]
    assert set(fallbacks) == {OCR}


def test_a_bare_picture_gets_the_vector_of_its_words(store, folder, tiny_models, no_tesseract):
    meme("so much", "to read").save(folder / "bare.png")
    meme("never", "looked at").save(folder / "captioned.png")
    backdrop().save(folder / "plain.png")
    (folder / "broken.png").write_text("not a picture")
    ingest(store, folder)
    put(store, {"id": ["captioned.png", "empty"], "text": ["so much to read", ""]})

    ocr, text = embed(store, "distilbert", exact=True).features
    assert (ocr.name, ocr.computed, ocr.failed, text.failed) == ("ocr", 2, 1, 1)
    assert {id: text for id, text in column(store, "ocr").items() if text is not None} == {
        "bare.png": "so much\nto read",
        "plain.png": "",
    }
    assert [box["text"] for box in column(store, "ocr_boxes")["bare.png"]] == ["so much", "to read"]
    vectors = column(store, "distilbert")
    assert vectors["bare.png"] == pytest.approx(vectors["captioned.png"], abs=1e-5)
    assert vectors["plain.png"] == pytest.approx(vectors["empty"], abs=1e-5)
    assert vectors["bare.png"] != pytest.approx(vectors["empty"], abs=1e-2)

    new = encode([store.snapshot().features["distilbert"]], [NewMeme(folder / "bare.png")])
    assert new.x[0] == pytest.approx(vectors["bare.png"], abs=1e-5)
    assert embed(store, "distilbert", exact=True).computed == 0


def test_labelled_memes_are_ready_before_the_others_are_read(store, folder, tiny_models):
    for name in "abcde":
        meme("meme", name * 3).save(folder / f"{name}.png")
    ingest(store, folder)
    put(store, {"id": ["b.png", "e.png"], "label": [0, 1]})
    ready = []

    def progress(what, done, total):
        if (what, done, total) == ("ocr", 0, 3):
            ready.extend(id for id, vector in column(store, "distilbert").items() if vector)

    embed(store, "distilbert", exact=True, progress=progress)
    assert ready == ["b.png", "e.png"]
    assert all(column(store, "distilbert").values())


def test_a_language_makes_a_version_that_later_jobs_keep(store, folder, hmfs, no_tesseract):
    meme("so much", "to read").save(folder / "a.png")
    ingest(store, folder)

    def version(*options):
        return hmfs("embed", "--encoder", "ocr", *options, "--json").json["features"][0]["version"]

    assert version() == OCR.feature.version
    assert version("--set", "language=English") != OCR.feature.version
    assert version() == version("--set", "language=ms, zh") != OCR.feature.version
    for language, message in {"tamill": "'tamil'", "en+ta": "tesseract-ocr-tam"}.items():
        result = hmfs("embed", "--encoder", "ocr", "--set", f"language={language}")
        assert result.code == 1
        assert message in result.err


def test_other_weights_than_the_recipe_names_are_refused():
    with pytest.raises(HmfsError, match="pip install"):
        replace(OCR, detector="PP-OCRv6_det_small.onnx@000000").load(Hardware())


def test_reading_imports_nothing_that_needs_a_system_library():
    script = (
        "import sys; from PIL import Image; from hmfs.encoders import Hardware, ocr;"
        "ocr.OCR.load(Hardware()).encode([Image.new('RGB', (64, 64))]);"
        "print(*{'cv2', 'rapidocr', 'onnxruntime', 'torch'} & set(sys.modules))"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stdout.strip()) == (0, "")
