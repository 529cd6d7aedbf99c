"""The audit, and the model that is taken home."""

import numpy as np
import pytest
import torch
from PIL import Image
from sklearn.metrics import roc_auc_score

from diagnose import UserError
from diagnose.engine.runner import Runner
from diagnose.imaging.preprocessing import letterbox
from diagnose.jobs import Machine
from diagnose.problems.stored_model import StoredModel
from diagnose.project.folder import ProjectFolder
from diagnose.project.model import train_model
from helpers import TINY_ENCODER, git, rows, write_rows


def test_an_audit_ranks_the_pool_and_doubts_a_wrong_label(clinic):
    clinic.init(labeled=0)
    with pytest.raises(UserError, match="Label a batch first"):
        clinic("audit")
    paths = list(clinic.truth)
    labels = {path: clinic.truth[path] for path in paths[:30] + paths[-8:]} | {paths[50]: "liver"}
    clinic("import", write_rows(clinic.folder / "some.csv", [{"path": p, "label": v} for p, v in labels.items()]))
    said, out = clinic("audit"), clinic.project / "audit"
    pool, status = rows(out / "p_id.csv"), clinic.status()
    p_id = [float(row["p_id"]) for row in pool]
    assert {row["path"] for row in pool} == set(paths) - set(labels) and p_id == sorted(p_id)
    assert roc_auc_score([clinic.truth[row["path"]] != "ood" for row in pool], p_id) > 0.9
    assert status["id_remaining"] == pytest.approx(sum(clinic.truth[row["path"]] != "ood" for row in pool), abs=1)
    assert f"About {status['id_remaining']} of" in said
    assert (paths[50], "liver", "ood") in [
        (row["path"], row["given"], row["guess"]) for row in rows(out / "doubted.csv")
    ]
    assert (out / "junk.png").exists() and (out / "doubted.png").exists()
    assert not git(clinic.project, "status", "--porcelain") and "audit" not in git(clinic.project, "ls-files")
    clinic("import", write_rows(clinic.folder / "more.csv", [{"path": paths[31], "label": "kidney"}]))
    assert clinic.status()["id_remaining"] is None


def test_status_says_when_the_pool_runs_dry(clinic):
    clinic.init("--set", "budget=15", labeled=36)
    clinic("import", write_rows(clinic.folder / "junk.csv", [{"path": list(clinic.truth)[-1], "label": "ood"}]))
    clinic("next")
    assert "running dry" in clinic("status")
    assert all(row["reason"] for row in rows(clinic.table))


def test_the_final_learner_is_taken_home_and_the_probe_picks(clinic):
    settings = dict(encoder=TINY_ENCODER, input_size=32, epochs=1, pseudo_labels=True, vat_lambda=0.01)
    options = [f"--set=final_learner.{key}={value}" for key, value in settings.items()]
    clinic.init("--final-learner", "finetune", *options, labeled=18)
    clinic("next")
    clinic("predict", clinic.images, "--out", clinic.folder / "predicted.csv")
    clinic("predict", clinic.images, "--round", 1, "--out", clinic.folder / "probe.csv")
    folder = ProjectFolder(clinic.project)
    picking = StoredModel.load(clinic.project / "rounds/001/model.safetensors")
    taken_home = train_model(folder, Runner(folder.machine(Machine()))).stored
    assert (picking.classifier.learner, taken_home.classifier.learner) == ("probe", "finetune")
    pictures = torch.from_numpy(
        np.stack([letterbox(np.asarray(Image.open(clinic.images / path)), 32) for path in clinic.truth])
    )
    for name, stored in (("predicted.csv", taken_home), ("probe.csv", picking)):
        chances, p_id = stored.module()(pictures)
        labels = (chances / torch.tensor(stored.output.priors)).argmax(1, keepdim=True)
        expected = torch.where(p_id < 0.5, 1 - p_id, chances.gather(1, labels)[:, 0]).tolist()
        assert [float(row["confidence"]) for row in rows(clinic.folder / name)] == pytest.approx(expected, abs=1e-4)
    assert rows(clinic.folder / "predicted.csv") != rows(clinic.folder / "probe.csv")
    assert clinic.status()["model"]["learner"] == "finetune"
