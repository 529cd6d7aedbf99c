"""A figure that rests on too few patients is withheld everywhere, with its true reason."""

import json

import numpy as np
import pytest
from sklearn.metrics import recall_score, roc_auc_score

from diagnose import Project
from diagnose.base.blocks import TextTable, Withheld, as_lines
from diagnose.problems.classification.outputs import ClassOutput
from diagnose.problems.classification.scores import ClassScoring
from diagnose.problems.multilabel.scores import FindingScoring
from diagnose.problems.parts.scheme import LabelScheme
from diagnose.problems.parts.scores import HeldOut
from diagnose.problems.registry import problem_named
from diagnose.problems.segmentation.scores import HeldOutMasks, MaskScoring
from diagnose.project.exporting.export import _model_card
from diagnose.project.folder import ProjectFolder
from diagnose.project.predicting.choosing import choose_model
from helpers import rows, write_rows

TWO_CLASSES = LabelScheme(classes=["a", "b"])


def items_of(patients):
    return "test", [f"k{number}" for number in range(len(patients))], patients


def of_classes(*sizes):
    targets = np.repeat(np.arange(len(sizes)), sizes)
    classes = list("abc"[: len(sizes)])
    held_out = HeldOut(*items_of(np.arange(len(targets))), targets, np.eye(len(sizes))[targets], ClassOutput(classes))
    return ClassScoring(LabelScheme(classes=classes)).evaluate(held_out)


def test_the_reason_is_the_one_that_applies():
    found = of_classes(30, 4)
    assert [row["withheld"] for row in found["classes"]] == [
        "too few scored patients are known not to have the class (4 of the 10 needed)",
        "too few scored patients have the class (4 of the 10 needed)",
    ]
    assert found["withheld"] == "too few scored patients are in the second largest class (4 of the 10 needed)"
    assert [found[name] for name in ("accuracy", "balanced_accuracy", "balanced_accuracy_interval")] == [None] * 3
    assert ClassScoring(TWO_CLASSES).withhold(found) == found
    enough = of_classes(10, 10, 9)
    assert (enough["withheld"], enough["balanced_accuracy"]) == (None, 1)
    assert [row["auroc"] and row["auroc"][0] for row in enough["classes"]] == [1, 1, None]


def test_a_table_says_why_its_cells_are_withheld():
    few, fewer = Withheld("few"), Withheld("fewer")
    table = TextTable(["Round", "A", "B"], [[1, few, few], [2, "0.9", "0.8"], [3, few, fewer]], ["A remark."])
    assert table.notes == ["Withheld for round 1, round 3: few.", "Withheld for round 3: fewer.", "A remark."]
    assert table.first(2, "See all.").notes[:2] == [
        "Withheld for round 1: few.",
        "These are the first 2 of 3. See all.",
    ]


@pytest.mark.parametrize("images, score", [(12, "Balanced accuracy: 75.0%."), (4, "The balanced accuracy is withheld")])
def test_what_an_early_release_stored_is_shown_or_withheld(images, score):
    """It counted no patients, gave the score no interval, and withheld nothing."""
    figures = {"images": images, **{name: [0.75, 0.5, 0.9] for name in ("sensitivity", "specificity", "auroc")}}
    stored = {"source": "test", "images": 2 * images, "accuracy": 0.75, "balanced_accuracy": 0.75}
    stored |= {"classes": [{"class": name, **figures} for name in "ab"], "confusion": [[3, 1], [1, 3]]}
    scoring = ClassScoring(TWO_CLASSES)
    text = "\n".join(as_lines(scoring.blocks(scoring.withhold(stored))))
    assert text.startswith(score) and ("75" in text) == (images == 12)


@pytest.mark.parametrize("task", ["classification", "ordinal", "multilabel"])
def test_a_group_of_one_image_is_scored_without_a_fault(task):
    targets = np.array([[1, -1, 0]]) if task == "multilabel" else np.array([0])
    group = HeldOut(
        *items_of(np.array([7])), targets, np.array([[0.8, 0.2]]), problem_named(task).output.of(TWO_CLASSES)
    )
    scoring = problem_named(task).scoring(TWO_CLASSES)
    *_, score = scoring.group_figures(group, scoring.evaluate(group)).values()
    assert isinstance(score, Withheld)


def test_findings_and_masks_follow_the_rule():
    targets = np.c_[np.arange(20) % 2, np.arange(20) < 17].astype(int)
    findings = FindingScoring(TWO_CLASSES).evaluate(
        HeldOut(*items_of(np.arange(20)), targets, targets * 0.9, problem_named("multilabel").output.of(TWO_CLASSES))
    )
    assert findings["score"] == 1 and "not to have the class (3 of" in findings["classes"][1]["withheld"]
    figures = np.full((4, 2, 3), 0.5)
    figures[2:, 1] = np.nan
    masks = MaskScoring(TWO_CLASSES).evaluate(HeldOutMasks(*items_of(np.arange(4)), figures, "mm", {}))
    assert masks["score"] == 0.5 and [row["dice"] and row["dice"][0] for row in masks["classes"]] == [0.5, None]
    assert (
        MaskScoring(TWO_CLASSES).evaluate(HeldOutMasks(*items_of(np.arange(4) // 2), figures, "mm", {}))["score"]
        is None
    )


def test_no_output_shows_what_the_report_withholds(clinic):
    usable = [{"path": path, "label": label} for path, label in clinic.truth.items() if label != "ood"]
    clinic.init("--test-labels", write_rows(clinic.folder / "test.csv", usable[-12:]), labeled=9)
    project = Project(clinic.project)
    project.next()
    clinic("import", write_rows(clinic.folder / "second.csv", usable[:4]), "--reader", "second", "--reads", 2)
    page = project.report().read_text()
    card = _model_card(choose_model(ProjectFolder(clinic.project), 1, train=None))
    reason = "too few scored patients are in the second largest class (4 of the 10 needed)"
    for text in (page, card, clinic("status"), clinic("history"), project.status()._repr_html_()):
        assert reason in text and "withheld" in text and "&#39;" not in card
    status = clinic.status()
    files = ("rounds/001/round.json", "report/metrics.json", "report/agreement.json")
    record, metrics, agreement = (json.loads((clinic.project / name).read_text()) for name in files)
    for figures in (status["evaluation"], status["rounds"][0], record["evaluation"], metrics):
        assert (figures["balanced_accuracy"], figures["withheld"]) == (None, reason)
    assert {row["sensitivity"] for row in status["evaluation"]["classes"]} == {None}
    assert rows(clinic.project / "report/rounds.csv")[0]["balanced_accuracy"] == ""
    assert project.history()["balanced_accuracy"].isna().all()
    assert (agreement["kappa"], agreement["pairs"][0]["agreement"]) == (None, None)
    assert agreement["withheld"] in page and agreement["withheld"] in clinic("agreement")


def test_with_enough_patients_the_figures_are_sklearns(clinic):
    tested = dict(list(clinic.truth.items())[9:45])
    table = [{"path": path, "label": label} for path, label in tested.items()]
    clinic.init("--test-labels", write_rows(clinic.folder / "test.csv", table), labeled=9)
    predicted = Project(clinic.project).predict(clinic.images).set_index("path").loc[list(tested)]
    priors = choose_model(ProjectFolder(clinic.project), None, Project(clinic.project)._train).output.priors
    best = (predicted.filter(like="probability:") / priors).idxmax(axis=1)
    for figures in clinic.status()["evaluation"]["classes"]:
        column = f"probability:{figures['class']}"
        truth, called = np.array(list(tested.values())) == figures["class"], best == column
        expected = recall_score(truth, called), recall_score(~truth, ~called), roc_auc_score(truth, predicted[column])
        found = [figures[key][0] for key in ("sensitivity", "specificity", "auroc")]
        assert found == pytest.approx(expected, abs=0.01)
