"""Suggested masks and boxes are trained on only as far as the labels show that they deserve."""

import numpy as np
import pytest
from outlined import Outlined
from PIL import Image

from diagnose import Project
from diagnose.engine.runner import Runner
from diagnose.evaluation.mask_scores import case_dice
from diagnose.jobs import Machine
from diagnose.learning.fitting import suggested_share
from diagnose.problems.parts.drawn_trial import DrawnTrial
from diagnose.project.model import ProjectModel


def modelling(clinic):
    state = clinic.state
    return ProjectModel.fit(state, Runner(state.folder.machine(Machine()))).modelling


def suggest(clinic, source, change=lambda mask: mask, names=None):
    (clinic.folder / source).mkdir()
    for name in names or [name for name, truth in clinic.truth.items() if truth != "ood"]:
        Image.fromarray(change(clinic.true(name))).save(clinic.folder / source / name)
    Project(clinic.project).suggest(clinic.folder / source)


@pytest.fixture(scope="module")
def module_clinic(tmp_path_factory):
    clinic = Outlined(tmp_path_factory.mktemp("outlined"), count=16, junk=0)
    clinic.init("--test-labels", clinic.masks(list(clinic.truth)[-4:], "tested"))
    return clinic


@pytest.fixture
def clinic(module_clinic):
    yield module_clinic
    for source in module_clinic.state.suggestions:
        Project(module_clinic.project).remove_suggestions(source)


def test_wrong_masks_cost_nothing_and_are_no_drafts(clinic):
    plain = modelling(clinic)
    weights, keys = plain.networks()["masks"].weights, clinic.state.pool[:2]
    suggest(clinic, "swapped", lambda mask: np.array([0, 2, 1], np.uint8)[mask])
    model = modelling(clinic)
    assert all(np.array_equal(values, weights[name]) for name, values in model.networks()["masks"].weights.items())
    assert model.drafts(keys) == plain.drafts(keys)
    assert not model.fitted.run.computed.get("train-masks")


def test_good_masks_are_trained_on_and_drafted_and_scored(clinic):
    suggest(clinic, "true")
    suggest(clinic, "shifted", lambda mask: np.roll(mask, 1, 0))
    state, model = clinic.state, modelling(clinic)
    assert model.trial.source == "true"
    assert model.trial.suggested().keys() == set(state.pool) and len(state.pool) == 9  # and so no test image
    assert model.trained != model.fit(model.keys, {}, (), 1.0)
    for key, draft in model.drafts(state.pool[:2]).items():
        assert draft.name == state.suggestions["true"][key].answer.mask != draft.of_model.name

    scored = model.tested()
    marking = state.settings.problem.marking(state, model.fitted, scored.keys)
    _, of_source = marking.beside(scored, [state.suggestions["shifted"][key] for key in scored.keys])
    for key, dice in zip(scored.keys, case_dice(of_source.figures), strict=True):
        true = clinic.true(state.items[key].path)
        by_class = [(np.roll(true == value, 1, 0) & (true == value)).sum() / (true == value).sum() for value in (1, 2)]
        assert dice == pytest.approx(np.mean(by_class))


@pytest.mark.parametrize(("gain", "helps"), [(0.1, True), (0.02, False), (-0.1, False)])
def test_a_source_without_an_answer_on_any_label_is_tried_on_held_out_ones(clinic, gain, helps):
    state = clinic.state
    suggest(clinic, f"pool{gain}", names=[state.items[key].path for key in (*state.pool, *state.test)])
    state, trained_on = clinic.state, []

    def train_and_score(keys, suggested, tested):
        assert not {*keys, *suggested} & {*tested, *state.test}
        trained_on.append(len(suggested))
        return dict.fromkeys(tested, 0.5 + gain * bool(suggested))

    trial = DrawnTrial(state, modelling(clinic).fitted, train_and_score)
    assert bool(trial.suggested()) == helps and trained_on == [0, 9]


def test_the_end_of_a_training_belongs_to_the_labels():
    assert [suggested_share(progress) for progress in (0, 0.5, 0.9, 1)] == [0.8, 0.8, 0, 0]
