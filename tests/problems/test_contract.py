"""What every problem promises. A new one is covered once it is in the registry."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from playwright.sync_api import expect

from diagnose import Project, UserError
from diagnose.engine.runner import Runner
from diagnose.jobs import Machine
from diagnose.problems.classification.outputs import ProbabilityOutput
from diagnose.problems.registry import PROBLEMS
from diagnose.project.folder import ProjectFolder
from diagnose.project.model import train_model
from diagnose.project.predicting.comparing import RoundComparison, earlier_round
from diagnose.project.state import State
from diagnose.reports.project.changes import ChangeReport
from helpers import TINY_ENCODER, cli, press, rows, run, tree

LABELLED = 75  # of 90
TINY_NETWORK = {"steps": 2, "width": 2, "input_size": 32}


class Trial:
    """A problem's phantom, with a project that has most of its true answers."""

    def __init__(self, problem, folder):
        self.problem, self.folder, self.images = problem, folder, folder / "phantom/images"
        cli("phantom", folder / "phantom", "--task", problem.name, "--count", 90)
        cells = {row["path"]: folder / "phantom" / row["label"] for row in rows(folder / "phantom/truth.csv")}
        truth = {path: str(cell) if cell.is_file() else cell.name for path, cell in cells.items()}
        self.truth, self.answers = truth, dict(list(truth.items())[:LABELLED])
        self.usable = [path for path, label in self.answers.items() if label != "ood"]
        self.project = self.create(folder / "project")
        self.project.label(self.answers, "first")

    def create(self, path):
        network = self.problem.files.option  # whose settings have the name of its files
        settings = {f"{network}.{key}": value for key, value in TINY_NETWORK.items() if network}
        options = {"task": self.problem.name, "classes": list(self.problem.phantom.classes), "settings": settings}
        return Project.create(path, images=self.images, encoder=TINY_ENCODER, input_size=32, **options)


@pytest.fixture(scope="module", params=PROBLEMS)
def trial(request, tmp_path_factory):
    return Trial(PROBLEMS[request.param], tmp_path_factory.mktemp(request.param))


@pytest.fixture
def project(trial, tmp_path):
    """A copy to change, which shares the cache."""
    shutil.copytree(trial.project.path, tmp_path / "project")
    return Project(tmp_path / "project", cache_dir=ProjectFolder(trial.project.path).cache)


def labels_of(project):
    return project.labels().set_index("path")["label"].to_dict()


def test_the_labelled_set_comes_back_as_it_went_out(trial, tmp_path):
    trial.project.dataset(tmp_path / "set")
    table = rows(tmp_path / "set/labels.csv")
    other = trial.create(tmp_path / "other")
    file = trial.problem.files.column
    other.label({row["path"]: str(tmp_path / "set" / row[file]) if row.get(file) else row["label"] for row in table})
    assert len(table) == LABELLED and labels_of(other) == labels_of(trial.project)


def test_the_same_answer_changes_nothing_and_a_bad_one_is_refused_with_all_beside_it(trial, project):
    assert project.label(trial.answers, "first").unchanged == LABELLED
    with pytest.raises(UserError, match="no such answer"):
        project.label({trial.usable[0]: "ood", trial.usable[1]: "no such answer"}, "first")
    assert labels_of(project) == labels_of(trial.project)


def test_readers_who_agree_give_the_label_and_a_tie_on_junk_gives_none(trial, project, tmp_path):
    doubted, *others = trial.usable
    second = [f"{doubted},ood", *(f"{path},{trial.answers[path]}" for path in others)]
    (tmp_path / "second.csv").write_text("\n".join(["path,label", *second]))
    project.import_labels(tmp_path / "second.csv", "second", reads=2)
    assert labels_of(project) == {path: label for path, label in labels_of(trial.project).items() if path != doubted}
    agreement = project.agreement(model=False)
    assert (agreement["items"], agreement["disputed"], agreement["tied"]) == (len(trial.usable), 1, 1)


def test_the_heads_probe_fits_its_labels(trial):
    state = State(ProjectFolder(trial.project.path))
    labels, head = list(state.training.values()), trial.problem.head.for_classes(len(state.settings.classes))
    targets = head.targets(labels, state.settings.classes)
    scaled = head.standardised(targets)
    features = np.random.default_rng(0).normal(size=(LABELLED, 300)).astype(np.float32)
    weight, bias = head.fit_probe(features, scaled, 10)
    logits = torch.tensor(features @ weight.T + bias)
    assert head.is_ood(logits.numpy()).tolist() == [label.label == "ood" for label in labels]
    assert head.loss(logits, torch.tensor(scaled)) < head.loss(logits.roll(1, 0), torch.tensor(scaled))
    assert head.predictions(logits).shape == (LABELLED, head.outputs - 1)
    doubt = head.doubt(logits, torch.tensor(targets))
    assert doubt.shape == (LABELLED,) and doubt.min() >= 0 and doubt.max() <= 1


def test_strategies_pick_by_its_doubt_its_probabilities_and_its_gradients(trial, project):
    for strategy in ("triage", "entropy", "logdetcmi"):
        picks = project.next(3, strategy=strategy, force=True)["path"]
        assert len(set(picks) - trial.answers.keys()) == 3


def test_it_is_scored_and_audited(trial, project):
    page = project.report(images=False).read_text()
    evaluation = project.status()["evaluation"]
    assert (evaluation["source"], evaluation["images"]) == ("cross-validation", len(trial.usable))
    assert trial.problem.scoring.metric.name.lower() in page.lower()
    assert len(project.audit()[0]) == 90 - LABELLED


def test_it_is_compared_with_a_rounds_model_by_its_own_score(trial, project):
    def score():
        trained = train_model(folder, Runner(Machine(cache_dir=ProjectFolder(trial.project.path).cache)))
        scoring = folder.settings.scoring
        return trained, scoring.measure(trained.scored)[scoring.score_key]

    folder = ProjectFolder(project.path)
    project.label({path: trial.truth[path] for path in project.next(holdout=14)["path"]}, "first")
    project.next(1)
    _, before = score()
    project.label(dict.fromkeys(trial.usable[::2], "ood"), "first")
    trained, today = score()
    compared = RoundComparison(trained, earlier_round(trained.state, 2))
    assert [compared.before.score, compared.today.score] == pytest.approx([before, today], abs=1e-4)
    assert trial.problem.scoring.metric.name in str(ChangeReport(compared).verdict)
    overlays = compared.marking.overlays(compared.usable[0], compared.before.candidate, compared.today.candidate)
    assert len(overlays) == (3 if trial.problem.networks else 0)


def test_its_drift_is_judged(trial, tmp_path):
    cli("phantom", tmp_path / "new", "--task", trial.problem.name, "--count", 30, "--seed", 1)
    drift = trial.project.drift(tmp_path / "new/images", tmp_path)
    assert (drift["verdict"], drift["images"], drift["known_images"]) == ("no drift", 30, 90)
    has_classes = issubclass(trial.problem.output, ProbabilityOutput)
    assert [shift["name"] for shift in drift["classes"]] == (trial.project.classes() if has_classes else [])


def test_predict_writes_over_no_table_of_the_users(trial, tmp_path):
    table = Path(shutil.copy(trial.folder / "phantom/truth.csv", tmp_path))
    with pytest.raises(UserError, match="--out"):
        trial.project.predict(trial.images, table)
    assert table.read_bytes() == (trial.folder / "phantom/truth.csv").read_bytes()


def test_the_export_gives_the_answers_of_predict(trial, project, tmp_path):
    predicted = project.predict(trial.images)
    assert predicted["path"].nunique() == 90 and ((predicted["label"] == "ood") == (predicted["p_id"] < 0.5)).all()
    script = project.export(tmp_path / "model") / "predict.py"
    assert not any(tmp_path.name.encode() in content for content in tree(script.parent).values())
    exported = [
        json.loads(line) for line in run(sys.executable, script, trial.images, cwd=tmp_path).stdout.splitlines()
    ]
    assert [row["p_id"] for row in exported] == pytest.approx(predicted["p_id"].tolist(), abs=1e-3)
    labels = [label if isinstance(label, str) else pytest.approx(label, rel=2e-3) for label in predicted["label"]]
    assert [row["label"] for row in exported] == labels


def test_its_panel_loads_and_takes_junk(project, page):
    errors = []
    page.on("pageerror", lambda error: errors.append(error))
    first = project.next(3)["path"][0]
    server = project.page(port=0)
    try:
        page.goto(next(iter(server.links.values())))
        expect(page.locator("#position")).to_contain_text(" 1 ")
        press(page, "o")
        expect(page.locator("#position")).to_contain_text(" 2 ")
    finally:
        server.stop()
    assert errors == [] and labels_of(project)[first] == "ood"
