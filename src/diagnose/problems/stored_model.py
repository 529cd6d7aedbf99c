"""The model that a user takes home, and the one file that rounds, `train` and `export` keep it in.

The file is safetensors. The classifier's tensors have their plain names, and those of the gate and of each further
network have its name in front. All else is JSON, under `diagnose` in the file's metadata.
"""

import json
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import safetensors.numpy
from pydantic import BaseModel
from safetensors import SafetensorError, safe_open

from diagnose.base.errors import UserError
from diagnose.base.files import write
from diagnose.evaluation.sensitivity import CaseScores
from diagnose.imaging.reading import Reading
from diagnose.learning.calibration.fitting import Calibration
from diagnose.learning.gate.gate import Gate
from diagnose.learning.head import Head
from diagnose.learning.model import Model
from diagnose.problems import migrations
from diagnose.problems.gated_network import CalibratedPredictions, GatedNetwork
from diagnose.problems.parts.networks import ProblemNetwork, stored_fields
from diagnose.problems.parts.outputs import OutputFormat
from diagnose.problems.parts.scores import Evaluation, Scoring
from diagnose.problems.problem import Problem
from diagnose.problems.registry import problem_named

MODEL_FORMAT = 8
_GATE, _POOL_MODEL = "gate", "pool"
_Fields = dict[str, Any]  # of a dataclass, as JSON has them


class _Header(BaseModel):
    version: int = MODEL_FORMAT
    problem: str
    model: _Fields  # the classifier. Earlier releases look for this key before they refuse the version by name
    pool_model: _Fields | None = None
    networks: dict[str, _Fields]
    output: _Fields
    calibration: Calibration | None = None
    case_scores: dict[str, CaseScores] = {}
    reading: Reading
    warnings: list[str] = []
    has_older_gate: bool = False


@dataclass(frozen=True, kw_only=True)
class StoredModel:
    problem: Problem
    classifier: Model  # the encoder and the head
    gate: Gate
    pool_model: Model | None = None  # whose features the gate reads, where those are not the classifier's
    reading: Reading
    output: OutputFormat  # with the classes, the thresholds and whatever else turns predictions into a label
    calibration: Calibration | None = None  # of the classifier's logits
    case_scores: dict[str, CaseScores] = field(default_factory=dict)  # from which `--sensitivity` takes thresholds
    networks: dict[str, ProblemNetwork] = field(default_factory=dict)  # that the problem needs besides
    warnings: list[str] = field(default_factory=list)  # what whoever uses its answers must know
    has_older_gate: bool = False  # from when p_id decided no label, and could be low for many ID images

    # Where it comes from, which its file does not hold.
    origin: str = "the training"  # or a phrase that names its round
    scoring: Scoring | None = None  # its project's
    evaluation: Evaluation | None = None

    @property
    def head(self) -> Head:
        return self.problem.head.for_classes(len(self.output.classes))

    @classmethod
    def load(cls, path: Path) -> Self:
        """Returns the model in a file that this release or an earlier one wrote."""
        stored, tensors = _read_header(path), safetensors.numpy.load_file(path)
        if stored["version"] < migrations.UPGRADED_FORMAT:
            stored, tensors = migrations.upgraded(stored, tensors)
        header = _Header.model_validate(stored)
        problem = problem_named(header.problem)
        networks = {
            name: problem.networks[name].from_stored(fields, _take_group(tensors, name))
            for name, fields in header.networks.items()
        }
        gate = Gate(_take_group(tensors, _GATE))
        pool_model = (
            Model(**header.pool_model, weights=_take_group(tensors, _POOL_MODEL)) if header.pool_model else None
        )
        return cls(
            problem=problem,
            classifier=Model(**header.model, weights=tensors),
            gate=gate,
            pool_model=pool_model,
            reading=migrations.with_unit(header.reading),
            output=problem.output(**header.output),
            calibration=header.calibration,
            case_scores=header.case_scores,
            networks=networks,
            warnings=header.warnings,
            has_older_gate=header.has_older_gate,
        )

    def save(self, path: Path) -> None:
        write(path, self.as_bytes(), durable=True)

    def as_bytes(self) -> bytes:
        header = _Header(
            problem=self.problem.name,
            model=stored_fields(self.classifier),
            pool_model=stored_fields(self.pool_model) if self.pool_model else None,
            networks={name: stored_fields(network) for name, network in self.networks.items()},
            output=asdict(self.output),
            calibration=self.calibration,
            case_scores=self.case_scores,
            reading=self.reading,
            warnings=self.warnings,
            has_older_gate=self.has_older_gate,
        )
        tensors = dict(self.classifier.weights)
        groups = {_GATE: self.gate.weights} | {name: network.weights for name, network in self.networks.items()}
        if self.pool_model:
            groups[_POOL_MODEL] = self.pool_model.weights
        for group, weights in groups.items():
            tensors |= {f"{group}.{name}": values for name, values in weights.items()}
        return safetensors.numpy.save(tensors, {"diagnose": json.dumps(header.model_dump())})

    def with_encoder(self, weights_dir: Path | None = None) -> Self:
        """Returns the model with any pretrained encoder among its weights, so that it needs no other file."""
        whole = replace(self, classifier=self.classifier.with_encoder(weights_dir))
        if self.pool_model and not self.pool_model.has_maps_of(self.classifier):
            return replace(whole, pool_model=self.pool_model.with_encoder(weights_dir))
        return whole

    def module(self, weights_dir: Path | None = None) -> GatedNetwork:
        """Returns the encoder, the head and the gate as one torch module."""
        network, pool_model = self.classifier.load(weights_dir), self.pool_model or self.classifier
        if pool_model is self.classifier:
            of_gate = network
        elif pool_model.has_maps_of(self.classifier):
            of_gate = pool_model.on(network.encoder)
        else:
            of_gate = pool_model.load(weights_dir)
        predictions = CalibratedPredictions(self.head, self.calibration)
        return GatedNetwork(network, predictions, of_gate, pool_model.input_size, self.gate.module()).eval()


def problem_of_file(path: Path) -> Problem:
    """Returns the problem of a stored model, without reading its weights."""
    header = _read_header(path)
    return problem_named(header.get("problem") or migrations.problem_name(header))


def _read_header(path: Path) -> dict[str, Any]:
    try:
        with safe_open(path, "numpy") as file:
            header = json.loads(file.metadata()["diagnose"])
        version = header["version"]
    except (SafetensorError, KeyError, TypeError):
        raise UserError(f"{path} is damaged, or is no model that diagnose wrote.") from None
    if "model" not in header and version > migrations.LAST_TRAINING_FORMAT:
        raise UserError(f"{path} has training format {version}. Upgrade diagnose.")
    if version > MODEL_FORMAT:
        raise UserError(f"{path} has model format {version}; this release reads up to {MODEL_FORMAT}.")
    return header


def _take_group(tensors: dict[str, np.ndarray], group: str) -> dict[str, np.ndarray]:
    """Takes the tensors out that have this name in front, and returns them without it."""
    prefix = f"{group}."
    return {name.removeprefix(prefix): tensors.pop(name) for name in list(tensors) if name.startswith(prefix)}
