"""Pictures with known boxes, and those boxes as other tools write them."""

import json

import numpy as np
from PIL import Image

from diagnose import Project
from diagnose.problems.detection.boxes import Boxes
from diagnose.problems.detection.store import BoxStore, ImageSize, pack_boxes
from diagnose.project.folder import ProjectFolder
from diagnose.project.state import State
from helpers import TINY_ENCODER

WIDTH, HEIGHT = 80, 50
CELL, CLOT = "cell", "clot & <fibrin>"
TRUTH = {
    "a.png": [(CELL, 4, 6, 24, 30), (CELL, 40, 0, 80, 20), (CLOT, 10, 35, 18, 50)],
    "b.png": [(CLOT, 30, 10, 50, 40)],
    "c.png": [],
}


def save_picture(path, seed, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.random.default_rng(seed).integers(0, 200, (HEIGHT, WIDTH), np.uint8)).save(path, **options)


def save(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content), "utf-8")
    return path


def create(path, images, **options):
    return Project.create(path, images=images, encoder=TINY_ENCODER, input_size=32, **options)


def state_of(project):
    return State(ProjectFolder(project.path))


def as_tuples(state, name):
    boxes = BoxStore.of(state).read(name).boxes
    names = [state.settings.classes[place] for place in boxes.classes]
    return sorted((name, *corners) for name, corners in zip(names, boxes.corners.tolist(), strict=True))


def boxes_of(project):
    state = state_of(project)
    return {state.path(label): as_tuples(state, label.mask) for label in state.labels.values() if label.mask}


def packed(boxes, classes=(CELL, CLOT)):
    places = [classes.index(name) for name, *_ in boxes]
    return pack_boxes(Boxes.of([box[1:] for box in boxes], places), ImageSize(WIDTH, HEIGHT), classes)


def voc(name, boxes, size=(WIDTH, HEIGHT), more=""):
    corners = "<xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax>"
    things = [
        f"<object><name>{kind.replace('&', '&amp;').replace('<', '&#60;')}</name>{more}"
        f"<bndbox>{corners.format(*box)}</bndbox></object>"
        for kind, *box in boxes
    ]
    sides = f"<size><width>{size[0]}</width><height>{size[1]}</height></size>"
    return f"<annotation><filename>{name}</filename>{sides}{''.join(things)}</annotation>"


def save_voc(folder, truth):
    for name, boxes in truth.items():
        save((folder / name).with_suffix(".xml"), voc(name, boxes))
    return folder


def coco(truth, ids=((CELL, 3), (CLOT, 0)), **more):
    things = [(number, box) for number, boxes in enumerate(truth.values()) for box in boxes]
    return {
        "images": [{"id": n, "file_name": name, "width": WIDTH, "height": HEIGHT} for n, name in enumerate(truth)],
        "categories": [{"id": number, "name": name} for name, number in ids],
        "annotations": [
            {"id": n, "image_id": image, "category_id": dict(ids)[name], "bbox": [x, y, right - x, bottom - y], **more}
            for n, (image, (name, x, y, right, bottom)) in enumerate(things)
        ],
    }


def centred(left, top, right, bottom):
    return (left + right) / 2 / WIDTH, (top + bottom) / 2 / HEIGHT, (right - left) / WIDTH, (bottom - top) / HEIGHT


def yolo(boxes, names=(CELL, CLOT)):
    return "".join(f"{names.index(name)} {' '.join(f'{n:.6f}' for n in centred(*box))}\r\n" for name, *box in boxes)


def rectangle(name, left, top, right, bottom, rotation=0):
    sides = {"width": 100 * (right - left) / WIDTH, "height": 100 * (bottom - top) / HEIGHT, "rotation": rotation}
    value = {"x": 100 * left / WIDTH, "y": 100 * top / HEIGHT, **sides, "rectanglelabels": [name]}
    return {"type": "rectanglelabels", "original_width": WIDTH, "original_height": HEIGHT, "value": value}


def task(name, *annotations, **more):
    return {"id": 1, "data": {"image": f"/data/upload/1/0a1b2c3d-{name}"}, "annotations": list(annotations), **more}


def annotation(boxes, reader="ann@example.org", **more):
    return {"completed_by": {"email": reader}, "result": [rectangle(*box) for box in boxes], **more}
