"""The one file of a model, and the files of earlier releases."""

import json

import numpy as np
import pytest
from safetensors.numpy import save_file

from diagnose.base.errors import UserError
from diagnose.imaging.reading import Reading
from diagnose.problems.stored_model import StoredModel, problem_of_file

CLASSIFIER = {"learner": "probe", "encoder": "resnet18", "input_size": 32, "outputs": 3, "encoder_digest": "d"}
FORMAT_1 = {"version": 1, "classes": ["a", "b"], "ct_window": [40, 400], "model": CLASSIFIER}
FORMAT_5 = FORMAT_1 | {"version": 5, "warnings": [], "ood_below_p_id": 0.5, "no_finding": "none", "thresholds": None}
SEGMENTER = {"plan": {"patch": [8, 8, 8]}, "outputs": 3, "width": 4, "strides": [[2, 2, 2]], "weights": {}}


def old_file(tmp_path, header, *names):
    tensors = {name: np.ones(2, np.float32) for name in ("head.mean", "gate.weight", *names)}
    save_file(tensors, tmp_path / "old", {"diagnose": json.dumps(header)})
    return tmp_path / "old"


def loaded_and_saved_again(path):
    StoredModel.load(path).save(path.with_name("new"))
    assert problem_of_file(path) is problem_of_file(path.with_name("new"))
    return StoredModel.load(path.with_name("new"))


def test_a_model_of_format_1_keeps_its_warning_and_remembers_that_its_gate_is_older(tmp_path):
    model = loaded_and_saved_again(old_file(tmp_path, FORMAT_1))
    assert (model.problem.name, model.output.classes) == ("classification", ["a", "b"])
    assert model.reading == Reading((40, 400))
    assert model.has_older_gate and "format 1" in model.warnings[0]
    assert (list(model.classifier.weights), list(model.gate.weights)) == (["head.mean"], ["weight"])


def test_findings_of_format_5_keep_their_thresholds(tmp_path):
    header = FORMAT_5 | {"model": CLASSIFIER | {"task_name": "multilabel"}, "thresholds": [0.2, 0.9]}
    model = loaded_and_saved_again(old_file(tmp_path, header))
    assert not model.has_older_gate
    assert [model.output.guess(row).label for row in ([0.3, 0.8], [0.1, 0.8])] == ["a", "none"]


def test_masks_of_format_5_keep_their_network(tmp_path):
    header = FORMAT_5 | {"segmenter": SEGMENTER, "slices": 7, "ct_windows": [[40, 80]]}
    model = loaded_and_saved_again(old_file(tmp_path, header, "masks.first"))
    assert (model.problem.name, model.reading) == ("segmentation", Reading((40, 400), 7, ((40, 80),), "series"))
    assert (model.networks["masks"].input_shape, list(model.networks["masks"].weights)) == ([1, 8, 8, 8], ["first"])


@pytest.mark.parametrize(
    "header, message",
    [(FORMAT_1 | {"version": 9}, "model format 9"), ({"version": 3}, "training format 3"), ({}, "is no model")],
)
def test_a_file_that_cannot_be_read_is_refused_by_name(tmp_path, header, message):
    with pytest.raises(UserError, match=message):
        StoredModel.load(old_file(tmp_path, header))
