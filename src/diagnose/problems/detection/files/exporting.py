"""Hands boxes out: the drafts that come with a batch, and the data set in every format that comes in."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from diagnose.base.errors import UserError
from diagnose.base.files import write
from diagnose.base.progress import warn, working
from diagnose.base.text import counted
from diagnose.evaluation.patients import patient_folds
from diagnose.imaging.contact_sheets import png_bytes
from diagnose.problems.detection.boxes import Boxes
from diagnose.problems.detection.files.formats import coco, studio, table, voc, yolo
from diagnose.problems.detection.files.listing import ListedBox, ListedImage
from diagnose.problems.detection.store import BoxStore, ImageSize, opened_picture
from diagnose.problems.parts.answer_files import DatasetCase
from diagnose.problems.parts.project_view import ProjectView
from diagnose.problems.parts.scheme import LabelScheme

_SPLITS = ("train", "test")
_FOLDS = 5
_OUR_FILE = re.compile(r"i[0-9a-f]{20}\.(png|txt|xml)")


def listed(name: str, boxes: Boxes, size: ImageSize, classes: Sequence[str]) -> ListedImage:
    """Returns boxes as every format's writer takes them."""
    pairs = zip(boxes.classes.tolist(), boxes.corners.tolist(), strict=True)
    return ListedImage(name, [ListedBox(classes[place], tuple(corners)) for place, corners in pairs], size)


def plain_pixels(project: ProjectView, key: str) -> np.ndarray:
    """Returns the item as uint8, on the grid of its boxes."""
    return replace(opened_picture(project, key), aspect=1.0).display()


def write_draft(project: ProjectView, key: str, name: str, path: Path, scheme: LabelScheme) -> bool:
    """Writes the draft for the picture that the batch has of its item, whose pixels are square. Returns if it could."""
    store = BoxStore(project.store, scheme.classes, scheme.spellings())
    if not store.holds(name):
        return False
    try:
        shown = ImageSize.of(opened_picture(project, key).display())
    except UserError:
        return False
    boxes, size = store.read(name)
    stretched = replace(boxes, corners=boxes.corners * np.tile(np.divide(shown, size), 2))
    voc.write_file(path, listed(f"{key}.png", stretched, shown, scheme.classes))
    return True


def studio_draft(project: ProjectView, key: str) -> list[dict[str, object]] | None:
    """Returns the item's draft as the result of a prediction in Label Studio."""
    store, name = BoxStore.of(project), project.draft_of(key)
    return studio.results_of(listed(key, *store.read(name), store.classes)) if name and store.holds(name) else None


def write_dataset(project: ProjectView, cases: Sequence[DatasetCase], out: Path) -> dict[str, dict[str, str]]:
    """Returns the table's cells for each case that has an answer. Files are named by ids, and no header is copied."""
    for folder in ("images", "labels", "voc"):
        for old in (path for split in _SPLITS for path in out.glob(f"{folder}/{split}/*")):
            if _OUR_FILE.fullmatch(old.name):  # its boxes or its split may have changed
                old.unlink()
    cases = [case for case in cases if project.labels[case.id].mask]
    classes, splits = project.settings.classes, [_SPLITS[case.is_test] for case in cases]
    images = []
    for count, (case, split) in enumerate(zip(cases, splits, strict=True)):
        working(f"Writing {count:,} of {project.settings.counted(len(cases))}")
        images.append(_write_case(project, case.id, split, out))
    for split in _SPLITS:
        of_split = [image for image, its_split in zip(images, splits, strict=True) if its_split == split]
        coco.write_file(
            out / f"coco/{split}.json", [replace(each, name=Path(each.name).name) for each in of_split], classes
        )
    yolo.write_description(out, classes, _parts(cases, images))
    studio.write_file(out / "labelstudio.json", images)
    table.write_file(out / "boxes.csv", images, splits, project.settings.no_finding)
    if partly := sum(bool(image.unjudged) for image in images):
        warn(
            f"On {counted(partly, 'image')} a class is unjudged, and may be there without a box. Other tools will take "
            "it as absent. labels.csv names them, under unjudged_classes."
        )
    return {case.id: {"boxes": f"voc/{split}/{case.id}.xml"} for case, split in zip(cases, splits, strict=True)}


def _parts(cases: Sequence[DatasetCase], images: Sequence[ListedImage]) -> dict[str, list[str]]:
    """YOLO picks its best epoch on `val`. So that is a fifth of the training patients, and never the test set."""
    training = [case for case in cases if not case.is_test]
    folds = patient_folds(np.zeros(len(training), int), np.array([case.patient for case in training]), _FOLDS)
    part_of = {case.id: "val" if fold == 1 else "train" for case, fold in zip(training, folds, strict=True)}
    parts: dict[str, list[str]] = {"train": [], "val": [], "test": []}
    for case, image in zip(cases, images, strict=True):
        parts[part_of.get(case.id, "test")].append(image.name)
    return parts


def _write_case(project: ProjectView, key: str, split: str, out: Path) -> ListedImage:
    """Writes the picture and the files that are of it alone. Returns it with its path from `out`."""
    label, classes = project.labels[key], project.settings.classes
    image = listed(f"images/{split}/{key}.png", *BoxStore.of(project).read(label.mask), classes)
    image.unjudged = label.unjudged(classes)
    write(out / image.name, png_bytes(plain_pixels(project, key)))
    yolo.write_file(out / f"labels/{split}/{key}.txt", image, classes)
    voc.write_file(out / f"voc/{split}/{key}.xml", replace(image, name=f"{key}.png"))
    return image
