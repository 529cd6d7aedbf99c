"""Volumes of which every second has a small bright lesion on two slices, and a project on them."""

import nibabel
import numpy as np
from scipy.ndimage import gaussian_filter

from diagnose import Project
from helpers import TINY_ENCODER

SLICES, HEIGHT, WIDTH = 16, 48, 64  # not square, so that the model's padding must be taken off again


def volume(random, has_lesion):
    """Returns the voxels as [slices, rows, columns] of the axial plane, and where the lesion is."""
    down, across = np.mgrid[:HEIGHT, :WIDTH]
    body = np.hypot((down - HEIGHT / 2) / 22, (across - WIDTH / 2) / 29) < 1
    voxels = body * (300 + 300 * gaussian_filter(random.normal(size=(SLICES, HEIGHT, WIDTH)), 1.5))
    voxels[:, 1:4, 4:-4] = 1000  # so that a lesion does not change the window
    lesion = np.zeros(voxels.shape, bool)
    if has_lesion:
        first, row, column = random.integers(SLICES - 1), random.uniform(16, 34), random.uniform(16, 48)
        lesion[first : first + 2] = np.hypot(down - row, across - column) < 5
        voxels[lesion] = 1000
    return voxels.astype(np.int16), lesion


def save_volume(path, voxels):
    path.parent.mkdir(parents=True, exist_ok=True)
    nibabel.save(nibabel.Nifti1Image(voxels.T, np.diag([-1.0, -1, 3, 1])), path)


def write_volumes(folder, count, seed=0):
    """Returns each file's lesion, which is empty for the even numbers."""
    random, lesions = np.random.default_rng(seed), {}
    for number in range(count):
        voxels, lesions[f"{number:02d}.nii.gz"] = volume(random, number % 2)
        save_volume(folder / f"{number:02d}.nii.gz", voxels)
    return lesions


def truth_of(lesions):
    return {name: "lesion" if lesion.any() else "clear" for name, lesion in lesions.items()}


def new_project(folder, **options):
    defaults = {"unit": "series", "encoder": TINY_ENCODER, "input_size": 64, "classes": ["clear", "lesion"]}
    return Project.create(folder / "project", images=folder / "images", **defaults | options)
