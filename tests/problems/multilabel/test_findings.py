"""Projects of findings, and of grades."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import cohen_kappa_score, roc_auc_score

from diagnose import Project
from diagnose.base.errors import UserError
from diagnose.data.phantom.archive import write_pictures
from diagnose.problems.registry import PROBLEMS
from diagnose.project.folder import ProjectFolder
from diagnose.project.predicting.choosing import choose_model
from helpers import Clinic, rows, write_rows

FINDINGS, GRADES = PROBLEMS["multilabel"].phantom.classes, PROBLEMS["ordinal"].phantom.classes
TESTED = 90  # enough for no figure to be withheld


class Ward(Clinic):
    def __init__(self, folder, task, count=360):
        self.task, self.count = task, count
        super().__init__(folder, PROBLEMS[task].phantom.classes)
        self.usable = [name for name, label in self.truth.items() if label != "ood"]

    def add(self, _, junk=False):
        self.truth = self.truth or write_pictures(self.images, self.count, PROBLEMS[self.task].phantom(), size=32)

    def init(self, *options, labeled=0):
        return super().init("--task", self.task, "--set", "near_duplicates=false", *options, labeled=labeled)

    def table_of(self, names, file="labels.csv"):
        return write_rows(self.folder / file, [{"path": name, "label": self.truth[name]} for name in names])


def tested(folder, task):
    ward = Ward(folder, task)
    ward.init("--test-labels", ward.table_of(ward.usable[-TESTED:]), labeled=90)
    ward.play()
    ward("predict", ward.images, "--out", folder / "predictions.csv")
    ward("report")
    return ward, pd.read_csv(folder / "predictions.csv", index_col="path")


tested.__test__ = False


def test_each_finding_has_its_score_and_its_threshold(tmp_path):
    ward, predicted = tested(tmp_path, "multilabel")
    evaluation, test = ward.status()["evaluation"], predicted.loc[ward.usable[-TESTED:]]
    for row in evaluation["classes"]:
        truth, chances = [row["class"] in ward.truth[name] for name in test.index], test[f"probability:{row['class']}"]
        assert row["auroc"][0] == pytest.approx(roc_auc_score(truth, chances), abs=0.01)
        is_named = (chances >= row["threshold"]) & (test["p_id"] >= 0.5)
        assert test["label"].str.contains(row["class"]).tolist() == is_named.tolist()
    assert evaluation["score"] == pytest.approx(np.mean([row["auroc"][0] for row in evaluation["classes"]]))
    assert "Mean AUROC:" in (ward.project / "report/index.html").read_text()
    assert "Threshold" in ward("status")
    ward("explain", ward.usable[0], "--out", tmp_path / "why.png")
    for strategy in ("flcmi", "badge", "margin", "glister"):
        assert f"6 images to label, picked by {strategy}" in ward("next", "--force", "--strategy", strategy)


def test_grades_are_scored_by_quadratic_kappa(tmp_path):
    ward, predicted = tested(tmp_path, "ordinal")
    priors = choose_model(ProjectFolder(ward.project), None, Project(ward.project)._train).output.priors
    best = (predicted.filter(like="probability:") / priors).idxmax(axis=1).str.removeprefix("probability:")
    assert predicted["label"].tolist() == best.where(predicted["p_id"] >= 0.5, "ood").tolist()
    given = [ward.truth[name] for name in ward.usable[-TESTED:]], best[ward.usable[-TESTED:]]
    assert ward.status()["evaluation"]["score"] == pytest.approx(
        cohen_kappa_score(*given, labels=GRADES, weights="quadratic")
    )
    assert "uadratic kappa" in (ward.project / "report/index.html").read_text()


@pytest.mark.parametrize("task", ["multilabel", "ordinal"])
def test_a_network_can_be_the_learner(tmp_path, task):
    ward = Ward(tmp_path, task, 45)
    ward.init("--learner", "finetune", "--set", "learner.epochs=1", labeled=30)
    assert "picked by triage" in ward("next")
    assert ward.status()["evaluation"]["task"] == task


@pytest.fixture
def ward(tmp_path):
    (ward := Ward(tmp_path, "multilabel", 60)).init()
    return ward


def standing(ward):
    table = Project(ward.project).labels()
    return dict(zip(table["path"], zip(table["label"], table["unknown_findings"], strict=True), strict=True))


def test_sets_are_read_as_people_write_them(ward):
    cells = ["fluid|gas", " Gas | fluid ", "gas, fluid", "['gas', 'fluid']", "no finding", "", "OOD"]
    table = [{"Image Index": f"{at:04d}.png", "Finding Labels": cell} for at, cell in enumerate(cells)]
    ward("import", write_rows(ward.folder / "table.csv", table))
    assert [label for label, _ in standing(ward).values()] == [*["gas|fluid"] * 4, "No Finding", "ood"]
    for cell, reason in (("gas|No Finding", "contradicts itself"), ("gas|mass", "no classes: mass")):
        with pytest.raises(UserError, match=reason):
            ward("import", write_rows(ward.folder / "bad.csv", [{"path": "0009.png", "label": cell}]))
    ward("import", ward.folder / "bad.csv", "--ignore-other-findings")
    assert standing(ward)["0009.png"] == ("gas", "")
    with pytest.raises(UserError, match="Did you mean 'fluid'"):
        ward(
            "import",
            write_rows(ward.folder / "slip.csv", [{"path": "0009.png", "label": "Flud"}]),
            "--ignore-other-findings",
        )


def test_an_empty_cell_is_unknown_until_a_later_table_says(ward):
    cells = [("1", "0", ""), ("", "", ""), ("0.0", "0", "0"), ("-1", "yes", "0")]
    table = [{"path": f"{at:04d}.png", **dict(zip(FINDINGS, row, strict=True))} for at, row in enumerate(cells)]
    ward("import", write_rows(ward.folder / "table.csv", table))
    expected = {"0000.png": ("gas", "metal"), "0002.png": ("No Finding", ""), "0003.png": ("fluid", "gas")}
    assert standing(ward) == expected
    assert [target.tolist() for _, target in Project(ward.project).torch_dataset()] == [
        [1, 0, -1],
        [0, 0, 0],
        [-1, 1, 0],
    ]

    ward("dataset", "--out", ward.folder / "set")
    assert "0 new labels and 0 corrections" in ward("import", ward.folder / "set/labels.csv")
    ward("import", write_rows(ward.folder / "more.csv", [{"path": "0000.png", "metal": 1}]))
    Project(ward.project).label({"0004.png": {"metal", "gas"}, "0005.png": []})
    assert standing(ward) == expected | {
        "0000.png": ("gas|metal", ""),
        "0004.png": ("gas|metal", ""),
        "0005.png": ("No Finding", ""),
    }


def test_readers_agree_and_are_outvoted_finding_by_finding(ward):
    from statsmodels.stats.inter_rater import aggregate_raters, fleiss_kappa

    marks = np.random.default_rng(0).random((3, 40, 3)) < [0.5, 0.3, 0.7]  # reader, image, finding
    for reader, own in zip(("ada", "bob", "cy"), marks.astype(int), strict=True):
        table = [{"path": f"{at:04d}.png", **dict(zip(FINDINGS, row, strict=True))} for at, row in enumerate(own)]
        ward("import", write_rows(ward.folder / f"{reader}.csv", table), "--reader", reader, "--reads", 3)
    found = json.loads(ward("agreement", "--json"))["findings"]
    assert [row["kappa"] for row in found] == pytest.approx(
        [fleiss_kappa(aggregate_raters(each)[0]) for each in marks.T]
    )
    majority = ["|".join(np.array(FINDINGS)[row]) or "No Finding" for row in marks.sum(0) > 1]
    assert [label for _, (label, _) in sorted(standing(ward).items())] == majority
    assert "metal" in ward("agreement", "--no-model")
    ward("report")
    assert "<th>Finding<th>Images<th>Fleiss" in (ward.project / "report/index.html").read_text()


def test_readers_of_grades_get_weighted_figures_and_the_median(tmp_path):
    import krippendorff

    (ward := Ward(tmp_path, "ordinal", 40)).init("--reads", 3)
    random = np.random.default_rng(0)
    grades = (random.integers(0, 4, 40) + random.integers(-1, 2, (3, 40))).clip(0, 3)
    table = [
        {"path": f"{at:04d}.png", **dict(zip("abc", np.array(GRADES)[row], strict=True))}
        for at, row in enumerate(grades.T)
    ]
    ward("import", write_rows(tmp_path / "reads.csv", table), "--reader-columns", "a,b,c")
    found = json.loads(ward("agreement", "--json"))
    assert found["alpha"] == pytest.approx(krippendorff.alpha(grades, level_of_measurement="interval"))
    assert found["pairs"][0]["kappa"] == pytest.approx(cohen_kappa_score(*grades[:2], weights="quadratic"))
    ward("dataset", "--out", tmp_path / "set")
    assert [GRADES.index(row["label"]) for row in rows(tmp_path / "set/labels.csv")] == np.median(grades, 0).tolist()
