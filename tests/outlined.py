"""A small segmentation project on the phantoms, and volumes in any geometry."""

import json

import nibabel
import numpy as np
from nibabel.orientations import apply_orientation, axcodes2ornt, io_orientation, ornt_transform
from PIL import Image
from scipy.spatial.transform import Rotation

from diagnose.data.phantom import phantom_slice
from diagnose.data.phantom.volumes import phantom_volume
from diagnose.problems.segmentation.store import MaskStore
from diagnose.project.folder import ProjectFolder
from diagnose.project.state import State
from helpers import TINY_ENCODER, Clinic

CLASSES = ["organ", "bone"]


def affine(turn=(0, 0, 0), steps=(1, 1, 1), order=(0, 1, 2)):
    linear = Rotation.from_euler("xyz", turn, degrees=True).as_matrix() @ np.diag(steps)[:, order]
    return nibabel.affines.from_matvec(linear, [12.5, -30, 7])


GEOMETRIES = {
    "plain": affine(steps=(2, 2, 3)),
    "flipped": affine(steps=(-2, 2, -3)),
    "oblique": affine((12, -20, 31), (2, -2, 3)),
    "sagittal": affine((0, 5, 0), (3, 2, -2), (1, 2, 0)),
}


def save(path, voxels, geometry):
    path.parent.mkdir(parents=True, exist_ok=True)
    nibabel.save(nibabel.Nifti1Image(voxels, geometry), path)
    return path


def load(path):
    return np.asarray(Image.open(path)) if path.suffix == ".png" else np.asarray(nibabel.load(path).dataobj)


class Outlined(Clinic):
    """`truth` has each image's mask file, or ood. Volumes take the GEOMETRIES in turn."""

    def __init__(self, folder, *, volumes=False, count=14, junk=6):
        self.volumes, self.counts = volumes, {False: count, True: junk}
        super().__init__(folder, CLASSES)

    def add(self, _, junk=False):
        for _ in range(self.counts[junk]):
            number, random = len(self.truth), np.random.default_rng(len(self.truth))
            name = f"{number:03d}" + (".nii.gz" if self.volumes else ".png")
            if self.volumes:
                geometry = list(GEOMETRIES.values())[number % len(GEOMETRIES)]
                turn = ornt_transform(axcodes2ornt("LPS"), io_orientation(geometry))
                pixels, mask = (apply_orientation(each.T, turn) for each in phantom_volume(0, random, (12, 20, 16)))
                pixels = random.integers(0, 900, pixels.shape, np.int16) if junk else pixels
                for folder, voxels in ((self.images, pixels), (self.folder / "truth", mask)):
                    save(folder / name, voxels, geometry)
            else:
                pixels, mask = (each[:, 4:] for each in phantom_slice(0, 0, random, 48))
                pixels = random.integers(0, 255, pixels.shape, np.uint8) if junk else pixels
                for folder, values in ((self.images, pixels), (self.folder / "truth", mask)):
                    folder.mkdir(parents=True, exist_ok=True)
                    Image.fromarray(values).save(folder / name)
            self.truth[name] = "ood" if junk else str(self.folder / "truth" / name)

    def masks(self, names, to="masks"):
        (self.folder / to).mkdir(exist_ok=True)
        for name in names:
            (self.folder / to / name).write_bytes((self.folder / "truth" / name).read_bytes())
        return self.folder / to

    def init_arguments(self, *options, labeled=3):
        masks = ["--masks", self.masks(list(self.truth)[:labeled])] if labeled else []
        settings = ["budget=3", "near_duplicates=false", "masks.steps=6", "masks.width=8", "masks.input_size=32"]
        model = [
            "--encoder",
            TINY_ENCODER,
            "--input-size",
            32,
            *(part for each in settings for part in ("--set", each)),
        ]
        unit = ["--unit", "series"] if self.volumes else []
        task = ["--task", "segmentation", "--classes", ",".join(CLASSES), *unit]
        return ["init", self.project, "--images", self.images, *task, *masks, *model, *options]

    def init(self, *options, labeled=3):
        return super().init(*options, labeled=labeled)

    @property
    def state(self):
        return State(ProjectFolder(self.project))

    def stored(self, name):
        """The mask that stands for this image, in its file's own order of axes."""
        state = self.state
        (label,) = (each for each in state.labels.values() if each.path == name)
        mask = MaskStore.of(state).read(label.mask)
        return mask.T if self.volumes else mask[0]

    def true(self, name):
        return load(self.folder / "truth" / name)

    def metrics(self, folder="report"):
        return json.loads((self.project / folder / "metrics.json").read_text())
