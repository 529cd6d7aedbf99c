"""Reads DICOM's two kinds of mask: segmentation objects, and RT structure sets, whose polygons it also fills."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pydicom
from pydicom import Dataset
from pydicom.pixels import pixel_array
from skimage.measure import grid_points_in_poly

from ...formats.dicom import frame_count, of_frame, pixel_spacing
from ...formats.dicom_codecs import plugin_for
from ...formats.volumes import LPS_TO_RAS
from ...limits import Unreadable, make_room
from ..grid import XYZ, VoxelGrid
from ..layers import Contour, MaskLayer

_OFF_THE_SLICE = 0.25  # of the step between slices
_INSIDE = 1  # in what scikit-image gives, where higher values lie on the polygon itself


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


def read_structure_set(path: Path) -> list[MaskLayer]:
    """Returns a layer for each structure and image. Points and open lines enclose nothing, and give none."""
    dataset = pydicom.dcmread(path, force=True)
    drawn = {each.ReferencedROINumber: each.get("ContourSequence") for each in dataset.get("ROIContourSequence") or ()}
    layers = []
    for structure in dataset.get("StructureSetROISequence") or ():
        items = drawn.get(structure.ROINumber) or []
        contours: dict[str, list[Contour]] = defaultdict(list) if items else {"": []}
        for item in items:
            if item.ContourGeometricType in ("CLOSED_PLANAR", "CLOSEDPLANAR_XOR"):
                source = (item.get("ContourImageSequence") or [Dataset()])[0]
                points = np.array(item.ContourData, float).reshape(-1, 3) @ LPS_TO_RAS[:3, :3]
                contour = Contour(points, int(structure.ROINumber), item.ContourGeometricType == "CLOSEDPLANAR_XOR")
                contours[str(source.get("ReferencedSOPInstanceUID", ""))].append(contour)
        names = {1: str(structure.get("ROIName") or structure.ROINumber)}
        series = _series_of(dataset, structure)
        layers += [
            MaskLayer(np.zeros((1, 1, 1), np.uint8), names=names, instance=instance, series=series, contours=polygons)
            for instance, polygons in contours.items()
        ]
    if not layers:
        raise Unreadable("it is an RT structure set with no closed contour")
    return layers


def filled(contours: Sequence[Contour], grid: VoxelGrid) -> np.ndarray:
    """Returns the voxels whose centres the contours enclose, or pass through."""
    if grid.affine is None or not grid.is_oriented:
        raise Unreadable("its contours lie in the patient, and its image does not say where its voxels are")
    to_voxels = np.linalg.inv(grid.affine)
    by_slice: dict[tuple[int, int], list[Contour]] = defaultdict(list)
    for contour in contours:
        places = contour.points @ to_voxels[:3, :3].T + to_voxels[:3, 3]
        axis, number = _slice_of(places, grid)
        # Rounded, so that a contour through the centres of voxels stays on them.
        by_slice[axis, number].append(contour._replace(points=np.delete(places, axis, 1).round(2)))
    mask = np.zeros(grid.shape, np.uint8)
    for (axis, number), flat in by_slice.items():
        picture = np.moveaxis(mask, axis, 0)[number]
        picture |= _enclosed(flat, picture.shape)
    if contours and not mask.any():
        raise Unreadable("its contours enclose no voxel of its image")
    return mask


def _series_of(dataset: Dataset, structure: Dataset) -> str:
    """Returns the UID of the series that the structure was drawn on, or none where the file names several."""
    frames = dataset.get("ReferencedFrameOfReferenceSequence") or ()
    wanted = structure.get("ReferencedFrameOfReferenceUID")
    frames = [frame for frame in frames if frame.get("FrameOfReferenceUID") == wanted] or frames
    studies = [study for frame in frames for study in frame.get("RTReferencedStudySequence") or ()]
    series = [each for study in studies for each in study.get("RTReferencedSeriesSequence", ())]
    uids = {each.get("SeriesInstanceUID", "") for each in series}
    return str(uids.pop()) if len(uids) == 1 else ""


def _slice_of(places: np.ndarray, grid: VoxelGrid) -> tuple[int, int]:
    """Returns the axis across which a contour lies, and its slice. A converted volume may have them on any axis."""
    flat_axes = np.flatnonzero(np.ptp(places, axis=0) <= _OFF_THE_SLICE)
    if not len(flat_axes):
        raise Unreadable("its contours cut across its image's slices. Were they drawn on another series?")
    axis = int(flat_axes[0])
    positions = grid.positions if axis == 0 else np.arange(grid.shape[axis])
    distances = np.abs(positions - places[:, axis].mean())
    if distances.min() > _OFF_THE_SLICE * min(np.diff(positions), default=1):
        raise Unreadable("one of its contours lies on no slice of its image. Is a slice missing?")
    return axis, int(distances.argmin())


def _enclosed(contours: list[Contour], shape: tuple[int, ...]) -> np.ndarray:
    """A contour within another is a hole, and one within that an island. Contours that only overlap are joined."""
    area, lines = np.zeros(shape, bool), np.zeros(shape, bool)
    distinct = {contour.points.tobytes(): contour for contour in contours}.values()
    for contour in sorted(distinct, key=lambda each: -np.ptp(each.points, axis=0).prod()):
        low = np.floor(contour.points.min(0)).astype(int).clip(0, shape)
        high = (np.ceil(contour.points.max(0)).astype(int) + 1).clip(0, shape)
        box = slice(low[0], high[0]), slice(low[1], high[1])
        kinds = grid_points_in_poly(tuple(high - low), contour.points - low, binarize=False)
        inside = kinds == _INSIDE
        is_hole = contour.is_exclusive or area[box][inside].all()
        area[box] = area[box] ^ inside if is_hole else area[box] | inside
        lines[box] |= kinds > _INSIDE
    return area | lines
