"""The model that a user takes home: classifier, P(ID) and pre-processing in one file."""

import json
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import safetensors.numpy
from safetensors import safe_open
from torch import Tensor, nn

from diagnose.base.errors import UserError
from diagnose.base.files import write
from diagnose.data.labels import ID_FROM
from diagnose.imaging.masks.plan import MaskPlan
from diagnose.imaging.reading import Reading
from diagnose.learning.encoders.names import is_of_timm
from diagnose.learning.encoders.weights import Pretrained
from diagnose.learning.gate.gate import Gate
from diagnose.learning.model import Model
from diagnose.learning.networks import Network, as_input, network_weights
from diagnose.problems.classification.head import ClassHead
from diagnose.problems.segmentation.network.segmenter import Segmenter

FORMAT_FOR_PICTURES, FORMAT_FOR_SERIES, FORMAT_FOR_ENCODERS, MODEL_FORMAT = 2, 3, 4, 5
_GATE, _MASKS = "gate.", "masks."
_OF_FORMAT_1 = "This model is of format 1: its p_id stays high for junk of a kind that the project's pool never held."


def oldest_format(model: Model, gate: Gate, slices: int | None, *, has_masks: bool = False) -> int:
    """That holds this model, so that as many releases as possible can load it."""
    if has_masks or model.task_name != "classification" or not gate.weights:
        return MODEL_FORMAT
    if not is_of_timm(model.encoder) or "landmarks" in gate.weights:
        return FORMAT_FOR_ENCODERS
    return FORMAT_FOR_SERIES if slices else FORMAT_FOR_PICTURES


@dataclass(frozen=True)
class Predictor:
    model: Model
    gate: Gate
    classes: list[str]
    ct_window: tuple[float, float] | None
    warnings: list[str] = field(default_factory=list)  # what whoever uses its answers must know
    version: int = FORMAT_FOR_PICTURES
    slices: int | None = None  # that it sees of a series; None for a model of single pictures
    ct_windows: tuple[tuple[float, float], ...] = ()
    no_finding: str | None = None  # where an answer is a set of classes: the name of the empty one
    thresholds: list[float] | None = None  # of each finding's probability
    segmenter: Segmenter | None = None  # beside which `model` only tells junk
    has_older_gate: bool = False  # from when p_id decided no label, and could be low for many ID images

    @property
    def task(self) -> str:
        return "segmentation" if self.segmenter else self.model.task_name

    @property
    def reading(self) -> Reading:
        return Reading(self.ct_window, self.slices, self.ct_windows)

    def save(self, path: Path) -> None:
        write(path, self.as_bytes(), durable=True)

    def as_bytes(self) -> bytes:
        described = {name: value for name, value in vars(self.model).items() if name != "weights"}
        if not described["blueprints"]:
            del described["blueprints"]
        if self.version < MODEL_FORMAT:
            del described["task_name"]
        header = {name: getattr(self, name) for name in ("version", "classes", "ct_window", "warnings")}
        header |= {"model": described} | (self.reading._asdict() if self.slices else {})
        if not self.has_older_gate:
            header["ood_below_p_id"] = ID_FROM
        tensors = self.model.weights | {_GATE + name: values for name, values in self.gate.weights.items()}
        if self.version >= MODEL_FORMAT:
            header |= {"no_finding": self.no_finding, "thresholds": self.thresholds}
        if self.segmenter:
            header["segmenter"] = asdict(replace(self.segmenter, weights={}))
            tensors |= {_MASKS + name: values for name, values in self.segmenter.weights.items()}
        return safetensors.numpy.save(tensors, {"diagnose": json.dumps(header)})

    @classmethod
    def load(cls, path: Path) -> "Predictor":
        with safe_open(path, "numpy") as file:
            header: dict[str, Any] = json.loads(file.metadata()["diagnose"])
        if header["version"] > MODEL_FORMAT:
            raise UserError(f"{path} has model format {header['version']}; this release reads up to {MODEL_FORMAT}.")
        tensors = safetensors.numpy.load_file(path)
        gate, of_masks = (
            {name.removeprefix(prefix): tensors.pop(name) for name in list(tensors) if name.startswith(prefix)}
            for prefix in (_GATE, _MASKS)
        )
        outlining = header.get("segmenter")
        segmenter = outlining and Segmenter(**outlining | {"plan": MaskPlan(**outlining["plan"]), "weights": of_masks})
        window = header["ct_window"] and tuple(header["ct_window"])
        model = Model(**header["model"], weights=tensors)
        described = header["classes"], window, header.get("warnings", [_OF_FORMAT_1]), header["version"]
        of_series = header.get("slices"), tuple(map(tuple, header.get("ct_windows", ())))
        of_sets = header.get("no_finding"), header.get("thresholds")
        has_older_gate = "ood_below_p_id" not in header
        return cls(model, Gate(gate), *described, *of_series, *of_sets, segmenter, has_older_gate)

    def whole(self, weights_dir: Path | None = None) -> "Predictor":
        """With a probe's pretrained encoder among its weights, so that it needs nothing else."""
        model = self.model
        if any(name.startswith("encoder.") for name in model.weights):
            return self
        return replace(self, model=replace(model, weights=network_weights(model.network(self._encoder(weights_dir)))))

    def _encoder(self, weights_dir: Path | None) -> Pretrained:
        pretrained = Pretrained.find(self.model.encoder, self.model.input_size, weights_dir)
        if pretrained.digest != self.model.encoder_digest:
            edited = " If you have edited its code, only a model of all labels can be had." * self.model.needs_code
            raise UserError(
                f"{pretrained.path} is not the file that this model was trained on. "
                f"Name its folder with --weights-dir.{edited}"
            )
        return pretrained

    def module(self, weights_dir: Path | None = None) -> "PredictorModule":
        model = self.whole(weights_dir).model
        code = self._encoder(weights_dir) if model.needs_code else None
        return PredictorModule(model.network(code), self.gate.module(), model.task).eval()


class PredictorModule(nn.Module):
    """uint8 [n, size, size, 3 × slices] to the probabilities of the ID classes [n, classes], and P(ID) [n]."""

    def __init__(self, network: Network, gate: nn.Module, task: ClassHead | None = None) -> None:
        super().__init__()
        self.network, self.gate, self.task = network, gate, task

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        features, p_id = self._features_and_p_id(as_input(images))
        logits = self.network.get_submodule("head.linear")(features)
        return (self.task or ClassHead.with_outputs(logits.shape[1])).chances(logits), p_id

    def p_id(self, images: Tensor) -> Tensor:
        """For images as the encoder takes them."""
        return self._features_and_p_id(images)[1]

    def _features_and_p_id(self, images: Tensor) -> tuple[Tensor, Tensor]:
        joined = self.network.features_and_lengths(images)
        features, lengths = joined[:, :-1], joined[:, -1:]
        return features, self.gate(features, lengths)
