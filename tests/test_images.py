import io
import os
import struct
import zlib

import numpy as np
import pillow_heif
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageFile

from hmfs.encoders.images import decode
from hmfs.featurestore.errors import BadImage
from hmfs.featurestore.fingerprints import MAX_IMAGE_BYTES
from hmfs.featurestore.images import read_image

FORMATS = ["JPEG", "PNG", "WEBP", "GIF", "AVIF", "HEIF", "BMP", "TIFF"]


def quarters():
    image = Image.new("RGB", (96, 64), "white")
    image.paste((200, 30, 30), (0, 0, 48, 32))
    image.paste((30, 200, 30), (48, 0, 96, 32))
    image.paste((30, 30, 200), (0, 32, 48, 64))
    return image


def noise():
    return Image.fromarray(np.random.default_rng(0).integers(0, 256, (96, 96, 3), dtype=np.uint8))


def saved(image, kind, **options):
    file = io.BytesIO()
    if kind == "HEIF":
        pillow_heif.from_pillow(image).save(file, **options)
    else:
        image.save(file, kind, **options)
    return file.getvalue()


def distance(a, b):
    assert (a.mode, a.size) == (b.mode, b.size)
    return np.abs(np.asarray(a, float) - np.asarray(b, float)).mean()


@pytest.mark.parametrize("kind", FORMATS)
def test_every_format_gives_the_picture(kind):
    assert distance(decode(saved(quarters(), kind)), quarters()) < 5


def test_an_ordinary_jpeg_is_exactly_what_pillow_gives():
    data = saved(noise(), "JPEG")
    assert decode(data).tobytes() == Image.open(io.BytesIO(data)).convert("RGB").tobytes()


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "AVIF", "HEIF", "TIFF"])
@pytest.mark.parametrize(
    ("orientation", "stored"),
    [(3, Image.ROTATE_180), (6, Image.ROTATE_90), (8, Image.ROTATE_270), (5, Image.TRANSPOSE)],
)
def test_exif_rotation_is_applied_once(kind, orientation, stored):
    exif = Image.Exif()
    exif[0x0112] = orientation
    data = saved(quarters().transpose(stored), kind, exif=exif.tobytes())
    assert distance(decode(data), quarters()) < 5


def test_damaged_exif_does_not_spoil_a_good_picture():
    assert distance(decode(saved(quarters(), "PNG", exif=b"Exif\0\0junk")), quarters()) == 0


@pytest.mark.parametrize("kind", ["JPEG", "TIFF"])
@pytest.mark.parametrize("options", [{}, {"icc_profile": b"not a profile"}])
def test_cmyk_keeps_its_colours(kind, options):
    assert distance(decode(saved(quarters().convert("CMYK"), kind, **options)), quarters()) < 5


@pytest.mark.parametrize(
    ("kind", "values"),
    [
        ("PNG", np.array([[0, 128 * 257, 65535]], np.uint16)),
        ("TIFF", np.array([[0, 128 * 257, 65535]], ">u2")),
        ("TIFF", np.array([[0, 128 * 257, 65535]], np.int32)),
        ("TIFF", np.array([[0, 128 / 255, 1]], np.float32)),
    ],
)
def test_deep_greys_are_scaled_not_clipped(kind, values):
    picture = decode(saved(Image.fromarray(values), kind))
    assert np.asarray(picture)[0, :, 0].tolist() == [0, 128, 255]


@pytest.mark.parametrize(
    ("kind", "image", "options"),
    [
        ("PNG", Image.new("RGBA", (8, 8), (9, 9, 9, 0)), {}),
        ("WEBP", Image.new("RGBA", (8, 8), (9, 9, 9, 0)), {"lossless": True}),
        ("PNG", Image.new("LA", (8, 8), (9, 0)), {}),
        ("PNG", Image.new("RGB", (8, 8), (9, 9, 9)), {"transparency": (9, 9, 9)}),
        ("PNG", Image.new("I;16", (8, 8), 900), {"transparency": 900}),
        ("PNG", Image.new("P", (8, 8), (9, 9, 9)), {"transparency": 0}),
        ("GIF", Image.new("P", (8, 8), (9, 9, 9)), {"transparency": 0}),
    ],
)
def test_what_is_transparent_is_white(kind, image, options):
    assert decode(saved(image, kind, **options)).getcolors() == [(64, (255, 255, 255))]


def test_half_transparent_black_is_grey():
    data = saved(Image.new("RGBA", (1, 1), (0, 0, 0, 128)), "PNG")
    assert decode(data).getpixel((0, 0)) == (127, 127, 127)


def test_an_animation_gives_its_first_frame():
    later = Image.new("RGB", (96, 64))
    data = saved(quarters(), "GIF", save_all=True, append_images=[later])
    assert distance(decode(data), quarters()) == 0


@pytest.mark.parametrize("kind", FORMATS)
@pytest.mark.parametrize("host_allows_it", [False, True])
def test_a_truncated_file_is_a_failure(kind, host_allows_it, monkeypatch):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", host_allows_it)
    data = saved(noise(), kind)
    assert decode(data).size == (96, 96)
    with pytest.raises(BadImage, match="damaged"):
        decode(data[: len(data) * 2 // 3])


@pytest.mark.parametrize("data", [b"<html>404</html>", saved(quarters(), "EPS"), b"P6 1 1 255 abc"])
def test_other_formats_are_refused(data):
    with pytest.raises(BadImage, match="not a JPEG"):
        decode(data)


@pytest.mark.parametrize("size", [(10_000, 10_000), (60_000, 60_000), (1, 1_000_000)])
def test_too_many_pixels_are_refused_from_the_header(size, recwarn):
    data = bytearray(saved(quarters(), "PNG"))
    data[16:24] = struct.pack(">II", *size)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    with pytest.raises(BadImage, match="the limits are"):
        decode(bytes(data))
    assert not recwarn


def test_at_least_shrinks_a_jpeg_no_further_than_asked():
    assert decode(saved(quarters(), "JPEG"), at_least=16).size == (24, 16)


def test_pillow_is_left_as_the_host_set_it():
    decode(saved(quarters(), "HEIF"))
    assert "HEIF" not in Image.OPEN
    assert not ImageFile.LOAD_TRUNCATED_IMAGES


SAMPLES = [saved(quarters(), kind) for kind in ("JPEG", "PNG", "GIF", "WEBP", "BMP")]


@pytest.mark.filterwarnings("ignore")
@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.sampled_from(SAMPLES), st.integers(0, 200), st.binary(min_size=1, max_size=2))
def test_damage_gives_a_picture_or_a_reason(data, at, junk):
    try:
        assert decode(data[:at] + junk + data[at + len(junk) :]).mode == "RGB"
    except BadImage as error:
        assert str(error)


def test_only_regular_files_of_a_sane_size_are_read(tmp_path):
    (tmp_path / "fine").write_bytes(b"abc")
    os.mkfifo(tmp_path / "pipe")
    with (tmp_path / "huge").open("wb") as file:
        file.truncate(MAX_IMAGE_BYTES + 1)
    assert read_image(tmp_path / "fine") == b"abc"
    for name, reason in [
        ("pipe", "regular"),
        (".", "regular"),
        ("huge", "limit"),
        ("x", "no such"),
    ]:
        with pytest.raises(BadImage, match=reason):
            read_image(tmp_path / name)
