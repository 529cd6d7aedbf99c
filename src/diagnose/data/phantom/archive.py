"""Writes the phantoms as files, as a hospital's archive would hold them."""

from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from diagnose.base.progress import working
from diagnose.data.phantom import CLASSES, phantom_slice
from diagnose.data.phantom.lesions import with_findings, with_grade
from diagnose.data.phantom.volumes import AIR, in_view, phantom_volume
from diagnose.imaging.masks.grid import VoxelGrid
from diagnose.imaging.masks.writing import write_mask

OOD = "ood"
TRUE_MASKS = "truth"  # a folder beside the images
AXIAL, CORONAL, SAGITTAL = (1, 0, 0, 0, 1, 0), (1, 0, 0, 0, 0, -1), (0, 1, 0, 0, 0, -1)
_FIELD = 320  # mm


def write_pictures(
    folder: Path, count: int, seed: int = 0, size: int = 96, task: str = "classification"
) -> dict[str, str]:
    """Each file's true label, or its mask's file. Two in three are coronal or sagittal, and so junk."""
    random, truth = np.random.default_rng(seed), {}
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(count):
        organ, view = int(random.integers(len(CLASSES))), int(random.integers(3))
        (pixels, mask), name, label = phantom_slice(organ, view, random, size), f"{number:04d}.png", CLASSES[organ]
        if task in ("multilabel", "ordinal"):
            pixels, label = (with_findings if task == "multilabel" else with_grade)(pixels, random)
        elif task == "segmentation" and not view:
            write_mask(folder.parent / (label := f"{TRUE_MASKS}/{name}"), mask[None], VoxelGrid((1, size, size)), 2)
        Image.fromarray(pixels).save(folder / name)
        truth[name] = OOD if view else label
    return truth


def write_studies(
    folder: Path, count: int, seed: int = 0, shape: tuple[int, int, int] = (32, 96, 96), task: str = "classification"
) -> dict[str, str]:
    """Each series' folder and true label. A study has an axial CT, a localizer, and one more piece of junk."""
    truth = {}
    for number in range(count):
        working(f"Writing study {number + 1:,} of {count:,}")
        random = np.random.default_rng([seed, number])
        organ, patient = number % len(CLASSES), f"phantom-{seed}-{number:03d}"
        volume, mask = phantom_volume(organ, random, shape)
        study: dict[str, Any] = {
            "PatientID": patient,
            "StudyInstanceUID": _uid(patient),
            "StudyDate": f"2024{number % 12 + 1:02d}15",
        }
        projection = (AIR + 1.5 * (volume - AIR).mean(1)[None, ::-1]).astype(np.int16)
        series: list[tuple[str, np.ndarray, dict[str, Any]]] = [
            (CLASSES[organ], volume, {}),
            (OOD, projection, {"orientation": CORONAL, "ImageType": ["ORIGINAL", "PRIMARY", "LOCALIZER"]}),
            (OOD, *_more_junk(volume, number % 3, random)),
        ]
        for place, (label, voxels, fields) in zip(random.permutation(3) + 1, series, strict=True):
            path = f"{patient}/series-{place}"
            write_series(folder / path, voxels, **study, SeriesInstanceUID=_uid(path), **fields)
            truth[path] = label
            if task == "segmentation" and label != OOD:
                truth[path] = f"{TRUE_MASKS}/{path}.nii.gz"
                write_mask(folder.parent / truth[path], mask, _axial_grid(shape), 2)
    return dict(sorted(truth.items()))


def write_series(
    folder: Path, voxels: np.ndarray, orientation: tuple[float, ...] | None = AXIAL, **fields: Any
) -> list[Path]:
    """A DICOM file for each slice of an int16 cube. `fields` are attributes of them all."""
    from pydicom import Dataset, FileMetaDataset, uid

    dataset = Dataset()
    dataset.file_meta = FileMetaDataset()
    dataset.SOPClassUID = uid.MRImageStorage if fields.get("Modality") == "MR" else uid.CTImageStorage
    dataset.Modality, dataset.ImageType = "CT", ["ORIGINAL", "PRIMARY", "AXIAL"]
    if orientation:
        dataset.ImageOrientationPatient = list(orientation)
        dataset.PixelSpacing = [round(_FIELD / side, 4) for side in voxels.shape[1:]]
    for keyword, value in fields.items():
        setattr(dataset, keyword, value)
    folder.mkdir(parents=True, exist_ok=True)
    paths = []
    for number, pixels in enumerate(voxels):
        dataset.set_pixel_data(np.ascontiguousarray(pixels), "MONOCHROME2", 16, generate_instance_uid=False)
        dataset.SOPInstanceUID, dataset.InstanceNumber = _uid(f"{dataset.SeriesInstanceUID} {number}"), number + 1
        if orientation:
            normal = np.cross(orientation[:3], orientation[3:])
            dataset.ImagePositionPatient = (normal * number * _FIELD / len(voxels)).round(3).tolist()
        paths.append(folder / f"{number + 1:04d}.dcm")
        dataset.save_as(paths[-1], enforce_file_format=True)
    return paths


def _axial_grid(shape: tuple[int, int, int]) -> VoxelGrid:
    """As `write_series` lays it."""
    up, back, left = (round(_FIELD / side, 4) for side in shape)
    return VoxelGrid(
        shape, np.array([[0, 0, -left, 0], [0, -back, 0, 0], [up, 0, 0, 0], [0, 0, 0, 1]]), is_oriented=True
    )


def _more_junk(volume: np.ndarray, kind: int, random: np.random.Generator) -> tuple[np.ndarray, dict[str, Any]]:
    """Thick coronal slabs, an MR-like sequence, or a screen capture with lines like text."""
    if kind == 0:
        return in_view(volume, 1)[:: max(1, volume.shape[1] // 8)], {"orientation": CORONAL}
    if kind == 1:
        signal = 900 * np.exp(-(((volume + 90) / 130) ** 2)) + random.rayleigh(25, volume.shape)
        return signal[::2].astype(np.int16), {"Modality": "MR"}
    page = np.zeros((1, *volume.shape[1:]), np.int16)
    for row in range(4, page.shape[1] - 4, 5):
        length = int(random.integers(4, page.shape[2] - 4))
        page[0, row : row + 2, 2:length] = 1000 * random.integers(0, 2, (2, length - 2))
    return page, {"orientation": None, "ImageType": ["DERIVED", "SECONDARY", "SCREEN SAVE"]}


def _uid(name: str) -> str:
    from pydicom.uid import generate_uid

    return generate_uid(entropy_srcs=[name])
