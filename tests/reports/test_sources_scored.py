"""The report and the audit set each source of suggestions against the readers."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from diagnose import Project
from diagnose.engine.runner import Runner
from diagnose.jobs import Machine
from diagnose.problems.registry import PROBLEMS
from diagnose.project.folder import ProjectFolder
from diagnose.project.model import train_model
from diagnose.reports.differences import find_differences
from diagnose.reports.project.sources import score_sources
from helpers import TINY_ENCODER, cli, rows


def labelled_project(folder, task, count=90):
    """With the truth of each image, of those that are usable and labelled."""
    cli("phantom", folder / "phantom", "--task", task, "--count", count + 5)
    truth = {row["path"]: row["label"] for row in rows(folder / "phantom/truth.csv")}
    classes, images = list(PROBLEMS[task].phantom.classes), folder / "phantom/images"
    options = {"task": task, "classes": classes, "encoder": TINY_ENCODER, "input_size": 32}
    project = Project.create(folder / "project", images=images, **options)
    project.label(dict(list(truth.items())[:count]), "ann")
    return project, {path: label for path, label in list(truth.items())[:count] if label != "ood"}, classes


def trained(project):
    folder = ProjectFolder(project.path)
    return train_model(folder, Runner(folder.machine(Machine())))


def of_grades(truth, classes, random):
    grades = np.array([classes.index(label) for label in truth.values()])
    guessed = (grades + random.choice([-2, -1, 0, 0, 0, 1], len(grades))).clip(0, len(classes) - 1)
    score = metrics.cohen_kappa_score(grades, guessed, weights="quadratic")
    return pd.DataFrame({"label": np.array(classes)[guessed]}), score, np.abs(guessed - grades)


def of_findings(truth, classes, random):
    """The source knows only two of them."""
    present = np.array([[name in label.split("|") for name in classes[:2]] for label in truth.values()])
    chances = (0.3 * present + 0.7 * random.random(present.shape)).round(4)
    stakes = (np.abs(chances - present) * ((chances >= 0.5) != present)).sum(1)
    return pd.DataFrame(chances, columns=classes[:2]), metrics.roc_auc_score(present, chances), stakes


def of_numbers(truth, _, random):
    numbers, errors = np.array(list(truth.values()), float), random.normal(0, 6, len(truth)).round(3)
    return pd.DataFrame({"value": numbers + errors}), np.abs(errors).mean(), np.abs(errors)


@pytest.mark.parametrize(
    ("task", "source"), [("ordinal", of_grades), ("multilabel", of_findings), ("regression", of_numbers)]
)
def test_a_source_gets_the_problems_own_score_and_its_worst_answer_comes_first(tmp_path, task, source):
    project, truth, classes = labelled_project(tmp_path, task)
    table, score, misses = source(truth, classes, np.random.default_rng(0))
    project.suggest(table.assign(path=list(truth)))
    model = trained(project)

    (entry,) = score_sources(model)
    value, low, high = entry["score"]
    assert (entry["images"], entry["scored_on"]) == (len(truth), "cross-validation")
    assert value == pytest.approx(score, abs=1e-4) and low < value < high
    assert entry["difference"][0] == pytest.approx(value - entry["model_score"][0], abs=1e-4)
    listed = [misses[list(truth).index(row["path"])] for row in find_differences(model.state, model)]
    assert listed[0] == misses.max() and listed == sorted(listed, reverse=True) and min(listed) > 0


def test_the_report_and_the_audit_show_each_source(tmp_path):
    project, truth, classes = labelled_project(tmp_path, "classification", 120)
    random = np.random.default_rng(0)
    guessed = {path: random.choice([label, label, *classes]) for path, label in truth.items()}
    sureness = dict(zip(truth, random.uniform(0.4, 1, len(truth)).round(4), strict=True))
    project.suggest({path: (guessed[path], sureness[path]) for path in truth}, "<b>old</b>")
    project.suggest(dict(list(truth.items())[:3]), "few")
    predicted = project.predict(tmp_path / "phantom/images", tmp_path / "own.csv").set_index("path")
    project.suggest(tmp_path / "own.csv")
    own = project.suggestions("own").set_index("path").loc[predicted.index, predicted.columns]
    pd.testing.assert_frame_equal(own, predicted, atol=1e-5)

    printed = cli("report", project.path)
    old, few, _ = json.loads((project.path / "report/suggestions.json").read_text())
    assert old["score"][0] == pytest.approx(metrics.balanced_accuracy_score([*truth.values()], [*guessed.values()]))
    assert old["model_score"][0] == pytest.approx(project.status()["evaluation"]["balanced_accuracy"])
    assert (few["images"], few["score"], few["difference"]) == (3, None, None) and "too few" in few["withheld"]
    assert f"{old['score'][0]:.1%}" in printed

    project.audit()
    listed = [row["path"] for row in rows(project.path / "audit/suggestions.csv") if row["source"] == "<b>old</b>"]
    assert listed == sorted((path for path in truth if guessed[path] != truth[path]), key=sureness.get, reverse=True)
    for page in ("report", "audit"):
        html = (project.path / page / "index.html").read_text()
        assert "&lt;b&gt;old" in html and "<b>old" not in html
