"""`diagnose train` and `diagnose compare`."""

import json

import numpy as np
import pytest
import torch
from outlined import Outlined, load
from PIL import Image
from safetensors.numpy import load_file, save
from scipy.stats import ttest_rel
from sklearn.metrics import cohen_kappa_score, f1_score, roc_auc_score

from diagnose import UserError
from diagnose.data.phantom import phantom_slice
from diagnose.data.sources.collections import divide, from_arrays
from diagnose.data.sources.source import ArraySource
from diagnose.data.sources.training_data import TrainingData
from diagnose.engine.runner import Runner
from diagnose.engine.training_run import ArrayInput, train_once
from diagnose.jobs import Machine
from diagnose.jobs.training import Training
from diagnose.problems.stored_model import StoredModel
from helpers import TINY_ENCODER, cli, rows

pytestmark = pytest.mark.usefixtures("prefect_server")

QUICK = ["--set", "regimen.batch_size=8", "--set", "regimen.pretrain_steps=2", "--set", "regimen.precision=fp32"]


@pytest.fixture
def arrays():
    random, arrays = np.random.default_rng(0), {}
    for split, count in (("train", 48), ("val", 12), ("test", 24)):
        labels = np.arange(count) % 3
        images, masks = map(np.stack, zip(*(phantom_slice(label, 0, random, 16) for label in labels), strict=True))
        columns = dict(images=images, masks=masks, labels=labels, patient=np.arange(count) // 4)
        arrays |= {f"{split}_{name}": values for name, values in columns.items()}
    return arrays


@pytest.fixture
def train(tmp_path):
    def go(arrays, *options, task="classification", steps=4):
        np.savez(tmp_path / "data.npz", **arrays)
        encoder = "dense-unet-small" if task == "segmentation" else "resnet18-small"
        given = ["--task", task, "--encoder", encoder, "--steps", steps, "--out", tmp_path / "out", *QUICK, *options]
        said = cli("train", tmp_path / "data.npz", *given, "--cache-dir", tmp_path / "cache")
        return (
            json.loads((tmp_path / "out/metrics.json").read_text()),
            load_file(tmp_path / "out/model.safetensors"),
            said,
        )

    return go


@pytest.fixture
def no_page(monkeypatch):
    """Drawing the report's figures takes longer than these trainings."""
    monkeypatch.setattr("diagnose.flows.training.report_trainings", lambda *_: None)


@pytest.mark.parametrize(
    "task, method",
    [("classification", "vat"), ("ordinal", "vat-late"), ("segmentation", "vat"), ("ordinal", "context")],
)
def test_the_saved_model_is_the_plain_network_and_earns_the_reported_score(train, arrays, task, method, tmp_path):
    metrics, *_ = train(arrays, "--method", method, "--labeled", 6, "--lambda", "0.1", task=task, steps=30)
    model = StoredModel.load(tmp_path / "out/model.safetensors")
    plain = model.networks.get("masks", model.classifier).network()  # which refuses any tensor that is not its own
    with torch.no_grad():
        outputs = plain(torch.tensor(arrays["test_images"])[:, None].expand(-1, 3, -1, -1) / 255)
    labels = arrays["test_labels"]
    if task == "classification":
        expected = roc_auc_score(labels, outputs[:, :-1].double().softmax(1), multi_class="ovr")
    elif task == "ordinal":
        expected = cohen_kappa_score(labels, outputs[:, :-1].argmax(1), weights="quadratic")
    else:
        volumes = zip(arrays["test_masks"].reshape(6, -1), outputs.argmax(1).reshape(6, -1), strict=True)
        expected = np.mean([f1_score(truth, found, labels=[1, 2], average="macro") for truth, found in volumes])
    assert metrics["test_score"] == pytest.approx(expected, abs=1e-3)
    assert (metrics["labeled"], metrics["validation_labels"]) == (6, 3 if task == "segmentation" else 6)


def test_it_learns_and_lambda_is_the_best_on_validation_and_cached(train, arrays, no_page):
    options = "--labeled", 30, "--set", "regimen.augment=none"
    metrics, *_ = train(arrays, *options, "--lambda", "0.01,50", steps=60)
    assert metrics["lambda"] == max(metrics["search"], key=lambda trial: trial["validation_score"])["lambda"]
    assert metrics["test_score"] > 0.7
    assert "train-network 1" in train(arrays, *options, "--lambda", "0.01,50,0.1", steps=60)[2]


def test_a_pretrained_encoder_is_shown_beside_its_probe(train, arrays, tmp_path):
    metrics, _, said = train(arrays, "--method", "baseline", "--labeled", 12, "--encoder", TINY_ENCODER)
    assert f"linear probe on the frozen encoder has {metrics['probe_test_score']:.3f}" in said
    page = (tmp_path / "out/report.html").read_text()
    assert "Linear probe" in page and "± 0.000" not in page and "What VAT did" not in page


def test_no_validation_test_or_pool_label_reaches_training(train, arrays, no_page):
    """With one check at the end, the validation labels have no stopping point to choose either."""
    options = "--labeled", 2, "--lambda", "0.1"
    before, weights, _ = train(arrays, *options, task="segmentation")
    labeled = divide(from_arrays(ArraySource("data", arrays), True), 2, 0).labeled.images
    in_pool = ~(arrays["train_images"][:, None] == labeled).all((2, 3)).any(1)
    assert in_pool.sum() == 40
    changed = {name: 2 - values if name.endswith("masks") else values for name, values in arrays.items()}
    changed["train_masks"] = np.where(in_pool[:, None, None], changed["train_masks"], arrays["train_masks"])
    after, same, _ = train(changed, *options, task="segmentation")
    assert all(np.array_equal(weights[name], same[name]) for name in weights)
    assert after["test_score"] != before["test_score"]


def test_mistakes_are_named(train, arrays):
    with pytest.raises(UserError, match="only 48"):
        train(arrays, "--labeled", 49)
    with pytest.raises(UserError, match="needs unlabelled images"):
        train(arrays, "--method", "vat")
    with pytest.raises(UserError, match="masks"):
        train({name: values for name, values in arrays.items() if "masks" not in name}, task="segmentation")


def test_a_comparison_reports_every_method(arrays, tmp_path):
    np.savez(tmp_path / "data.npz", **arrays)
    options = ["--task", "segmentation", "--encoder", "dense-unet-small", "--steps", 2, "--lambda", "0.01,0.1", *QUICK]
    cli(
        "compare", tmp_path / "data.npz", "--labeled", 2, "--seeds", 2, "--jobs", 1, "--out", tmp_path / "out", *options
    )
    runs, summary = (rows(tmp_path / f"out/{name}.csv") for name in ("runs", "summary"))
    assert len(runs) == 16 and len(summary) == 8
    for row in summary:
        scores = [float(run["test_score"]) for run in runs if run["method"] == row["method"]]
        assert float(row["test_score"]) == pytest.approx(np.mean(scores), abs=1e-5)
    assert {run["lambda"] for run in runs if run["method"] == "control"} == {"0.0"}
    page = (tmp_path / "out/report.html").read_text()
    assert all(title in page for title in ("Score against λ", "Segmentations", "Convergence", "What VAT did"))
    assert "16 of the 16 trainings reached the limit" in page
    vat, baseline = (
        [float(run["test_score"]) for run in runs if run["method"] == name] for name in ("vat", "baseline")
    )
    (row,) = (row for row in summary if row["method"] == "vat")
    interval = ttest_rel(vat, baseline).confidence_interval()
    assert (float(row["low_baseline"]), float(row["high_baseline"])) == pytest.approx(interval, abs=1e-4)


def test_a_projects_labels_can_be_trained_on(clinic, tmp_path):
    clinic.init(labeled=36)
    clinic("next")
    cli(
        "train",
        clinic.project,
        "--encoder",
        "resnet18-small",
        "--steps",
        2,
        "--lambda",
        "0.1",
        "--out",
        tmp_path / "out",
    )
    metrics = json.loads((tmp_path / "out/metrics.json").read_text())
    assert metrics["classes"] == 3 and 20 <= metrics["labeled"] < 36 and metrics["lambda"] == 0.1


def test_train_takes_a_folder_with_masks_and_predict_and_export_take_its_output(tmp_path, prefect_server):
    study, out = Outlined(tmp_path), tmp_path / "trained"
    study.masks(list(study.truth)[:9])
    small = ["--encoder", TINY_ENCODER, "--steps", 6, "-S", "masks.input_size=32", "-S", "masks.width=4", "--out", out]
    assert "with 9 masks" in (said := cli("train", tmp_path, *small)) and "there is no score" in said
    said = cli(
        "train",
        study.images,
        "--masks",
        tmp_path / "masks",
        "--classes",
        "organ,bone",
        "--method",
        "vat",
        "--labeled",
        4,
        *small,
    )
    assert "with 4 masks," in said and "on 3 other masks" in said
    assert json.loads((out / "metrics.json").read_text())["unlabeled"] >= 2
    assert "Segmentations" in (out / "report.html").read_text()

    said = cli("predict", out, study.images, "--out", tmp_path / "predicted")
    assert f"Outlined {len(list((tmp_path / 'predicted').glob('*.png')))} images" in said
    assert load(tmp_path / "predicted/000.png").shape == (48, 44)
    assert "size:bone" in rows(tmp_path / "predicted/predictions.csv")[0]
    cli("export", out, "--out", tmp_path / "exported")
    assert (tmp_path / "exported/masks.onnx").exists()
    with pytest.raises(UserError, match="not simclr"):
        cli("train", tmp_path, "--method", "simclr", *small)


@pytest.mark.parametrize("task", ["classification", "ordinal", "segmentation"])
def test_a_network_from_arrays_predicts_what_it_was_scored_on(tmp_path, task, monkeypatch):
    random, labels = np.random.default_rng(0), np.arange(40) % 2 * 2 // (1 + (task == "classification"))
    images, masks = map(np.stack, zip(*(phantom_slice(label, 0, random, 32) for label in labels), strict=True))
    parts = {"train": slice(20), "val": slice(20, 30), "test": slice(30, 40)}
    arrays = {"images": images, "labels": labels, "masks": masks}
    np.savez(
        tmp_path / "set.npz",
        **{f"{part}_{name}": each[at] for part, at in parts.items() for name, each in arrays.items()},
    )
    (tmp_path / "new").mkdir()
    for number, pixels in enumerate(images[30:]):
        Image.fromarray(pixels).save(tmp_path / f"new/{number}.png")
    encoder = "dense-unet-small" if task == "segmentation" else "resnet18-small"
    regimen = {
        "task": task,
        "encoder": encoder,
        "steps": 40,
        "precision": "fp32",
        "batch_size": 4,
        "learning_rate": 0.01,
    }
    job, data = Training.parse({"method": "baseline", "regimen": regimen}), TrainingData.find(str(tmp_path / "set.npz"))
    head, trained = type(job.regimen.head(0)), {}
    as_networks = head.as_networks
    monkeypatch.setattr(head, "as_networks", lambda *given: trained.update(given[-1]) or as_networks(*given))
    metrics = train_once(Runner(Machine()), job, ArrayInput(data), tmp_path / "out", arm="baseline", keep_model=True)

    # Without a gate, as earlier releases saved it, the network answers every image.
    header = {"version": 1} | {key: metrics[key] for key in ("task", "encoder", "input_size", "classes")}
    (tmp_path / "out/model.safetensors").write_bytes(save(trained, {"diagnose": json.dumps(header)}))
    out = tmp_path / ("masks" if task == "segmentation" else "table.csv")
    assert "no p_id" in cli("predict", tmp_path / "out", tmp_path / "new", "--out", out)
    if task == "segmentation":
        overlaps = [
            f1_score(masks[30 + at].ravel(), load(out / f"{at}.png").ravel(), labels=[1, 2], average="macro")
            for at in range(10)
        ]
        score = np.mean(overlaps)
    elif task == "ordinal":
        score = cohen_kappa_score(
            labels[30:], [int(row["label"]) for row in rows(out)], labels=range(3), weights="quadratic"
        )
    else:
        score = roc_auc_score(labels[30:], [float(row["probability:1"]) for row in rows(out)])
    assert score == pytest.approx(metrics["test_score"], abs=0.01)
