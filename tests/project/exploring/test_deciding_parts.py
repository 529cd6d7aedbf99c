"""Explanations of a model that sees every slice."""

import base64
import io
from types import SimpleNamespace

import numpy as np
import pytest
from lesions import new_project, truth_of, write_volumes
from PIL import Image
from scipy.ndimage import binary_dilation

from diagnose.engine.runner import Runner
from diagnose.jobs import Machine
from diagnose.project.exploring.explorer import Explorer
from diagnose.project.folder import ProjectFolder
from diagnose.project.model import ProjectModel
from diagnose.project.state import State
from diagnose.reports.explanation import page_explanation
from helpers import cli

LABELLED = 24


@pytest.fixture(scope="module")
def ward(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lesions")
    lesions = write_volumes(folder / "images", LABELLED + 6)
    project = new_project(folder, slices=2)  # so that the overview lacks most lesions
    project.label(dict(list(truth_of(lesions).items())[:LABELLED]))
    project.next(1)
    unseen = {name: lesion for name, lesion in list(lesions.items())[LABELLED:] if lesion.any()}
    return SimpleNamespace(folder=folder, project=project, unseen=unseen)


def decoded(address):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(address.partition(",")[2]))))


def check_explanation(found, predicted, lesion):
    for key in ("label", "confidence", "p_id", "decided_by"):
        assert found[key] == pytest.approx(predicted[key], abs=1e-5)
    (name,) = found["heat_on"]
    assert found["label"] == "lesion" and name in found["decided_by"].split("; ")
    on_that_slice = lesion[int(name.removeprefix("slice ")) - 1]
    assert found["heat"].shape == (1, *on_that_slice.shape)
    assert binary_dilation(on_that_slice, iterations=2).flat[found["heat"].argmax()]


def test_the_slice_and_the_place_are_the_lesions_and_the_answer_is_that_of_predict(ward):
    predicted = ward.project.predict(ward.folder / "images").set_index("path")
    for name, lesion in ward.unseen.items():
        check_explanation(ward.project.explain(name), predicted.loc[name], lesion)
    said = cli("explain", ward.project.path, name, "--out", ward.folder / "why.png")
    assert f"Decided by {predicted.decided_by[name]}." in said


def test_a_volume_from_outside_is_explained_alike(ward):
    lesions = write_volumes(new := ward.folder / "new", 2, seed=1)
    predicted = ward.project.predict(new).set_index("path")
    check_explanation(ward.project.explain(new / "01.nii.gz"), predicted.loc["01.nii.gz"], lesions["01.nii.gz"])


def test_the_page_gets_the_lesions_own_slice_and_a_lost_file_costs_only_the_map(ward):
    folder = ProjectFolder(ward.project.path)
    state = State(folder)
    explorer = Explorer(ProjectModel.fit(state, Runner(folder.machine(Machine()))))
    name, lesion = next(iter(ward.unseen.items()))
    key = next(key for key, item in state.items.items() if item.path == name)
    why = page_explanation(explorer.explain_guess(key, "lesion"), 64)
    assert why["slice_name"] == f"slice {why['slice'] + 1}" and why["heat"]
    assert decoded(why["picture"])[lesion[why["slice"]]].min() == 255
    for near in why["nearest"]:  # each by its own deciding slice, on which nothing but a lesion is white below the bar
        assert (decoded(near["picture"])[4:].max() == 255) == (near["label"] == "lesion")

    file = ward.folder / "images" / name
    away = file.rename(ward.folder / "away")
    why = page_explanation(explorer.explain_guess(key, "lesion"), 64)
    away.rename(file)
    assert "cannot be read" in why["why_no_heat"] and len(why["nearest"]) == 4


def test_the_audit_doubts_a_wrong_label_and_no_lesion_that_the_overview_lacks(ward):
    assert "clear" not in set(ward.project.audit()[1].guess)
    ward.project.label({"25.nii.gz": "clear"})
    assert ward.project.audit()[1].set_index("path").guess["25.nii.gz"] == "lesion"


def test_a_model_of_a_few_slices_has_a_map_on_each_and_names_them(tmp_path):
    lesions = write_volumes(tmp_path / "images", 8)
    project = new_project(tmp_path, slices=8, settings={"learner.grid": 2})  # which no plan replaces
    project.label(truth_of(lesions))
    found, lesion = project.explain("01.nii.gz"), lesions["01.nii.gz"]
    assert (found["decided_by"], found["heat_on"]) == ("", [f"slice {number}" for number in range(2, 17, 2)])
    assert found["heat"].shape == lesion[1::2].shape and lesion[1::2][found["heat"].max((1, 2)).argmax()].any()
