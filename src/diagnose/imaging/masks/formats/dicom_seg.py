"""DICOM segmentation objects, in and out."""

import warnings
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom import Dataset
from pydicom.uid import generate_uid

from diagnose.base.files import replacing
from diagnose.imaging.files import Files
from diagnose.imaging.formats.dicom import frame_count, of_frame, pixel_spacing
from diagnose.imaging.formats.volumes import LPS_TO_RAS
from diagnose.imaging.headers import DICOM
from diagnose.imaging.limits import Unreadable, make_room
from diagnose.imaging.masks.formats.reading import Layer
from diagnose.imaging.masks.grid import XYZ
from diagnose.imaging.stacks import Stack

# A segmentation copies these from its source. They may be empty, and anonymisers often drop them.
_MAY_BE_EMPTY = (
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex"),
    *("StudyID", "StudyDate", "StudyTime", "AccessionNumber", "ReferringPhysicianName"),
)


def read_segmentation(path: Path) -> list[Layer]:
    """A layer for each frame."""
    dataset = pydicom.dcmread(path, force=True)
    make_room(dataset.Rows, dataset.Columns, frame_count(dataset))
    names = {int(each.SegmentNumber): str(each.SegmentLabel) for each in dataset.SegmentSequence}
    series = next((each.SeriesInstanceUID for each in dataset.get("ReferencedSeriesSequence") or ()), "")
    layers = []
    for index, values in enumerate(dataset.pixel_array.reshape(-1, 1, dataset.Rows, dataset.Columns)):
        if dataset.SegmentationType != "LABELMAP":
            number = of_frame(dataset, index, "SegmentIdentificationSequence").ReferencedSegmentNumber
            values = (values > dataset.get("MaximumFractionalValue", 1) / 2) * np.uint16(number)
        sources = of_frame(dataset, index, "DerivationImageSequence").get("SourceImageSequence") or [Dataset()]
        instance = sources[0].get("ReferencedSOPInstanceUID", "")
        frame = int(np.ravel(sources[0].get("ReferencedFrameNumber") or 1)[0]) - 1
        layers.append(Layer(values, _affines(dataset, index), names, str(instance), str(series), frame))
    return layers


def _affines(dataset: Dataset, index: int) -> list[np.ndarray]:
    from highdicom.spatial import create_affine_matrix_from_attributes

    position = of_frame(dataset, index, "PlanePositionSequence").get("ImagePositionPatient")
    orientation = of_frame(dataset, index, "PlaneOrientationSequence").get("ImageOrientationPatient")
    if not position or not orientation:
        return []
    affine = create_affine_matrix_from_attributes(list(position), list(orientation), pixel_spacing(dataset, index))
    return [(LPS_TO_RAS @ affine)[:, XYZ]]


def write_segmentation(path: Path, mask: np.ndarray, stack: Stack, files: Files, classes: Sequence[str]) -> None:
    """It has its source's patient and study fields, as the standard demands."""
    import highdicom as hd
    from pydicom.sr.codedict import codes

    if stack.header.kind != DICOM:
        raise Unreadable("its source is no DICOM image")
    if stack.header.tiles:
        raise Unreadable("a mosaic's tiles are no frames that a DICOM segmentation can refer to")
    sources = [_source(files, each) for each in dict.fromkeys(file for file, _ in stack.frames)]
    if frame_count(sources[0]) > 1:
        if len(sources) > 1:
            raise Unreadable("a DICOM segmentation can refer to only one multi-frame file")
        whole = np.zeros((frame_count(sources[0]), *mask.shape[1:]), np.uint8)
        whole[[index for _, index in stack.frames]] = mask
        mask = whole
    release = version("diagnose-al")
    algorithm = hd.AlgorithmIdentificationSequence("diagnose", codes.cid7162.ArtificialIntelligence, release)
    segments = [
        hd.seg.SegmentDescription(number, name[:64], codes.SCT.Tissue, codes.SCT.Tissue, "AUTOMATIC", algorithm)
        for number, name in enumerate(classes, 1)
    ]
    made: dict[str, Any] = {"manufacturer": "diagnose", "manufacturer_model_name": "diagnose"}
    made |= {"software_versions": release, "device_serial_number": "none", "series_description": "Outlined by a model"}
    try:
        with warnings.catch_warnings(action="ignore"):  # one of highdicom's would print the patient's name
            dataset = hd.seg.Segmentation(sources, mask, "BINARY", segments, hd.UID(), 900, hd.UID(), 1, **made)
    except (AttributeError, ValueError, TypeError) as error:
        raise Unreadable(f"its header does not allow a DICOM segmentation ({str(error).rstrip('.')[:200]})") from None
    dataset.SpecificCharacterSet = "ISO_IR 192"  # for the classes' names
    with replacing(path) as stream:
        dataset.save_as(stream, enforce_file_format=True)


def _source(files: Files, path: str) -> Dataset:
    dataset = files.dicom_fields(path)
    dataset.decode()
    for keyword in _MAY_BE_EMPTY:
        dataset.setdefault(keyword, None)
    if "ImagePositionPatient" in dataset:
        dataset.setdefault("SliceThickness", 1)
        # Without one, which some anonymisers drop, the frames could have no positions.
        dataset.setdefault("FrameOfReferenceUID", generate_uid(entropy_srcs=[dataset.get("SeriesInstanceUID", path)]))
    for shared in dataset.get("SharedFunctionalGroupsSequence") or ():  # highdicom looks for these only there
        for keyword in ("PixelMeasuresSequence", "PlaneOrientationSequence"):
            shared.setdefault(keyword, [of_frame(dataset, 0, keyword)])
    return dataset
