"""`diagnose.Project`, and the labelled set as it is handed over."""

import json
import sys

import httpx
import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from torchvision.datasets import ImageFolder

from diagnose import Project, UserError
from helpers import ROOT, TINY_ENCODER, Clinic, git, rows, run


def create(clinic, **options):
    model = dict(encoder=TINY_ENCODER, input_size=32, patient_pattern="{patient}/*", budget=6)
    return Project.create(
        clinic.folder / "python", images=str(clinic.images), classes=clinic.classes, **model, **options
    )


def test_python_picks_scores_and_predicts_as_the_commands_do(clinic):
    clinic.init("--patient-pattern", "{patient}/*")
    project = create(clinic, labels=clinic.folder / "start.csv")
    for holdout in (None, 3, None):
        clinic("next", *(["--holdout", holdout] if holdout else []))
        batch = project.next(holdout=holdout)
        assert batch.astype(str).to_dict("records") == rows(clinic.table)
        clinic("import", clinic.fill())
        project.label({path: clinic.truth[path] for path in batch["path"]}, reader="first")
    assert project.status()["evaluation"] == clinic.status()["evaluation"]
    assert Project.open(clinic.project).status() == clinic.status()
    clinic("predict", clinic.images, "--out", clinic.folder / "out.csv")
    pd.testing.assert_frame_equal(project.predict(clinic.images), pd.read_csv(clinic.folder / "out.csv"), atol=1e-5)
    labels = project.labels()
    assert (labels["label"] == labels["path"].map(clinic.truth)).all()
    assert labels["split"].value_counts().to_dict() == {"train": 21, "test": 9}
    assert project.history()["strategy"].tolist() == ["triage", "holdout", "triage"]
    assert git(project.path, "status", "--porcelain") == ""


def test_the_rest_of_the_commands(clinic):
    project = create(clinic)
    batch = project.next(budget=40)
    assert project.next()["id"].tolist() == batch["id"].tolist()
    batch["label"] = batch["path"].map(clinic.truth)
    batch.loc[0, "label"], batch.loc[1, "label"] = "skip", np.nan
    assert project.label(batch).new == 39
    assert project.batch()["label"].tolist() == batch["label"].fillna("").tolist()
    assert project.put_back() == 1 and project.history(batch["path"][0])["label"].tolist() == ["skip", ""]
    assert project.classes(rename=("liver", "hepar"), add="lung") == ["hepar", "kidney", "spleen", "lung"]
    pool, doubted = project.audit()
    assert len(pool) == 37 and pool["p_id"].is_monotonic_increasing and "guess" in doubted
    assert "hepar" in project.report().read_text()
    project.next(budget=100, force=True)
    assert (project.restore(2) / "model.safetensors").exists() and project.restore() is None
    metrics = project.train(
        clinic.folder / "trained", method="baseline", regimen={"encoder": "resnet18-small", "steps": 2}
    )
    assert metrics == json.loads((clinic.folder / "trained/metrics.json").read_text())
    assert sum(project.cache_size().values()) == project.prune_cache(max_size=0) > 0
    project.link(clinic.images.rename(clinic.folder / "moved"))
    assert project.import_labels(clinic.folder / "python/rounds/002/batch.csv").new == 0 and not project.sync()
    project.label(dict.fromkeys(project.batch()["id"], "ood"))
    assert project.next().empty


def test_mistakes_raise_user_error_and_change_nothing(clinic):
    project = create(clinic)
    mistakes = {
        "not a labelling project": lambda: Project.open(clinic.images),
        "Did you mean 'images'": lambda: Project.create(clinic.folder / "x", image=clinic.images, classes="a"),
        "budget": lambda: project.next(budget=0),
        "Did you mean 'triage'": lambda: project.next(strategy="triag"),
        "'001': 'kidny' is not a class": lambda: project.label({"000": "liver", "001": "kidny"}),
        "no readable image is 'nowhere.png'": lambda: project.label({"nowhere.png": "liver"}),
        "needs a column": lambda: project.label(pd.DataFrame({"a": [1]})),
        "keyed by path or id": lambda: project.label([("000", "liver")]),
        "path of a file or folder": lambda: project.import_labels(pd.DataFrame()),
        "old name and the new": lambda: project.classes(rename="ab"),
        "whole number": lambda: project.restore("x"),
        "No image has the id": lambda: project.history("nope"),
        "no model yet": lambda: project.predict(clinic.images),
        "no round 4": lambda: project.restore(4),
        "No image has a label": lambda: project.dataset(clinic.folder / "set"),
        "Unknown split": lambda: project.torch_dataset("val"),
    }
    for message, mistake in mistakes.items():
        with pytest.raises(UserError, match=message):
            mistake()
    assert project.labels().empty


def test_a_notebook_gets_pictures_and_users_text_stays_text(tmp_path):
    clinic = Clinic(tmp_path, ["<script>", "b", "c"])
    project = create(clinic)
    project.label(dict(list(clinic.truth.items())[:12]))
    project.label(dict.fromkeys(project.next()["id"], "<script>"))
    for shown in (project.batch(), project.status()):
        page = shown._repr_html_()
        assert '<img src="data:image/png' in page and "<table" in page
        assert "&lt;script&gt;" in page and "<script>" not in page


def test_the_labelled_set_as_a_table_class_folders_and_a_torch_dataset(tmp_path):
    clinic, out = Clinic(tmp_path, ["../a", "b", "c"]), tmp_path / "set"
    clinic.init("--patient-pattern", "{patient}/*", labeled=12)
    clinic("next", "--holdout", 4)
    clinic("import", clinic.fill())
    held, project = {row["path"] for row in rows(clinic.table)}, Project(clinic.project)
    clinic("dataset", "--out", out, "--class-folders")
    project.label({"p00/000.png": "ood", "p00/001.png": "skip"})
    clinic.truth["p00/000.png"] = "ood"
    clinic("dataset", "--out", out, "--class-folders")
    table = pd.read_csv(out / "labels.csv")
    assert len(table) == 23 and (table["label"] == table["path"].map(clinic.truth)).all()
    assert set(table["path"][table["split"] == "test"]) == held
    assert table.groupby("patient")["path"].agg(lambda paths: len({path[:3] for path in paths})).tolist() == [1] * 8

    train = table[table["split"] == "train"].set_index("id")
    folders = ImageFolder(out / "train")
    assert folders.classes == ["%2E.%2Fa", "b", "c", "ood"] and len(folders) == len(train)
    for file, _ in folders.samples:
        assert np.array_equal(Image.open(file), Image.open(clinic.images / train["path"][file[-25:-4]]))

    dataset = project.torch_dataset(size=24)
    images, targets = next(iter(torch.utils.data.DataLoader(dataset, 100)))
    expected = train[train["label"] != "ood"]
    assert [dataset.classes[target] for target in targets] == expected["label"].tolist()
    assert np.allclose(images[:, 0] * 255, [np.asarray(Image.open(file)) for file in expected["file"]])
    assert project.torch_dataset("test", with_ood=True, transform=lambda image: image.size)[11][0] == (24, 24)
    for taken in (clinic.images / "set", tmp_path):
        with pytest.raises(UserError, match="--out"):
            project.dataset(taken)


@pytest.mark.server
def test_the_page_runs_beside_python(clinic):
    project = create(clinic)
    key = project.next()["id"][0]
    page = project.page("first", port=0)
    address, token = page.links["first"].split("#token=")
    answer, signed = {"id": key, "label": "liver"}, {"Authorization": f"Bearer {token}"}
    httpx.post(f"{address}api/label", json=answer, headers=signed).raise_for_status()
    page.stop()
    assert project.labels()[["id", "reader"]].values.tolist() == [[key, "first"]]


@pytest.mark.server  # Jupyter's kernel is one
def test_the_example_notebook_runs(tmp_path):
    import nbformat
    from nbclient import NotebookClient

    notebook = nbformat.read(ROOT / "examples/project.ipynb", 4)
    (creating,) = (cell for cell in notebook.cells if 'learner="scratch"' in cell.source)
    smaller = 'input_size=16, settings={"learner.epochs": 2}'  # so that the tests can afford its trainings
    creating.source = creating.source.replace('learner="scratch"', f'learner="scratch", {smaller}')
    run(sys.executable, "-m", "ipykernel", "install", "--prefix", tmp_path, "--name", "tested")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JUPYTER_PATH", str(tmp_path / "share/jupyter"))
        NotebookClient(notebook, kernel_name="tested", resources={"metadata": {"path": tmp_path}}).execute()
    shown = [
        output.get("data", {}).get("text/html", "") for cell in notebook.cells for output in cell.get("outputs", ())
    ]
    assert sum("<img" in page for page in shown) == 2 and any("AUROC" in page for page in shown)
