"""Opens what `diagnose train` writes as a model like a project's, so that `predict` and `export` take it."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
import torch
from safetensors import SafetensorError, safe_open

from diagnose.base.errors import UserError
from diagnose.imaging.masks.plan import MaskPlan
from diagnose.imaging.preprocessing import letterbox_all
from diagnose.learning.encoders.architectures import make_encoder
from diagnose.learning.gate.gate import Gate, fit_distance_gate
from diagnose.learning.linear import ABSENT_LOGIT
from diagnose.learning.model import Model
from diagnose.learning.networks import batch_size, to_tensor
from diagnose.learning.predictor import MODEL_FORMAT, Predictor
from diagnose.problems.ordinal.head import rounding_head
from diagnose.problems.segmentation.network.segmenter import Segmenter

TRAINING_FORMAT = 2
_NO_GATE = "This network has no p_id, and gives any image an answer. Train it again, on at least 6 images."
_MOST_FOR_GATE = 1000  # images
_GRADE_ERROR = 0.6  # only for the probabilities; the grade is the rounded output whatever this is


def task_of_file(path: Path) -> str:
    header = _header(path)
    return "segmentation" if "segmenter" in header else header.get("task") or header["model"].get("task_name", "")


def load_any(path: Path) -> Predictor:
    if "model" in (header := _header(path)):
        return Predictor.load(path)
    if header["version"] > TRAINING_FORMAT:
        raise UserError(f"{path} has training format {header['version']}. Upgrade diagnose.")
    return _as_predictor(header, safetensors.numpy.load_file(path))


def file_content(
    header: dict[str, Any], weights: dict[str, np.ndarray], seen: Sequence[np.ndarray], seed: int, device: torch.device
) -> bytes:
    """With a gate that knows the images in the arrays `seen`.

    That goes in the header, so that the tensors stay those of the plain network.
    """
    network, size = _as_predictor(header, dict(weights)).model.network().to(device), header["input_size"]
    images = [image for part in seen for image in part]
    sample = [images[row] for row in np.random.default_rng(seed).permutation(len(images))[:_MOST_FOR_GATE]]
    step = batch_size(size, letterbox_all(sample[:1], size).shape[3] // 3, device)
    blocks = (
        to_tensor(letterbox_all(sample[start : start + step], size), device) for start in range(0, len(sample), step)
    )
    with torch.no_grad():
        joined = torch.cat([network.features_and_lengths(block / 255).cpu() for block in blocks])
    gate = fit_distance_gate(joined[:, :-1], joined[:, -1:], seed)
    header = header | {"gate": {name: values.tolist() for name, values in gate.weights.items()}}
    return safetensors.numpy.save(weights, {"diagnose": json.dumps(header)})


def _as_predictor(header: dict[str, Any], weights: dict[str, np.ndarray]) -> Predictor:
    """A network that was trained outside a project has no output for OOD, and gets an idle one."""
    size, count = header["input_size"], header["classes"]
    names = header.get("class_names") or list(map(str, range(count)))
    segmenter = None
    if header["task"] == "segmentation":
        segmenter, names = Segmenter(MaskPlan([size, size]), count, None, header["encoder"], weights=weights), names[1:]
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
    gate = Gate({name: np.array(values, np.float32) for name, values in header.get("gate", {}).items()})
    warnings = [] if gate.weights else [_NO_GATE]
    return Predictor(model, gate, names, ct_window and tuple(ct_window), warnings, MODEL_FORMAT, **reading, **masks)


def _header(path: Path) -> dict[str, Any]:
    try:
        with safe_open(path, "numpy") as file:
            return json.loads(file.metadata()["diagnose"])
    except (SafetensorError, KeyError, TypeError):
        raise UserError(f"{path} is damaged, or is no model that diagnose wrote.") from None
