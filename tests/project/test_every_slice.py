"""A project of series in which a bright spot shows on two slices."""

import shutil

import numpy as np
import pydicom
import pytest

from diagnose import Project
from diagnose.data.phantom.archive import write_series
from diagnose.engine.runner import Runner
from diagnose.jobs import Machine
from diagnose.problems.parts.annotations import PYTHON, Annotation
from diagnose.project.folder import ProjectFolder
from diagnose.project.model import ProjectModel
from diagnose.project.state import State
from helpers import TINY_ENCODER, cli

SLICES, LABELED = 21, 16  # the overview has the second slice and every third from there, so not the third


def volume(number):
    """Returns the voxels, and the first of the two slices with the spot."""
    random = np.random.default_rng(number)
    voxels, first = random.normal(-60, 15, (SLICES, 24, 24)), 2 + number // 2
    if number % 2:
        row, column = random.integers(4, 14, 2)
        voxels[first : first + 2, row : row + 6, column : column + 6] = 400
    return voxels.astype("i2"), first


def write(folder, number, voxels):
    write_series(folder / f"s{number:02d}", voxels, SeriesInstanceUID=f"1.2.{number}", PatientID=f"p{number}")


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("slices")
    for number in range(LABELED + 6):
        write(folder / "images", number, volume(number)[0])
    options = dict(unit="series", classes="clear,spot", encoder=TINY_ENCODER, input_size=32)
    project = Project.create(
        folder / "project", images=folder / "images", settings={"near_duplicates": False}, **options
    )
    project.label({f"s{number:02d}": "spot" if number % 2 else "clear" for number in range(LABELED)})
    project.next(6)
    return folder


@pytest.fixture
def folder(made, tmp_path):
    shutil.copytree(made, tmp_path, dirs_exist_ok=True)
    Project(tmp_path / "project").link(images=tmp_path / "images")
    return tmp_path


def state_of(folder):
    return State(ProjectFolder(folder / "project"))


def key_of(state, number):
    return next(key for key, item in state.items.items() if item.path == f"s{number:02d}")


def logits_of(folder, number):
    state = state_of(folder)
    model = ProjectModel.fit(state, Runner(state.folder.machine(Machine())))
    return model.logits([key_of(state, number)])[0, :2]


def test_the_batch_and_predict_find_the_spot_and_name_its_slices(made, tmp_path):
    state = state_of(made)
    for pick in state.batch:
        number = int(pick.path[1:])
        assert pick.guess == ("spot" if number % 2 else "clear")
        if number % 2:
            first = volume(number)[1]
            assert sorted(state.source(pick.id).case(state.settings.reading).numbers_of(pick.deciding)) == [
                first,
                first + 1,
            ]

    voxels, first = volume(31)
    write(tmp_path, 0, volume(30)[0])
    write(tmp_path, 1, voxels)
    write(tmp_path, 2, np.delete(voxels, 0, 0))
    write(tmp_path, 3, np.concatenate([voxels, voxels[-1:]]))
    table = Project(made / "project").predict(tmp_path)
    assert list(table["label"]) == ["clear", "spot", "spot", "spot"]
    assert set(table["decided_by"][1].split("; ")) == {f"slice {first + 1}", f"slice {first + 2}"}
    assert np.ptp(table["probability:spot"][1:]) < 0.02
    assert "over all parts by mean, max, top" in cli("status", made / "project")


def test_a_slice_outside_the_overview_that_changes_or_breaks_is_noticed(folder, caplog):
    before, path = logits_of(folder, LABELED), folder / f"images/s{LABELED}/0003.dcm"
    dataset = pydicom.dcmread(path)
    dataset.PixelData = pydicom.dcmread(folder / "images/s01/0003.dcm").PixelData
    dataset.save_as(path)
    Project(folder / "project").link()
    assert before.argmax() == 0 and logits_of(folder, LABELED).argmax() == 1

    dataset.compress(pydicom.uid.RLELossless, generate_instance_uid=False)
    dataset.PixelData = pydicom.encaps.encapsulate([b"no picture"])
    dataset.save_as(path)
    Project(folder / "project").link()
    np.testing.assert_allclose(logits_of(folder, LABELED), before, atol=0.1)
    assert f"goes without s{LABELED}/0003.dcm" in caplog.text


def test_a_key_slice_is_trained_on_and_stays_on_its_slice_when_others_go(folder):
    state = state_of(folder)
    key, before, basis = key_of(state, 1), logits_of(folder, LABELED + 1), state.basis
    mark = state.source(key).case(state.settings.reading).mark(9)
    state.record([Annotation.new(key, "spot", reader="a", path="s01", source=PYTHON)._replace(key_parts=(mark,))])
    assert state.basis != basis and not np.allclose(logits_of(folder, LABELED + 1), before, atol=1e-4)

    for name, number in (("0001.dcm", 8), ("0010.dcm", None)):
        (folder / "images/s01" / name).unlink()
        Project(folder / "project").link()
        state = state_of(folder)
        assert state.source(key).case(state.settings.reading).find(*state.key_parts[key]) == number
