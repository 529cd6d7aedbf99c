"""PNG, JPEG, TIFF and their kin."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from ..limits import TOO_MANY_PIXELS, NotAnImage, Unreadable, make_room
from ..picture import Picture, aspect_of, finite, in_strips, tissue_range

_FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "WEBP", "GIF", "JPEG2000")
_SUFFIXES = {".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".webp", ".gif", ".jp2", ".dcm", ".dicom", ".ima"}
_OTHER_IMAGES = {".heic", ".heif", ".avif", ".jxl", ".pgm", ".ppm", ".czi", ".lif", ".nd2"}
_OTHER_STACKS = {".mp4", ".avi", ".mov", ".mkv", ".wmv", ".mgz", ".mgh", ".mnc"}
_WHITE_IS_ZERO = 0
_STRIP_ROWS = 256


@contextmanager
def open_raster(path: Path) -> Iterator[Any]:
    """Reads no more than the header. Given a path, Pillow would map the file, and so turn some TIFFs wrongly."""
    with path.open("rb") as stream:
        try:
            image = Image.open(stream, formats=_FORMATS)
        except Image.DecompressionBombError:
            raise Unreadable(TOO_MANY_PIXELS) from None
        except UnidentifiedImageError:
            if path.suffix.lower() in _OTHER_IMAGES:
                raise Unreadable("its format is not supported; convert it to PNG") from None
            if path.suffix.lower() in _OTHER_STACKS:
                raise Unreadable("its format is not supported; convert it to NIfTI, DICOM or a TIFF stack") from None
            if path.suffix.lower() in _SUFFIXES:
                raise Unreadable("it is not a valid image" if path.stat().st_size else "it is empty") from None
            raise NotAnImage from None
        yield image


def read_raster(path: Path) -> Picture:
    with open_raster(path) as image:
        make_room(image.height, image.width)
        is_cut_to_8_bits = image.mode in ("RGB", "RGBA") and _has_16_bits(image)
        is_deep = image.mode.startswith(("I", "F"))
        photometric = image.tag_v2.get(ExifTags.Base.PhotometricInterpretation) if image.format == "TIFF" else None
        aspect = (aspect_of(*map(float, image.info["dpi"])) if "dpi" in image.info else None) or 1.0
        orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
        stored = _as_array(image, image.mode if is_deep else _plain_mode(image))
        # Pillow turns a TIFF upright as it loads it, and then drops the tag.
        still_to_turn = image.getexif().get(ExifTags.Base.Orientation, 1)
    aspect = 1 / aspect if orientation in (5, 6, 7, 8) else aspect
    if is_cut_to_8_bits:
        whole = _at_full_depth(path)
        values = upright(_over_black(whole), orientation)
        # An id is of the 8 bits that Pillow keeps, unless those are all the same.
        stored = stored if np.ptp(stored[..., :3]) else whole
        return Picture(stored, values, 0, tissue_range(values)[1], aspect=aspect)
    if is_deep:
        values = finite(upright(stored, still_to_turn))
        return Picture(stored, values, *tissue_range(values), photometric == _WHITE_IS_ZERO, aspect=aspect)
    flat = in_strips(_flattened, stored) if stored.shape[2:] == (4,) else stored
    return Picture(stored, upright(flat, still_to_turn), aspect=aspect)


def upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Returns the pixels turned as the EXIF tag `orientation` says."""
    turned = pixels.swapaxes(0, 1) if orientation in (5, 6, 7, 8) else pixels
    down = -1 if orientation in (3, 4, 7, 8) else 1
    across = -1 if orientation in (2, 3, 6, 7) else 1
    return np.ascontiguousarray(turned[::down, ::across])


def _has_16_bits(image: Any) -> bool:
    if image.format == "TIFF":
        return 16 in image.tag_v2.get(ExifTags.Base.BitsPerSample, ())
    return image.format == "PNG" and ";16" in image.tile[0].args


def _plain_mode(image: Image.Image) -> str:
    if image.has_transparency_data:
        return "RGBA"
    return "L" if image.mode in ("1", "L") else "RGB"


def _as_array(image: Image.Image, mode: str) -> np.ndarray:
    """Strip by strip, since a conversion of the whole takes three copies."""
    image.load()
    if image.height <= _STRIP_ROWS:
        return np.array(image if image.mode == mode else image.convert(mode))
    first = np.asarray(image.crop((0, 0, 1, 1)).convert(mode))
    pixels = np.empty((image.height, image.width, *first.shape[2:]), first.dtype)
    for top in range(0, image.height, _STRIP_ROWS):
        strip = image.crop((0, top, image.width, min(top + _STRIP_ROWS, image.height)))
        pixels[top : top + strip.height] = strip if strip.mode == mode else strip.convert(mode)
    return pixels


def _flattened(rgba: np.ndarray) -> np.ndarray:
    strip = Image.fromarray(rgba)
    return np.asarray(Image.alpha_composite(Image.new("RGBA", strip.size, "black"), strip).convert("RGB"))


def _at_full_depth(path: Path) -> np.ndarray:
    """[h, w, samples] of a PNG or TIFF with 16 bits a sample."""
    import imagecodecs
    import tifffile

    content = path.read_bytes()
    if imagecodecs.png_check(content):
        return imagecodecs.png_decode(content)
    with tifffile.TiffFile(path) as file:
        page = file.pages.first
        return np.moveaxis(page.asarray(), page.axes.index("S"), -1)


def _over_black(samples: np.ndarray) -> np.ndarray:
    has_alpha = samples.shape[2] in (2, 4)
    values = samples[..., : -1 if has_alpha else None].astype(np.float32)
    if has_alpha:
        values *= samples[..., -1:] / np.float32(max(samples[..., -1].max(), 1))
    return values[..., 0] if values.shape[2] == 1 else values
