"""Suggestions steer a project's picks, and teach the model that it takes home."""

import shutil

import numpy as np
import pytest
import yaml
from PIL import Image

from diagnose import Project
from diagnose.data.phantom import CLASSES
from diagnose.engine.runner import Runner
from diagnose.imaging.ids import id_list
from diagnose.jobs import Machine
from diagnose.project.exporting.export import _model_card
from diagnose.project.folder import ProjectFolder
from diagnose.project.model import ProjectModel
from diagnose.project.predicting.choosing import model_of_round
from diagnose.project.sampling import features
from diagnose.project.state import State
from diagnose.project.teaching.trust import is_taught, trust_in_sources
from helpers import TINY_ENCODER, cli, passed_on

NAMES = list(CLASSES[:3])


def save_pictures(folder, count, seed, *, junk=0):
    """Each class has a faint tint of its own. Junk is striped. Returns the truth by path."""
    random, truth = np.random.default_rng(seed), {}
    for number in range(count + junk):
        label, path = number % 3, f"p{number // 2:03}/{number:03}.png"
        pixels = 110 + 26 * np.eye(3)[label] + random.normal(0, 11, 3) + random.normal(0, 25, (32, 32, 3))
        pixels += np.kron(random.normal(0, 30, (4, 4, 1)), np.ones((8, 8, 1))) + random.normal(0, 25)
        if number >= count:
            pixels[:, ::2] = random.uniform(200, 255)
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(folder / path)
        truth[path] = NAMES[label] if number < count else "ood"
    return truth


def copy_of(project, folder):
    return Project(shutil.copytree(project.path, folder / "project"))


def fitted(project):
    folder = ProjectFolder(project.path)
    return ProjectModel.fit(State(folder), Runner(folder.machine(Machine())))


def shifted(truth):
    return {path: NAMES[NAMES.index(label) - 1] for path, label in truth.items() if label != "ood"}


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    folder = tmp_path_factory.mktemp("archive")
    return folder, save_pictures(folder / "pool", 150, 0, junk=70), save_pictures(folder / "new", 150, 1)


@pytest.fixture(scope="module")
def empty(archive):
    options = {"encoder": TINY_ENCODER, "input_size": 32, "patient_pattern": "{patient}/*", "budget": 12}
    return Project.create(archive[0] / "empty", images=archive[0] / "pool", classes=NAMES, **options)


@pytest.fixture(scope="module")
def journey(archive, empty):
    """A project whose first batch was steered by a good source, beside one that says nothing but noise."""
    folder, truth, _ = archive
    project, random = copy_of(empty, folder), np.random.default_rng(2)
    answers = [*NAMES, "ood"]
    good = {path: label if random.random() < 0.85 else str(random.choice(answers)) for path, label in truth.items()}
    project.suggest(good, "old model")
    project.suggest({path: str(random.choice(NAMES)) for path in truth}, "dice")
    first = project.next()
    project.label({path: truth[path] for path in first.path}, "ann")
    return project, first, project.next()


def test_batches_keep_from_junk_and_the_first_has_every_class(archive, journey):
    _, first, second = journey
    labels = [archive[1][path] for path in first.path]
    assert "ood" not in labels and min(map(labels.count, NAMES)) >= 2
    assert [archive[1][path] for path in second.path].count("ood") <= 1
    assert len({*first.reason, *second.reason}) == 1  # so none tells a suggestion


def test_predict_answers_better_on_new_images_that_have_no_suggestion(archive, empty, tmp_path):
    folder, truth, new = archive
    project = copy_of(empty, tmp_path)

    def accuracy():
        accepted = project.predict(folder / "new").query("label != 'ood'")
        return np.mean([new[row.path] == row.label for row in accepted.itertuples()])

    project.label(dict(list(truth.items())[:9]), "ann")
    untaught = accuracy()
    project.suggest(truth, "old")
    assert accuracy() > untaught + 0.05


def test_status_and_the_card_say_how_far_each_source_was_trusted_and_git_holds_no_name(journey):
    project = journey[0]
    trust = project.status()["trust"]
    assert trust["old model"]["trust"] > 0.7 and trust["dice"]["trust"] == 0
    printed = " ".join(cli("status", project.path).split())
    assert "old model is trusted" in printed and "dice is not trusted" in printed
    card = _model_card(model_of_round(State(ProjectFolder(project.path)), 2))
    assert "Source 1 of a machine's suggestions is trusted" in card
    assert b"old model" not in passed_on(project.path, "--all")


def test_a_fold_hears_nothing_of_its_patients_and_no_model_of_the_test_patients(archive, empty, tmp_path):
    truth = archive[1]
    usable = {path: label for path, label in truth.items() if label != "ood"}
    project = copy_of(empty, tmp_path)
    project.label({path: truth[path] for path in list(usable)[:40:2]}, "ann")
    without_any = State(ProjectFolder(project.path)).basis
    project.label({path: truth[path] for path in project.next(holdout=10).path}, "ann")
    project.suggest(usable, "old model")
    before = fitted(project)
    state, path_of = before.state, {key: item.path for key, item in before.state.items.items()}
    assert before.answering.teacher and state.split.barred.isdisjoint(id_list(before.answering.teacher.lesson.ids))
    assert state.basis != without_any

    folds = before.folds_of(state.training)
    patients = {state.patients.of(key) for key, fold in zip(state.training, folds, strict=True) if fold == 0}
    unheard = [path for key, path in path_of.items() if key in state.split.barred or state.patients.of(key) in patients]
    project.suggest(shifted({path: truth[path] for path in unheard}), "old model")
    after = fitted(project)
    assert after.state.basis != state.basis
    assert np.array_equal(after.held_out_logits[folds == 0], before.held_out_logits[folds == 0])
    assert not np.allclose(after.held_out_logits[folds == 1], before.held_out_logits[folds == 1])


def test_a_source_that_is_not_trusted_leaves_the_model_as_it_was(archive, empty, tmp_path):
    truth = archive[1]
    project, random = copy_of(empty, tmp_path), np.random.default_rng(3)
    project.label(dict(list(truth.items())[:30]), "ann")
    before = fitted(project)
    model, basis = before.answering.train(), before.state.basis
    project.suggest({path: str(random.choice(NAMES)) for path in truth}, "dice")
    assert fitted(project).answering.train() == model
    project.remove_suggestions("dice")
    assert fitted(project).state.basis == basis


@pytest.mark.parametrize(("settings", "learns"), [({"plan": {"pooling": ["max"]}}, True), ({"grid": 2}, False)])
def test_a_plan_of_other_views_is_taught_too_but_no_other_learner(archive, empty, tmp_path, settings, learns):
    project, truth = copy_of(empty, tmp_path), archive[1]
    params = yaml.safe_load((project.path / "params.yaml").read_text())
    (params if learns else params["learner"]).update(settings)
    (project.path / "params.yaml").write_text(yaml.safe_dump(params))
    project.label(dict(list(truth.items())[:30]), "ann")
    project.suggest(truth, "old")
    model = fitted(project)
    (entry,) = trust_in_sources(model.state, model.answering)
    assert entry["trust"] > 0.5 if learns else entry["trust"] is None


def test_a_round_on_a_sample_finds_a_rare_class_beyond_it_and_is_replayed(archive, empty, tmp_path, monkeypatch):
    monkeypatch.setattr(features, "WORK_OF_A_WAIT", 30 * features._LEAST_WORK)
    project, truth = copy_of(empty, tmp_path), archive[1]
    project = Project(project.path, cache_dir=tmp_path / "cache")
    in_order = [item.path for _, item in sorted(State(ProjectFolder(project.path)).items.items())]
    rare = [path for path in in_order if truth[path] == NAMES[2]][-2:]
    project.suggest({path: label for path, label in truth.items() if label != NAMES[2] or path in rare}, "old")
    assert set(rare) <= set(project.next().path)
    assert not State(ProjectFolder(project.path)).latest.saw_all
    project.suggest(shifted(truth), "old")
    assert project.replay(1).is_identical


def test_the_scores_and_the_calibration_go_by_the_answers_that_predict_gives(archive, journey):
    project = journey[0]
    model = fitted(project)
    assert is_taught(model.answering)
    keys = model.state.pool[:40]
    table = project.predict(archive[0] / "pool").set_index("path").loc[[model.state.items[key].path for key in keys]]
    predicted = table[[f"probability:{name}" for name in NAMES]].to_numpy()
    np.testing.assert_allclose(model.modelling.predict(model.logits(keys)), predicted, atol=1e-3)
    assert np.ptp(predicted, axis=0).min() > 0.2
