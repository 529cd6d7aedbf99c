"""`--sensitivity`, and the one answer that `predict`, the page, the report and an export give."""

import json
import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import brier_score_loss

from diagnose import Project, UserError
from diagnose.evaluation.sensitivity import CaseScores
from diagnose.problems.multilabel.outputs import FindingOutput
from diagnose.problems.ordinal.outputs import GradeOutput
from diagnose.problems.regression.outputs import NumberOutput
from diagnose.problems.stored_model import StoredModel
from diagnose.project.predicting.thresholds import parse_sensitivities, with_sensitivities
from helpers import Clinic, cli, run

WANTED = "--sensitivity", "kidney=0.8"


@pytest.fixture(scope="module")
def clinic(tmp_path_factory, tiny_weights):
    """It has a test set, an open round and an export. Some spleens are labelled kidney, and some kidneys liver."""
    clinic = Clinic(tmp_path_factory.mktemp("clinic"))
    clinic.add(135)
    usable = [path for path, label in clinic.truth.items() if label != "ood"]
    for path in usable[::4]:
        clinic.truth[path] = {"spleen": "kidney"}.get(clinic.truth[path], "liver")
    clinic.init("--set", "near_duplicates=false", labeled=0)
    project = Project(clinic.project)
    project.label({path: clinic.truth[path] for path in usable[:100]})
    project.label({path: clinic.truth[path] for path in project.next(holdout=80)["path"]})
    clinic.test = [path for path in project.batch()["path"] if path in usable]
    project.next()
    clinic.plain = project.predict(clinic.images).set_index("path")
    clinic.flagged = project.predict(clinic.images, sensitivity={"kidney": 0.8}).set_index("path")
    clinic.said = clinic("export", "--out", clinic.folder / "model", *WANTED)
    clinic.description = json.loads((clinic.folder / "model/model.json").read_text())
    return clinic


def test_the_class_is_the_label_exactly_from_its_threshold_on(clinic):
    plain, flagged, (_, threshold, _) = clinic.plain, clinic.flagged, clinic.description["thresholds"]
    assert f"kidney from a probability of {threshold:g} on" in clinic.said
    assert (
        (flagged["label"] == "kidney") == (flagged["probability:kidney"].ge(threshold) & (flagged["p_id"] >= 0.5))
    ).all()
    assert (flagged["label"] != plain["label"]).any()
    pd.testing.assert_frame_equal(plain.filter(like="p"), flagged.filter(like="p"))
    for table in (plain, flagged):
        for _, row in table.query("label != 'ood'").iterrows():
            assert row["confidence"] == row[f"probability:{row['label']}"]


def test_the_export_and_its_file_give_predicts_answers(clinic):
    model, out = clinic.folder / "model", clinic.folder / "again.csv"
    printed = run(sys.executable, model / "predict.py", ".", cwd=clinic.images).stdout
    exported = pd.DataFrame(map(json.loads, printed.splitlines())).set_index("path")
    cli("predict", model, clinic.images, "--out", out)
    for table in (exported, pd.read_csv(out, index_col="path")):
        assert table["label"].tolist() == clinic.flagged["label"].tolist()
        assert table[["confidence", "p_id"]].values == pytest.approx(
            clinic.flagged[["confidence", "p_id"]].values, abs=1e-3
        )
    card = (model / "README.md").read_text()
    own_figures, others = card.partition("## Scores")[2].split("scores below are of the labels without that")
    assert "For a sensitivity of 0.8" in own_figures and "Balanced accuracy" in others and "Brier score: 0." in others
    assert clinic.description["sensitivities"] == {"kidney": 0.8} and clinic.description["calibration"]["slopes"]
    cli("predict", model, clinic.images, "--out", out, "--sensitivity", "liver=0.7")
    of_round = Project(clinic.project).predict(clinic.images, round=2, sensitivity="liver=0.7")
    assert pd.read_csv(out)["label"].tolist() == of_round["label"].tolist()


def test_the_export_ends_quietly_when_its_reader_has_gone(clinic):
    command = [sys.executable, clinic.folder / "model/predict.py", clinic.images / "p00"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        process.stdout.close()
        assert "BrokenPipe" not in process.stderr.read()


def test_the_page_and_the_report_have_predicts_answers_too(clinic):
    picks = json.loads(clinic.table.with_name("round.json").read_text())["picks"]
    paths = Project(clinic.project).batch().set_index("id")["path"]
    for pick in picks:
        row = clinic.plain.loc[paths[pick["id"]]]
        assert pick["confidence"] == pytest.approx(row[f"probability:{pick['guess']}"], abs=0.002)
        assert row["label"] in (pick["guess"], "ood")

    clinic("report", "--sensitivity", 0.8, "--no-images")
    evaluation, truth = clinic.status()["evaluation"], np.array([clinic.truth[path] for path in clinic.test])
    probabilities = clinic.plain.loc[clinic.test, [f"probability:{name}" for name in sorted(clinic.classes)]].to_numpy(
        copy=True
    )
    probabilities /= probabilities.sum(1, keepdims=True)
    constant = np.tile(np.unique(truth, return_counts=True)[1] / len(truth), (len(truth), 1))
    assert evaluation["brier"] == pytest.approx(brier_score_loss(truth, probabilities), abs=1e-3)
    assert evaluation["brier_of_constant"] == pytest.approx(brier_score_loss(truth, constant))
    found = (clinic.flagged.loc[clinic.test, "label"][truth == "kidney"] == "kidney").mean()
    page = " ".join(re.sub("<[^>]+>", " ", (clinic.project / "report/index.html").read_text()).split())
    assert f"kidney {clinic.description['thresholds'][1]} {found:.0%} (" in page
    cleared = (~clinic.flagged.loc[clinic.test, "label"][truth != "kidney"].isin(["kidney", "ood"])).mean()
    assert re.search(rf"{clinic.description['thresholds'][1]} \d+% \(\d+ to \d+\) {cleared:.0%} ", page)


@pytest.mark.parametrize(
    "wanted, message",
    [
        (["kidney=0.99"], r"too few: it needs \d{3}"),
        (["kidny=0.8"], "Did you mean 'kidney'"),
        (["kidney=0.8", "liver=0.8"], "only one can have"),
    ],
)
def test_what_cannot_be_had_is_refused(clinic, wanted, message):
    with pytest.raises(UserError, match=message):
        Project(clinic.project).export(clinic.folder / "refused", sensitivity=wanted)
    assert not (clinic.folder / "refused").exists()


def test_a_threshold_that_the_gate_leaves_no_margin_is_warned_of_while_it_stands(clinic):
    model = StoredModel.load(clinic.folder / "model/model.safetensors")
    cases = CaseScores([0.2] * 58, [0.5] * 58, refused=2, design_effect=1)
    model = with_sensitivities(replace(model, case_scores={"kidney": cases}, warnings=[]), {"kidney": 0.95})
    assert "refuses 2 of its 60 cases" in model.warnings[0] and model.output.thresholds == [None, 0.2, None]
    assert not with_sensitivities(model, {"kidney": 0.8}).warnings
    useless = replace(model, case_scores={"kidney": replace(cases, specificities=[0.02] * 58)})
    assert "next to no other image is cleared" in with_sensitivities(useless, {"kidney": 0.8}).warnings[0]


def test_a_model_without_out_of_fold_scores_is_refused(clinic):
    replace(StoredModel.load(clinic.folder / "model/model.safetensors"), case_scores={}).save(
        file := clinic.folder / "a.safetensors"
    )
    with pytest.raises(UserError, match="no out-of-fold predictions"):
        cli("predict", file, clinic.images, "--out", clinic.folder / "none.csv", *WANTED)


@pytest.mark.parametrize("wanted", [0.95, "0.95", "a", "a=95", "a=1", "a=nan", {"a": None}, ["a=0.9", "a=0.8"]])
def test_a_slip_in_the_option_is_named(wanted):
    assert parse_sensitivities(["x=y=0.9"]) == {"x=y": 0.9}
    with pytest.raises(UserError, match="--sensitivity"):
        parse_sensitivities(wanted)


def test_a_grade_counts_with_all_higher_ones_and_findings_keep_their_other_thresholds():
    grades = GradeOutput(list("0123")).flagging({"2": 0.3, "3": 0.1}, {})
    rows = [[0.6, 0.05, 0.3, 0.05], [0.3, 0.45, 0.2, 0.05], [0.8, 0.05, 0.0, 0.15], [0.1, 0.2, 0.3, 0.4]]
    assert [grades.guess(row) for row in rows] == [("2", 0.3), ("1", 0.45), ("3", 0.15), ("3", 0.4)]
    with pytest.raises(UserError, match="is the lowest"):
        grades.check_flags(["0"])
    findings = FindingOutput(["a", "b"], "none", [0.4, 0.6]).flagging({"b": 0.1}, {"b": 0.9})
    assert [findings.guess(row).label for row in ([0.3, 0.2], [0.5, 0.05])] == ["b", "a"]
    with pytest.raises(UserError, match="classes, grades or findings"):
        NumberOutput([]).check_flags(["a"])
