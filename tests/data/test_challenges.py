"""ACDC, APTOS 2019 and PatchCamelyon, on small folders in their publishers' layouts."""

import gzip

import h5py
import nibabel
import numpy as np
import pytest
from PIL import Image

from diagnose import UserError
from diagnose.data.sources.collections import divide, from_arrays
from diagnose.data.sources.source import ArraySource
from diagnose.data.sources.training_data import TrainingData
from helpers import write_rows


def division(folder, budget, segmentation=False, seed=0):
    return divide(TrainingData.find(str(folder)).open(segmentation, 16), budget, seed)


def test_acdc_is_split_by_patient_and_budgeted_by_volume(tmp_path):
    for patient in range(1, 11):
        folder = tmp_path / f"database/training/patient{patient:03d}"
        folder.mkdir(parents=True)
        for frame in (1, 12):
            scan, mask = np.zeros((20, 20, 3), np.int16), np.zeros((20, 20, 3), np.uint8)
            scan[10:], mask[10:] = 1000, 3
            scan[:5] = 50 * patient
            for suffix, volume in (("", scan), ("_gt", mask)):
                nibabel.save(
                    nibabel.Nifti1Image(volume, np.eye(4)), folder / f"{folder.name}_frame{frame:02d}{suffix}.nii.gz"
                )
    found = division(tmp_path, 4, True)
    assert found.labeled.images.shape == found.labeled.targets.shape == (12, 16, 16)
    assert ((found.test.images > 230) == (found.test.targets == 3)).mean() > 0.9
    train, validation, test = (
        set(images[:, 0, 0])
        for images in (np.r_[found.labeled.images, found.pool], found.validation.images, found.test.images)
    )
    assert len(test) == 2 and len(train) + len(validation) + len(test) == len(train | validation | test) == 10
    assert np.array_equal(division(tmp_path, 4, True, seed=1).test.images, found.test.images)
    with pytest.raises(UserError, match="its task is segmentation"):
        division(tmp_path, 4)


def test_aptos_is_cropped_to_the_eye(tmp_path):
    (tmp_path / "train_images").mkdir()
    table = [{"id_code": f"0{number}e1", "diagnosis": number % 5} for number in range(60)]
    for row in table:
        pixels = np.zeros((40, 70, 3), np.uint8)
        pixels[5:35, 20:50] = 100 + row["diagnosis"]
        Image.fromarray(pixels).save(tmp_path / f"train_images/{row['id_code']}.png")
    write_rows(tmp_path / "train.csv", table)
    found = division(tmp_path, 10)
    images, targets = found.labeled.images, found.labeled.targets
    assert (images[:, 8, 0, 0] == 100 + targets).all() and not images[:, 0, 0].any()
    assert set(targets) == set(range(5)) and len(found.validation.images) == 29
    (tmp_path / "train_images/03e1.png").unlink()
    with pytest.raises(UserError, match=r"03e1\.png, which row 5"):
        division(tmp_path, 10)


@pytest.mark.parametrize("zipped", [False, True])
def test_patchcamelyon_keeps_its_test_split(tmp_path, zipped):
    for split, count in (("train", 60), ("test", 14)):
        labels = (np.arange(count) % 2).astype(np.uint8).reshape(-1, 1, 1, 1)
        for kind, values in (("x", np.tile(labels + 100 * (split == "test"), (1, 96, 96, 3))), ("y", labels)):
            path = tmp_path / f"camelyonpatch_level_2_split_{split}_{kind}.h5"
            with h5py.File(path, "w") as file:
                file[kind] = values
            if zipped:
                path.with_suffix(".h5.gz").write_bytes(gzip.compress(path.read_bytes()))
                path.unlink()
    found = division(tmp_path, 22)
    assert [len(part) for part in (found.labeled.images, found.validation.images, found.pool)] == [22, 23, 15]
    assert (found.labeled.images[:, 0, 0, 0] == found.labeled.targets).all()
    assert (found.test.images[:, 0, 0, 0] == 100 + found.test.targets).all() and len(found.test.images) == 14


@pytest.mark.parametrize("budget, asked, expected", [(22, None, 22), (22, 50, 50), (None, None, 100), (1, None, 2)])
def test_a_budget_of_labels_does_not_get_a_whole_validation_split(budget, asked, expected):
    arrays = {}
    for split, count in (("train", 200), ("val", 100), ("test", 10)):
        arrays |= {f"{split}_images": np.zeros((count, 4, 4), np.uint8), f"{split}_labels": np.arange(count) % 2}
    found = divide(from_arrays(ArraySource("data", arrays), False), budget, 0, asked)
    assert np.bincount(found.validation.targets).tolist() == [expected // 2] * 2
