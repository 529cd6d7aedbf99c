"""A model that is scored has seen no image of the tested patients, and is scored only on what was judged."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
import pytest
import torch
from outlined import Outlined

from diagnose import Project
from diagnose.data.dataset import Dataset, Examples
from diagnose.engine.runner import Runner
from diagnose.imaging.ids import id_list
from diagnose.jobs import Machine
from diagnose.jobs.training import Training
from diagnose.problems.segmentation.network.items import items_of
from diagnose.problems.segmentation.network.steps import MaskScores, score_masks
from diagnose.project.folder import ProjectFolder
from diagnose.project.model import ProjectModel
from diagnose.project.state import State
from diagnose.project.training_input import opened_data


class Watched(Runner):
    """Runs every step, and keeps the inputs of each by its name."""

    def __init__(self):
        super().__init__(Machine())
        self.inputs = defaultdict(list)

    def __call__(self, step, *arguments, **named):
        self.inputs[step.name].append((arguments, named))
        return super().__call__(step, *arguments, **named)


def patients_in(items):
    """The last digit of a name says whose it is."""
    return {item.source.path[2] for item in items.items}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Ten patients with three images each. Six of them have a mask on one image."""
    study = Outlined(tmp_path_factory.mktemp("study"), count=30, junk=0)
    study.init("--patient-pattern", r"(\d)\.png", "--set", "masks.objective=mean-teacher", labeled=6)
    return study


@pytest.mark.parametrize("seed", range(3))
def test_training_on_some_masks_bars_the_tested_patients_from_the_pool(study, seed):
    with opened_data(Training(data=str(study.project)), Machine(), Runner) as data:
        labeled, pool, test = data.trainer.divided(2, seed)
    assert len(patients_in(test)) == 2
    assert patients_in(pool) == set("0123456789") - patients_in(test) >= patients_in(labeled)


def test_a_fold_of_masks_has_its_patients_in_no_pool(study):
    run = Watched()
    ProjectModel.fit(study.state, run).modelling.cross_validated()
    assert len(run.inputs["train-masks"]) == 3
    for (trained, _), (scored, _) in zip(run.inputs["train-masks"], run.inputs["score-masks"], strict=True):
        pool, tested = trained[2], scored[1]
        assert patients_in(pool) == set("0123456789") - patients_in(tested)


def test_a_fold_of_classes_has_its_patients_neither_in_the_pool_nor_in_the_gate_that_chooses_it(clinic):
    clinic.init("--patient-pattern", "{patient}/*", "--set", "learner.pseudo_labels=true", labeled=0)
    labels = dict(list(clinic.truth.items())[:40:4])
    Project(clinic.project).label(labels)
    state, run = State(ProjectFolder(clinic.project)), Watched()
    model = ProjectModel.fit(state, run)
    run.inputs.clear()
    assert model.modelling.scored().source == "cross-validation"

    def patients(ids):
        return {state.items[key].path[:3] for key in id_list(ids)}

    trainings = [named for _, named in run.inputs["train"] if named["unlabeled"]]
    assert len(trainings) == 5
    *gates_of_folds, _ = run.inputs["fit-gate"]  # the last is that of all labels, whose pool the calibration is for
    for named, ((dataset,), _) in zip(trainings, gates_of_folds, strict=True):
        tested = {path[:3] for path in labels} - patients(run.get(named["labeled"], Examples).ids)
        pool, of_gate = patients(run.get(named["unlabeled"], np.ndarray)), run.get(dataset, Dataset)
        assert pool and tested
        assert tested.isdisjoint(pool | patients(of_gate.pool) | patients(of_gate.known_id))


def test_a_class_added_later_is_neither_predicted_nor_scored_until_a_mask_has_judged_it(tmp_path):
    study = Outlined(tmp_path, count=8, junk=0)
    study.init("--test-labels", study.masks(list(study.truth)[6:], "tests"), labeled=4)
    study("classes", "--add", "lesion")
    state = study.state
    items = items_of(state, list(state.test))

    def silent_on(*unjudged):
        changed = [replace(item, unjudged=classes) for item, classes in zip(items.items, unjudged, strict=True)]
        return replace(items, items=changed)

    assert items == silent_on((3,), (3,)) and items.key != silent_on((), ()).key

    model = ProjectModel.fit(state, Runner(Machine()))
    assert [row["images"] for row in state.settings.scoring.evaluate(model.modelling.scored())["classes"]] == [2, 2, 0]
    predictor = model.stored.networks["masks"].predictor(torch.device("cpu"))
    assert not predictor.probabilities(predictor.plan.prepare(items.open(0)))[3].any()

    nothing_judged = silent_on((1, 2, 3), (3,))
    assert model.run.get(
        model.run(score_masks, model.modelling.trained, nothing_judged, model.run.device), MaskScores
    ).rows == [1]
