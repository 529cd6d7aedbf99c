"""One whole number for each value, grey or colour that a mask's file may hold."""

from collections.abc import Sequence

import numpy as np

COLOURED = 1 << 24  # is added to a colour's 0xRRGGBB, to tell it from a grey value
CLEAR = 1 << 25  # a transparent pixel
BLACK, WHITE = 0, 255
# Pascal VOC's colours of its first classes, and of what nobody has judged.
VOC_CLASSES = [(128, 0, 0), (0, 128, 0), (128, 128, 0), (0, 0, 128), (128, 0, 128), (0, 128, 128)]
VOC_VOID = (224, 224, 192)


def code_of(colour: Sequence[int]) -> int:
    return int(codes_of(np.array(colour)))


def codes_of(rgb: np.ndarray) -> np.ndarray:
    """Returns the code of each colour. The last axis has red, green and blue."""
    red, green, blue = np.moveaxis(rgb[..., :3].astype(np.int32), -1, 0)
    return np.where((red == green) & (red == blue), red, COLOURED | red << 16 | green << 8 | blue)


def channels_of(codes: np.ndarray) -> np.ndarray:
    """Returns the colours, with a last axis for red, green, blue and transparency."""
    codes = codes.astype(np.int64)[..., None]
    rgb = np.where(codes >= COLOURED, codes >> [16, 8, 0] & 255, codes)
    return np.concatenate([rgb, (codes == CLEAR) * 255], -1).astype(np.float32)


def values_in(values: np.ndarray) -> list[int]:
    """Returns the distinct values, in order."""
    import pandas as pd  # which unlike numpy does not sort them all

    return sorted(map(int, pd.unique(values.ravel())))


def as_option(code: int) -> str:
    """Returns the value as a user gives it to --mask-values."""
    return f"#{code - COLOURED:06x}" if code >= COLOURED else str(code)


def in_words(code: int) -> str:
    return f"the {'colour' if code >= COLOURED else 'value'} {as_option(code)}"
