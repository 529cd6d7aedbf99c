"""`report --against`, judged by what `predict` answers with each of the two models."""

import json
import shutil

import pytest
from sklearn.metrics import balanced_accuracy_score

from diagnose import Project, UserError
from diagnose.problems.stored_model import StoredModel
from helpers import Clinic, cli, rows, tree, write_rows


@pytest.fixture(scope="module")
def tested(tmp_path_factory):
    """Round 1 has no model. That of round 2 has nine labels, most of them wrong. Then the rest were given."""
    clinic = Clinic(tmp_path_factory.mktemp("tested"))
    clinic.add(90)
    clinic.init("--patient-pattern", "{patient}/*", labeled=0)
    project = Project(clinic.project)
    project.next(1)
    project.label({path: ["liver", "spleen", "kidney"][at % 3] for at, path in enumerate(list(clinic.truth)[:9])})
    clinic.test = list(project.next(holdout=25, force=True)["path"])
    spared = max(clinic.truth.keys() - clinic.test)  # for a further round
    project.label({path: label for path, label in clinic.truth.items() if path != spared})
    return clinic


@pytest.fixture
def project(tested, tmp_path):
    return Project(shutil.copytree(tested.project, tmp_path / "copy"))


def answers(project, clinic, number):
    """Each test image's label if it is ID, and whether the gate refuses it, by the model of a round."""
    table = project.predict(clinic.images, round=number).set_index("path").loc[clinic.test]
    output = StoredModel.load(project.path / f"rounds/{number:03d}/model.safetensors").output
    if_id = table.filter(like="probability:").apply(lambda row: output.guess(row.tolist()).label, axis=1)
    return table["label"].where(table["label"] != "ood", if_id), table["label"] == "ood"


def figures(project):
    return json.loads((project.path / "report/comparison.json").read_text())


def test_the_scores_and_the_changes_are_those_of_predict(tested, project):
    project.use_encoder(input_size=48)
    project.next(1, force=True)  # whose model is today's
    said = cli("report", project.path, "--against", 2)
    (before, was_refused), (today, is_refused) = answers(project, tested, 2), answers(project, tested, 3)
    usable = [path for path in tested.test if tested.truth[path] != "ood"]
    truth = [tested.truth[path] for path in usable]
    scores = [balanced_accuracy_score(truth, each[usable]) for each in (before, today)]
    found = figures(project)
    assert [found["score_before"], found["score"]] == pytest.approx(scores)
    assert found["score"] == pytest.approx(project.status()["evaluation"]["balanced_accuracy"])
    assert (found["verdict"], found["images"], found["patients"]) == ("better", len(usable), len(usable) // 3)
    assert 0 < found["difference_interval"][0] < scores[1] - scores[0] < found["difference_interval"][1]

    changes = {row["path"]: row for row in rows(project.path / "report/changes.csv")}
    for path in tested.test:
        row, label = changes.get(path, {"change": "", "gate": ""}), tested.truth[path]
        gates = {(False, True): "newly refused", (True, False): "newly accepted"}
        assert row["gate"] == gates.get((was_refused[path], is_refused[path]), "")
        if label != "ood":
            assert (row["change"] == "mended") == (before[path] != label == today[path])
            assert (row["change"] == "broken") == (before[path] == label != today[path])
    page = (project.path / "report/index.html").read_text()
    assert "better than that of round 2" in said and "better than that of round 2" in page
    assert page.count("A changed image") == sum(min(12, count) for count in found["changes"].values()) > 12

    project.report(against=2, images=False)
    assert not any(b".png" in text for name, text in tree(project.path / "report").items() if name[-3:] != "png")
    project.report(images=False)
    assert not (project.path / "report/changes.csv").exists()


def test_former_classes_are_read_as_todays(tested, project):
    project.classes(merge=("kidney", "spleen"))
    project.classes(rename=("liver", "hepar"))
    project.classes(add=["liver"])
    said = " ".join(cli("report", project.path, "--against", 2, "--no-images").split())
    meaning = {"liver": "hepar", "kidney": "spleen", "spleen": "spleen"}
    usable = [path for path in tested.test if tested.truth[path] != "ood"]
    before = answers(project, tested, 2)[0][usable].map(meaning)
    expected = balanced_accuracy_score([meaning[tested.truth[path]] for path in usable], before)
    assert figures(project)["score_before"] == pytest.approx(expected)
    assert "liver as hepar, kidney as spleen" in said and "does not know liver" in said


def test_patients_whom_the_earlier_model_was_trained_on_are_left_out(tested, project, tmp_path):
    usable = [path for path in tested.test if tested.truth[path] != "ood"]
    patients = sorted({path[:3] for path in usable})
    same = ["p00/000.png", *(path for path in usable if path[:3] in patients[9:])]
    table = [{"path": path, "label": tested.truth[path], "patient": "4711"} for path in same]
    project.import_labels(write_rows(tmp_path / "patients.csv", table))
    said = " ".join(cli("report", project.path, "--against", 2, "--no-images").split())
    found = figures(project)
    assert (found["patients"], found["images"], found["patients_left_out"]) == (9, 27, 1)
    assert f"{len(usable) - 27} test images are left out" in said
    assert (found["verdict"], found["score"], found["difference"]) == ("cannot be told", None, None)
    assert "9 of the 10 needed" in said and "%" not in said
    assert found["changes"]["mended"] > 0


def test_what_cannot_be_compared_is_refused_before_any_training(project, clinic):
    for number, message in ((1, "Round 1 has no model"), (7, "There is no round 7")):
        with pytest.raises(UserError, match=message):
            project.report(against=number)
    clinic.init()
    clinic("next")
    with pytest.raises(UserError, match="--holdout"):
        clinic("report", "--against", 1)
    assert not (project.path / "report").exists()
