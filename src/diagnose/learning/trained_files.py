"""Opens what `diagnose train` writes as a model like a project's, so that `predict` and `export` take it."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError, safe_open

from diagnose.base.errors import UserError
from diagnose.data.masks.plan import Plan
from diagnose.learning.architectures import make_encoder
from diagnose.learning.gate import Gate
from diagnose.learning.grades import rounding_head
from diagnose.learning.linear import ABSENT_LOGIT
from diagnose.learning.masks.segmenter import Segmenter
from diagnose.learning.model import Model
from diagnose.learning.predictor import MODEL_FORMAT, Predictor

TRAINING_FORMAT = 2
_NO_GATE = "This network was trained on no junk, so it has no p_id, and gives any image an answer."
_GRADE_ERROR = 0.6  # only for the probabilities; the grade is the rounded output whatever this is


def task_of_file(path: Path) -> str:
    header = _header(path)
    return "segmentation" if "segmenter" in header else header.get("task") or header["model"].get("task_name", "")


def load_any(path: Path) -> Predictor:
    """A network that was trained outside a project has no output for OOD and no gate. It gets idle ones."""
    if "model" in (header := _header(path)):
        return Predictor.load(path)
    if header["version"] > TRAINING_FORMAT:
        raise UserError(f"{path} has training format {header['version']}. Upgrade diagnose.")
    weights, size, count = safetensors.numpy.load_file(path), header["input_size"], header["classes"]
    names = header.get("class_names") or list(map(str, range(count)))
    segmenter = None
    if header["task"] == "segmentation":
        segmenter, names = Segmenter(Plan([size, size]), count, None, header["encoder"], weights=weights), names[1:]
        weights = {name: values for name, values in weights.items() if name.startswith("encoder.")}
        weight, bias = np.zeros((1, make_encoder(header["encoder"], size).widths[-1])), np.zeros(1)
    else:
        weight, bias = weights["head.linear.weight"], weights["head.linear.bias"]
    if header["task"] == "ordinal":
        weight, bias = rounding_head(weight[0], float(bias[0]), count, _GRADE_ERROR)
    head = {"weight": np.pad(weight, [(0, 1), (0, 0)]), "bias": np.append(bias, ABSENT_LOGIT)}
    weights |= {f"head.linear.{name}": values.astype(np.float32) for name, values in head.items()}
    learner = "finetune" if "head.mean" in weights else "scratch"
    task_name = "ordinal" if header["task"] == "ordinal" else "classification"
    model = Model(learner, header["encoder"], size, len(bias) + 1, weights, task_name=task_name)
    ct_window, slices, ct_windows = header.get("reading", (None, None, ()))
    reading = {"slices": slices, "ct_windows": tuple(map(tuple, ct_windows))}
    masks: dict[str, Any] = {"segmenter": segmenter, "no_finding": segmenter and "No Finding"}
    return Predictor(
        model, Gate({}), names, ct_window and tuple(ct_window), [_NO_GATE], MODEL_FORMAT, **reading, **masks
    )


def _header(path: Path) -> dict[str, Any]:
    try:
        with safe_open(path, "numpy") as file:
            return json.loads(file.metadata()["diagnose"])
    except (SafetensorError, KeyError, TypeError):
        raise UserError(f"{path} is damaged, or is no model that diagnose wrote.") from None
