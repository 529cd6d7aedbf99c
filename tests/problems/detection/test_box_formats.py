"""Every format gives the same boxes, and a file that is unclear gives none."""

import csv
import io
import json
from html import escape

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps

from boxed import (
    CELL,
    CLOT,
    HEIGHT,
    TRUTH,
    WIDTH,
    annotation,
    as_tuples,
    centred,
    coco,
    create,
    rectangle,
    save,
    save_picture,
    save_voc,
    state_of,
    task,
    voc,
    yolo,
)
from diagnose import UserError
from diagnose.problems.parts.label_rows import ImportOptions
from diagnose.project.importing.label_tables import read_source
from diagnose.project.importing.plan import plan_import

BOX = (CELL, 4, 6, 24, 30)
HEADER = "path,label,x_min,y_min,x_max,y_max\n"


@pytest.fixture(scope="module")
def state(tmp_path_factory):
    folder = tmp_path_factory.mktemp("smears")
    for seed, name in enumerate([*TRUTH, "train/same.png", "val/same.png", "train/only.png"]):
        save_picture(folder / "images" / name, seed)
    for orientation in range(2, 9):
        exif = Image.Exif()
        exif[ExifTags.Base.Orientation] = orientation
        save_picture(folder / f"images/turned{orientation}.jpg", 10 + orientation, exif=exif)
    return state_of(create(folder / "project", folder / "images", task="detection", classes=[CELL, CLOT]))


class Planned:
    """What an import would record."""

    def __init__(self, state, path, **options):
        options = ImportOptions(**options)
        plan = plan_import(state, read_source(state, path, options), None, options)
        for answer in plan.masks.values():
            state.store.add(answer)
        self.answers, self.notes = list(plan.labels.values()), "\n".join(plan.notes)
        self.boxes = {one.path: as_tuples(state, one.mask) if one.mask else one.label for one in self.answers}
        self.unjudged = {one.path: one.unjudged(state.settings.classes) for one in self.answers}


def table(header, cells, delimiter=","):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter)
    writer.writerow(header.split())
    for name, boxes in TRUTH.items():
        writer.writerows([[name, kind, *cells(*box)] for kind, *box in boxes] or [[name]])
    return "\ufeff" + text.getvalue()


def roboflow():
    content = coco(TRUTH, ((CELL, 1), (CLOT, 2), ("blood", 0)))
    for category in content["categories"]:
        category["supercategory"] = "blood" if category["id"] else "none"
    return content


def with_commas(*numbers):
    return [f"{number:.5f}".replace(".", ",") for number in numbers]


def studio_table():
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(["annotation_id", "annotator", "id", "image", "label", "verdict"])
    for name, boxes in TRUTH.items():
        regions = [rectangle(*box)["value"] | {"original_width": WIDTH, "original_height": HEIGHT} for box in boxes]
        writer.writerow([1, 1, 1, name, json.dumps(regions) if boxes else "", "" if boxes else "No Finding"])
    return text.getvalue()


def cvat(shapes):
    labels = "".join(f"<label><name>{escape(name)}</name><type>any</type></label>" for name in (CELL, CLOT))
    images = [f'<image name="{name}" width="{WIDTH}" height="{HEIGHT}">{own}</image>' for name, own in shapes.items()]
    return f"<annotations><meta><job><labels>{labels}</labels></job></meta>{''.join(images)}</annotations>"


def cvat_box(kind, left, top, right, bottom, turn=0):
    return f'<box label="{escape(kind)}" xtl="{left}" ytl="{top}" xbr="{right}" ybr="{bottom}" rotation="{turn}"/>'


YOLO = {f"{name[0]}.txt": yolo(boxes) for name, boxes in TRUTH.items()}
OTHER_ORDER = {f"labels/{name[0]}.txt": yolo(boxes, (CLOT, CELL)) for name, boxes in TRUTH.items()}
SAME_BOXES = {
    "voc": {f"{name[0]}.xml": "\ufeff" + voc("renamed.jpg", boxes) for name, boxes in TRUTH.items()},
    "voc, numbered": {f"{n}.xml": voc(name, boxes, (0, 0)) for n, (name, boxes) in enumerate(TRUTH.items())},
    "voc, twice the size": {
        f"{name[0]}.xml": voc(name, [(kind, *2 * np.array(box)) for kind, *box in boxes], (2 * WIDTH, 2 * HEIGHT))
        for name, boxes in TRUTH.items()
    },
    "coco": {"instances.json": coco(TRUTH), "captions.json": {"images": [], "annotations": []}},
    "coco, from Windows": {"x.json": coco({f"D:\\scans\\images\\{name}": boxes for name, boxes in TRUTH.items()})},
    "coco, from Roboflow": {"_annotations.coco.json": roboflow(), "README.roboflow.txt": "It has 3 images.\n"},
    "yolo, by the project's classes": YOLO,
    "yolo, classes.txt": OTHER_ORDER | {"classes.txt": f"\ufeff{CLOT}\r\n{CELL}\r\n\r\n", "train.txt": "a.png\n"},
    "yolo, obj.names": OTHER_ORDER | {"obj.names": f"{CLOT}\n{CELL}"},
    "yolo, data.yaml": OTHER_ORDER | {"data.yaml": f"nc: 2\nnames:\n  1: {CELL}\n  0: '{CLOT}'\n"},
    "cvat": {"x.xml": cvat({name: "".join(cvat_box(*box) for box in boxes) for name, boxes in TRUTH.items()})},
    "label studio": {"export.json": [task(name, annotation(boxes)) for name, boxes in TRUTH.items()]},
    "label studio's table": {"export.csv": studio_table()},
    "corners": {"t.csv": table("path label x_min y_min x_max y_max", lambda *box: box)},
    "opposite corners": {"t.tsv": table("Image Class X1 Y1 X2 Y2", lambda x, y, r, b: (r, y, x, b), "\t")},
    "tensorflow": {"t.csv": table("filename class xmin ymin xmax ymax width height", lambda *b: (*b, WIDTH, HEIGHT))},
    "corners and sides": {
        "t.csv": table("file label x0 y0 x1 y1 width height", lambda x, y, r, b: (x, y, r, b, r - x, b - y))
    },
    "sides": {"t.csv": table("image_id class_name bbox_x bbox_y w h", lambda x, y, r, b: (x, y, r - x, b - y))},
    "centres as shares": {"t.csv": table("path label cx cy width height", lambda *b: with_commas(*centred(*b)), ";")},
    "two formats": YOLO | {"x.json": coco(TRUTH)},
}


@pytest.mark.parametrize("kind", SAME_BOXES)
def test_every_format_gives_the_same_boxes(state, tmp_path, kind):
    for name, content in SAME_BOXES[kind].items():
        save(tmp_path / "set" / name, content)
    planned = Planned(state, tmp_path / "set")
    assert planned.boxes == TRUTH and not any(planned.unjudged.values())
    assert [answer.label for answer in planned.answers if answer.path == "c.png"] == ["No Finding"]
    cells = sum(box[0] == CELL for boxes in TRUTH.values() for box in boxes)
    is_numbered = kind in ("yolo, by the project's classes", "two formats")
    assert (f"0 for {CELL} ({cells} boxes)" in planned.notes) == is_numbered


def test_cvats_other_shapes_and_its_tags(state, tmp_path):
    polygon = f'<polygon label="{escape(CLOT)}" points="4,9;24,6;8,30"/>'
    dot = f'<points label="{escape(CLOT)}" points="3,3"/>'
    shapes = {"a.png": cvat_box(CELL, 2, 8, 26, 28, 90) + dot, "b.png": polygon, "c.png": '<tag label="ood"/>'}
    planned = Planned(state, save(tmp_path / "annotations.xml", cvat(shapes)))
    assert planned.boxes == {"a.png": [BOX], "b.png": [(CLOT, *BOX[1:])], "c.png": "ood"}
    assert planned.unjudged["a.png"] == (CLOT,)
    with pytest.raises(UserError, match="CVAT for images"):
        Planned(state, save(tmp_path / "video.xml", "<annotations><track/></annotations>"))


def test_faulty_boxes_are_named_and_make_no_negative(state, tmp_path):
    faulty = {
        "a.png": [BOX, BOX, (CELL, 70, -9, 99, 20), (CLOT, 5, 5, 5, 9), ("dust", 1, 1, 9, 9)],
        "b.png": [(CELL, 7, 7, 7, 7), (CLOT, 90, 10, 99, 20)],
        "c.png": [("dust", 1, 1, 9, 9)],
    }
    planned = Planned(state, save_voc(tmp_path, faulty))
    assert planned.boxes == {"a.png": [BOX, (CELL, 70, 0, 80, 20)], "c.png": []}
    assert planned.unjudged == {"a.png": (CLOT,), "c.png": ()}
    for said in ("dust (2)", "twice:\n  - a.xml: object 2", "clipped:\n  - a.xml: object 3", "be taken:\n  - b.xml"):
        assert said in planned.notes
    assert f"no area within their image:\n  - a.xml: object 4, {CLOT}\n  - b.xml: object 1" in planned.notes


def test_a_class_may_be_like_another_name_and_a_cell_may_name_a_file_of_other_things(state, tmp_path):
    alike = save(tmp_path / "a.xml", voc("a.png", [BOX, ("t cell", 1, 1, 9, 9)]))
    assert Planned(state, alike).boxes == {"a.png": [BOX]}
    dust = save(tmp_path / "c.xml", voc("c.png", [("dust", 1, 1, 9, 9)]))
    assert Planned(state, dust, ignore_other_findings=True).boxes == {"c.png": []}
    save(tmp_path / "all.json", coco(TRUTH))
    planned = Planned(state, save(tmp_path / "t.csv", "path,label\na.png,all.json\nb.png,all.json\nc.png,c.xml\n"))
    assert planned.boxes == TRUTH and "no classes:\n  - dust" in planned.notes


def test_a_crowd_or_a_class_that_was_not_offered_is_unjudged(state, tmp_path):
    content = coco(TRUTH)
    content["annotations"][1]["iscrowd"] = content["annotations"][3]["iscrowd"] = 1
    planned = Planned(state, save(tmp_path / "crowds.json", content))
    assert planned.boxes == {"a.png": [BOX, TRUTH["a.png"][2]], "c.png": []}
    assert planned.unjudged["a.png"] == (CELL,)
    planned = Planned(state, save(tmp_path / "cells.json", coco({"a.png": [BOX]}, [(CELL, 1)])))
    assert planned.unjudged == {"a.png": (CLOT,)}


def test_label_studio_gives_readers_and_no_prediction(state, tmp_path):
    turned = annotation([(CELL, 40, 10, 60, 20, 90)], "bob@example.org")  # clockwise, about its first corner
    junk = annotation([BOX]) | {"result": [rectangle(*BOX), {"value": {"choices": ["ood"]}}]}
    tasks = [
        task("a.png", annotation([BOX]), turned, annotation([], "cid@example.org", was_cancelled=True)),
        task("b.png", predictions=[annotation([BOX])]),
        task("c.png", junk),
    ]
    planned = Planned(state, save(tmp_path / "export.json", tasks))
    said = {(one.path, one.reader[:3]): one.mask and as_tuples(state, one.mask) for one in planned.answers}
    assert said == {("a.png", "ann"): [BOX], ("a.png", "bob"): [(CELL, 30, 10, 40, 30)], ("c.png", "ann"): ""}
    assert "only a model's prediction: 1" in planned.notes


def test_a_table_names_readers_junk_and_nothing(state, tmp_path):
    rows = (
        "image_id,class_name,class_id,rad_id,x_min,y_min,x_max,y_max\na,cell,0,R1,4,6,24,30\na,No finding,14,R2,,,,\n"
    )
    planned = Planned(state, save(tmp_path / "t.csv", rows + "b,ood,,R1,,,,\n"))
    said = {(answer.path, answer.reader): answer.label for answer in planned.answers}
    assert said == {("a.png", "R1"): CELL, ("a.png", "R2"): "No Finding", ("b.png", "R1"): "ood"}
    batch = "id,path,label,number,reason,x_min,y_min,x_max,y_max\n,a.png,cell,1,,4,6,24,30\n,b.png,,2,,,,,\n"
    assert Planned(state, save(tmp_path / "batch.csv", batch)).boxes == {"a.png": [BOX]}


@pytest.mark.parametrize("orientation", range(2, 9))
def test_boxes_on_a_photos_stored_pixels_are_turned_with_it(state, tmp_path, orientation):
    marked = Image.new("L", (WIDTH, HEIGHT))
    marked.paste(255, BOX[1:])
    marked.getexif()[ExifTags.Base.Orientation] = orientation
    upright, name = ImageOps.exif_transpose(marked), f"turned{orientation}.jpg"
    shown = {name: [(CELL, *upright.getbbox())]}
    planned = Planned(state, save(tmp_path / "upright.xml", voc(name, shown[name], upright.size)))
    assert planned.boxes == shown and ("check one" in planned.notes) == (orientation < 5)
    if orientation >= 5:  # otherwise the size does not tell
        assert Planned(state, save(tmp_path / "stored.xml", voc(name, [BOX]))).boxes == shown


def test_folders_tell_images_of_one_name_apart(state, tmp_path):
    meant = {"train/same.png": [BOX], "val/same.png": TRUTH["b.png"]}
    for name, boxes in meant.items():
        split = name.partition("/")[0]
        save(tmp_path / f"yolo/labels/{split}/same.txt", yolo(boxes))
        save(tmp_path / f"roboflow/{split}/labels/same.txt", yolo(boxes))
        save(tmp_path / f"coco/annotations/instances_{split}.json", coco({"same.png": boxes}))
    for folder in ("yolo", "roboflow", "coco"):
        assert Planned(state, tmp_path / folder).boxes == meant
    save(tmp_path / "yolo/labels/val/only.txt", "")
    with pytest.raises(UserError, match=r"val/only\.txt: no readable image"):
        Planned(state, tmp_path / "yolo")
    assert Planned(state, tmp_path / "yolo", ignore_missing=True).boxes == meant


BOMB = '<!DOCTYPE a [<!ENTITY b "bbbb"><!ENTITY c "&b;&b;">]><annotation>&c;</annotation>'
REFUSED = [
    ("x.json", coco(TRUTH, score=0.9), "a machine's boxes are no labels"),
    ("x.json", [{"image_id": 1, "category_id": 1, "bbox": [1, 1, 5, 5], "score": 0.5}], "a machine's boxes"),
    ("a.txt", "0 0.5 0.5 0.2 0.2 0.93\n", "a machine's boxes"),
    ("a.xml", voc("a.png", [BOX], more="<score>0.7</score>"), "a machine's boxes"),
    ("t.csv", f"{HEADER[:-1]},confidence\na.png,cell,4,6,24,30,0.8\n", "a machine's boxes"),
    ("t.csv", f"{HEADER[:-1]},p_id\na.png,cell,4,6,24,30,1\n", "a table of `predict`"),
    ("a.xml", voc("a.png", [BOX], (64, 64)), "drawn on 64 × 64 pixels, and its image has 80 × 50"),
    ("same.xml", voc("same.png", [BOX]), "ambiguous"),
    ("a.xml", voc("a.png", [("cells", 1, 1, 9, 9)]), "'cells', and the project has 'cell'"),
    ("a.xml", voc("a.png", [("dust", 1, 1, 9, 9)]), "No box is of the project's classes"),
    ("a.xml", voc("a.png", [(CELL, 1, "nan", 9, 9)]), "object 1, 'nan' is no number"),
    ("a.xml", voc("a.png", [BOX])[:-9], "not valid XML"),
    ("a.xml", BOMB, "DOCTYPE"),
    ("a.xml", voc("a.png", [(CELL, 0, 0, 9, 1 + n / 100) for n in range(2001)]), "the limit is 2,000"),
    ("a.txt", "0 40 25 10 10\n", "no share of the image"),
    ("a.txt", "0 0.5 0.5 0.2\n", "there are 4 values"),
    ("a.txt", "2 0.5 0.5 0.2 0.2\n", "classes.txt"),
    ("x.json", coco(TRUTH) | {"categories": []}, "category_id 3 is not listed"),
    ("x.json", coco(TRUTH) | {"images": [{"id": 0}]}, "lacks 'file_name'"),
    ("x.json", {"shapes": []}, "There are no boxes"),
    ("t.csv", f"{HEADER}a.png,cell,4,6,24,\n", "row 2, a number is missing"),
    ("t.csv", f"{HEADER}a.png,cell,,,,\n", "'cell' has no box"),
    ("t.csv", f"{HEADER}a.png,cell,4,6,24,30\na.png,No Finding,,,,\n", "both No Finding and boxes"),
    ("t.csv", f"{HEADER}a.png,cell,4,6,24,30\nb.png,cell,.1,.1,.5,.5\n", "Use one unit"),
    ("t.csv", f"{HEADER}a.png,cell,4,6,24,30\nA,cell,4,6,34,30\n", "the second has other boxes"),
    ("t.csv", "path,label,x,y,w,h\na.png,cell,0.9,0.5,0.2,0.2\n", "only as centres"),
    ("t.csv", "path,x,y,w,h\na.png,4,6,20,20\n", "--label-column"),
    ("t.csv", "path,label\na.png,cell\n", "x_min, y_min, x_max, y_max"),
]


@pytest.mark.parametrize(("name", "content", "message"), REFUSED, ids=[message for *_, message in REFUSED])
def test_what_is_unclear_or_a_machines_is_refused(state, tmp_path, name, content, message):
    with pytest.raises(UserError) as refusal:
        Planned(state, save(tmp_path / name, content))
    assert message in str(refusal.value)
