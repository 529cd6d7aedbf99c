"""Small archives whose items have several channels or views."""

import nibabel
import numpy as np
from PIL import Image
from pydicom.uid import generate_uid
from scipy.ndimage import gaussian_filter

from diagnose.data.phantom.archive import write_series
from helpers import TINY_ENCODER, cli, write_dicom, write_rows

CHANNELS = ("t1", "flair", "t1ce")
CLASSES = ("clear", "lesion")


def texture(seed, shape):
    """Smooth values from 100 to 500, which no other seed's resemble."""
    values = gaussian_filter(np.random.default_rng(seed).normal(size=shape), 1.5)
    return (100 + 400 * (values - values.min()) / np.ptp(values)).astype(np.int16)


def lesion_mask(shape):
    """Where a case of the class `lesion` has it, as [slices, rows, columns]."""
    mask = np.zeros(shape, np.uint8)
    mask[shape[0] // 2 - 1 : shape[0] // 2 + 1, 6:14, 8:16] = 1
    return mask


def case_voxels(number, channel, shape=(8, 24, 24)):
    """Odd cases have a bright lesion, which only the channel flair shows."""
    voxels = texture([number, *channel.encode()], shape)
    return np.where(lesion_mask(shape) * (number % 2) * (channel == "flair"), 900, voxels).astype(np.int16)


def write_volume(path, voxels, spacing=(1, 1, 3), origin=(0, 0, 0)):
    """Writes [slices, rows, columns], or [volumes, slices, rows, columns], as NIfTI."""
    path.parent.mkdir(parents=True, exist_ok=True)
    affine = nibabel.affines.from_matvec(np.diag(spacing).astype(float), origin)
    nibabel.save(nibabel.Nifti1Image(voxels.T, affine), path)
    return path


def write_cases(folder, count=6, channels=CHANNELS, shape=(8, 24, 24), lacking=(), masks=None):
    """Writes caseNN_CHANNEL.nii.gz, but for the (number, channel) in `lacking`. Returns each case's class."""
    for number in range(count):
        for channel in channels:
            if (number, channel) not in lacking:
                write_volume(folder / f"case{number:02d}_{channel}.nii.gz", case_voxels(number, channel, shape))
        if masks:
            write_volume(masks / f"case{number:02d}.nii.gz", lesion_mask(shape) * (number % 2))
    return {f"case{number:02d}": CLASSES[number % 2] for number in range(count)}


def write_mr_study(folder, number, descriptions, shape=(8, 24, 24)):
    """Writes a DICOM series for each channel of `descriptions`, into folders that do not name it."""
    study = {"PatientID": f"patient{number}", "StudyInstanceUID": generate_uid(entropy_srcs=[f"study {number}"])}
    for place, (channel, description) in enumerate(descriptions.items()):
        series = {"SeriesInstanceUID": generate_uid(entropy_srcs=[f"{number} {channel}"]), "Modality": "MR"}
        voxels = case_voxels(number, channel, shape)
        write_series(folder / f"series{place}", voxels, SeriesDescription=description, **study, **series)


def view_pixels(number, view, shape=(32, 32)):
    """Odd studies have a bright lesion, which only the lateral view shows."""
    pixels = ((texture([number, *view.encode()], shape) - 100) // 3).astype(np.uint8)
    if number % 2 and view == "lateral":
        pixels[8:18, 8:18] = 255
    return pixels


def write_picture(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)
    return path


def write_study_folders(folder, count=6, views=("frontal", "lateral")):
    """Writes studyNN/VIEW.png, and returns each study's class."""
    for number in range(count):
        for view in views:
            write_picture(folder / f"study{number:02d}/{view}.png", view_pixels(number, view))
    return {f"study{number:02d}": CLASSES[number % 2] for number in range(count)}


def write_radiographs(folder, count=6, views=(("frontal", "PA"), ("lateral", "LL"))):
    """Writes all studies' DICOM files into one folder, two studies to a patient. Returns each study UID's class."""
    folder.mkdir(parents=True, exist_ok=True)
    uids = [generate_uid(entropy_srcs=[f"radiographs {number}"]) for number in range(count)]
    for number, uid in enumerate(uids):
        for view, position in views:
            fields = {"PatientID": f"patient{number // 2}", "StudyInstanceUID": uid, "ViewPosition": position}
            path = folder / f"{number:02d}{view[0]}.dcm"
            write_dicom(path, view_pixels(number, view), Modality="DX", SeriesInstanceUID=generate_uid(), **fields)
    return {uid: CLASSES[number % 2] for number, uid in enumerate(uids)}


def init_project(project, images, *options, labels=None):
    """Runs `init` with the tiny encoder, and returns what it said. `labels` has the class of each name."""
    rows = [{"path": name, "label": label} for name, label in (labels or {}).items()]
    table = ["--labels", write_rows(project.with_suffix(".csv"), rows)] if rows else []
    model = ["--encoder", TINY_ENCODER, "--input-size", 32, "--set", "budget=2"]
    return cli("init", project, "--images", images, "--classes", ",".join(CLASSES), *table, *model, *options)
