"""Masks of cases that have several channels, of which some lack one."""

import json
import shutil
import sys

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
import torch
from outlined import GEOMETRIES, load, save
from PIL import Image
from slicer import image_of, signed_in, submit

from diagnose import Project
from diagnose.base.errors import UserError
from diagnose.problems.segmentation.files.layouts import read_description
from diagnose.problems.segmentation.network.channels import channels_kept
from diagnose.project.folder import ProjectFolder
from diagnose.project.state import State
from helpers import TINY_ENCODER, rows, run

CHANNELS, CLASSES = ["t1", "flair"], ["organ", "lesion"]
LACKING = {"case3": "t1", "case6": "t1", "case7.v2": "flair"}
LABELLED, UNSEEN = [f"case{number}" for number in range(5)], ["case5", "case6", "case7.v2"]
SETTINGS = {"near_duplicates": False, "masks.steps": 150, "masks.width": 8, "masks.learning_rate": 0.02}
SETTINGS |= {"masks.input_size": 32, "masks.precision": "fp32"}


class Cases:
    """Both channels show the organ, each on a scale of its own. Only FLAIR shows the lesion in it."""

    def __init__(self, folder, *, volumes):
        self.folder, self.volumes, self.suffix = folder, volumes, ".nii.gz" if volumes else ".png"
        self.images, self.project = folder / "images", folder / "project"
        self.truth, self.pixels, shape = {}, {}, (20, 16, 12) if volumes else (32, 28)
        for number, case in enumerate([*LABELLED, *UNSEEN]):
            random = np.random.default_rng(number)
            places = np.moveaxis(np.indices(shape), 0, -1) / shape - random.uniform(0.45, 0.55, len(shape))
            organ = np.linalg.norm(places, axis=-1) < 0.4
            lesion = organ & (np.linalg.norm(places - random.uniform(-0.15, 0.15, len(shape)), axis=-1) < 0.22)
            self.truth[case] = np.uint8(organ) + lesion
            scale = np.int16(30) if volumes else np.uint8(1)
            t1, flair = (
                np.uint8(each + random.uniform(0, 20, shape)) for each in (200 * organ, 110 * self.truth[case])
            )
            self.pixels[case] = {"t1": t1 * scale, "flair": flair}
            self.pixels[case].pop(LACKING.get(case), None)
            for channel, pixels in self.pixels[case].items():
                self.write(self.images / f"{case}_{channel}", pixels)
        for case in LABELLED:
            self.write(folder / "masks" / case, self.truth[case])

    def write(self, stem, values):
        stem.parent.mkdir(exist_ok=True)
        if self.volumes:
            save(stem.with_name(stem.name + self.suffix), values, GEOMETRIES["flipped"])
        else:
            Image.fromarray(values).save(stem.with_name(stem.name + self.suffix))

    def create(self, project, **options):
        return Project.create(project, encoder=TINY_ENCODER, input_size=32, settings=SETTINGS, **options)

    def dice(self, folder, case, values):
        found, true = (np.isin(mask, values) for mask in (load(folder / (case + self.suffix)), self.truth[case]))
        return 2 * (found & true).sum() / (found.sum() + true.sum())


@pytest.fixture(scope="module", params=["pictures", "volumes"])
def cases(request, tmp_path_factory):
    cases = Cases(tmp_path_factory.mktemp(request.param), volumes=request.param == "volumes")
    given = {"images": cases.images, "masks": cases.folder / "masks", "classes": CLASSES, "channels": CHANNELS}
    cases.batch = cases.create(cases.project, **given).next(3)
    return cases


@pytest.fixture(scope="module")
def predicted(cases):
    Project(cases.project).predict(cases.images, cases.folder / "predicted", outline_ood=True)
    return cases.folder / "predicted"


def test_each_channel_counts_and_a_case_that_lacks_one_is_outlined_by_the_other(cases, predicted):
    assert sorted(file.name for file in predicted.glob("case*")) == [case + cases.suffix for case in cases.truth]
    assert cases.dice(predicted, "case5", [2]) > 0.7
    assert cases.dice(predicted, "case6", [2]) > 0.7
    assert all(cases.dice(predicted, case, [1, 2]) > 0.85 for case in UNSEEN)


def test_the_drafts_are_the_predicted_masks(cases, predicted):
    drafts = sorted(cases.project.glob("rounds/*/masks/case*"))
    assert [draft.name for draft in drafts] == [case + cases.suffix for case in UNSEEN]
    assert all(np.array_equal(load(draft), load(predicted / draft.name)) for draft in drafts)


@pytest.mark.parametrize("cases", ["pictures"], indirect=True)  # an export is slow, and these have more to export
def test_the_export_takes_the_channels(cases, predicted, tmp_path):
    Project(cases.project).export(tmp_path / "model")
    for name in ("torch", "diagnose", "monai"):
        (tmp_path / f"model/{name}.py").write_text("raise ImportError")
    run(sys.executable, tmp_path / "model/predict.py", cases.images, "--out", tmp_path / "theirs")
    outlined = [row["mask"] for row in rows(predicted / "predictions.csv") if row["label"] != "ood"]
    assert sorted(file.name for file in (tmp_path / "theirs").iterdir()) == outlined
    assert "case3" + cases.suffix in outlined
    assert all((load(predicted / name) != load(tmp_path / "theirs" / name)).mean() < 0.001 for name in outlined)


def test_the_data_set_has_a_file_for_every_channel_and_implies_them_in_a_new_project(cases, tmp_path):
    table = Project(cases.project).dataset(tmp_path / "set").set_index("path")
    assert json.loads((tmp_path / "set/dataset.json").read_text())["channel_names"] == {"0": "t1", "1": "flair"}
    for case in LABELLED:
        row = table.loc[case]
        assert row["missing_channels"] == LACKING.get(case, "")
        for number, channel in enumerate(CHANNELS):
            written = load(tmp_path / f"set/imagesTr/{row['id']}_000{number}{cases.suffix}")
            assert np.array_equal(written, cases.pixels[case].get(channel, 0 * cases.truth[case]))

    again = State(ProjectFolder(cases.create(tmp_path / "again", images=tmp_path / "set", task="segmentation").path))
    assert (again.settings.channels, again.settings.classes) == (CHANNELS, CLASSES)
    assert len(again.items) == sum(bool(label.mask) for label in again.labels.values()) == len(LABELLED)


@pytest.fixture
def link(cases, tmp_path):
    """To a copy of the project, so that the other tests do not see its answers."""
    server = Project(shutil.copytree(cases.project, tmp_path / "project")).page(["ada"], port=0)
    yield server.links["ada"]
    server.stop()


@pytest.mark.server
def test_slicer_gets_the_channels_as_components_and_its_mask_comes_back(cases, link, tmp_path):
    client = signed_in(link, tmp_path)
    assert "components are t1, flair" in client.info()["description"]
    for _ in UNSEEN:
        image = image_of(client, sample := client.next_sample("batch", {}), tmp_path)
        case = cases.batch.set_index("id")["path"][sample["name"].partition(".")[0]]
        components = np.moveaxis(sitk.GetArrayFromImage(image), -1, 0)
        for channel, component in zip(CHANNELS, components, strict=True):
            expected = cases.pixels[case].get(channel, 0 * cases.truth[case])
            assert np.array_equal(component.T if cases.volumes else component[0], expected)
        mask = sitk.GetImageFromArray(cases.truth[case].T if cases.volumes else cases.truth[case][None])
        mask.CopyInformation(image)
        submit(client, sample, mask, tmp_path, CLASSES)
        returned = sitk.ReadImage(client.download_label(sample["id"], "final"))
        assert np.array_equal(*map(sitk.GetArrayFromImage, (returned, mask)))


def test_a_decathlon_folder_has_its_channels_as_the_volumes_of_one_file(tmp_path):
    voxels = np.random.default_rng(0).integers(900, size=(8, 9, 10, 3), dtype=np.int16)
    save(tmp_path / "set/imagesTr/a.nii.gz", voxels, GEOMETRIES["plain"])
    save(tmp_path / "set/labelsTr/a.nii.gz", np.uint8(voxels[..., 0] > 600), GEOMETRIES["plain"])
    described = {"labels": {"0": "background", "1": "x"}, "modality": {"2": "CT", "0": "T1 gd", "1": "CT"}}
    (tmp_path / "set/dataset.json").write_text(json.dumps(described))
    assert read_description(tmp_path / "set").channels == ["T1-gd", "CT-1", "CT-2"]
    project = Project.create(tmp_path / "project", images=tmp_path / "set", task="segmentation", encoder=TINY_ENCODER)
    project.dataset(tmp_path / "out")
    written = [nibabel.load(file).dataobj for file in sorted((tmp_path / "out/imagesTr").iterdir())]
    assert np.array_equal(np.stack(written, -1), voxels)


def test_a_mask_may_have_been_drawn_on_a_channel_that_lies_elsewhere(tmp_path):
    voxels = np.random.default_rng(0).integers(900, size=(8, 9, 10), dtype=np.int16)
    mask, moved = np.zeros(voxels.shape, np.uint8), GEOMETRIES["plain"].copy()
    mask[2:4, 3:6, 4:7] = 1
    moved[0, 3] += 4  # two voxels
    save(tmp_path / "images/a_t1.nii.gz", voxels, GEOMETRIES["plain"])
    save(tmp_path / "images/a_flair.nii.gz", voxels, moved)
    save(tmp_path / "masks/a.nii.gz", mask, moved)
    given = {"images": tmp_path / "images", "masks": tmp_path / "masks", "classes": "x", "channels": CHANNELS}
    (name,) = Project.create(tmp_path / "project", encoder=TINY_ENCODER, **given).dataset(tmp_path / "out")["mask"]
    assert np.array_equal(load(tmp_path / "out" / name), np.roll(mask, 2, 0))


def test_training_hides_whole_channels_but_never_all_that_a_case_has():
    torch.manual_seed(0)
    images = torch.ones(2000, 6, 2, 2)  # two channels of three colours
    images[1000:, :3] = 0
    kept = channels_kept(images, 2).view(2000, 2, 3)
    assert (kept.any(2) == kept.all(2)).all()
    assert kept[1000:, 1].all() and not kept[1000:, 0].any()
    assert kept.any(1).all() and 0.1 < (~kept[:1000]).float().mean() < 0.16


@pytest.mark.parametrize(("unit", "mend"), [("study", "--channels"), ("slide", "--unit tile")])
def test_a_mask_of_a_study_or_a_slide_is_refused_with_what_to_do(tmp_path, unit, mend):
    (tmp_path / "images").mkdir()
    with pytest.raises(UserError, match=mend):
        Project.create(tmp_path / "project", images=tmp_path / "images", task="segmentation", classes="x", unit=unit)
