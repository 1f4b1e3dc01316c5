"""From an image's bytes to the RGB picture that a person sees. Safe to call from many threads."""

import io
from contextlib import suppress

from PIL import ExifTags, Image, ImageFile

from ..featurestore.errors import BadImage

MAX_PIXELS = 80_000_000
MAX_SIDE = 65_535

_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def decode(data: bytes, at_least: int | None = None) -> Image.Image:
    """The first frame, upright, in RGB, with white behind whatever is transparent.

    With `at_least`, a JPEG may come out smaller, but no side is reduced below that many pixels.
    """
    stream = _Stream(data)
    try:
        image = _reader_for(data)(stream)
        width, height = image.size
        if width * height > MAX_PIXELS or max(width, height) > MAX_SIDE:
            raise BadImage(
                f"the image has {width:,} x {height:,} pixels; "
                f"the limits are {MAX_PIXELS:,} in all and {MAX_SIDE:,} a side"
            )
        if at_least and image.format == "JPEG":
            image.draft(None, (at_least, at_least))
        stream.ran_dry = False
        image.load()
        # A program that imports hmfs may have told Pillow to paint the missing part grey.
        if ImageFile.LOAD_TRUNCATED_IMAGES:
            _require_whole(image, stream)
        turn = _turn(image)
        picture = _to_rgb(image)
        return picture if turn is None else picture.transpose(turn)
    except BadImage:
        raise
    except MemoryError:
        raise BadImage("there is not enough memory to decode the image") from None
    except Exception as error:  # Decoders report damage with a dozen unrelated exception types.
        raise BadImage(f"damaged image: {' '.join(str(error).split())}") from None


class _Stream(io.BytesIO):
    """Bytes that remember whether a decoder asked for more than there was."""

    def __init__(self, data: bytes) -> None:
        super().__init__(data)
        self.length, self.ran_dry = len(data), False

    def read(self, size: int | None = -1, /) -> bytes:
        self.ran_dry |= self.tell() >= self.length
        return super().read(size)


def _require_whole(image: Image.Image, stream: _Stream) -> None:
    if image.format == "HEIF":
        from pillow_heif import read_heif

        read_heif(stream.getvalue())
    elif stream.ran_dry:
        raise OSError("image file is truncated")


def _reader_for(data: bytes) -> type[ImageFile.ImageFile]:
    """Picks by content. `Image.open` would obey the host's settings and try any plugin, EPS too."""
    if data.startswith(b"\xff\xd8\xff"):
        from PIL.JpegImagePlugin import JpegImageFile as reader
    elif data.startswith(b"\x89PNG"):
        from PIL.PngImagePlugin import PngImageFile as reader
    elif data.startswith(b"GIF8"):
        from PIL.GifImagePlugin import GifImageFile as reader
    elif data.startswith(b"RIFF") and data[8:12] == b"WEBP":
        from PIL.WebPImagePlugin import WebPImageFile as reader
    elif data.startswith(b"BM"):
        from PIL.BmpImagePlugin import BmpImageFile as reader
    elif data.startswith((b"II*\0", b"MM\0*")):
        from PIL.TiffImagePlugin import TiffImageFile as reader
    elif (brands := _brands(data)) & {b"avif", b"avis"}:
        from PIL.AvifImagePlugin import AvifImageFile as reader
    elif brands & {b"heic", b"heix", b"hevc", b"hevx", b"mif1", b"msf1"}:
        from pillow_heif import HeifImageFile as reader
    elif not data:
        raise BadImage("the file is empty")
    else:
        raise BadImage("not a JPEG, PNG, WebP, GIF, AVIF, HEIC, BMP or TIFF image")
    return reader


def _brands(data: bytes) -> set[bytes]:
    """The formats that an ISO media file (AVIF, HEIC, MP4) says it follows."""
    if data[4:8] != b"ftyp":
        return set()
    end = min(int.from_bytes(data[:4]), 256)
    return {data[start : start + 4] for start in range(8, end, 4)}


def _turn(image: Image.Image) -> Image.Transpose | None:
    with suppress(Exception):  # Viewers show a picture with damaged EXIF as it is stored.
        return _UPRIGHT.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    return None


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):
        image = _to_eight_bits(image)
    if image.mode == "CMYK" and (profile := image.info.get("icc_profile")):
        from PIL import ImageCms

        with suppress(OSError, ImageCms.PyCMSError):  # A damaged profile is ignored.
            source, screen = io.BytesIO(profile), ImageCms.createProfile("sRGB")
            image = ImageCms.profileToProfile(image, source, screen, outputMode="RGB") or image
    if image.has_transparency_data:
        front = image.convert("RGBA")
        image = Image.new("RGB", front.size, "white")
        image.paste(front, mask=front)
    # `convert` would copy it. Other formats' pictures hold on to their decoder.
    return image if (image.format, image.mode) == ("JPEG", "RGB") else image.convert("RGB")


def _to_eight_bits(image: Image.Image) -> Image.Image:
    """Scales deep greys, which Pillow's `convert` would clip to white."""
    import numpy as np

    values = np.asarray(image)
    if image.mode.startswith("I;16"):
        grey = (values >> 8).astype(np.uint8)
    else:
        # 32-bit files do not say what white is, so take the first usual range that fits.
        values = np.nan_to_num(values).clip(0)
        top = float(values.max())
        white = next((limit for limit in (1, 255, 65_535) if top <= limit), top)
        grey = (values * np.float32(255 / white)).round().astype(np.uint8)
    if isinstance(clear := image.info.get("transparency"), int):
        grey[values == clear] = 255
    return Image.fromarray(grey)
