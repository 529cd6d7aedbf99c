"""The detector in a project: what it learns, drafts and predicts."""

import json
import sys
from functools import partial
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

from diagnose import Project, UserError
from diagnose.data.phantom.slides import TILE
from diagnose.learning.encoders.weights import Pretrained
from diagnose.learning.gate.gate import fit_distance_gate
from diagnose.learning.settings import BoxSettings
from diagnose.problems.detection.boxes import Boxes
from diagnose.problems.detection.network.fitting import train_detector
from diagnose.problems.detection.network.items import BoxItems, items_of
from diagnose.problems.detection.outputs import CORNERS, ON_SLIDE
from diagnose.problems.detection.scored_boxes import class_ap50
from diagnose.problems.detection.store import BoxStore
from diagnose.project.folder import ProjectFolder
from diagnose.project.state import State
from helpers import TINY_ENCODER, cli, rows, run, save_tiny_transformer
from second_device import second_device
from slide_files import drawn_slide, write_ome

CLASSES, LABELLED = ["nodule", "cyst", "never drawn"], 40
SMALL = {"task": "detection", "encoder": TINY_ENCODER, "input_size": 32}
SHORT = BoxSettings(steps=3, input_size=64, width=4, precision="fp32")
CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("boxes")
    cli("phantom", folder / "phantom", "--task", "detection", "--count", 70)
    truth = {row["path"]: row["label"] for row in rows(folder / "phantom/truth.csv")}
    truth = {path: "ood" if cell == "ood" else folder / "phantom" / cell for path, cell in truth.items()}
    images, settings = folder / "phantom/images", {"boxes.steps": 250, "boxes.input_size": 96, "boxes.width": 16}
    project = Project.create(folder / "project", images=images, classes=CLASSES, settings=settings, **SMALL)
    project.label({path: str(answer) for path, answer in list(truth.items())[:LABELLED]})
    batch, table = project.next(4), project.predict(images)
    state = State(ProjectFolder(project.path))
    return SimpleNamespace(project=project, images=images, truth=truth, batch=batch, table=table, state=state)


def boxes_in(table):
    own = table.dropna(subset="x_min")
    return Boxes.of(own[CORNERS], own["label"].map(CLASSES.index), own["confidence"])


def true_boxes(file):
    things = list(ElementTree.parse(file).iter("object"))
    corners = [[float(thing.findtext(f"bndbox/{name.replace('_', '')}")) for name in CORNERS] for thing in things]
    return Boxes.of(corners, [CLASSES.index(thing.findtext("name")) for thing in things])


def labelled(trained, count):
    items = items_of(trained.state, [key for key, label in trained.state.training.items() if label.present])
    return BoxItems(items.items[:count], items.store)


def test_it_finds_the_boxes_of_unseen_pictures_and_none_of_a_class_without_any(trained):
    unseen = {path: file for path, file in list(trained.truth.items())[LABELLED:] if file != "ood"}
    found = [boxes_in(trained.table[trained.table["path"] == path]) for path in unseen]
    assert class_ap50(list(map(true_boxes, unseen.values())), found, 2).min() > 0.8
    assert "never drawn" not in set(trained.table["label"])


def test_every_picture_has_a_row_and_one_without_a_box_has_just_one(trained):
    table = trained.table
    assert list(table.columns) == ["path", "label", "confidence", "p_id", *CORNERS, "sure"]
    assert set(table["path"]) == trained.truth.keys()
    empty = table[table["x_min"].isna()]
    assert "ood" in set(empty["label"])
    assert list(empty["label"]) == ["ood" if p_id < 0.5 else "No Finding" for p_id in empty["p_id"]]
    assert (table["path"].value_counts()[empty["path"]] == 1).all()


def test_the_picks_are_no_junk_and_their_drafts_are_the_sure_boxes_of_predict(trained):
    store, table, count = BoxStore.of(trained.state), trained.table, 0
    for key, path in zip(trained.batch["id"], trained.batch["path"], strict=True):
        draft = store.read(trained.state.draft_of(key)).boxes
        sure = boxes_in(table[(table["path"] == path) & (table["sure"] == 1)])
        assert trained.truth[path] != "ood"
        drafted, listed = (sorted(np.c_[each.classes, each.corners].tolist()) for each in (draft, sure))
        assert drafted == listed
        count += len(draft)
    assert count


def test_corners_are_those_of_the_upright_picture_at_its_own_size(trained, tmp_path):
    sure = trained.table[trained.table["sure"] == 1]
    path, exif = sure["path"].iloc[0], Image.Exif()
    exif[0x0112] = 6
    image = Image.open(trained.images / path)
    doubled = image.resize((2 * image.width, 2 * image.height), Image.Resampling.BICUBIC)
    doubled.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "turned.jpg", exif=exif, quality=98)
    found = trained.project.predict(tmp_path, outline_ood=True).iloc[0]
    distances = np.abs(2 * sure[sure["path"] == path][CORNERS].to_numpy() - found[CORNERS].to_numpy(float))
    assert distances.max(1).min() < 2


def test_the_commands_count_pictures_and_refuse_what_boxes_cannot_give(trained, tmp_path):
    said = cli("predict", trained.project.path, trained.images, "--out", tmp_path / "boxes.csv")
    searched = trained.table[trained.table["label"] != "ood"]["path"].nunique()
    assert f"Searched {searched} images" in said
    assert pd.read_csv(tmp_path / "boxes.csv")[CORNERS].equals(trained.table[CORNERS])
    with pytest.raises(UserError, match="--dicom-seg"):
        trained.project.predict(trained.images, tmp_path / "other.csv", dicom_seg=True)
    with pytest.raises(UserError, match="--sensitivity"):
        trained.project.predict(trained.images, sensitivity={"cyst": 0.9})
    with pytest.raises(UserError, match="`diagnose next`"):
        trained.project.train(out=tmp_path / "trained")


def test_explain_counts_the_sure_boxes_of_predict(trained, tmp_path):
    sure = trained.table[trained.table["sure"] == 1]
    path = sure["path"].mode()[0]
    counts = sure[sure["path"] == path]["label"].value_counts()
    found = [name for name in CLASSES if name in counts]
    explained = trained.project.explain(path, tmp_path / "why.png")
    assert (explained["label"], explained["confidence"]) == ("|".join(found), None)
    assert explained["why_no_heat"] == f"Its sure boxes: {', '.join(f'{name} {counts[name]}' for name in found)}."


def test_suggested_boxes_teach_the_classes_that_a_label_has(trained):
    state = trained.state
    one = next(key for key, label in state.training.items() if label.present == ("nodule",))
    others = items_of(state, [key for key, label in state.training.items() if label.mask and key != one])
    unseen = {path: file for path, file in list(trained.truth.items())[LABELLED:] if file != "ood"}
    items = items_of(state, [key for path in unseen for key, item in state.items.items() if item.path == path])
    settings, pretrained = state.settings.boxes.changed(steps=120, precision="fp32"), Pretrained.find(TINY_ENCODER, 0)
    train = partial(train_detector, settings, items_of(state, [one]), pretrained, seed=0, device=CPU, share=1)

    def ap50(detector):
        finder = detector.finder(CPU)
        found = [finder.find(items.picture(row)) for row in range(len(items))]
        return class_ap50(list(map(true_boxes, unseen.values())), found, 2)

    alone, helped = ap50(train()), ap50(train(suggested=others))
    assert helped[0] > max(alone[0], 0.9) and helped[1] == 0


def test_the_export_finds_the_same_boxes_without_torch(trained, tmp_path):
    script = trained.project.export(tmp_path / "model") / "predict.py"
    (tmp_path / "torch.py").write_text("raise ImportError")
    printed = run(sys.executable, script, trained.images, cwd=tmp_path, PYTHONPATH=str(tmp_path)).stdout
    exported = pd.DataFrame(box for line in printed.splitlines() for box in json.loads(line)["boxes"])
    pd.testing.assert_frame_equal(
        exported, trained.table.dropna()[exported.columns].reset_index(drop=True), check_dtype=False, atol=0.02
    )
    assert set(exported.columns) == {"label", "confidence", *CORNERS, "sure"}


def test_one_label_trains_alike_on_another_device(trained):
    def cells(device):
        detector = train_detector(SHORT, items, Pretrained.find(TINY_ENCODER, 0), seed=0, device=device, share=1)
        return detector.loaded(device).run(window)

    items, window = labelled(trained, 1), np.random.default_rng(0).integers(256, size=(1, 3, 64, 64), dtype=np.uint8)
    expected = cells(CPU)
    with second_device() as device:
        np.testing.assert_allclose(cells(device), expected, atol=0.3)


def test_a_transformer_joined_to_another_encoder_serves_and_stays_as_it_came(trained, tmp_path):
    save_tiny_transformer(tmp_path / "vit")
    pretrained = Pretrained.find(f"{TINY_ENCODER}+{tmp_path / 'vit'}", 0)
    detector = train_detector(SHORT, labelled(trained, 2), pretrained, seed=0, device=CPU, share=1)
    fresh = type(detector)(**vars(detector) | {"weights": {}}).network(pretrained).encoder.state_dict()
    assert all(np.array_equal(detector.weights[f"encoder.{name}"], values) for name, values in fresh.items())
    assert detector.loaded(CPU).run(np.zeros((1, 3, 64, 64), np.uint8)).shape == (1, 3, 8, 8, 5)


def test_labels_with_nothing_in_them_give_a_model_that_finds_nothing(trained, tmp_path):
    settings = {"boxes.steps": 2, "boxes.width": 2, "boxes.input_size": 32}
    project = Project.create(tmp_path / "project", images=trained.images, classes="cyst", settings=settings, **SMALL)
    project.label(dict.fromkeys(trained.batch["path"][:2], "No Finding"))
    assert len(project.next(2)) == 2
    table = project.predict(trained.images)
    assert sorted(table["path"]) == sorted(trained.truth) and table["x_min"].isna().all()
    assert set(table["label"]) - {"ood"} == {"No Finding"}


def test_a_tiles_boxes_are_placed_on_its_slide(tmp_path):
    pixels, kinds, _ = drawn_slide()
    pixels, starts = pixels.copy(), (TILE * np.argwhere(kinds != "glass")).tolist()
    for top, left in starts:
        pixels[top + 30 : top + 70, left + 50 : left + 100] = (0, 0, 90)
    (tmp_path / "images").mkdir()
    write_ome(tmp_path / "images/a.ome.tif", pixels)
    drawn = [{"path": f"a.ome.tif#{left},{top}", "label": "ink"} for top, left in starts[:3]]
    pd.DataFrame(drawn).assign(x_min=50, y_min=30, x_max=100, y_max=70).to_csv(tmp_path / "boxes.csv", index=False)
    settings = {"boxes.steps": 100, "boxes.input_size": 64, "boxes.width": 8, "near_duplicates": False}
    places = {"images": tmp_path / "images", "boxes": tmp_path / "boxes.csv"}
    project = Project.create(tmp_path / "project", unit="tile", settings=settings, **places, **SMALL)

    table = project.predict(tmp_path / "images", tmp_path / "out.csv", outline_ood=True).query("sure == 1")
    expected = [[left + 50, top + 30, left + 100, top + 70] for top, left in starts]
    assert len(table) >= 3 and np.abs(table[ON_SLIDE].to_numpy()[:, None] - expected).max(2).min(1).max() < 12
    features = json.loads((tmp_path / "out-geojson/a.ome.tif.geojson").read_text())["features"]
    rings = [each["geometry"]["coordinates"][0] for each in features if each["properties"]["objectType"] == "detection"]
    assert [ring[0] + ring[2] for ring in rings] == table[ON_SLIDE].to_numpy().tolist()


def test_the_gate_gives_unusual_pictures_leeway_unless_junk_is_known_to_lie_there():
    random = np.random.default_rng(0)
    usual, unusual, far = (np.float32(spread * random.normal(size=(60, 200))) for spread in (1, 1.22, 3))
    gate, rows = fit_distance_gate(torch.tensor(usual), torch.ones(60, 1), 0), np.arange(60)
    wide, kept = gate.widened(2, far, rows), gate.widened(2, unusual, rows)
    refused = [(each.p_id(unusual, rows) < 0.5).mean() for each in (gate, kept, wide)]
    assert refused[0] == refused[1] > 0.5 and refused[2] < 0.1 and wide.p_id(far, rows).max() < 0.01
