"""The audit, and the model that is taken home."""

import json

import pytest
from sklearn.metrics import roc_auc_score

from diagnose import UserError
from diagnose.learning.predictor import Predictor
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
    assert status["id_remaining"] == round(sum(p_id)) and f"About {status['id_remaining']} of" in said
    assert (paths[50], "liver", "ood") in [
        (row["path"], row["given"], row["guess"]) for row in rows(out / "doubted.csv")
    ]
    assert (out / "junk.png").exists() and (out / "doubted.png").exists()
    assert not git(clinic.project, "status", "--porcelain") and "audit" not in git(clinic.project, "ls-files")
    clinic("import", write_rows(clinic.folder / "more.csv", [{"path": paths[31], "label": "kidney"}]))
    assert clinic.status()["id_remaining"] is None


def test_status_says_when_the_pool_runs_dry(clinic):
    clinic.init("--set", "budget=15", labeled=36)
    clinic("next")
    assert "running dry" in clinic("status")
    assert all(row["reason"] for row in rows(clinic.table))


def test_the_final_learner_is_taken_home_and_the_probe_picks(clinic):
    settings = dict(encoder=TINY_ENCODER, input_size=32, epochs=1, pseudo_labels=True, vat_lambda=0.01)
    options = [f"--set=final_learner.{key}={value}" for key, value in settings.items()]
    clinic.init("--final-learner", "finetune", *options, labeled=18)
    clinic("next")
    clinic("predict", clinic.images, "--out", clinic.folder / "predicted.csv")
    from diagnose.flows.project import train_project

    assert Predictor.load(clinic.project / "rounds/001/model.safetensors").model.learner == "probe"
    trained = train_project(clinic.project)
    assert trained.predictor.model.learner == "finetune" and json.dumps(trained.evaluation)
    assert len(rows(clinic.folder / "predicted.csv")) == 75
