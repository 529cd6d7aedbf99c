"""Reads DICOM segmentation objects."""

from pathlib import Path

import numpy as np
import pydicom
from pydicom import Dataset
from pydicom.pixels import pixel_array

from ...formats.dicom import frame_count, of_frame, pixel_spacing
from ...formats.dicom_codecs import plugin_for
from ...formats.volumes import LPS_TO_RAS
from ...limits import make_room
from ..grid import XYZ
from ..layers import MaskLayer


def read_segmentation(path: Path) -> list[MaskLayer]:
    """Returns a layer for each frame."""
    dataset = pydicom.dcmread(path, force=True)
    make_room(dataset.Rows, dataset.Columns, frame_count(dataset))
    names = {int(each.SegmentNumber): str(each.SegmentLabel) for each in dataset.SegmentSequence}
    series = next((each.SeriesInstanceUID for each in dataset.get("ReferencedSeriesSequence") or ()), "")
    frames, layers = pixel_array(dataset, decoding_plugin=plugin_for(dataset)), []
    for index, values in enumerate(frames.reshape(-1, 1, dataset.Rows, dataset.Columns)):
        if dataset.SegmentationType != "LABELMAP":
            number = of_frame(dataset, index, "SegmentIdentificationSequence").ReferencedSegmentNumber
            values = (values > dataset.get("MaximumFractionalValue", 1) / 2) * np.uint16(number)
        sources = of_frame(dataset, index, "DerivationImageSequence").get("SourceImageSequence") or [Dataset()]
        instance = sources[0].get("ReferencedSOPInstanceUID", "")
        frame = int(np.ravel(sources[0].get("ReferencedFrameNumber") or 1)[0]) - 1
        layers.append(MaskLayer(values, _affines(dataset, index), names, str(instance), str(series), frame))
    return layers


def _affines(dataset: Dataset, index: int) -> list[np.ndarray]:
    from highdicom.spatial import create_affine_matrix_from_attributes

    position = of_frame(dataset, index, "PlanePositionSequence").get("ImagePositionPatient")
    orientation = of_frame(dataset, index, "PlaneOrientationSequence").get("ImageOrientationPatient")
    if not position or not orientation:
        return []
    affine = create_affine_matrix_from_attributes(list(position), list(orientation), pixel_spacing(dataset, index))
    return [(LPS_TO_RAS @ affine)[:, XYZ]]
