"""Describes a DICOM file for stacking."""

import math
import os
import zlib
from typing import IO

from pydicom import Dataset, uid

from ..headers import DICOM, Frame, Header
from ..limits import Unreadable, check_size
from .dicom import frame_count, identifiers, number, numbers, of_frame, pixel_spacing
from .dicom_colours import SUBSAMPLED
from .slides import refuse_slide_dicom

# By the start of the SOP class.
_NO_IMAGES = {
    "1.2.840.10008.1.3.10.": "directory file",
    "1.2.840.10008.5.1.4.1.1.88.": "report",
    "1.2.840.10008.5.1.4.1.1.104.": "report",
    "1.2.840.10008.5.1.4.1.1.66.4.": "segmentation object",
    "1.2.840.10008.5.1.4.1.1.66.5.": "segmentation object",
    "1.2.840.10008.5.1.4.1.1.66.7.": "segmentation object",
    "1.2.840.10008.5.1.4.1.1.11.": "presentation state",
    "1.2.840.10008.5.1.4.1.1.9.": "waveform",
    **{f"1.2.840.10008.5.1.4.1.1.481.{kind}.": "radiotherapy object" for kind in range(2, 10)},
}
_FILMED = ("US", "IVUS", "XA", "RF", "ES", "XC")
_LONGEST_TEXT = 128
_END_OF_FRAGMENTS = b"\xfe\xff\xdd\xe0"


def describe(dataset: Dataset) -> Header:
    """Returns what stacking needs of a data set, or what it is if it is no image."""
    meta = getattr(dataset, "file_meta", {})
    sop_class = f"{dataset.get('SOPClassUID') or meta.get('MediaStorageSOPClassUID')}."
    for start, kind in _NO_IMAGES.items():
        if sop_class.startswith(start):
            return Header(kind)
    if not dataset.get("Rows"):
        if "Image" in uid.UID(sop_class[:-1]).name:
            raise Unreadable("it is truncated or damaged")
        return Header("other DICOM object")
    refuse_slide_dicom(dataset)
    count, modality = frame_count(dataset), dataset.get("Modality")
    check_size(dataset.Rows, dataset.Columns, count)
    header = Header(
        DICOM,
        (dataset.Rows, dataset.Columns),
        **identifiers(dataset),
        frames=tuple(_frame(dataset, index) for index in range(count)),
        is_slice=modality in ("CT", "MR", "PT", "NM"),
        is_localizer="LOCALIZER" in (dataset.get("ImageType") or ""),
        is_ct=modality == "CT",
        frame_seconds=_frame_seconds(dataset) if count > 1 else None,
        description=_text(dataset, "SeriesDescription") or _text(dataset, "ProtocolName"),
        view=_view(dataset),
        is_capture=sop_class.startswith(f"{uid.SecondaryCaptureImageStorage}."),
    )
    return _unpacked(header, dataset) if is_mosaic(dataset) else header


def is_mosaic(dataset: Dataset) -> bool:
    return "MOSAIC" in (dataset.get("ImageType") or "")


def check_length(stream: IO[bytes], dataset: Dataset) -> None:
    """Finds a file that is cut short without decoding it. The stream stands where the pixels begin."""
    syntax, start = dataset.file_meta.TransferSyntaxUID, stream.tell()
    length = stream.seek(0, os.SEEK_END) - start
    if not syntax.is_transfer_syntax or syntax.is_deflated:
        return
    if syntax.is_encapsulated:
        stream.seek(-min(length, 1 << 16), os.SEEK_END)
        is_whole = _END_OF_FRAGMENTS in stream.read()
    else:
        samples = 2 if dataset.get("PhotometricInterpretation") in SUBSAMPLED else dataset.get("SamplesPerPixel", 1)
        is_whole = 8 * length > dataset.Rows * dataset.Columns * frame_count(dataset) * samples * dataset.BitsAllocated
    if not is_whole:
        raise Unreadable("it is truncated or damaged")


def _text(dataset: Dataset, keyword: str) -> str:
    return " ".join(str(dataset.get(keyword) or "").split())[:_LONGEST_TEXT]


def _view(dataset: Dataset) -> str:
    """A side alone says less than a description, and so goes before that."""
    side = _text(dataset, "ImageLaterality") or _text(dataset, "Laterality")
    codes = dataset.get("ViewCodeSequence")
    projection = _text(dataset, "ViewPosition") or (_text(codes[0], "CodeMeaning") if codes else "")
    side = side if side in ("L", "R") else ""
    return f"{side} {projection or _text(dataset, 'SeriesDescription')}".strip() if side else projection


def _frame(dataset: Dataset, index: int) -> Frame:
    def holder(group: str) -> Dataset:
        return of_frame(dataset, index, f"{group}Sequence") if is_enhanced else dataset

    is_enhanced = "PerFrameFunctionalGroupsSequence" in dataset or "SharedFunctionalGroupsSequence" in dataset
    position = numbers(holder("PlanePosition"), "ImagePositionPatient")
    orientation = numbers(holder("PlaneOrientation"), "ImageOrientationPatient")
    is_shared = frame_count(dataset) > 1 and holder("PlanePosition") is dataset  # so it places only the first frame
    is_placed = len(position) == 3 and _is_orientation(orientation) and not is_shared
    kind = holder("MRImageFrameType").get("FrameType") or dataset.get("ImageType")
    echo = number(holder("MREcho"), "EffectiveEchoTime") or number(dataset, "EchoTime"), number(dataset, "EchoNumbers")
    content = holder("FrameContent")
    time = [
        number(content, "TemporalPositionIndex") or number(dataset, "TemporalPositionIdentifier"),
        number(holder("CardiacSynchronization"), "NominalCardiacTriggerDelayTime") or number(dataset, "TriggerTime"),
        number(dataset, "AcquisitionNumber"),
        number(dataset, "InstanceNumber"),
    ]
    contrast = zlib.crc32(repr((str(kind), echo)).encode(errors="replace"))
    frame = Frame(None, None, pixel_spacing(dataset, index), contrast, time)
    return frame._replace(position=position, orientation=orientation) if is_placed else frame


def _is_orientation(cosines: list[float]) -> bool:
    """Two perpendicular unit vectors. Some anonymisers leave zeros."""
    if len(cosines) != 6:
        return False
    across, down = cosines[:3], cosines[3:]
    errors = math.hypot(*across) - 1, math.hypot(*down) - 1, math.dist(across, down) - math.sqrt(2)
    return max(map(abs, errors)) < 0.01


def _frame_seconds(dataset: Dataset) -> float | None:
    steps = numbers(dataset, "FrameTimeVector")[1:] or numbers(dataset, "FrameTime")
    rate = number(dataset, "RecommendedDisplayFrameRate") or number(dataset, "CineRate")
    if sum(steps) > 0:
        return sum(steps) / len(steps) / 1000
    if rate > 0:
        return 1 / rate
    return 1 / 15 if dataset.get("Modality") in _FILMED else None


def _unpacked(header: Header, dataset: Dataset) -> Header:
    """A frame for each tile. Without Siemens's private header, a mosaic is one picture."""
    from nibabel.nicom.dicomwrappers import MosaicWrapper, WrapperError

    try:
        mosaic = MosaicWrapper(dataset)
        affine, (rows, columns, count) = mosaic.affine, mosaic.image_shape
    except (WrapperError, ValueError):
        return header._replace(frames=(header.frames[0]._replace(position=None, orientation=None),), is_slice=False)
    frames = [header.frames[0]._replace(position=(affine @ [0, 0, tile, 1])[:3].tolist()) for tile in range(count)]
    return header._replace(shape=(rows, columns), frames=tuple(frames), tiles=mosaic.mosaic_size)
