"""A project on other encoders, from `init` to the export."""

import json
import shutil

import numpy as np
import onnxruntime
import pytest
import torch
import yaml
from PIL import Image

from diagnose import Project, UserError
from diagnose.evaluation.trials import ModelTrial
from diagnose.imaging.preprocessing import letterbox_all
from diagnose.learning.encoders.names import BEST
from diagnose.learning.encoders.weights import Pretrained
from diagnose.problems.stored_model import StoredModel
from helpers import TINY_ENCODER, cli, rows, run, save_tiny_transformer

PIXELS = (
    "import torch\ndef make():\n    return torch.nn.Sequential(torch.nn.AdaptiveAvgPool2d(8), torch.nn.Flatten())\n"
)
BLIND = "import torch\ndef make():\n    return torch.nn.Threshold(2, 1)\n"


def assert_export_equals_predict(clinic, size):
    (some := clinic.folder / "some").mkdir()
    for path in list(clinic.truth)[::9]:
        shutil.copy(clinic.images / path, some)
    clinic("predict", some, "--out", clinic.folder / "p.csv")
    clinic("export", "--out", out := clinic.folder / "model")
    predicted = rows(clinic.folder / "p.csv")
    pixels = letterbox_all((np.asarray(Image.open(some / row["path"])) for row in predicted), size)
    expected = [[float(row[f"probability:{name}"]) for name in clinic.classes] for row in predicted]
    chances, p_id = onnxruntime.InferenceSession(out / "model.onnx").run(None, {"images": pixels})
    np.testing.assert_allclose(chances, expected, atol=2e-3)
    np.testing.assert_allclose(p_id, [float(row["p_id"]) for row in predicted], atol=5e-3)
    assert not any(str(clinic.folder).encode() in path.read_bytes() for path in out.iterdir() if path.is_file())
    return StoredModel.load(out / "model.safetensors"), pixels, expected


@pytest.mark.parametrize(
    "name, message",
    [
        ("resnet18.a1_in1", "Did you mean 'resnet18.a1_in1k'"),
        ("facebook/dinov2-small", "diagnose fetch facebook/dinov2-small"),
        ("./nowhere", "no config.json"),
        ("mine.py:make", "no file"),
        ("mine.py", "mine.py:make"),
        ("dinov2-small", "facebook/dinov2-small"),
        ("a+", "names no encoder"),
    ],
)
def test_init_refuses_an_encoder_that_cannot_work(clinic, name, message):
    with pytest.raises(UserError, match=message):
        clinic.init("--encoder", name)
    assert not clinic.project.exists()


def test_dinov2_joined_with_resnet_is_a_new_projects_encoder_through_export(clinic, monkeypatch):
    for name in ("DIAGNOSE_OFFLINE", "DIAGNOSE_WEIGHTS_DIR"):
        monkeypatch.delenv(name)
    try:
        Pretrained.find(BEST, 112)
    except UserError as error:
        pytest.skip(str(error))
    cli("fetch", BEST, "--out", weights := clinic.folder / "weights")
    monkeypatch.setenv("DIAGNOSE_OFFLINE", "1")
    project = Project.create(clinic.project, images=clinic.images, classes=clinic.classes, weights_dir=weights)
    stored = yaml.safe_load((clinic.project / "params.yaml").read_text())
    assert (stored["learner"]["encoder"], stored["version"]) == (BEST, 6)
    project.label(dict(list(clinic.truth.items())[:21]))
    assert all(clinic.truth[path] != "ood" for path in project.next(6)["path"])
    exported, pixels, expected = assert_export_equals_predict(clinic, 112)
    shutil.rmtree(weights)
    with torch.no_grad():
        np.testing.assert_allclose(exported.module(weights)(torch.from_numpy(pixels))[0], expected, atol=1e-3)


def test_an_own_module_is_fine_tuned_and_exported(clinic, monkeypatch):
    (clinic.folder / "mine.py").write_text("import torch\ndef make():\n    return torch.nn.Conv2d(3, 8, 5, 2)\n")
    monkeypatch.chdir(clinic.folder)
    clinic.init("--encoder", "mine.py:make", "--learner", "finetune", "--set", "learner.epochs=1")
    monkeypatch.chdir(clinic.images)
    clinic.play()
    assert_export_equals_predict(clinic, 32)
    (clinic.folder / "mine.py").write_text(PIXELS)
    with pytest.raises(UserError, match="not the file that this model was trained on"):
        clinic("predict", clinic.images, "--round", 1, "--out", clinic.folder / "p.csv")


def test_an_edit_of_a_file_that_the_module_imports_trains_anew(clinic):
    (clinic.folder / "mine.py").write_text("from parts.net import make\n")
    (clinic.folder / "parts").mkdir()
    (clinic.folder / "parts/net.py").write_text(PIXELS)
    clinic.init("--encoder", clinic.folder / "mine.py:make", labeled=30)
    clinic("next")
    (clinic.folder / "parts/net.py").write_text(PIXELS.replace("Flatten()", "Flatten(), torch.nn.Sigmoid()"))
    run("diagnose", "predict", clinic.project, clinic.images, "--out", clinic.folder / "p.csv")
    assert np.mean([float(row["p_id"]) for row in rows(clinic.folder / "p.csv")[:30]]) > 0.8


def test_a_project_changes_its_encoder_and_keeps_its_labels_and_rounds(clinic):
    clinic.init()
    clinic.play()
    project = Project.open(clinic.project)
    labels, before = project.labels(), project.predict(clinic.images, round=1)
    with pytest.raises(UserError, match="Did you mean"):
        clinic("encoders", "--use", "resnet1")
    save_tiny_transformer(clinic.folder / "tiny")
    clinic("encoders", "--use", clinic.folder / "tiny", "--input-size", 48)
    assert project.labels().equals(labels)
    clinic("next")
    model = StoredModel.load(clinic.project / "rounds/002/model.safetensors").classifier
    assert (model.encoder, model.input_size) == (str(clinic.folder / "tiny"), 48)
    assert project.predict(clinic.images, round=1).equals(before)
    (clinic.folder / "moved").mkdir()
    (clinic.folder / "tiny").rename(clinic.folder / "moved/tiny")
    with pytest.raises(UserError, match="--weights-dir"):
        clinic("predict", clinic.images, "--out", clinic.folder / "p.csv")
    clinic("predict", clinic.images, "--out", clinic.folder / "p.csv", "--weights-dir", clinic.folder / "moved")


def test_a_comparison_advises_the_encoder_that_sees_and_leaves_the_test_set_closed(clinic):
    for name, code in (("pixels", PIXELS), ("blind", BLIND)):
        (clinic.folder / f"{name}.py").write_text(code)
    pixels, blind = (f"{clinic.folder}/{name}.py:make" for name in ("pixels", "blind"))
    clinic.init("--encoder", blind, labeled=3)
    with pytest.raises(UserError, match="Label more first"):
        clinic("encoders")
    clinic.add(60)
    clinic("next", "--holdout", 20)
    Project.open(clinic.project).label(clinic.truth)
    said = clinic("encoders", "--try", pixels, "--sizes", "24")
    assert f"on {clinic.status()['id']} labels" in said and clinic.status()["test"] > 5
    assert f"--use {pixels} --input-size 24" in said
    table = json.loads(clinic("encoders", "--try", f"{pixels},{TINY_ENCODER}", "--sizes", "24", "--json"))
    assert [(row["encoder"], row["input_size"]) for row in table] == [
        (blind, 32),
        (blind, 24),
        (pixels, 24),
        (TINY_ENCODER, 24),
    ]
    assert table[0]["balanced_accuracy"][0] == pytest.approx(1 / 3, abs=0.15) and table[2]["gain"][1] > 0
    clinic("encoders", "--use", pixels)
    assert "keep the present" in clinic("encoders", "--try", blind, "--sizes", "32")


def test_advice_needs_a_sure_gain_and_then_prefers_the_cheaper():
    from sklearn.metrics import balanced_accuracy_score

    random = np.random.default_rng(0)
    targets, lots = (random.random(400) < 0.3).astype(int), random.random(400)
    hits = np.array([lots < 0.7, np.roll(lots, 1) < 0.7, lots < 0.9, lots < 0.897], float)
    trial = ModelTrial(targets, np.arange(400))
    found, advised = trial.standings(hits), trial.advised
    scores = [balanced_accuracy_score(targets, np.where(row, targets, 1 - targets)) for row in hits]
    assert [each.gain[0] for each in found] == pytest.approx(np.subtract(scores, scores[0]))
    assert (advised(found[:2], [1, 0]), advised(found, [1, 1, 9, 3]), advised(found, [1, 1, 2, 3])) == (0, 3, 2)
