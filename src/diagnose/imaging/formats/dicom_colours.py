"""The colours of a DICOM frame. Where a compressed frame and its header disagree, the frame is believed (PS3.5 8.2)."""

import io
from contextlib import suppress
from typing import Any

import numpy as np
from PIL import Image, UnidentifiedImageError
from pydicom import Dataset, uid
from pydicom.encaps import get_frame
from pydicom.pixels import as_pixel_options, convert_color_space, get_decoder, pixel_array

from ..picture import Picture
from .dicom_codecs import LOSSY_JPEG, plugin_for

RGB, YBR, YBR_PARTIAL = "RGB", "YBR_FULL", "YBR_PARTIAL"
SUBSAMPLED = ("YBR_FULL_422", "YBR_PARTIAL_422")  # uncompressed, these take two samples a pixel
_CONVERTED_BY_PYDICOM = ("YBR_FULL", "YBR_FULL_422")
_SIZE_MARKER, _STYLE_MARKER = b"\xff\x4f\xff\x51", b"\xff\x52\x00"  # of JPEG 2000


def read_colours(dataset: Dataset, index: int) -> Picture:
    """Returns a frame of several samples a pixel, in RGB.

    Its stored pixels are as pydicom decodes them by the header. Ids rest on those, so they stay where that is wrong.
    """
    layout, plugin = _true_layout(dataset), plugin_for(dataset)
    decoder = get_decoder(dataset.file_meta.TransferSyntaxUID)
    samples, decoded = decoder.as_array(dataset, index=index, raw=True, decoding_plugin=plugin, **layout)
    space = _true_space(dataset, index)
    rgb = _as_rgb((samples >> max(dataset.BitsStored - 8, 0)).astype(np.uint8), space)
    if layout:
        with suppress(AttributeError, ValueError):  # pydicom refuses what the header says
            return Picture(pixel_array(dataset, index=index, decoding_plugin=plugin), rgb)
        return Picture(rgb, rgb)
    if decoded["photometric_interpretation"] not in _CONVERTED_BY_PYDICOM or samples.dtype != np.uint8:
        return Picture(samples, rgb)
    return Picture(rgb if space == YBR else convert_color_space(samples, YBR, RGB), rgb)


def _true_layout(dataset: Dataset) -> Any:
    """The options that overrule the header on the order of the samples. Most files need none."""
    syntax, planar = dataset.file_meta.TransferSyntaxUID, dataset.get("PlanarConfiguration")
    if syntax.is_encapsulated:  # each codec has an order of its own, and its decoder says if that is by planes
        return {} if planar == 0 else {"planar_configuration": 0}
    if dataset.PhotometricInterpretation == "YBR_PARTIAL_422":
        return {"planar_configuration": 0, "photometric_interpretation": "YBR_FULL_422"}
    if planar is None or (planar and dataset.PhotometricInterpretation in SUBSAMPLED):
        return {"planar_configuration": 0}
    return {}


def _true_space(dataset: Dataset, index: int) -> str:
    """Returns the colour space of the samples that the decoder gives."""
    syntax, stated = dataset.file_meta.TransferSyntaxUID, str(dataset.PhotometricInterpretation)
    if syntax in uid.JPEGTransferSyntaxes:
        # JPEG has no partial range, whatever the header calls it.
        by_header = YBR if stated.startswith("YBR") else stated
        return _space_of_jpeg(_compressed(dataset, index), is_lossy=syntax in LOSSY_JPEG) or by_header
    if syntax in uid.JPEG2000TransferSyntaxes and _is_decoded_to_rgb(_compressed(dataset, index)):
        return RGB
    if stated in ("YBR_ICT", "YBR_RCT"):  # a decoder has undone these, though a file may still name them
        return RGB
    return next((space for space in (YBR, YBR_PARTIAL) if stated.startswith(space)), stated)


def _compressed(dataset: Dataset, index: int) -> bytes:
    options: Any = as_pixel_options(dataset)
    frames, offsets = options["number_of_frames"], options.get("extended_offsets")
    return get_frame(dataset.PixelData, index, number_of_frames=frames, extended_offsets=offsets)


def _space_of_jpeg(frame: bytes, *, is_lossy: bool) -> str | None:
    """Returns the colour space that its markers name, if they do."""
    try:
        image: Any = Image.open(io.BytesIO(frame), formats=["JPEG"])
    except UnidentifiedImageError:  # Pillow opens only those of 8 bits
        return None
    if bytes(name for name, *_ in image.layer).upper() == b"RGB":
        return RGB
    if not is_lossy or len(image.layer) != 3:
        return None
    is_subsampled = len({(across, down) for _, across, down, _ in image.layer}) > 1
    if "jfif" in image.info or is_subsampled:
        return YBR
    return {0: RGB, 1: YBR}.get(image.info.get("adobe_transform"))


def _is_decoded_to_rgb(frame: bytes) -> bool:
    """Whether a JPEG 2000 frame has a colour transform or subsampled colours, either of which its decoder undoes."""
    start = frame.find(_SIZE_MARKER)
    style = frame.find(_STYLE_MARKER, start + 51)  # past the sizes of three components
    return min(start, style) >= 0 and (frame[style + 8] == 1 or frame[start + 46] > 1)


def _as_rgb(samples: np.ndarray, space: str) -> np.ndarray:
    if space == YBR_PARTIAL:  # PS3.3 C.7.6.3.1.2
        full = (samples - np.array([16.0, 128, 128])) * 255 / [219, 224, 224] + [0, 128, 128]
        return _as_rgb(full.round().clip(0, 255).astype(np.uint8), YBR)
    if space == YBR:
        return convert_color_space(samples, YBR, RGB)
    if space in ("HSV", "CMYK"):
        return np.asarray(Image.frombytes(space, samples.shape[1::-1], samples.tobytes()).convert(RGB))
    return samples[..., 1:] if space == "ARGB" else samples[..., :3]
