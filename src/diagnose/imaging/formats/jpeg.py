"""A decoder for pydicom from imagecodecs, for the JPEG files that its own refuse.

It comes last. Decoders of lossy JPEG differ by a few levels, so another order would change the ids of stored images.
"""

from contextlib import suppress
from typing import Any

from pydicom import uid
from pydicom.pixels import get_decoder

DECODER_DEPENDENCIES = dict.fromkeys(
    (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit, uid.JPEGLossless, uid.JPEGLosslessSV1), ("imagecodecs",)
)


def register() -> None:
    for syntax in DECODER_DEPENDENCIES:
        with suppress(ValueError):  # an exported model's copy of this module has done it
            get_decoder(syntax).add_plugin("imagecodecs", (__name__, "decode"))


def is_available(syntax: str) -> bool:
    return syntax in DECODER_DEPENDENCIES


def decode(frame: bytes, runner: Any) -> bytes:
    import imagecodecs

    # pydicom converts the colours itself, by the header.
    space = "RGB" if runner.samples_per_pixel == 3 else None
    pixels = imagecodecs.jpeg_decode(frame, colorspace=space, outcolorspace=space)
    runner.set_option("planar_configuration", 0)
    return pixels.astype(f"<u{runner.bits_allocated // 8}").tobytes()
