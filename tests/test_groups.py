import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lettering import write
from PIL import Image, ImageOps

from hmfs.encoders.thumbnails import thumbnail
from hmfs.heads.measuring.folds import make_folds
from hmfs.heads.rules import apply_rules
from hmfs.queries.reposts import lookalikes
from hmfs.queries.reposts.groups import Identities, Kin, find_groups, occurs_in
from hmfs.queries.reposts.identities import plain_caption


def memes(*rows):
    """From (file, picture, caption)."""
    files, pictures, texts = zip(*rows, strict=True)
    small = [picture and thumbnail(picture) for picture in pictures]
    return Identities(
        list(files),
        [plain_caption(text) for text in texts],
        np.array([picture is not None for picture in pictures]),
        lambda some: np.stack([small[meme] for meme in some]),
    )


def picture(seed, caption=None):
    blobs = np.random.default_rng(seed).integers(256, size=(12, 12, 3), dtype=np.uint8)
    drawn = Image.fromarray(blobs).resize((400, 300), Image.Resampling.BICUBIC)
    if caption:
        write(drawn, caption, (200, 30), 30, outline="white")
    return drawn


def recompressed(original):
    original.resize((200, 150)).save(file := io.BytesIO(), "JPEG", quality=30)
    return Image.open(file)


A, B, C = map(picture, range(3))


@pytest.mark.parametrize("seed", range(4))
def test_pixels_alone_tell_a_repost_from_a_new_caption(seed):
    original = picture(seed, "WHEN THE TEST PASSES")
    pictures = [
        original,
        recompressed(original),
        recompressed(ImageOps.crop(original, (16, 3, 8, 12))),
        recompressed(ImageOps.expand(original, (30, 0, 12, 25), "white")),
        picture(seed, "WHEN MY BUILD BREAKS"),
        picture(seed),
        picture(seed + 100, "WHEN THE TEST PASSES"),
    ]
    kin = Kin(memes(*((str(n), each, "") for n, each in enumerate(pictures))))
    assert kin.reposts.tolist() == [0, 0, 0, 0, 1, 2, 3]
    assert kin.pictures.tolist() == [0, 0, 0, 0, 0, 0, 1]


def test_a_copy_with_no_caption_does_not_make_a_template_one_repost():
    kin = Kin(memes(("a", A, "one joke"), ("a", A, ""), ("a", A, "something else")))
    assert kin.reposts.tolist() == [0, 0, 1]


def test_blank_pictures_match_only_in_the_same_grey():
    blanks = [
        Image.new("RGB", (9 + n, 1 + n), grey) for n, grey in enumerate(2 * ["white", "#000"])
    ]
    assert Kin(memes(*((str(b.size), b, "") for b in blanks))).reposts.tolist() == [0, 1, 0, 1]


def test_a_shared_file_picture_or_caption_makes_a_group():
    groups = find_groups(
        memes(
            ("a", A, "one"),
            ("b", recompressed(A), "two"),
            ("c", B, "TWO!"),
            ("d", None, "three"),
            ("d", None, "four"),
            ("e", C, ""),
            (None, None, ""),
            (None, None, ""),
        )
    )
    assert groups.tolist() == [0, 0, 0, 1, 1, 2, 3, 4]


def test_captions_without_latin_words_are_told_apart():
    texts = ["😂😂", "😂😂 ", "🔥", "नमस्ते", "नमस्ता", "你好", "你好！"]
    groups = find_groups(memes(*((None, None, text) for text in texts)))
    assert groups.tolist() == [0, 0, 1, 2, 3, 4, 4]


def test_a_chain_does_not_swallow_the_set():
    chain = memes(*((f"file{i // 2}", None, f"caption {(i + 1) // 2}") for i in range(1000)))
    groups = find_groups(chain)
    assert np.bincount(groups).max() == 100
    assert (groups[::2] == groups[1::2]).all()


def test_reposts_are_found_among_many_uses_of_a_template_with_few_comparisons(monkeypatch):
    monkeypatch.setattr(lookalikes, "_LEAF", 16)
    random, pictures = np.random.default_rng(0), np.stack([thumbnail(A)] * 600)
    pictures[:, 2:8] = random.integers(256, size=(600, 2, 16)).repeat(3, 1).repeat(3, 2)
    pictures[500:] = (pictures[:100] + random.integers(3, size=(100, 48, 48))).clip(0, 255)
    assert lookalikes.lookalikes(pictures.__getitem__, 600).shape[1] <= 5 * 600
    files = [str(number) for number in range(600)]
    kin = Kin(Identities(files, [""] * 600, np.ones(600, bool), pictures.__getitem__))
    assert kin.reposts.tolist() == [*range(500), *range(100)]
    assert set(kin.pictures) == {0}


def test_a_repost_is_the_same_meme_and_not_just_its_template():
    caption, copy = "we were told to stay at home all spring", recompressed(A)
    train = memes(("a", A, caption), (None, None, "only words"))
    cases = [
        (("a", A, "Wewere told  to STAY at home all spring!"), True),
        (("a", A, "we were told to stay at work all winter"), False),
        (("b", copy, "we wore tald to stay at home all spring. imgflip"), True),
        (("c", copy, "another joke on the template"), False),
        (("d", picture(0, "a watermark"), caption), True),
        (("e", copy, ""), True),
        (("f", B, caption), False),
        ((None, None, caption), True),
        ((None, None, "Only words"), True),
        ((None, None, ""), False),
    ]
    assert [occurs_in(memes(meme), train)[0] for meme, _ in cases] == [
        is_one for _, is_one in cases
    ]


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 30)), min_size=1), st.integers(2, 6))
def test_folds_keep_groups_whole_and_none_is_empty(rows, count):
    y, groups = np.array(rows).T
    folds = make_folds(y, groups, count, seed=0)
    assert len(set(zip(groups, folds, strict=True))) == len(set(groups))
    assert set(folds) == set(range(min(count, len(set(groups)))))


def test_folds_spread_a_rare_class():
    y = np.r_[np.ones(5, int), np.zeros(95, int)]
    folds = make_folds(y, np.arange(100), 5, seed=3)
    assert sorted(folds[:5]) == [0, 1, 2, 3, 4]
    assert np.bincount(folds).tolist() == [20] * 5


def test_the_pair_and_triple_rules():
    rows = [
        (("a", None, "x"), 0.2, 1),  # A triple's centre, and its two twins.
        (("a", None, "y"), 0.9, 0),
        (("b", None, "x"), 0.8, 0),
        (("c", None, "p"), 0.4, 1),  # A pair.
        (("d", None, "p"), 0.3, 0),
        (("e", None, "r"), 0.6, 0.6),  # A repost is no pair.
        (("e", None, "r"), 0.7, 0.7),
        (("f", None, "alone"), 0.5, 0.5),
    ]
    identities, before, after = zip(*rows, strict=True)
    scores = np.array(before)
    assert apply_rules(np.c_[1 - scores, scores], memes(*identities))[:, 1].tolist() == list(after)
