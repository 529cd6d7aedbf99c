import json
import shutil
import sys

import nibabel
import numpy as np
import pytest
from outlined import CLASSES, Outlined, load
from PIL import Image

from diagnose import Project
from diagnose.base.errors import UserError
from diagnose.problems.parts.label_rows import ImportOptions, LabelSource
from diagnose.project.folder import ProjectFolder
from diagnose.project.importing.matching import ItemFinder
from diagnose.project.importing.reader_files import saved_files
from helpers import SHARED, TINY_ENCODER, cli, git, needs_real_data, rows, run, tree, write_rows


def dice(one, other):
    return np.mean([2 * ((one == c) & (other == c)).sum() / ((one == c).sum() + (other == c).sum()) for c in (1, 2)])


@pytest.fixture(scope="module", params=["pictures", "volumes"])
def trained(request, tmp_path_factory):
    """With a test set, two images known to be junk, and an open batch."""
    study = Outlined(tmp_path_factory.mktemp(request.param), volumes=request.param == "volumes")
    tests = study.masks(list(study.truth)[10:14], "tests")
    study.init("--test-labels", tests, "--set", "masks.steps=120", "--set", "masks.learning_rate=0.02", labeled=4)
    Project(study.project).label(dict.fromkeys(list(study.truth)[-2:], "ood"))
    study("next")
    return study


@pytest.fixture(scope="module")
def predicted(trained):
    trained("predict", trained.images, "--out", trained.folder / "predicted")
    return trained.folder / "predicted"


def test_a_batch_has_no_junk_and_a_draft_for_each_pick(trained):
    batch = rows(trained.table)
    assert len(batch) == 3
    for row in batch:
        assert trained.truth[row["path"]] != "ood"
        assert row["mask"] == row["path"]
        assert dice(load(trained.table.parent / "masks" / row["mask"]), trained.true(row["path"])) > 0.25
    doubts = [draft.doubts for draft in trained.state.all_drafts]
    assert [(len(each), any(each)) for each in doubts] == [(12, True) if trained.volumes else (0, False)] * 3


def test_predictions_lie_on_their_images_and_give_the_reports_score(trained, predicted, tmp_path):
    table = {row["path"]: row for row in rows(predicted / "predictions.csv")}
    assert table.keys() == trained.truth.keys()
    turned_away = {name for name, row in table.items() if row["label"] == "ood"}
    junk = {name for name, truth in trained.truth.items() if truth == "ood"}
    assert junk <= turned_away and len(turned_away - junk) <= 2  # the gate has seen only 10 of the 14
    for name, row in table.items():
        if name in turned_away:
            assert not row["mask"] and not (predicted / name).exists()
            continue
        mask = load(predicted / row["mask"])
        assert mask.shape == trained.true(name).shape
        assert float(row["size:organ"]) == pytest.approx(
            (mask == 1).sum() * (0.012 if trained.volumes else 1), abs=1e-3
        )
        if trained.volumes:
            own, its = (nibabel.load(folder / name).affine for folder in (predicted, trained.images))
            assert own == pytest.approx(its, abs=1e-4)

    trained("predict", trained.images, "--out", tmp_path / "all", "--outline-ood")
    for row in rows(tmp_path / "all/predictions.csv"):
        assert row["label"] == table[row["path"]]["label"] and (tmp_path / "all" / row["mask"]).is_file()

    by_site = write_rows(tmp_path / "sites.csv", [{"path": name, "site": "north"} for name in trained.truth])
    trained("report", "--by", "site", "--table", by_site)
    cases = {row["path"]: float(row["dice"]) for row in rows(trained.project / "report/cases.csv")}
    assert list(cases) == sorted(list(trained.truth)[10:14], key=cases.get)
    for name in cases.keys() - turned_away:
        assert cases[name] == pytest.approx(dice(load(predicted / name), trained.true(name)))
    assert trained.metrics()["score"] == pytest.approx(np.mean(list(cases.values())))
    page = (trained.project / "report/index.html").read_text()
    assert page.count('class="tiles overlay"') == 4
    assert all(text in page for text in ("Surface distance", "By site", f"Dice: {trained.metrics()['score']:.2f} ("))
    assert "HD95" in trained("status")


def test_explain_gives_the_mask_of_predict(trained, predicted, tmp_path):
    row = next(row for row in rows(predicted / "predictions.csv") if row["mask"])
    explained = Project(trained.project).explain(row["path"], tmp_path / "why.png")
    assert (explained["label"], explained["confidence"]) == (row["label"], None)
    size = explained["why_no_heat"].removeprefix("Its mask: organ ").split()[0]
    assert float(size) == pytest.approx(float(row["size:organ"]), abs=0.01)


def test_what_predict_writes_is_read_as_suggestions(trained, predicted):
    state, table = trained.state, {row["path"]: row for row in rows(predicted / "predictions.csv")}
    finder = ItemFinder(state, LabelSource("", []), None)
    source = state.answer_files.read_suggested(predicted / "predictions.csv", finder, ImportOptions())
    said = {state.items[row.id].path: (row.label, row.p_id) for row in source.rows}
    assert said == {path: (row["label"], float(row["p_id"])) for path, row in table.items()}


def test_the_export_gives_the_same_masks_without_torch(trained, predicted, tmp_path):
    trained("export", "--out", tmp_path / "model")
    for name in ("torch", "diagnose", "monai"):
        (tmp_path / f"model/{name}.py").write_text("raise ImportError")
    printed = run(sys.executable, tmp_path / "model/predict.py", trained.images, "--out", tmp_path / "theirs").stdout
    p_ids = {row["path"]: float(row["p_id"]) for row in rows(predicted / "predictions.csv")}
    for name, line in zip(sorted(trained.truth), printed.splitlines(), strict=True):
        if p_ids[name] < 0.5:
            assert json.loads(line)["label"] == "ood" and not (tmp_path / "theirs" / name).exists()
        else:
            assert (load(predicted / name) != load(tmp_path / "theirs" / name)).mean() < 0.001
        assert json.loads(line)["p_id"] == pytest.approx(p_ids[name], abs=2e-3)
    assert "| organ | 4 |" in (tmp_path / "model/README.md").read_text()


def test_the_data_set_is_in_nnunets_layout_and_starts_a_project(trained, tmp_path):
    trained("dataset", "--out", tmp_path / "set")
    described = json.loads((tmp_path / "set/dataset.json").read_text())
    assert (described["labels"], described["numTraining"]) == ({"background": 0, "organ": 1, "bone": 2}, 4)
    for row in rows(tmp_path / "set/labels.csv")[:-2]:
        assert row["mask"].startswith("labelsTs" if row["split"] == "test" else "labelsTr")
        assert np.array_equal(load(tmp_path / "set" / row["mask"]), trained.true(row["path"]))
    encoder = trained.state.settings.learner.encoder
    again = Project.create(
        tmp_path / "again",
        images=tmp_path / "set",
        task="segmentation",
        encoder=encoder,
        settings={"near_duplicates": False},
    )
    assert (again.classes(), again.status()["id"], again.status()["test"], again.status()["pool"]) == (CLASSES, 4, 4, 0)


def test_predictions_overwrite_neither_images_nor_masks(trained):
    for out in (trained.images, trained.folder / "truth", trained.project / "masks"):
        with pytest.raises(UserError, match="--out"):
            trained("predict", trained.images, "--out", out)


@pytest.fixture
def study(tmp_path):
    return Outlined(tmp_path)


def test_a_project_starts_without_masks_and_is_cross_validated_later(study):
    study.init(labeled=0)
    assert "picked by typical" in study("next", "--budget", 6)
    assert not saved_files(study.table.parent / "masks")
    study("import", study.fill())
    assert "The masks are not scored yet" in study("status")
    study("report")
    evaluation = study.status()["evaluation"]
    assert (evaluation["source"], evaluation["images"]) == ("cross-validation", study.status()["id"])
    study("audit")


def test_an_untouched_draft_counts_once_accepted_and_no_mask_is_overwritten(study):
    study.init()
    study("next")
    first, second, third = (row["path"] for row in rows(study.table))
    drafts = study.table.parent / "masks"
    shutil.copy(study.folder / "truth" / first, drafts)
    Image.new("L", (44, 48), 0).save(drafts / second)
    said = study("import", drafts, "--reader", "ada")
    assert "Passed over 1 unchanged draft" in said and third in said
    assert (study.status()["untouched_drafts"], study.status()["pending"]) == (0, 1)
    Project(study.project).label({third: "accept"}, "ada")
    assert (study.status()["untouched_drafts"], study.status()["pending"]) == (1, 0)
    assert not study.stored(second).any() and study.status()["labels_per_class"]["No Finding"] == 1

    before = tree(study.project / "masks")
    study("import", study.masks([third], "corrected"), "--reader", "bob")
    assert np.array_equal(study.stored(third), study.true(third))
    assert {name: content for name, content in before.items() if "safetensors" in name}.items() <= tree(
        study.project / "masks"
    ).items()
    history = study("history", "--image", third).splitlines()
    assert "ada" in history[1] and "untouched" in history[1] and "bob" in history[2]
    study("import", drafts, "--reader", "ada")
    assert np.array_equal(study.stored(third), study.true(third))


def test_masks_travel_by_dvc_and_outlive_a_clean(study):
    study.init()
    study.share()
    study("next")
    assert not [name for name in git(study.project, "ls-files").split() if name.endswith((".safetensors", ".png"))]
    other = study.clone("other")
    name = rows(other.table)[0]["path"]
    assert tree(other.table.parent / "masks") == tree(study.table.parent / "masks") != {}
    other("import", study.masks([name], "drawn"))
    study("sync")
    git(study.project, "clean", "-fdxq", "masks")
    for each in (name, "000.png"):
        assert np.array_equal(study.stored(each), study.true(each))


def test_readers_masks_are_compared_and_give_a_majority(study):
    study.init("--reads", 3, labeled=0)
    names = list(study.truth)[:3]
    for reader, shift in (("ada", 0), ("bob", 0), ("cy", 9)):
        (folder := study.folder / reader).mkdir()
        for name in names:
            Image.fromarray(np.roll(study.true(name), shift, 1)).save(folder / name)
        study("import", folder, "--reader", reader)
    found = json.loads(study("agreement", "--json"))
    expected = np.mean([dice(study.true(name), np.roll(study.true(name), 9, 1)) for name in names])
    assert [row["dice"][0] for row in found["overlaps"]] == pytest.approx([1, expected, expected])
    assert found["disputed"] == 3
    assert np.array_equal(study.stored(names[0]), study.true(names[0]))
    assert "ada and cy" in study("agreement")


def test_masks_follow_their_classes_names(tmp_path):
    study = Outlined(tmp_path, count=1, junk=0)
    study.init()
    study("classes", "--rename", "organ", "liver")
    assert np.array_equal(study.stored("000.png"), study.true("000.png"))
    study("classes", "--merge", "liver", "bone")
    assert np.array_equal(study.stored("000.png"), study.true("000.png") > 0)


def test_the_nightly_run_takes_corrected_masks_but_no_untouched_draft(study):
    from diagnose.project.editing import import_finished_table

    study.init()
    study("next")
    first, *others = rows(study.table)
    shutil.copy(study.folder / "truth" / first["path"], study.table.parent / "masks")
    assert len(import_finished_table(study.state).pending) == 3
    write_rows(study.table, [first, others[0] | {"label": "accept"}, others[1] | {"label": "ood"}])
    assert not import_finished_table(study.state).pending
    assert np.array_equal(study.stored(first["path"]), study.true(first["path"]))
    assert (study.status()["untouched_drafts"], study.status()["ood"]) == (1, 1)


@needs_real_data
@pytest.mark.parametrize("name", ["ct_ge_tilted", "mr_sagittal", "mr_enhanced"])
def test_a_real_series_mask_comes_back_unchanged_from_each_kind_of_file(tmp_path, name):
    from diagnose.imaging.masks.dicom_writing import write_segmentation
    from diagnose.labeling.panel_host import SessionHost
    from diagnose.labeling.session import LabelingSession
    from diagnose.problems.segmentation.files.importing import read_upload
    from diagnose.problems.segmentation.page.mask_files import EditorFiles
    from diagnose.problems.segmentation.store import item_grid, pack_mask

    given = {"unit": "series", "task": "segmentation", "classes": CLASSES, "encoder": TINY_ENCODER, "input_size": 32}
    project = Project.create(tmp_path / "project", images=SHARED / "full/archive" / name, **given)
    key = project.next(1)["id"][0]
    session = LabelingSession(ProjectFolder(project.path))
    state = session.live.state
    grid, source = item_grid(state, key), state.source(key)
    mask = np.zeros(grid.shape, np.uint8)
    mask[1:3, 5:9, 10:30], mask[-1, 20:40, 3:6] = 1, 2
    state.store.add(packed := pack_mask(mask, grid, CLASSES))
    write_segmentation(tmp_path / "mask.dcm", mask, source.stack, source.archive.files, CLASSES)
    editor = EditorFiles(SessionHost(session))
    files = {suffix: editor.mask(key, packed.name, suffix) for suffix in (".nrrd", ".nii.gz")}
    for suffix, content in (files | {".dcm": (tmp_path / "mask.dcm").read_bytes()}).items():
        row, _ = read_upload(state, key, key + suffix, content, {}, ItemFinder(state))
        assert row.mask.name == packed.name


def test_dicom_segmentations_are_written_only_when_asked_for_and_come_back(tmp_path):
    import highdicom

    cli("phantom", tmp_path / "ct", "--unit", "series", "--task", "segmentation", "--count", 2)
    images, small = (
        tmp_path / "ct/images",
        {"masks": {"steps": 100, "width": 8, "spacing": "12,12,12", "objective": "supervised"}},
    )
    given = {"images": images, "classes": CLASSES, "encoder": TINY_ENCODER, "input_size": 32, "settings": small}
    project = Project.create(tmp_path / "project", masks=tmp_path / "ct/masks", **given)
    project.predict(images, tmp_path / "plain")
    assert not list((tmp_path / "plain").rglob("*.dcm"))
    assert not any(b"phantom-0" in content for name, content in tree(tmp_path / "plain").items() if "csv" not in name)
    table = project.predict(images, tmp_path / "seg", dicom_seg=True)
    row = table[table["path"] == project.labels()["path"][0]].iloc[0]
    file = tmp_path / "seg" / row["mask"].replace(".nii.gz", ".seg.dcm")
    assert highdicom.seg.segread(file).PatientID == row["path"].split("/")[0]

    names = []
    for mask in (file.rename(tmp_path / "any name.dcm"), tmp_path / "seg" / row["mask"]):
        project.import_labels(mask, overrule=True)
        names.append(project.labels().set_index("path")["mask"][row["path"]])
    assert names[0] == names[1] and row["size:organ"] + row["size:bone"] > 0
