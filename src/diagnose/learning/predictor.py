"""The model that a user takes home: classifier, P(ID) and pre-processing in one file."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors.numpy
import torch
from safetensors import safe_open
from torch import Tensor, nn

from diagnose.errors import UserError
from diagnose.files import write
from diagnose.learning.gate import Gate
from diagnose.learning.model import Model, network_weights
from diagnose.learning.networks import Network
from diagnose.learning.weights import Pretrained

MODEL_FORMAT = 1
_GATE = "gate."


@dataclass(frozen=True)
class Predictor:
    model: Model
    gate: Gate
    classes: list[str]
    ct_window: tuple[float, float] | None

    def save(self, path: Path) -> None:
        described = {name: value for name, value in vars(self.model).items() if name != "weights"}
        header = {"version": MODEL_FORMAT, "model": described, "classes": self.classes, "ct_window": self.ct_window}
        tensors = self.model.weights | {_GATE + name: values for name, values in self.gate.weights.items()}
        write(path, safetensors.numpy.save(tensors, {"diagnose": json.dumps(header)}), durable=True)

    @classmethod
    def load(cls, path: Path) -> "Predictor":
        with safe_open(path, "numpy") as file:
            header: dict[str, Any] = json.loads(file.metadata()["diagnose"])
        if header["version"] > MODEL_FORMAT:
            raise UserError(f"{path} has model format {header['version']}; this release reads up to {MODEL_FORMAT}.")
        tensors = safetensors.numpy.load_file(path)
        gate = {name.removeprefix(_GATE): tensors.pop(name) for name in list(tensors) if name.startswith(_GATE)}
        window = header["ct_window"] and tuple(header["ct_window"])
        return cls(Model(**header["model"], weights=tensors), Gate(gate), header["classes"], window)

    def whole(self, weights_dir: Path | None = None) -> "Predictor":
        """With a probe's pretrained encoder among its weights, so that it needs nothing else."""
        model = self.model
        if any(name.startswith("encoder.") for name in model.weights):
            return self
        pretrained = Pretrained.find(model.encoder, model.input_size, weights_dir)
        if pretrained.digest != model.encoder_digest:
            raise UserError(
                f"{pretrained.path} is not the file that this model was trained on. Name its folder with --weights-dir."
            )
        full = Model(**{**vars(model), "weights": network_weights(model.network(pretrained))})
        return Predictor(full, self.gate, self.classes, self.ct_window)

    def module(self, weights_dir: Path | None = None) -> "PredictorModule":
        return PredictorModule(self.whole(weights_dir).model.network(), self.gate.module()).eval()


class PredictorModule(nn.Module):
    """uint8 [n, size, size, 3] to the probabilities of the ID classes [n, classes], and P(ID) [n]."""

    def __init__(self, network: Network, gate: nn.Module) -> None:
        super().__init__()
        self.network, self.gate = network, gate

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        features = self.network.features(images.permute(0, 3, 1, 2).float() / 255)
        return torch.softmax(self.network.get_submodule("head.linear")(features)[:, :-1], 1), self.gate(features)

    def p_id(self, images: Tensor) -> Tensor:
        """For images as the encoder takes them."""
        return self.gate(self.network.features(images))
