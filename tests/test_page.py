"""The page, in Chromium. With HMFS_SCREENSHOTS set to a folder, each view is saved there."""

import os
import re
import shutil
from pathlib import Path

import pytest
from kit import put
from playwright.sync_api import expect, sync_playwright
from served import AWKWARD_IDS, MARKUP, TOKEN, make_store, serving

from hmfs.queries import sql

pytestmark = pytest.mark.real
PATIENCE_MS = 120_000
expect.set_options(timeout=PATIENCE_MS)


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    return make_store(tmp_path_factory.mktemp("page"))


@pytest.fixture(scope="module")
def url(made):
    with serving("--store", made[0].path) as (url, _):
        yield url


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    assert chromium, "these tests need chromium on PATH"
    offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu", offline])


@pytest.fixture
def page(browser):
    """A script error, a breach of the policy or a request to another site fails the test."""
    page, faults = browser.new_page(viewport={"width": 1280, "height": 800}), []
    page.set_default_timeout(PATIENCE_MS)
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda said: "Policy" in said.text and faults.append(said.text))
    page.on("request", lambda r: r.url.startswith("http://127.0.0.1:") or faults.append(r.url))
    yield page
    page.close()
    assert faults == []


def settled(page, selector, name=None):
    expect(page.locator(selector).first).to_be_visible()
    expect(page.locator("[aria-busy], .waiting")).to_have_count(0)
    if name and (folder := os.environ.get("HMFS_SCREENSHOTS")):
        page.wait_for_timeout(500)
        page.screenshot(path=Path(folder, f"{name}.png"))


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def reviews(store):
    return sql(store, "SELECT id, label, state FROM reviews ORDER BY time").to_pylist()


def test_no_picture_arrives_sharp_until_it_is_asked_for(page, url):
    sizes = []
    page.on("request", lambda request: sizes.extend(re.findall(r"size=(\w+)", request.url)))
    page.goto(url)
    settled(page, ".card", "gallery")
    first = page.locator(".card img").first
    expect(first).to_have_js_property("naturalWidth", 16)
    assert set(sizes) == {"blurred"}
    press(page, "ArrowDown", "r")
    expect(first).to_have_js_property("naturalWidth", 320)
    expect(page.locator(".picture.blurred")).to_have_count(59)
    press(page, "b")
    expect(page.locator(".picture.blurred")).to_have_count(0)


def test_keys_open_memes_whose_captions_and_ids_stay_text(page, url):
    page.goto(url)
    settled(page, ".card")
    expect(page.locator(".caption").first).to_have_text(MARKUP)
    press(page, "ArrowDown", "Enter")
    for id in AWKWARD_IDS:
        expect(page.locator("h1")).to_have_text(id)
        settled(page, ".below .card", "meme")
        expect(page.locator(".stage img")).to_have_js_property("naturalWidth", 16)
        expect(page.locator(".below .card")).to_have_count(6 + 12)
        assert page.locator("main script, .caption *").count() == 0
        press(page, "j")
    expect(page.locator("h1")).to_have_text("00004")
    press(page, "Escape")
    expect(page.locator(".card:focus-within")).to_contain_text("00004")


def test_search_by_sql_phrase_and_picture(page, url, made):
    page.on("filechooser", lambda chooser: chooser.set_files(made[1] / "img/00042.png"))
    page.goto(url)
    settled(page, ".card")
    press(page, "f")
    page.keyboard.type("split = 'dev' -- a comment\n")
    expect(page.locator(".card")).to_have_count(20)
    page.locator("#choose-label").select_option("unlabelled")
    expect(page.locator(".empty")).to_contain_text("No meme matches")
    page.fill("#where", "lable = 1")
    press(page, "Enter")
    expect(page.get_by_role("alert")).to_contain_text("lable")

    page.goto(f"{url}/#gallery")
    settled(page, ".card")
    press(page, "Escape", "/")
    page.keyboard.type(f"{MARKUP}\n")
    expect(page.locator(".card").first).to_contain_text("≈ 1.00")
    press(page, "Escape", "p")
    expect(page.locator(".card").first).to_contain_text("00042")


def test_the_map_is_walked_by_keys(page, url):
    page.goto(f"{url}/#map?colour=score")
    settled(page, "canvas")
    press(page, "ArrowLeft")
    settled(page, ".focal .card", "map")
    id = page.locator(".focal .card bdi.clip").inner_text()
    press(page, "+", "Enter")
    expect(page.locator("h1")).to_have_text(id)


def test_runs_are_compared_and_their_disagreements_shown(page, url):
    page.goto(f"{url}/#runs?runs=both,words")
    settled(page, ".differences", "runs")
    expect(page.locator(".differences h3")).to_contain_text("both minus words")
    page.get_by_text("See where they disagree").click()
    settled(page, ".card")
    assert 0 < page.locator(".card").count() < 20


def test_quick_keys_label_the_memes_shown_and_undo_outlives_a_reload(page, url, made):
    page.goto(f"{url}/#review?queue=random")
    shown = []
    for key in "10s" * 8:  # More than one fetch of the queue gives.
        shown.append(page.locator(".stage .small bdi").inner_text())
        press(page, key)
    expect(page.get_by_text("saving…")).to_have_count(0)
    settled(page, ".facts", "review")
    assert len(set(shown)) == 24
    expected = list(zip(shown, [1, 0, None] * 8, strict=True))
    assert [(each["id"], each["label"]) for each in reviews(made[0])] == expected

    page.reload()
    settled(page, ".stage .caption")
    press(page, "u", "u")
    expect(page.locator("#toast")).to_contain_text(shown[-2])
    expect(page.locator(".stage .small bdi")).to_have_text(shown[-2])
    assert [each["state"] for each in reviews(made[0])[-3:]] == ["current", "undone", "undone"]

    press(page, "g", "f")
    expect(page.locator(".refit")).to_contain_text("Fitted both-r1")
    expect(page.locator("#run")).to_have_value("both-r1")


def test_a_review_that_fails_says_so_and_its_meme_comes_back(page, url):
    page.goto(f"{url}/#review")
    id = page.locator(".stage a bdi").inner_text()
    page.route("**/api/review", lambda route: route.abort())
    press(page, "1")
    expect(page.locator("#toast")).to_contain_text("Not saved")
    expect(page.locator(".stage a bdi")).to_have_text(id)


def test_every_view_fits_a_narrow_dark_window(page, url):
    page.set_viewport_size({"width": 320, "height": 700})
    page.emulate_media(color_scheme="dark")
    views = {"#gallery": ".card", "#meme?id=00003": ".below .card", "#map": "canvas"}
    views |= {"#review": ".stage .caption", "#runs": ".metric", "docs": "form"}
    for address, selector in views.items():
        page.goto(f"{url}/{address}")
        settled(page, selector, "narrow-" + re.search(r"\w+", address)[0])
        assert page.evaluate("() => document.documentElement.scrollWidth") == 320, address
    page.locator("form [name=id]").first.fill("00003")
    press(page, "Enter")
    expect(page.locator("form pre")).to_contain_text('"score"')


def test_a_bare_store_of_lists_behind_a_token(page, store):
    put(store, {"id": ["a", "b"], "text": ["one", "two"], "label": [["cats", MARKUP], None]})
    with serving(HMFS_TOKEN=TOKEN) as (url, _):
        page.goto(url)
        page.fill("#token", "wrong")
        press(page, "Enter")
        expect(page.get_by_role("alert")).to_be_visible()
        page.fill("#token", TOKEN)
        press(page, "Enter")
        settled(page, ".card", "bare")
        expect(page.locator(".picture, #blur:visible")).to_have_count(0)
        for key, advice in {"m": "hmfs embed", "c": "hmfs fit"}.items():
            press(page, "g", key)
            expect(page.locator(".empty")).to_contain_text(advice)

        page.goto(f"{url}/#review?where=label IS NULL")
        settled(page, ".stage .caption")
        press(page, "1", "2", "Enter")
        expect(page.locator(".stage")).to_contain_text("Nothing is left")
        expect(page.get_by_text("saving…")).to_have_count(0)
    assert reviews(store) == [{"id": "b", "label": [MARKUP, "cats"], "state": "current"}]
