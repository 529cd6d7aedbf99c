"""Real images with boxes, each as a picture and a Pascal VOC file, and a project that learns from them."""

import shutil
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import nibabel
import numpy as np
import pandas as pd
from PIL import Image
from scipy import ndimage

from diagnose import Project
from diagnose.problems.detection.boxes import Boxes, areas
from diagnose.problems.detection.files.formats import voc
from diagnose.problems.detection.files.listing import ListedBox, ListedImage
from diagnose.problems.detection.outputs import CORNERS
from diagnose.problems.detection.scored_boxes import class_ap50
from diagnose.problems.detection.store import ImageSize

CACHE = Path(tempfile.gettempdir(), "diagnose-box-benchmark")


class Example(NamedTuple):
    image: Path
    boxes: Path


class BoxSet(NamedTuple):
    """The detector's constants were chosen within the pools, and never on a test set."""

    classes: list[str]
    pool: list[Example]
    test: list[Example]

    def truth(self, example: Example) -> Boxes:
        """Returns the file's boxes that have an area."""
        things = list(ElementTree.parse(example.boxes).iter("object"))
        tags = [f"bndbox/{name.replace('_', '')}" for name in CORNERS]
        corners = [[float(thing.findtext(tag, "")) for tag in tags] for thing in things]
        boxes = Boxes.of(corners, [self.classes.index(thing.findtext("name", "")) for thing in things])
        return boxes.where(areas(boxes.corners) > 0)

    def drawn(self, count: int, seed: int) -> list[Example]:
        return [self.pool[row] for row in np.random.default_rng(seed).permutation(len(self.pool))[:count]]

    def ap50(self, found: list[Boxes]) -> list[float]:
        """Returns each class's AP50 of these boxes for the test images."""
        return class_ap50(list(map(self.truth, self.test)), found, len(self.classes)).tolist()


def cells(data: Path, _scratch: Path) -> BoxSet:
    images = sorted((data / "cells/images").iterdir())
    examples = [Example(image, data / f"cells/boxes/{image.stem}.xml") for image in images]
    shuffled = [examples[row] for row in np.random.default_rng(0).permutation(len(examples))]
    return BoxSet(["Platelets", "WBC", "RBC"], shuffled[:140], shuffled[140:])


def lungs(data: Path, scratch: Path) -> BoxSet:
    """A box around each of the two largest pieces of the mask."""
    examples = []
    for image, mask in zip(*(sorted((data / "lungs" / part).iterdir()) for part in ("images", "masks")), strict=True):
        pieces, count = ndimage.label(np.array(Image.open(mask).convert("L")) > 127)
        if count > 1:
            boxes = ndimage.find_objects(pieces)
            largest = sorted(_corners(boxes[row]) for row in np.argsort(-np.bincount(pieces.ravel())[1:])[:2])
            examples.append(_example(image, list(map(ListedBox, ["right", "left"], largest)), scratch))
    return BoxSet(["right", "left"], examples[:45], examples[45:])


def glioma(data: Path, scratch: Path) -> BoxSet:
    """Two FLAIR slices of each patient, as 16-bit pictures: one with the abnormality, and one without."""
    random, by_patient = np.random.default_rng(0), []
    for file in sorted((data / "glioma/masks").iterdir()):
        name = file.name.removesuffix(".nii.gz")
        mask = np.asarray(nibabel.load(file).dataobj).T > 0
        flair = nibabel.load(data / f"glioma/images/{name}_flair.nii.gz").get_fdata().T
        sizes, own = mask.sum((1, 2)), []
        for number in (random.choice(np.flatnonzero(sizes >= 30)), random.choice(np.flatnonzero(sizes == 0))):
            image = scratch / f"{name}_{number}.png"
            Image.fromarray((flair[number] / flair.max() * 65535).astype(np.uint16)).save(image)
            boxes = [ListedBox("glioma", _corners(box)) for box in ndimage.find_objects(mask[number].astype(int))]
            own.append(_example(image, boxes, scratch))
        by_patient.append(own)
    examples = [example for row in random.permutation(len(by_patient)) for example in by_patient[row]]
    return BoxSet(["glioma"], examples[:70], examples[70:])


SETS = {"cells": cells, "lungs": lungs, "glioma": glioma}


def _corners(box: tuple[slice, slice]) -> tuple[int, int, int, int]:
    return box[1].start, box[0].start, box[1].stop, box[0].stop


def _example(image: Path, boxes: list[ListedBox], scratch: Path) -> Example:
    file = scratch / f"{image.stem}.xml"
    voc.write_file(file, ListedImage(image.name, boxes, ImageSize(*Image.open(image).size)))
    return Example(image, file)


def copied(files: list[Path], folder: Path) -> Path:
    folder.mkdir(exist_ok=True)
    for file in files:
        shutil.copy(file, folder)
    return folder


class BoxStudy:
    """A project on a set's pool, with some first answers. It never sees the test images until `predict`."""

    def __init__(self, folder: Path, data: BoxSet, first: list[Example], cache: Path, **options: Any) -> None:
        self.data, self.began = data, time.process_time()
        self.test_images = copied([example.image for example in data.test], folder / "test")
        images = copied([example.image for example in data.pool], folder / "images")
        boxes = copied([example.boxes for example in first], folder / "boxes")
        path = folder / "project"
        Project.create(path, task="detection", images=images, boxes=boxes, classes=data.classes, **options)
        self.project = Project(path, cache_dir=cache)

    def scores(self) -> dict[str, Any]:
        """Returns what the table of `predict` is worth. An image that is turned away loses its boxes."""
        table = self.project.predict(self.test_images)
        return {
            "ap50": self.data.ap50(self._boxes(table.dropna(subset="x_min"))),
            "ap50_of_sure": self.data.ap50(self._boxes(table[table["sure"] == 1])),
            "turned_away": int((table["label"] == "ood").sum()),
            "seconds": time.process_time() - self.began,
        }

    def _boxes(self, table: pd.DataFrame) -> list[Boxes]:
        by_image = (table[table["path"] == example.image.name] for example in self.data.test)
        place_of = self.data.classes.index
        return [Boxes.of(own[CORNERS], own["label"].map(place_of), own["confidence"]) for own in by_image]
