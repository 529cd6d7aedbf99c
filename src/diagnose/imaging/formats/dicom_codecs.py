"""Decodes JPEG and JPEG-LS in DICOM with imagecodecs, as a plugin of pydicom's.

Decoders of lossy JPEG differ by a few levels, and an id rests on the pixels. So the plugin is always asked for by name,
whichever others are installed. JPEG 2000 is left to pydicom's own, since imagecodecs rounds its colours differently.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar

import numpy as np
from pydicom import Dataset, uid
from pydicom.pixels import get_decoder
from pydicom.pixels.decoders.base import DecodeRunner

LOSSY_JPEG = (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit)
_LOSSLESS_JPEG = (uid.JPEGLossless, uid.JPEGLosslessSV1)
_SYNTAXES = (*LOSSY_JPEG, *_LOSSLESS_JPEG, *uid.JPEGLSTransferSyntaxes)
# The header of a lossless scan of one or three components, whose last byte is the point transform (T.81, B.2.3).
_LOSSLESS_SCAN = re.compile(rb"\xff\xda\x00(?:\x08\x01..|\x0c\x03.{6})[\x01-\x07]\x00(.)", re.DOTALL)
_lossy_decoder: ContextVar[Callable[[bytes], np.ndarray] | None] = ContextVar("lossy_decoder", default=None)


def plugin_for(dataset: Dataset) -> str:
    """Returns the `decoding_plugin` to give pydicom for this data set."""
    return __name__ if dataset.file_meta.TransferSyntaxUID in _SYNTAXES else ""


def point_transform(pixel_data: bytes) -> int:
    """Returns how many low bits the first lossless JPEG in it has dropped."""
    scan = _LOSSLESS_SCAN.search(pixel_data)
    return scan[1][0] if scan else 0


def is_lossy_jpeg(syntax: str, pixel_data: bytes) -> bool:
    """Tells whether earlier releases decoded it to other pixels. The start of the data is enough."""
    return syntax in LOSSY_JPEG or (syntax in _LOSSLESS_JPEG and point_transform(pixel_data) > 0)


@contextmanager
def decoding_lossy_jpeg_with(decoder: Callable[[bytes], np.ndarray]) -> Iterator[None]:
    """Lets another decoder try each lossy JPEG first, in this thread."""
    token = _lossy_decoder.set(decoder)
    try:
        yield
    finally:
        _lossy_decoder.reset(token)


def is_available(syntax: str) -> bool:
    """Tells pydicom whether the plugin decodes this transfer syntax."""
    return syntax in _SYNTAXES


def decode(frame: bytes, runner: DecodeRunner) -> bytes:
    """Returns a frame's samples pixel by pixel, as pydicom asks of a plugin."""
    samples = _samples(frame, runner)
    return samples.astype(f"<u{runner.pixel_dtype.itemsize}", copy=False).tobytes()


def _samples(frame: bytes, runner: DecodeRunner) -> np.ndarray:
    import imagecodecs

    if runner.transfer_syntax in uid.JPEGLSTransferSyntaxes:
        runner.set_option("planar_configuration", 0)  # not for JPEG, whose ids rest on the header even if it is wrong
        samples = imagecodecs.jpegls_decode(frame)
        is_planar = samples.ndim == 3 and samples.shape[:2] != (runner.rows, runner.columns)
        return np.moveaxis(samples, 0, -1) if is_planar else samples
    other_decoder = _lossy_decoder.get()
    if other_decoder and is_lossy_jpeg(runner.transfer_syntax, frame):
        with suppress(Exception):  # a damaged or unusual file can fail in any way
            return other_decoder(frame)
    space = "RGB" if runner.samples_per_pixel == 3 else None  # so that none is converted: pydicom goes by the header
    return imagecodecs.jpeg_decode(frame, colorspace=space, outcolorspace=space)


for _syntax in _SYNTAXES:
    get_decoder(_syntax).add_plugin(__name__, (__name__, "decode"))  # an exported model's copy has another name
