"""Projects whose items are series."""

import json
import shutil
import sys

import nibabel
import numpy as np
import onnxruntime
import pydicom
import pytest
import SimpleITK as sitk
import torch
from PIL import Image

from archives import Department
from diagnose import Project, UserError
from diagnose.data.phantom.archive import CORONAL, write_series
from diagnose.imaging.preprocessing import letterbox
from diagnose.learning.encoders.encoder import ResNet18
from diagnose.project.folder import ProjectFolder
from diagnose.project.state import State
from helpers import SHARED, TINY_ENCODER, cli, git, needs_real_data, rows, run, write_rows


@pytest.fixture
def department(tmp_path):
    return Department(tmp_path)


def labels(department):
    return dict(Project(department.project).labels()[["path", "label"]].values)


def edit(folder, **fields):
    for number, path in enumerate(sorted(folder.iterdir())):
        dataset = pydicom.dcmread(path)
        dataset.update({name: value(number) if callable(value) else value for name, value in fields.items()})
        dataset.save_as(path)


def test_rounds_holdout_audit_and_readers_files(department):
    assert department.init().startswith("Read 36 series of 12 patients: 12 labelled, 24 in the pool")
    department("next", "--holdout", 2)
    assert len(held_out := rows(department.table)) == 6 and len({row["path"][:13] for row in held_out}) == 2
    department("import", department.fill())
    assert "6 series to label" in department("next")
    batch, files = rows(department.table), department.table.parent
    assert {row["path"] for row in batch} <= department.truth.keys() - {row["path"] for row in held_out}
    scan = next(row for row in batch if row["path"] in department.scans)
    assert Image.open(files / f"labelstudio/images/{scan['id']}.png").size == (4 * 384, 3 * 384)  # its 12 slices
    task = next(each for each in json.loads((files / "labelstudio/tasks.json").read_text()) if scan["id"] in str(each))
    task["annotations"] = [{"result": [{"from_name": "label", "value": {"choices": ["liver"]}}], "completed_by": 1}]
    (department.folder / "export.json").write_text(json.dumps([task]))
    department("import", department.folder / "export.json")
    assert labels(department)[scan["path"]] == "liver"
    department("audit")
    assert len(rows(department.project / "audit/p_id.csv")) == 17
    assert department.status()["evaluation"]["source"] == "test"
    assert git(department.project, "status", "--porcelain") == "" and git(department.project, "ls-files", "series")


def test_a_table_names_a_series_in_any_way(department):
    department.init(labeled=0)
    paths, header = department.scans, lambda at: pydicom.dcmread(department.images / paths[at] / "0003.dcm")
    names = [
        f"{paths[0]}/",
        f"{paths[1]}/0007.dcm",
        str(department.images / paths[2]),
        paths[3].replace("/", "\\"),
        header(4).SeriesInstanceUID,
        header(5).SOPInstanceUID,
    ]
    department("import", write_rows(department.folder / "a.csv", [{"path": name, "label": "liver"} for name in names]))
    by_uid = [{"Series Instance UID": header(6).SeriesInstanceUID, "label": "liver"}]
    department("import", write_rows(department.folder / "b.csv", by_uid))
    assert labels(department) == dict.fromkeys(paths[:7], "liver")
    assert "liver" in department("history", "--image", names[1])
    with pytest.raises(UserError, match="That folder holds several series"):
        department("import", write_rows(department.folder / "c.csv", [{"path": "phantom-0-000", "label": "ood"}]))


def test_a_series_whose_slices_lie_in_two_class_folders_is_refused(department):
    for number, path in enumerate(sorted((department.images / department.scans[0]).iterdir())):
        (folder := department.images / ("liver" if number < 9 else "kidney")).mkdir(exist_ok=True)
        path.rename(folder / path.name)
    with pytest.raises(UserError, match=r"kidney/0010.dcm and liver/0001.dcm disagree"):
        department.init("--class-folders", labeled=0)


def test_a_gap_that_opens_later_is_told_once(department, capsys):
    department.init()
    (department.images / department.scans[0] / "0005.dcm").unlink()
    for times in (1, 0):
        department("next")
        assert capsys.readouterr().err.count(f"uneven steps:\n  - {department.scans[0]}") == times


def test_a_split_series_label_goes_to_its_echoes_and_not_to_its_localizer(department):
    voxels = np.random.default_rng(0).integers(0, 900, (3, 6, 24, 24)).astype("i2")
    parts = {
        "e1": (voxels[0], {"EchoTime": 5}),
        "e2": (voxels[1], {"EchoTime": 9}),
        "x": (voxels[2, :1], {"orientation": CORONAL}),
    }
    for name, (part, fields) in parts.items():
        write_series(department.folder / name, part, SeriesInstanceUID="1.2.3", **fields)
        edit(department.folder / name, SOPInstanceUID=lambda _: pydicom.uid.generate_uid())
        for path in (department.folder / name).iterdir():
            (department.images / "mixed").mkdir(exist_ok=True)
            path.rename(department.images / f"mixed/{name}-{path.name}")
    assert "into 3: mixed/e1-0001.dcm, mixed/e2-0001.dcm, mixed/x-0001.dcm" in department.init(labeled=0)
    said = department("import", write_rows(department.folder / "a.csv", [{"path": "mixed", "label": "liver"}]))
    assert labels(department) == {"mixed/e1-0001.dcm": "liver", "mixed/e2-0001.dcm": "liver"} and "was split" in said


def test_a_series_keeps_its_label_as_it_arrives_shrinks_moves_and_is_anonymised(department):
    def after_a_scan():
        department("link")
        found = Project(department.project).labels().set_index("path")
        assert department.status()["images"] == 36 and len(found) == 12
        return found["id"][series.relative_to(department.images).as_posix()]

    series, late = department.images / department.scans[0], department.folder / "late"
    shutil.copytree(series, late)
    for path in sorted(series.iterdir())[2:]:
        path.unlink()
    (series / "0003.dcm").write_bytes((late / "0003.dcm").read_bytes()[:-100])
    assert "0003.dcm: it is truncated" in department.init()
    key = after_a_scan()
    shutil.copytree(late, series, dirs_exist_ok=True)
    assert after_a_scan() == key
    for name in ("0001.dcm", "0002.dcm"):  # all that it had when it was labelled
        (series / name).unlink()
    assert after_a_scan() == key
    series = series.rename(department.images / "moved")
    edit(series, SeriesInstanceUID="1.9", SOPInstanceUID=lambda at: f"1.9.{at}")
    assert after_a_scan() == key
    (series / "0012.dcm").unlink()
    assert after_a_scan() == key


def test_clones_that_met_a_series_at_different_stages_agree(department):
    department.init(labeled=0)
    department.share()
    other, path = department.clone("other"), department.scans[0]
    git(other.project, "remote", "rename", "origin", "away")
    git(other.project, "remote", "set-url", "away", department.folder / "nowhere")
    Project(department.project).label({path: "liver"})
    (department.images / path / "0005.dcm").unlink()
    other("link")
    Project(other.project).label({path: "kidney"})
    git(other.project, "remote", "set-url", "away", department.folder / "origin.git")
    for clone in (other, department):
        clone("sync")
        assert labels(clone) == {path: "kidney"} and list(Project(clone.project).history(path)["label"]) == [
            "liver",
            "kidney",
        ]
    assert len({record["id"] for record in department.records()}) == 2


def test_series_are_copies_only_if_every_slice_agrees(department):
    original = department.images / department.scans[0]
    for name in ("copy", "edited"):
        uid = f"1.2.{len(name)}"
        edit(shutil.copytree(original, department.images / name), SeriesInstanceUID=uid)
    unsampled = pydicom.dcmread(department.images / "edited/0002.dcm")
    unsampled.PixelData = (unsampled.pixel_array + 1).tobytes()
    unsampled.save_as(unsampled.filename)
    said = department.init(labeled=0)
    assert said.startswith("Read 37 series") and f"{department.scans[0]} is copy" in said


def test_only_a_few_frames_are_decoded_and_only_once(department, monkeypatch):
    from diagnose.imaging.formats import dicom

    decoded, decode = [], dicom.pixel_array
    monkeypatch.setattr(dicom, "pixel_array", lambda *given, **more: decoded.append(1) or decode(*given, **more))
    shutil.rmtree(department.images)
    voxels = np.random.default_rng(0).integers(-1000, 900, (100, 128, 128)).astype("i2")
    write_series(department.images, voxels, SeriesInstanceUID="1.2", WindowCenter=40, WindowWidth=400)
    department.init(labeled=0)
    department("link")
    assert len(decoded) == 7 + 1  # and the middle one again, for the lock of the project's key


def test_a_slice_that_will_not_decode_is_named_and_the_series_stays(department):
    broken = pydicom.dcmread(department.images / department.scans[0] / "0007.dcm")
    broken.compress(pydicom.uid.RLELossless, generate_instance_uid=False)
    broken.PixelData = pydicom.encaps.encapsulate([b"no picture"])
    broken.save_as(broken.filename)
    said = department.init()
    assert said.startswith("Read 36 series") and f"{department.scans[0]}/0007.dcm: it is truncated or damaged" in said


def test_predict_and_the_export_answer_alike_for_a_series_and_its_conversions(department):
    department.init("--ct-window", "lung", "--ct-window", "40,400", "--slices", 3, labeled=24)
    new = department.folder / "new"
    shutil.copytree(department.images / department.scans[-1], new / "dicom")
    image = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(new / "dicom"))
    for name, codes in {"a.nii.gz": "RAS", "b.nrrd": "IPL", "c.mha": "ASR"}.items():
        sitk.WriteImage(sitk.DICOMOrient(image, codes), new / name)
    Image.new("L", (30, 20), 99).save(new / "e.png")
    table = Project(department.project).predict(new)
    assert list(table["path"]) == ["a.nii.gz", "b.nrrd", "c.mha", "dicom", "e.png"]
    figures = table.drop(columns=["path", "label", "decided_by"]).to_numpy()
    assert table["decided_by"][:4].nunique() == 1
    np.testing.assert_allclose(figures[:3], figures[[3, 3, 3]], atol=1e-5)
    assert np.abs(figures[4] - figures[3]).max() > 0.01

    department("export", "--out", model := department.folder / "model")
    barred = "import runpy, sys; sys.modules.update(torch=None, diagnose=None); folder = sys.argv.pop(1)"
    script = f"{barred}; runpy.run_path(folder + '/predict.py', run_name='__main__')"
    answers = sorted(
        map(json.loads, run(sys.executable, "-c", script, model, "new", cwd=new.parent).stdout.splitlines()),
        key=lambda row: row["path"],
    )
    assert [row["path"] for row in answers] == [f"new/{path}" for path in table["path"]]
    np.testing.assert_allclose([[row["confidence"], row["p_id"]] for row in answers], figures[:, :2], atol=1e-3)
    assert [row["decided_by"] for row in answers] == list(table["decided_by"])
    by_one_slice = json.loads(run(sys.executable, "-c", script, model, "new/dicom/0002.dcm", cwd=new.parent).stdout)
    assert by_one_slice == answers[3]
    assert json.loads((model / "model.json").read_text())["ct_windows"] == [[-600, 1500], [40, 400]]

    # A program that runs model.onnx itself gives it any number of slices.
    state = State(ProjectFolder(department.project))
    key = next(key for key, item in state.items.items() if item.path == department.scans[-1])
    slices = [letterbox(part, 32) for part in state.source(key).case(state.settings.reading).parts()]
    session = onnxruntime.InferenceSession(model / "model.onnx")
    probabilities, _ = session.run(None, {"images": np.concatenate(slices, 2)[None]})
    np.testing.assert_allclose(probabilities[0], figures[3, 2:], atol=1e-3)
    _, p_id = session.run(None, {"images": np.concatenate(slices[2::4], 2)[None]})
    assert p_id[0] == pytest.approx(figures[3, 1], abs=1e-3)


def test_the_labelled_set_holds_volumes_without_headers(department):
    department.init()
    department("dataset", "--out", out := department.folder / "set", "--class-folders")
    row = next(row for row in rows(out / "labels.csv") if row["path"] == department.scans[0])
    original = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(row["file"]))
    written = sitk.ReadImage(out / f"train/liver/{row['id']}.nii.gz")
    assert np.array_equal(sitk.GetArrayFromImage(written), sitk.GetArrayFromImage(original))
    for corner in ((0, 0, 0), (23, 23, 11)):
        assert written.TransformIndexToPhysicalPoint(corner) == pytest.approx(
            original.TransformIndexToPhysicalPoint(corner), abs=0.01
        )
    assert not nibabel.load(out / f"train/liver/{row['id']}.nii.gz").header["descrip"]
    images, _ = Project(department.project).torch_dataset(size=20)[0]
    assert images.shape == (7, 3, 20, 20)


@pytest.mark.parametrize("learner", [("finetune", TINY_ENCODER), ("scratch", "small")], ids=lambda each: each[0])
def test_networks_train_on_series(department, learner):
    settings = "--set", "learner.epochs=1", "--set", "learner.vat_lambda=0.01", "--slices", 2
    department.init("--learner", learner[0], "--encoder", learner[1], *settings, labeled=24)
    assert "6 series to label" in department("next")
    regimen = {"encoder": "resnet18-small", "steps": 2, "pretrain_steps": 2, "input_size": 16}
    metrics = Project(department.project).train(department.folder / "out", method="simclr", regimen=regimen)
    assert metrics["steps"] == 2


def test_an_encoder_averages_its_maps_over_the_slices():
    encoder, images = ResNet18(4, 16).eval(), torch.rand(2, 9, 16, 16)
    for pooled, *alone in zip(encoder(images), *map(encoder, images.split(3, 1)), strict=True):
        torch.testing.assert_close(pooled, sum(alone) / 3)


def test_the_default_unit_names_the_option(department):
    said = cli(*department.init_arguments(labeled=0))
    assert "This looks like an archive of series" in said and "--unit series" in said
    assert "unit: image" in (department.project / "params.yaml").read_text()


@pytest.mark.parametrize(
    "options, message",
    [
        (["--ct-window", "lung", "--ct-window", "bone"], "need --unit series"),
        (["--ct-window", "lungs"], "'lungs' is no window"),
        (["--modality", "CT"], "--images is a folder"),
    ],
)
def test_options_that_do_not_fit_are_refused(clinic, options, message):
    with pytest.raises(UserError, match=message):
        clinic.init(*options)


@needs_real_data
def test_every_real_series_is_an_item_or_is_named(tmp_path):
    archive = SHARED / "full/archive"
    model = "--encoder", TINY_ENCODER, "--input-size", 32
    said = cli("init", tmp_path, "--images", archive, "--classes", "a,b", "--unit", "series", *model)
    assert "3 directory files" in said and "1 segmentation object: loose/liver.dcm" in said and "Left out" not in said
    paths = set(Project(tmp_path).next(100)["path"])
    whole = {"ct_ge_tilted", "ct_philips/S1000", "ct_philips/S2010", "mr_crop", "mr_fieldmap", "mr_sagittal"}
    whole |= {f"loose/{path.name}" for path in (archive / "loose").iterdir()} - {"loose/liver.dcm"}
    assert whole < paths and len(paths - whole) == 4 + 2 + 4 + 2
    assert all(path in said.partition("were split")[2] for path in paths - whole)
