"""Boxes in a project's life: several readers, changing classes, drafts, and the way out."""

import json
import shutil
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from torchvision.datasets import VOCDetection
from torchvision.ops import box_convert
from torchvision.transforms import v2

from boxed import (
    CELL,
    CLOT,
    HEIGHT,
    TRUTH,
    WIDTH,
    boxes_of,
    coco,
    create,
    packed,
    save,
    save_picture,
    save_voc,
    state_of,
)
from diagnose import Project, UserError
from diagnose.data.phantom.archive import write_series
from diagnose.problems.detection.boxes import Boxes
from diagnose.problems.detection.joining import matched
from diagnose.problems.parts.label_rows import ImportOptions
from diagnose.project.exporting.batch_files import write_batch_files
from diagnose.project.importing.label_tables import read_source
from helpers import cli, rows

TESTED = {"d.png": [(CELL, 0.25, 1.5, 33.33, 44.44)]}
TINY = {"boxes.steps": 2, "boxes.input_size": 32, "boxes.width": 2}
DRAFT = [(CELL, 10.4, 10.6, 30.2, 30.7)]


@pytest.fixture(scope="module")
def start(tmp_path_factory):
    """Its classes come from its files. One of its pictures is DICOM, whose pixels are twice as high as wide."""
    folder = tmp_path_factory.mktemp("smears")
    for seed, name in enumerate([*TRUTH, *TESTED, "e.png", "f.png"]):
        save_picture(folder / "images" / name, seed)
    voxels = np.random.default_rng(0).integers(0, 999, (1, HEIGHT, WIDTH), np.int16)
    write_series(folder / "images", voxels, None, SeriesInstanceUID="1.2.3", PixelSpacing=[2, 1])
    boxes, tests = save_voc(folder / "boxes", TRUTH), save(folder / "test.json", coco(TESTED, [(CELL, 1), (CLOT, 2)]))
    return create(folder / "project", folder / "images", boxes=boxes, test_labels=tests, reader="ann", settings=TINY)


@pytest.fixture
def project(start, tmp_path):
    return Project(shutil.copytree(start.path, tmp_path / "project"))


def unjudged(project):
    return project.labels().set_index("path")["unjudged_classes"].to_dict()


def test_init_takes_the_task_the_classes_and_the_test_set_from_the_files(start):
    assert start.classes() == [CELL, CLOT] and boxes_of(start) == TRUTH | TESTED
    labels = start.labels().set_index("path")
    assert labels["box_count"].to_dict() == {"a.png": 3, "b.png": 1, "c.png": 0, "d.png": 1}
    assert list(labels.index[labels["split"] == "test"]) == ["d.png"]


@pytest.mark.parametrize("options", [{"unit": "series"}, {"unit": "study"}, {"unit": "slide"}, {"channels": "t1,t2"}])
def test_only_pictures_and_tiles_take_boxes(start, tmp_path, options):
    with pytest.raises(UserError, match="a box lies on one picture"):
        create(tmp_path / "other", start.path.parent / "images", task="detection", classes=[CELL], **options)


def test_matching_finds_the_most_pairs():
    """The closest pair would leave the other two boxes without a partner."""
    first = Boxes.of([[0, 0, 10, 1], [3, 0, 13, 1], [0, 0, 10, 1]], [0, 0, 1])
    second = Boxes.of([[1, 0, 11, 1], [-3, 0, 7, 1]], [0, 0])
    assert matched(first, second).tolist() == [[0, 1], [1, 0]]


def test_readers_who_agree_are_joined_and_others_dispute_also_without_the_files(project, tmp_path):
    near = [(name, left + 2, *rest) for name, left, *rest in TRUTH["a.png"]]
    second = {"a.png": near, "b.png": [(CLOT, 0, 0, 20, 20)], "c.png": [(CELL, 0, 0, 9, 9)]}
    notes = project.import_labels(save_voc(tmp_path / "bob", second), "bob", reads=2).notes
    midway = [(name, left + 1, *rest) for name, left, *rest in TRUTH["a.png"]]
    assert boxes_of(project) == {"a.png": midway} | TESTED and "disagree on 2 images" in "".join(notes)
    project.import_labels(save_voc(tmp_path / "cid", {"b.png": TRUTH["b.png"], "c.png": []}), "cid")
    assert boxes_of(project) == TRUTH | {"a.png": midway} | TESTED
    state = state_of(project)
    labels, disputed = state.labels, state.disputed
    shutil.rmtree(state.store.shared)
    shutil.rmtree(state.store.backup)
    assert (state_of(project).labels, state_of(project).disputed) == (labels, disputed) and len(disputed) == 2


def test_boxes_follow_their_classes_and_a_new_class_is_unjudged(project, start, tmp_path):
    project.classes(add=["germ"], rename=(CELL, "red cell"))
    copy = save_voc(tmp_path / "copy", TRUTH | {"e.png": [(CELL, 1, 1, 9, 9)]})
    imported = project.import_labels(copy, "ann")
    assert (imported.new, imported.corrected, imported.reads) == (1, 0, 1)
    assert unjudged(project) == dict.fromkeys(TRUTH | TESTED, "germ") | {"e.png": ""}
    project.classes(drop="red cell")
    assert boxes_of(project)["a.png"] == TRUTH["a.png"][2:]
    assert project.labels().set_index("path")["label"].to_dict()["e.png"] == "No Finding"
    project.classes(merge=(CLOT, "germ"))
    assert boxes_of(project)["b.png"] == [("germ", 30, 10, 50, 40)] and unjudged(project)["b.png"] == "germ"


def test_a_class_that_is_replaced_by_hand_loses_no_box_unnoticed(project):
    params = project.path / "params.yaml"
    params.write_text(params.read_text().replace("- cell", "- red cell"))
    with pytest.raises(UserError, match="no longer lists"):
        Project(project.path).labels()


def test_python_gives_a_box_a_row_and_an_old_file_undoes_no_correction(project, start):
    corners = {"x_min": [9, 1, None], "y_min": [9, 2, None], "x_max": [2, 30, None], "y_max": [2, 40, None]}
    project.label(pd.DataFrame({"path": ["a.png", "a.png", "e.png"], "label": [CELL, CLOT, "ood"], **corners}), "ann")
    corrected = TRUTH | TESTED | {"a.png": [(CELL, 2, 2, 9, 9), (CLOT, 1, 2, 30, 40)]}
    assert boxes_of(project) == corrected
    assert "later answers have corrected" in "".join(project.import_labels(start.path.parent / "boxes", "ann").notes)
    assert boxes_of(project) == corrected


def test_drafts_go_out_as_files_and_predictions_and_count_only_once_accepted(project, tmp_path):
    keys = dict(project.offer(["e.png", "f.png", "0001.dcm"])[["path", "id"]].to_numpy())
    folder, state = project.path / "rounds/001", state_of(project)
    state.add_drafts(dict.fromkeys(keys.values(), packed(DRAFT)))
    shutil.rmtree(folder / "labelstudio")
    for file in (folder / ".drafts-written", *folder.glob("boxes/*.xml")):
        file.unlink()
    write_batch_files(state)
    dicom = ElementTree.parse(folder / f"boxes/{keys['0001.dcm']}.xml")
    assert Image.open(folder / f"labelstudio/images/{keys['0001.dcm']}.png").size == (WIDTH, 2 * HEIGHT)
    assert (dicom.findtext("size/height"), dicom.findtext("object/bndbox/ymax")) == ("100", "61.4")

    save_voc(folder / "boxes", {f"{keys['e.png']}.png": [(CELL, 10, 10, 30, 30)]})  # as an editor rounds it
    assert "3 unchanged drafts" in "".join(project.import_labels(folder / "boxes").notes)
    save_voc(folder / "boxes", {f"{keys['e.png']}.png": [(CELL, 10, 10, 40, 30)]})
    assert project.import_labels(folder / "boxes").new == 1
    project.import_labels(save(tmp_path / "table.csv", "path,label\nf.png,accept\n"))

    tasks = json.loads((folder / "labelstudio/tasks.json").read_text())
    config = ElementTree.parse(folder / "labelstudio/config.xml")
    assert [label.get("value") for label in config.findall("RectangleLabels[@name='label']/Label")] == [CELL, CLOT]
    assert project.import_labels(folder / "labelstudio/tasks.json").reads == 0
    submitted = [task | {"annotations": task["predictions"]} for task in tasks if keys["0001.dcm"] in str(task)]
    project.import_labels(save(tmp_path / "export.json", submitted))
    assert boxes_of(project) == TRUTH | TESTED | {"e.png": [(CELL, 10, 10, 40, 30)], "f.png": DRAFT, "0001.dcm": DRAFT}
    likeness = {label.path: label.draft_dice for label in state_of(project).labels.values() if label.draft_dice}
    assert likeness == {
        "e.png": pytest.approx(19.6 * 19.4 / (19.8 * 20.1 + 600 - 19.8 * 19.4), abs=0.01),
        "f.png": 1,
        "0001.dcm": 1,
    }


def test_a_readers_own_empty_file_is_no_empty_draft(project, tmp_path):
    state = state_of(project)
    keys = {item.path: key for key, item in state.items.items()}
    state.add_drafts({keys["e.png"]: packed([]), keys["f.png"]: packed([])})
    project.import_labels(save_voc(tmp_path / "back", {"e.png": [], f"{keys['f.png']}.png": []}))
    assert boxes_of(project) == TRUTH | TESTED | {"e.png": []}


def test_the_data_set_is_read_by_torchvision_and_comes_back_in_every_format(project, tmp_path):
    out, state = tmp_path / "set", state_of(project)
    project.dataset(out)
    ids = {row["path"]: row["id"] for row in rows(out / "labels.csv")}
    key, (expected,) = ids["d.png"], TESTED["d.png"]
    thing = VOCDetection.parse_voc_xml(ElementTree.parse(out / f"voc/test/{key}.xml").getroot())["annotation"]["object"]
    in_coco = torch.tensor([json.loads((out / "coco/test.json").read_text())["annotations"][0]["bbox"]])
    in_yolo = torch.tensor(np.loadtxt(out / f"labels/test/{key}.txt")[1:] * [WIDTH, HEIGHT, WIDTH, HEIGHT])
    assert (thing[0]["name"], *map(float, thing[0]["bndbox"].values())) == expected
    assert box_convert(in_coco, "xywh", "xyxy")[0].tolist() == pytest.approx(expected[1:])
    assert box_convert(in_yolo, "cxcywh", "xyxy").tolist() == pytest.approx(expected[1:], abs=1e-4)
    assert {path.stem for path in out.glob("images/train/*")} == {ids[name] for name in TRUTH}
    parts = [{line[-25:-4] for line in (out / f"{part}.txt").read_text().split()} for part in ("train", "val", "test")]
    assert list(map(len, parts)) == [2, 1, 1] and parts[2] == {key} and set().union(*parts) == set(ids.values())

    other = create(tmp_path / "other", out / "images", boxes=out)
    assert {path[-25:-4]: boxes for path, boxes in boxes_of(other).items()} == {
        ids[name]: boxes for name, boxes in (TRUTH | TESTED).items()
    }
    for name in ("voc", "coco", "labels", "labelstudio.json", "boxes.csv"):
        read = read_source(state_of(other), out / name, ImportOptions()).rows
        assert {row.id: row.mask.name for row in read} == {key: label.mask for key, label in state.labels.items()}


def test_torch_gets_torchvisions_targets(start):
    examples = start.torch_dataset("test", size=40)
    image, target = examples[0]
    assert examples.classes == ["background", CELL, CLOT] and image.shape == (3, 25, 40)
    assert target["labels"].tolist() == [1]
    assert (2 * target["boxes"][0]).tolist() == pytest.approx(TESTED["d.png"][0][1:])
    flipped = start.torch_dataset(transform=v2.RandomHorizontalFlip(1))
    assert flipped[1][1]["boxes"].tolist() == [[30, 10, 50, 40]] and flipped[2][1]["boxes"].shape == (0, 4)
    assert flipped[0][1]["boxes"][0].tolist() == [WIDTH - 24, 6, WIDTH - 4, 30]


def test_a_tile_takes_boxes_in_its_own_pixels_and_a_slide_takes_none(tmp_path):
    cli("phantom", tmp_path / "slides", "--unit", "tile", "--count", 1)
    tile = rows(tmp_path / "slides/truth.csv")[0]["path"]
    table = "path,label,x,y,w,h\n" + f'"{tile}",{CELL},4,6,20,24\n'
    project = create(tmp_path / "tiles", tmp_path / "slides/images", unit="tile", boxes=save(tmp_path / "t.csv", table))
    assert boxes_of(project) == {tile: [(CELL, 4, 6, 24, 30)]}
    with pytest.raises(UserError, match="a whole slide"):
        project.import_labels(save(tmp_path / "t.csv", table.replace(tile, tile.partition("#")[0])))


def test_the_phantoms_boxes_fit_what_it_shows(tmp_path):
    cli("phantom", tmp_path, "--task", "detection", "--count", 60)
    counts = []
    for file in (tmp_path / "truth").glob("*.xml"):
        pixels, things = np.asarray(Image.open(tmp_path / f"images/{file.stem}.png")), ElementTree.parse(file)
        counts.append(len(things.findall("object")))
        for thing in things.findall("object"):
            left, top, right, bottom = (int(edge.text) for edge in thing.find("bndbox"))
            inside = pixels[top:bottom, left:right] == (255 if thing.findtext("name") == "nodule" else 0)
            assert inside.any(0).all() and inside.any(1).all() and inside.mean() > 0.7
    assert set(counts) == {0, 1, 2, 3}
