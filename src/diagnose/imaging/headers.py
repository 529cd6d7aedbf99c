"""What a file's header says of its frames: enough to put them in stacks without decoding any."""

import json
from typing import NamedTuple, TypedDict

Vector = list[float]
DICOM, VOLUME, TIFF, PICTURE = "dicom", "volume", "tiff", "picture"


class Identifiers(TypedDict):
    """What a DICOM file says it belongs to. Each may be empty."""

    patient: str
    study: str
    series: str
    instance: str


class Frame(NamedTuple):
    """One frame of a DICOM file. Lengths are in millimetres, in the patient's LPS system."""

    position: Vector | None
    orientation: Vector | None
    spacing: Vector  # between rows, and between columns
    contrast: int  # a checksum of its image type and echo
    time: Vector  # the time point, trigger time, acquisition and instance number


class Header(NamedTuple):
    kind: str  # one of the four above, or what the file is if it is no image, such as "report"
    shape: tuple[int, ...] = ()  # rows and columns of a frame
    patient: str = ""
    study: str = ""
    series: str = ""
    instance: str = ""
    frames: tuple[Frame, ...] = ()  # of DICOM
    is_slice: bool = False  # of a CT, MR or nuclear scan, and so one of many even with no position
    is_localizer: bool = False
    is_ct: bool = False
    tiles: int = 0  # along a side of a mosaic
    frame_seconds: float | None = None  # of a clip
    volumes: int = 1  # a file of another format holds this many stacks,
    depth: int = 1  # of so many frames each
    affine: list[Vector] | None = None  # from frame, row and column to RAS
    is_oriented: bool = False  # otherwise the affine gives only the spacing
    description: str = ""  # of a DICOM series. This and the next may name a patient, and are kept only to join by
    view: str = ""  # the side and the projection, such as `L MLO`
    is_capture: bool = False  # DICOM's secondary capture, which is a screenshot or has been converted

    @property
    def is_image(self) -> bool:
        return self.kind in (DICOM, VOLUME, TIFF, PICTURE)

    def to_json(self) -> str:
        return json.dumps(self, separators=(",", ":"))

    @classmethod
    def from_json(cls, text: str) -> "Header":
        header = cls(*json.loads(text))
        return header._replace(shape=tuple(header.shape), frames=tuple(Frame(*frame) for frame in header.frames))
