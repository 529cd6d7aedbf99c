"""Writes the phantoms as files, as a hospital's archive would hold them."""

from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from pydicom import Dataset, FileMetaDataset, uid

from diagnose.base.progress import working
from diagnose.data.labels import OOD
from diagnose.data.phantom import CLASSES, PhantomTruth, phantom_slice
from diagnose.data.phantom.volumes import AIR, in_view, phantom_volume

AXIAL, CORONAL = (1, 0, 0, 0, 1, 0), (1, 0, 0, 0, 0, -1)
_FIELD = 320  # mm
_Attributes = dict[str, Any]  # keywords for `write_series`, and so for pydicom


def write_pictures(folder: Path, count: int, truth: PhantomTruth, seed: int = 0, size: int = 96) -> dict[str, str]:
    """Returns each file's true answer. Two in three are coronal or sagittal, and so junk."""
    random = np.random.default_rng(seed)
    answers = {}
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(count):
        name = f"{number:04d}.png"
        organ, view = int(random.integers(len(CLASSES))), int(random.integers(3))
        pixels, mask = phantom_slice(organ, view, random, size)
        pixels, label = truth.paint(pixels, CLASSES[organ], random)
        Image.fromarray(pixels).save(folder / name)
        answers[name] = OOD if view else truth.save(folder.parent, name, label, mask[None])
    return answers


def write_studies(
    folder: Path, count: int, truth: PhantomTruth, seed: int = 0, shape: tuple[int, int, int] = (32, 96, 96)
) -> dict[str, str]:
    """Returns the true answer for each series' folder. A study has an axial CT, a localizer and other junk."""
    up, back, left = (round(_FIELD / side, 4) for side in shape)
    affine = np.array([[0, 0, -left, 0], [0, -back, 0, 0], [up, 0, 0, 0], [0, 0, 0, 1]])  # as `write_series` lays it
    answers = {}
    for number in range(count):
        working(f"Writing study {number + 1:,} of {count:,}")
        random = np.random.default_rng([seed, number])
        organ, patient = number % len(CLASSES), f"phantom-{seed}-{number:03d}"
        volume, mask = phantom_volume(organ, random, shape)
        study = {"PatientID": patient, "StudyInstanceUID": _uid(patient), "StudyDate": f"2024{number % 12 + 1:02d}15"}
        projection = (AIR + 1.5 * (volume - AIR).mean(1)[None, ::-1]).astype(np.int16)
        series: list[tuple[str, np.ndarray, _Attributes]] = [
            (CLASSES[organ], volume, {}),
            (OOD, projection, {"orientation": CORONAL, "ImageType": ["ORIGINAL", "PRIMARY", "LOCALIZER"]}),
            (OOD, *_more_junk(volume, number % 3, random)),
        ]
        for place, (label, voxels, fields) in zip(random.permutation(3) + 1, series, strict=True):
            path = f"{patient}/series-{place}"
            fields.update(study, SeriesInstanceUID=_uid(path))
            write_series(folder / path, voxels, **fields)
            answers[path] = OOD if label == OOD else truth.save(folder.parent, path, label, mask, affine)
    return dict(sorted(answers.items()))


def write_series(
    folder: Path, voxels: np.ndarray, orientation: tuple[float, ...] | None = AXIAL, **fields: Any
) -> list[Path]:
    """Writes a DICOM file for each slice of an int16 cube, and returns them. `fields` are attributes of them all."""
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


def _more_junk(volume: np.ndarray, kind: int, random: np.random.Generator) -> tuple[np.ndarray, _Attributes]:
    """Returns thick coronal slabs, an MR-like sequence, or a screen capture with lines like text."""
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
    return uid.generate_uid(entropy_srcs=[name])
