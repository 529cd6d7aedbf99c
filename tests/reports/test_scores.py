"""What a project says of its model can be relied on."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image

from diagnose import Project
from helpers import rows, slices


def score_the_model(clinic):
    """A prediction scores it as a report does, and draws nothing."""
    return clinic("predict", clinic.images / "p00", "--out", clinic.folder / "out.csv")


def test_status_and_report_give_one_figure_or_say_which_model(clinic):
    clinic.init(labeled=30)
    clinic.play()
    assert "An earlier probe model, of the 30 labels" in clinic("status")
    clinic("report")
    status, metrics = clinic.status(), json.loads((clinic.project / "report/metrics.json").read_text())
    assert status["evaluation"]["balanced_accuracy"] == metrics["balanced_accuracy"]
    assert "The probe model of all 36 labels" in clinic("status")
    auroc = "{:.2f} ({:.2f} to {:.2f})".format(*status["evaluation"]["classes"][0]["auroc"])
    assert auroc in clinic("status") and auroc in (clinic.project / "report/index.html").read_text()


def test_a_projects_intervals_count_patients(clinic):
    clinic.init("--patient-pattern", "{patient}/*", labeled=36)
    score_the_model(clinic)
    assert "36 labelled images of 12 patients" in clinic("status")


@pytest.mark.parametrize("learner", [{}, {"learner.name": "finetune", "learner.epochs": 1}])
def test_after_a_pool_without_junk_p_id_still_tells_junk(clinic, learner):
    shutil.rmtree(clinic.images)
    clinic.truth.clear()
    clinic.add(150)
    clinic.init(*(f"--set={key}={value}" for key, value in learner.items()), labeled=30)
    colours = np.random.default_rng(0).integers(256, size=(40, 4, 4, 3), dtype=np.uint8)
    for kind, pictures in (("id", slices(40, seed=999, size=24)[0]), ("foreign", colours)):
        (clinic.folder / kind).mkdir()
        for number, pixels in enumerate(pictures):
            Image.fromarray(pixels).save(clinic.folder / kind / f"{number}.png")
        p_id = Project(clinic.project).predict(clinic.folder / kind)["p_id"]
        assert ((p_id > 0.5) == (kind == "id")).mean() >= 0.9


def test_one_labelled_class_is_warned_of_everywhere(clinic, caplog):
    clinic.init(labeled=1)
    warning = "confidence means nothing"
    assert warning in clinic("next") and warning in clinic("status")
    assert not any(pick["guess"] for pick in json.loads(clinic.table.with_name("round.json").read_text())["picks"])
    assert warning in clinic("predict", clinic.images, "--out", clinic.folder / "out.csv")
    assert len(rows(clinic.folder / "out.csv")) == 75
    answered = Project(clinic.project).predict(clinic.images).query("label != 'ood'")
    assert set(answered["label"]) == {"liver"} and answered["confidence"].tolist() == pytest.approx(
        [1 / 3] * len(answered), abs=0.01
    )
    assert warning in caplog.text
    Project(clinic.project).label({"001": "kidney"})
    assert "never predicted: spleen" in score_the_model(clinic)


def test_a_model_no_better_than_chance_is_called_so(clinic):
    clinic.init(labeled=0)
    project, paths = Project(clinic.project), list(clinic.truth)[:45]
    project.label({path: clinic.classes[number // 15] for number, path in enumerate(paths)})  # unrelated to the organ
    assert "told from chance" in score_the_model(clinic)
    assert "told from chance" in clinic("status")
    project.label({path: clinic.truth[path] for path in paths})
    score_the_model(clinic)
    assert "told from chance" not in clinic("status")


def test_a_test_set_that_lacks_a_class_is_called_so(clinic):
    clinic.init()
    project = Project(clinic.project)
    project.label(dict.fromkeys(project.next(holdout=6)["path"], "kidney"))
    score_the_model(clinic)
    assert "No test image is of liver, spleen," in clinic("status")
