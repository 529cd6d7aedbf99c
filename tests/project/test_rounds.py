import json
import sys

import pytest

from diagnose import UserError
from diagnose.data.scenario import load_scenario
from diagnose.data.splits import draw_split
from diagnose.imaging.ids import id_list
from diagnose.learning.settings import LearnerSettings
from diagnose.loop import Loop
from diagnose.selection.registry import strategy_class
from helpers import PROBE, Clinic, git, rows, run, tree, write_rows


def test_from_no_labels_through_a_batch_of_nothing_but_ood(clinic):
    clinic.init(labeled=0)
    assert "picked by typical" in clinic("next")
    first = rows(clinic.table)
    assert len(first) == 6 and not any(row["label"] for row in first)
    clinic("import", write_rows(clinic.table, [{**row, "label": "ood"} for row in first]))
    with pytest.raises(UserError, match="no model yet"):
        clinic("predict", clinic.images, "--out", clinic.folder / "out.csv")
    clinic.play(3)
    assert len({row["id"] for row in clinic.records()}) == 24


def test_an_open_batch_is_shown_and_skips_can_be_put_back(clinic):
    clinic.init()
    clinic("next")
    filled = clinic.fill(2).read_bytes()
    assert "not imported yet" in clinic("next")
    assert clinic.table.read_bytes() == filled
    table = rows(clinic.table)
    table[2]["label"] = "skip"
    assert "3 images of the open batch" in clinic("import", write_rows(clinic.table, table))
    clinic("next", "--force", "--budget", 100)
    assert {row["id"] for row in table} & {row["id"] for row in rows(clinic.table)} == {row["id"] for row in table[3:]}
    clinic("import", clinic.fill())
    assert "nothing left" in clinic("next")
    clinic("put-back")
    clinic("next")
    assert [row["id"] for row in rows(clinic.table)] == [table[2]["id"]]


def test_a_live_project_picks_as_its_simulation(scenario, clinic, tmp_path):
    from PIL import Image

    split = draw_split(load_scenario(str(scenario)), tmp_path, 0)
    clinic.images, truth = tmp_path / "neutral", split.start.joined(split.truth)
    clinic.images.mkdir()
    clinic.truth = {
        f"{key}.png": [*clinic.classes, "ood"][target]
        for key, target in zip(id_list(truth.ids), truth.targets, strict=True)
    }
    for name, pixels in zip(id_list(truth.ids), split.images.pictures(truth.ids), strict=True):
        Image.fromarray(pixels).save(clinic.images / f"{name}.png")
    clinic.init()
    clinic.play(2)
    strategy = strategy_class(clinic.status()["rounds"][0]["strategy"])()
    *_, last = Loop(split, LearnerSettings(**PROBE), cache_dir=tmp_path / "loop").play(strategy, 2, 6)
    assert {row["id"] for row in clinic.records()} == set(id_list(last.answers.ids))


def test_a_holdout_is_whole_patients_and_scores_equal_scikit_learns(clinic):
    clinic.init("--patient-pattern", "{patient}/*")
    clinic("next", "--holdout", 8)
    held = {row["path"] for row in rows(clinic.table)}
    assert len(held) == 24 and len({path[:3] for path in held}) == 8
    assert "biased by selection" in clinic("status")
    clinic("import", clinic.fill())
    clinic("next", "--budget", 100)
    assert not held & clinic.used_paths()
    assert "patients" in clinic.status()["evaluation"]["withheld"]


def test_classes_are_added_renamed_and_merged(clinic):
    clinic.init()
    clinic("classes", "--add", "01", "--rename", "liver", "No")
    clinic("classes", "--merge", "kidney", "No")
    clinic("classes", "--merge", "spleen", "ood")
    assert {"id": 6, "ood": 3, "labels_per_class": {"No": 6, "01": 0, "ood": 3}}.items() <= clinic.status().items()
    clinic.play()
    assert {row["label"] for row in clinic.records()[9:]} <= {"No", "ood"}


def test_a_merged_class_is_added_again_and_starts_empty(clinic):
    clinic.init()
    clinic("classes", "--merge", "kidney", "liver")
    clinic("classes", "--add", "Kidney")
    assert clinic.status()["labels_per_class"] == {"liver": 6, "spleen": 3, "Kidney": 0, "ood": 0}
    clinic("import", write_rows(clinic.folder / "a.csv", [{"path": "p03/010.png", "label": "kidney"}]))
    clinic("classes", "--rename", "liver", "hepar")
    clinic("classes", "--rename", "hepar", "liver")
    assert clinic.status()["labels_per_class"] == {"liver": 6, "spleen": 3, "Kidney": 1, "ood": 0}


def test_a_round_comes_back_and_later_labels_stay(clinic):
    clinic.init()
    clinic.play(3)
    assert git(clinic.project, "tag").split() == ["round-001", "round-002", "round-003"]
    folder, labels = clinic.project / "rounds/002", clinic.records()
    before = tree(folder)
    (folder / "model.safetensors").unlink()
    (folder / "id.csv").write_text("spoilt")
    clinic("restore", 2)
    assert (tree(folder), clinic.records()) == (before, labels)
    assert "round 2 (15 labels" in clinic("predict", clinic.images, "--out", clinic.folder / "out.csv")
    clinic("restore", "--latest")
    assert "(27 in all)" in clinic("predict", clinic.images, "--out", clinic.folder / "out.csv")
    assert [line[0] for line in clinic("history").splitlines() if line[:1].isdigit()] == ["1", "2", "3"]


@pytest.mark.usefixtures("prefect_server")
def test_a_clone_gets_all_rounds_and_carries_on(clinic):
    clinic.init()
    clinic.play(2)
    clinic.share()
    other = clinic.clone("other")
    run("dvc", "pull", cwd=other.project)
    for name in ("001/labeled.csv", "001/model.safetensors", "002/ood.csv"):
        assert (other.project / "rounds" / name).read_bytes() == (clinic.project / "rounds" / name).read_bytes()
    other.play()
    clinic("sync")
    clinic("restore", 3)
    assert clinic.status() == other.status()
    run("dvc", "repro", cwd=other.project)
    assert json.loads((other.project / "report/metrics.json").read_text())["labeled"] == 27
    assert (other.project / "model/model.safetensors").exists()


def test_two_clones_that_open_the_same_round_keep_every_label(clinic):
    clinic.init()
    clinic.share()
    other, origin = clinic.clone("other"), clinic.folder / "origin.git"
    origin.rename(clinic.folder / "down")
    other("next", "--strategy", "random")
    other("import", other.fill())
    (clinic.folder / "down").rename(origin)
    clinic("next")
    other("sync")
    clinic("sync")
    assert len(clinic.records()) == len(other.records()) == 15
    assert clinic.status()["rounds"] == other.status()["rounds"]
    assert git(clinic.project, "show-ref", "--tags") == git(other.project, "show-ref", "--tags")
    assert list(other.project.glob(".diagnose/superseded/*/batch.csv"))


@pytest.mark.parametrize(
    "old, new, message",
    [
        ("version: 6", "version: 7\nnovel: 1", "format version 7"),
        ("budget:", "budgte:", "budgte.*'budget'"),
        ("- liver\n", "", "no longer lists"),
    ],
)
def test_params_that_cannot_be_used_are_refused(clinic, old, new, message):
    clinic.init()
    path = clinic.project / "params.yaml"
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(UserError, match=message):
        clinic("next")


def test_onnxruntime_alone_reproduces_predict_and_names_stay_text(tmp_path):
    clinic = Clinic(tmp_path, ["=cmd", "<script>$x^$", "é'\""])
    clinic.init("--set", "learner.grid=2", "--set", "learner.pseudo_labels=true")
    clinic.play()
    (clinic.images / "p20/060.png").rename(clinic.images / "=1+1.png")
    clinic("next")
    clinic("predict", clinic.images, "--out", tmp_path / "out.csv")
    clinic("export", "--out", tmp_path / "export")
    clinic("report")
    predicted = rows(tmp_path / "out.csv")
    assert predicted[0]["path"] == "'=1+1.png"
    assert not [cell for row in predicted for cell in (*row, *row.values()) if cell.startswith("=")]
    blocked = "import sys, runpy; sys.modules.update(torch=None, diagnose=None); sys.argv.pop(0)\n"
    blocked += "runpy.run_path(sys.argv[0], run_name='__main__')"
    files = [clinic.images / row["path"].lstrip("'") for row in predicted]
    for row, line in zip(
        predicted,
        run(sys.executable, "-c", blocked, tmp_path / "export/predict.py", *files).stdout.splitlines(),
        strict=True,
    ):
        found = json.loads(line)
        assert found["label"] == row["label"].removeprefix("'")
        assert (found["confidence"], found["p_id"]) == pytest.approx(
            (float(row["confidence"]), float(row["p_id"])), abs=2e-3
        )
    card, page = (tmp_path / "export/README.md").read_text(), (clinic.project / "report/index.html").read_text()
    assert "round 2" in card and "&lt;script&gt;" in page
    assert "<script>" not in card + page
    assert sys.prefix.encode() not in (tmp_path / "export/model.onnx").read_bytes()
