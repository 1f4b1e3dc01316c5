import io

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw

from hmfs.encoders.phash import perceptual_hash
from hmfs.heads.folds import make_folds
from hmfs.heads.rules import apply_rules
from hmfs.queries.groups import (
    REPOST_BITS,
    TEMPLATE_BITS,
    Identities,
    find_groups,
    occurs_in,
    plain_caption,
)

A, B, C = 0, 2**32 - 1, 2**64 - 2**32


def memes(*rows):
    """From (file, picture, caption)."""
    files, pictures, captions = zip(*rows, strict=True)
    return Identities(list(files), list(pictures), [plain_caption(text) for text in captions])


def picture(seed):
    blobs = np.random.default_rng(seed).integers(256, size=(12, 12, 3), dtype=np.uint8)
    return Image.fromarray(blobs).resize((400, 300), Image.Resampling.BICUBIC)


def distance(one, other):
    return (perceptual_hash(one) ^ perceptual_hash(other)).bit_count()


def test_the_hash_survives_resizing_recompression_and_a_caption():
    for seed in range(5):
        original, file, captioned = picture(seed), io.BytesIO(), picture(seed)
        original.resize((170, 128)).save(file, "JPEG", quality=30)
        ImageDraw.Draw(captioned).text((20, 10), "WHEN THE TEST PASSES", font_size=26)
        assert distance(original, Image.open(file)) <= REPOST_BITS
        assert distance(original, captioned) <= TEMPLATE_BITS
        assert distance(original, picture(seed + 100)) > TEMPLATE_BITS


def test_a_shared_file_picture_or_caption_makes_a_group():
    groups = find_groups(
        memes(
            ("a", A, "one"),
            ("b", A ^ 0b1111, "two"),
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


def test_near_hashes_are_found_among_many():
    random = np.random.default_rng(0)
    hashes = random.integers(2**64, size=5000, dtype=np.uint64).tolist()
    flips = [sum(1 << int(b) for b in random.choice(64, 8, replace=False)) for _ in range(300)]
    hashes += [original ^ flip for original, flip in zip(hashes, flips, strict=False)]
    groups = find_groups(memes(*((None, each, "") for each in hashes)))
    assert (groups[:300] == groups[5000:]).all()
    assert len(set(groups)) > 4990


def test_a_repost_is_the_same_meme_and_not_just_its_template():
    train = memes(("a", A, "we were told to stay at home all spring"), (None, None, "only words"))
    cases = {
        ("a", A, "read differently"): True,
        ("b", A ^ 0b11, "We were told to stay at home all spring. imgflip"): True,
        ("c", A ^ 0b11, "another joke on the template"): False,
        ("d", B, "we were told to stay at home all spring"): False,
        (None, None, "Only words"): True,
        (None, None, ""): False,
    }
    assert occurs_in(memes(*cases), train).tolist() == list(cases.values())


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
