"""An image that the gate turns away is `ood`, wherever a model answers."""

import shutil

import numpy as np
import pytest
from outlined import Outlined
from PIL import Image

from diagnose import Project
from diagnose.data.sources.training_data import TrainingData
from diagnose.engine.runner import Runner
from diagnose.engine.training_run import ArrayInput, train_once
from diagnose.jobs import Machine
from diagnose.jobs.training import Training
from diagnose.problems.parts.outputs import Guess, gated
from helpers import TINY_ENCODER, Clinic, cli, rows, slices, tree


@pytest.mark.parametrize(
    "p_id, expected", [(0.25, ("ood", 0.75)), (0.5, ("liver", 0.9)), (float("nan"), ("liver", 0.9))]
)
def test_only_a_p_id_below_one_half_takes_the_answer_away(p_id, expected):
    assert gated(Guess("liver", 0.9), p_id) == expected


def save_junk(path):
    Image.fromarray(np.random.default_rng(0).integers(256, size=(4, 4, 3), dtype=np.uint8)).resize((44, 48)).save(path)


@pytest.mark.parametrize("task", ["classification", "ordinal", "multilabel"])
def test_junk_is_ood_and_keeps_its_probabilities(tmp_path, task):
    clinic, new = Clinic(tmp_path), tmp_path / "new"
    clinic.init("--task", task, "--set", "near_duplicates=false", labeled=18)
    new.mkdir()
    save_junk(new / "junk.png")
    Image.fromarray(slices(1, seed=999, size=24)[0][0]).save(new / "slice.png")
    project = Project(clinic.project)
    junk, real = project.predict(new).to_dict("records")
    assert (junk["label"], junk["confidence"]) == ("ood", pytest.approx(1 - junk["p_id"]))
    assert all(0 < junk[f"probability:{name}"] < 1 for name in clinic.classes)
    assert real["label"] != "ood"
    explained = project.explain(new / "junk.png")
    assert (explained["label"], explained["heat"]) == ("ood", None)
    assert explained["confidence"] == pytest.approx(junk["confidence"], abs=1e-4)


def test_junk_gets_no_mask_and_no_sizes_and_an_earlier_runs_mask_goes(tmp_path):
    study, new, out = Outlined(tmp_path, junk=0), tmp_path / "new", tmp_path / "out"
    study.init(labeled=6)
    project = Project(study.project)
    new.mkdir()
    for name in ("a.png", "b.png"):
        shutil.copy(study.images / "000.png", new / name)
    project.predict(new, out)
    assert set(tree(out)) == {"a.png", "b.png", "predictions.csv"}

    save_junk(new / "b.png")
    project.predict(new, out, dicom_seg=True)
    assert set(tree(out)) == {"a.png", "predictions.csv"}
    real, junk = rows(out / "predictions.csv")
    assert [junk[name] for name in ("label", "mask", "unit", "size:organ", "size:bone")] == ["ood", "", "", "", ""]
    assert real["label"] != "ood" and real["size:organ"]
    assert project.explain(new / "b.png")["label"] == "ood"


def test_a_network_from_arrays_turns_away_what_is_unlike_its_images(tmp_path):
    images, labels = slices(120, size=32)
    np.savez(tmp_path / "set.npz", train_images=images, train_labels=labels)
    regimen = {"encoder": TINY_ENCODER, "input_size": 32, "steps": 2}
    job, data = Training.parse({"method": "baseline", "regimen": regimen}), TrainingData.find(str(tmp_path / "set.npz"))
    train_once(Runner(Machine()), job, ArrayInput(data), tmp_path / "out", arm="baseline", keep_model=True)
    (new := tmp_path / "new").mkdir()
    save_junk(new / "junk.png")
    for number, pixels in enumerate(slices(10, seed=999, size=32)[0]):
        Image.fromarray(pixels).save(new / f"{number}.png")
    cli("predict", tmp_path / "out", new, "--out", tmp_path / "table.csv")
    *real, junk = (row["label"] for row in rows(tmp_path / "table.csv"))
    assert junk == "ood" and real.count("ood") <= 1
