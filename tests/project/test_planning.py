"""The plan, on pictures whose class is in stripes that are too fine for the pool's 112 px."""

import json
import shutil
import sys

import numpy as np
import pytest
from PIL import Image

from diagnose import Project
from diagnose.base.errors import UserError
from diagnose.engine.runner import Runner
from diagnose.jobs import Machine
from diagnose.project.folder import ProjectFolder
from diagnose.project.model import ProjectModel
from diagnose.project.planning import revising
from diagnose.project.state import State
from helpers import TINY_ENCODER, cli, git, run, write_rows

COUNT, LABELED = 72, 54
SETTINGS = ["--set=budget=4", "--set=near_duplicates=false", "--set=learner.epochs=1"]


def make_project(folder, *, are_stripes_fine):
    random, truth = np.random.default_rng(0), []
    (folder / "images").mkdir()
    for number in range(COUNT):
        background = Image.fromarray(random.integers(70, 130, (8, 8), np.uint8)).resize((224, 224))
        stripes = np.tile(np.arange(224) // (1 if are_stripes_fine else 8) % 2 * 100, (224, 1))
        pixels = np.asarray(background) + (stripes if number % 2 else stripes.T)
        Image.fromarray(pixels.astype(np.uint8)).save(folder / f"images/{number:02d}.png")
        truth.append({"path": f"{number:02d}.png", "label": "upright" if number % 2 else "lying"})
    labels = write_rows(folder / "labels.csv", truth[:LABELED])
    options = ["--labels", labels, "--encoder", TINY_ENCODER, *SETTINGS]
    cli("init", folder / "project", "--images", folder / "images", "--classes", "lying,upright", *options)
    return folder / "project"


@pytest.fixture(scope="module")
def planned(tmp_path_factory):
    project = make_project(tmp_path_factory.mktemp("plan"), are_stripes_fine=True)
    assert plan_of(project)["input_size"] == 112
    return project, Project.open(project).predict(project.parent / "images")


def plan_of(project):
    return json.loads(cli("status", project, "--json"))["plan"]


def test_the_labels_choose_the_size_at_which_their_sign_shows(planned):
    project, table = planned
    assert table.label.tolist()[LABELED:] == ["lying", "upright"] * ((COUNT - LABELED) // 2)
    plan = plan_of(project)
    assert (plan["input_size"], plan["labels"], [trial["won"] for trial in plan["trials"]]) == (224, LABELED, [True])
    said = cli("status", project)
    assert f"Plan: {TINY_ENCODER} at 224 px, frozen" in said and "without a GPU: 224 px was better" in said
    assert git(project, "ls-files", "labels/plans") and not git(project, "status", "--porcelain")


def test_the_scores_explain_and_the_export_give_the_answers_of_predict(planned, tmp_path):
    project, table = planned
    state = State(ProjectFolder(project))
    model, keys = ProjectModel.fit(state, Runner(Machine())), list(state.pool)
    rows = table.set_index("path").loc[[state.items[key].path for key in keys]]
    guesses = model.modelling.guesses(model.logits(keys))
    np.testing.assert_allclose(rows.confidence, [guess.confidence for guess in guesses], atol=1e-4)
    np.testing.assert_allclose(rows.p_id, model.p_id_in_corpus(keys), atol=0.05)  # the gate's pixels are resized twice

    last = table.iloc[-1]
    explained = Project.open(project).explain(last.path)
    cli("export", project, "--out", tmp_path / "model")
    printed = run(sys.executable, tmp_path / "model/predict.py", project.parent / "images" / last.path).stdout
    for answer in (explained, json.loads(printed)):
        assert answer["label"] == last.label
        assert [answer["confidence"], answer["p_id"]] == pytest.approx([last.confidence, last.p_id], abs=1e-3)


def test_a_dearer_plan_that_is_no_better_is_not_taken_nor_tried_again_before_the_labels_double(tmp_path):
    project = make_project(tmp_path, are_stripes_fine=False)
    cli("next", project)
    decided = plan_of(project)
    assert (decided["input_size"], [trial["won"] for trial in decided["trials"]]) == (112, [False])
    cli("import", project, write_rows(tmp_path / "more.csv", [{"path": "70.png", "label": "lying"}]))
    cli("next", project, "--force")
    assert plan_of(project) == decided


def test_a_gpu_counts_only_for_whoever_opens_a_round_and_its_plan_holds_for_all(planned, tmp_path, monkeypatch):
    project = shutil.copytree(planned[0], tmp_path / "project")
    cli("link", project, "--images", planned[0].parent / "images")
    ProjectFolder(project).change_settings(plan={"input_size": 112})
    with monkeypatch.context() as machine:
        machine.setattr(revising, "gpu_gigabytes", lambda device: 24)  # the machine, given as data
        Project.open(project).predict(planned[0].parent / "images")
        assert (plan_of(project)["gpu_gigabytes"], plan_of(project)["trials"]) == (0, [])
        cli("next", project)
    by_gpu = plan_of(project)
    assert (by_gpu["gpu_gigabytes"], by_gpu["fixed"], by_gpu["input_size"]) == (24, ["input_size"], 112)
    assert [(trial["change"], trial["gain"] is None) for trial in by_gpu["trials"]] == [("finetune", False)]
    cli("next", project, "--force")
    assert plan_of(project) == by_gpu


def test_a_fine_tuned_plan_keeps_the_gate_of_the_pool(clinic):
    clinic.init("--set", "plan.finetune=true", "--set", "plan.pooling=mean,max", "--set=learner.epochs=1", labeled=15)
    table = Project.open(clinic.project).predict(clinic.images).set_index("path")
    state = State(ProjectFolder(clinic.project))
    model = ProjectModel.fit(state, Runner(Machine()))
    assert (model.stored.classifier.learner, model.stored.classifier.pooling) == ("finetune", ["mean", "max"])
    paths = [state.items[key].path for key in state.pool]
    np.testing.assert_allclose(table.p_id[paths], model.p_id_in_corpus(state.pool), atol=1e-4)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (["plan.input_size=16"], "at least the learner's, which is 32"),
        (["plan.finetune=false", "final_learner=finetune"], "plan needs the plain learner"),
        (["plan.pooling=median"], "'mean', 'centre', 'cells' or 'max'"),
    ],
)
def test_a_plan_that_cannot_hold_is_refused(clinic, settings, message):
    with pytest.raises(UserError, match=message):
        clinic.init(*(f"--set={setting}" for setting in settings))
