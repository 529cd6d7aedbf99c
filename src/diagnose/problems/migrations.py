"""Reads the model files of earlier releases, by bringing their header and tensors to format 6.

Rounds and exports wrote model formats 1 to 5. `diagnose train` wrote a plain network, in training formats 1 and 2.
"""

from typing import Any

import numpy as np

from diagnose.imaging.reading import Reading
from diagnose.learning.networks import Weights
from diagnose.problems.parts.networks import stored_fields
from diagnose.problems.registry import problem_named

LAST_TRAINING_FORMAT = 2
UPGRADED_FORMAT = 6  # which is read as it is: later formats have only added keys
_OF_FORMAT_1 = "This model is of format 1: its p_id stays high for junk of a kind that the project's pool never held."
RawHeader = dict[str, Any]  # before it is checked


def problem_name(header: RawHeader) -> str:
    """Returns the name of the problem that an old file is for."""
    if "segmenter" in header:
        return "segmentation"
    return header.get("task") or header["model"].get("task_name", "classification")


def upgraded(header: RawHeader, tensors: Weights) -> tuple[RawHeader, Weights]:
    """Returns the header and the tensors as format 6 has them."""
    return (_from_model(header), tensors) if "model" in header else _from_training(header, tensors)


def with_unit(reading: Reading) -> Reading:
    """Before format 8 a reading named no unit, and only that of series had slices."""
    return (
        reading._replace(unit="series")
        if reading.slices and reading.unit == "image" and not reading.channels
        else reading
    )


def _from_model(header: RawHeader) -> RawHeader:
    """The tensors have kept their names."""
    return {
        "problem": problem_name(header),
        "model": _without(header["model"], "task_name"),
        "networks": {"masks": _without(header["segmenter"], "weights")} if "segmenter" in header else {},
        "output": {name: header.get(name) for name in ("classes", "no_finding", "thresholds")},
        "reading": [header["ct_window"], header.get("slices"), header.get("ct_windows", [])],
        "warnings": header.get("warnings", [_OF_FORMAT_1]),
        "has_older_gate": "ood_below_p_id" not in header,
    }


def _from_training(header: RawHeader, weights: Weights) -> tuple[RawHeader, Weights]:
    """The gate, if there is one, lies in the header."""
    problem, count = problem_named(header["task"]), header["classes"]
    assert problem.plain_head
    head = problem.plain_head(count)
    classifier, networks = head.as_networks(header["encoder"], header["input_size"], weights)
    gate = {f"gate.{name}": np.array(values, np.float32) for name, values in header.get("gate", {}).items()}
    tensors = classifier.weights | gate
    upgraded_header = {
        "problem": problem.name,
        "model": stored_fields(classifier),
        "networks": {name: stored_fields(network) for name, network in networks.items()},
        "output": head.output_fields(header.get("class_names")),
        "reading": header.get("reading", []),
    }
    for group, network in networks.items():
        tensors |= {f"{group}.{name}": values for name, values in network.weights.items()}
    return upgraded_header, tensors


def _without(fields: RawHeader, name: str) -> RawHeader:
    return {key: value for key, value in fields.items() if key != name}
