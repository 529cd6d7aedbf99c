"""A project on a few tiny pictures, with masks made of bars and drafts that need no training."""

import shutil

import numpy as np
from PIL import Image

from diagnose import Project
from diagnose.problems.segmentation.store import MaskStore, item_grid, pack_mask
from diagnose.project.batches import Pick, RoundRecord
from diagnose.project.exporting.batch_files import write_batch_files
from diagnose.project.folder import ProjectFolder
from diagnose.project.state import State
from diagnose.project.storage.journal import now
from helpers import TINY_ENCODER, git, write_rows

SIDE = 32
QUICK = {"encoder": TINY_ENCODER, "input_size": 32, "settings": {"near_duplicates": False}}


def bars(*values, top=2):
    """A bar of each value, side by side."""
    mask = np.zeros((SIDE, SIDE), np.uint8)
    for at, value in enumerate(values):
        mask[top : top + 8, 2 + 6 * at : 7 + 6 * at] = value
    return mask


class Drawn:
    """Its images are 0.png, 1.png and so on."""

    def __init__(self, folder, classes="a,b", task="segmentation", count=4, **options):
        self.folder, self.images = folder, folder / "images"
        for number in range(count):
            self.save("images", {number: np.random.default_rng(number).integers(0, 255, (SIDE, SIDE), np.uint8)})
        self.project = Project.create(folder / "p", images=self.images, classes=classes, task=task, **QUICK, **options)

    @property
    def state(self):
        return State(ProjectFolder(self.project.path))

    @property
    def drafts(self):
        return self.project.path / "rounds/001/masks"

    def save(self, to, masks):
        (self.folder / to).mkdir(exist_ok=True)
        for number, mask in masks.items():
            Image.fromarray(mask).save(self.folder / to / f"{number}.png")
        return self.folder / to

    def table(self, name, labels):
        """A label may be a dict of columns."""
        cells = {number: each if isinstance(each, dict) else {"label": each} for number, each in labels.items()}
        return write_rows(self.folder / name, [{"path": f"{number}.png", **row} for number, row in cells.items()])

    def copy(self, path, name):
        """As `cp -r` makes it: every file is new."""
        if path.is_dir():
            return shutil.copytree(path, self.folder / name, copy_function=shutil.copy)
        return shutil.copy(path, self.folder / name)

    def open_round(self, drafts):
        """None gives an image no draft."""
        state = self.state
        keys = {int(item.path[:-4]): key for key, item in state.items.items()}
        packed = {
            keys[number]: pack_mask(mask[None], item_grid(state, keys[number]), state.settings.classes)
            for number, mask in drafts.items()
            if mask is not None
        }
        state.add_drafts(packed)
        picks = [Pick(keys[number], f"{number}.png", "") for number in drafts]
        RoundRecord(1, now(), "random", picks, 0, 0, "").save(state.folder.root)
        (state.folder.root / "rounds/001/labeled.csv").write_text("id,label\n")
        write_batch_files(self.state)
        state.folder.history.seal_rounds(share_pixels=False)

    def move_to_a_clone(self):
        """One with no remote, and so without the masks' files."""
        git(self.folder, "clone", "-q", self.project.path, "clone")
        git(self.folder / "clone", "remote", "remove", "origin")
        self.project = Project.open(self.folder / "clone")
        self.project.link(self.images)

    def reorder(self, *classes):
        """In params.yaml, as a person would."""
        self.state.folder.change_settings(classes=list(classes))

    def labels(self, *columns):
        table = self.project.labels()
        cells = table[list(columns)].values.tolist() if columns else table["label"]
        return {int(path[:-4]): each for path, each in zip(table["path"], cells, strict=True)}

    def bars_of(self, number, count=2, top=2):
        """The class of each bar in the mask that stands."""
        state = self.state
        (label,) = (each for each in state.labels.values() if each.path == f"{number}.png")
        mask, names = MaskStore.of(state).read(label.mask)[0], ["", *state.settings.classes]
        return [names[mask[top + 4, 4 + 6 * at]] for at in range(count)]
