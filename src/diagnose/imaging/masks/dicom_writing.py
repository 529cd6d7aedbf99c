"""Writes a mask as a DICOM segmentation object."""

import warnings
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

import highdicom as hd
import numpy as np
from pydicom import Dataset
from pydicom.sr.codedict import codes
from pydicom.uid import generate_uid

from ...base.files import replacing
from ..files import Files
from ..formats.dicom import frame_count, of_frame
from ..headers import DICOM
from ..limits import Unreadable
from ..stacks import Stack

# A segmentation copies these from its source. They may be empty, and anonymisers often drop them.
_MAY_BE_EMPTY = (
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex"),
    *("StudyID", "StudyDate", "StudyTime", "AccessionNumber", "ReferringPhysicianName"),
)


def write_segmentation(path: Path, mask: np.ndarray, stack: Stack, files: Files, classes: Sequence[str]) -> None:
    """The file has its source's patient and study fields, as the standard demands."""
    if stack.header.kind != DICOM:
        raise Unreadable("its source is no DICOM image")
    if stack.header.tiles:
        raise Unreadable("a mosaic's tiles are no frames that a DICOM segmentation can refer to")
    sources = [_source(files, name) for name in dict.fromkeys(name for name, _ in stack.frames)]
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
    device = "diagnose", "diagnose", release, "none"  # its maker, model, version and serial number
    try:
        with warnings.catch_warnings(action="ignore"):  # one of highdicom's would print the patient's name
            dataset = hd.seg.Segmentation(sources, mask, "BINARY", segments, hd.UID(), 900, hd.UID(), 1, *device)
    except (AttributeError, ValueError, TypeError) as error:
        raise Unreadable(f"its header does not allow a DICOM segmentation ({str(error).rstrip('.')[:200]})") from None
    dataset.SeriesDescription = "Outlined by a model"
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
