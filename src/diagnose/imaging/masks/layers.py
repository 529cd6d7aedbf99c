"""A mask as its file holds it, with one whole number as the code of each value, grey or colour."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd

COLOURED = 1 << 24  # is added to a colour's 0xRRGGBB, to tell it from a grey value
CLEAR = 1 << 25  # a transparent pixel
BLACK, WHITE = 0, 255


class Contour(NamedTuple):
    points: np.ndarray  # [points, 3] of a closed polygon, in RAS
    structure: int  # its number in its file
    is_exclusive: bool  # it takes away what other contours enclose too


@dataclass(frozen=True)
class FolderConventions:
    """What a folder's masks have in common, and one of them alone may not show."""

    background: int | None = None
    marks_unjudged: bool = False  # 255 stands beside the numbers of classes, for what nobody has judged


@dataclass(frozen=True)
class MaskLayer:
    """A whole mask file, or one of its parts where segments may overlap or come frame by frame."""

    values: np.ndarray  # codes, [frames, rows, columns]
    affines: list[np.ndarray] = field(default_factory=list)  # what the file says of its place; the first counts most
    names: dict[int, str] = field(default_factory=dict)  # of its values, where the file has them
    instance: str = ""  # the UIDs of the image that a DICOM segmentation was drawn on
    series: str = ""
    frame: int = 0  # of that instance
    time_point: int | None = None  # where the file holds several volumes
    states_orientation: bool = False  # a picture's own EXIF tag says which way is up
    is_turned: bool = False  # by that tag already, so that it lies on no photo's stored pixels
    palette: dict[int, int] = field(default_factory=dict)  # the colour of each value, where a palette numbers them
    is_cropped: bool = False  # by its editor, to the outline, so that all around it is background
    is_partial: bool = False  # it has fewer voxels than its image
    is_on_grid: bool = False  # made by us on its image as that is now, as from contours
    is_lossy: bool = False  # a JPEG, none of whose values is exact
    conventions: FolderConventions = FolderConventions()
    contours: list[Contour] | None = None  # of an RT structure, which has no values until it is filled on its image

    @property
    def is_picture(self) -> bool:
        return len(self.values) == 1 and not self.affines

    @property
    def is_dicom(self) -> bool:
        """Whether it names its image by UIDs. It then holds only the slices that are outlined."""
        return bool(self.instance or self.series)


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
    """Returns the distinct values, in order. Unlike numpy, pandas does not sort them all for that."""
    return sorted(map(int, pd.unique(values.ravel())))


def as_option(code: int) -> str:
    """Returns the value as a user gives it to --mask-values."""
    return f"#{code - COLOURED:06x}" if code >= COLOURED else str(code)


def in_words(code: int) -> str:
    return f"the {'colour' if code >= COLOURED else 'value'} {as_option(code)}"
