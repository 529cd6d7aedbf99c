"""A trained classifier, and what it makes of images."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from diagnose.base.errors import UserError
from diagnose.base.matrices import new_matrix
from diagnose.data.images import Images
from diagnose.imaging.ids import positions
from diagnose.learning.encoders.architectures import make_encoder, make_network
from diagnose.learning.encoders.features import Features
from diagnose.learning.encoders.names import Kind, kind_of, parts_of
from diagnose.learning.encoders.weights import Blueprints, Pretrained
from diagnose.learning.head import Classification, ClassificationWithOod
from diagnose.learning.networks import Network, StagesHead, run_batches
from diagnose.problems.multilabel.head import FindingsWithOod
from diagnose.problems.ordinal.head import GradesWithOod

_LEANING = 0.01  # in log-odds: enough to break a tie
ROUND_TASKS = {task.name: task for task in (ClassificationWithOod, GradesWithOod, FindingsWithOod)}


@dataclass(frozen=True)
class Model:
    """A probe's weights are only its head's."""

    learner: str
    encoder: str
    input_size: int
    outputs: int
    weights: dict[str, np.ndarray]
    encoder_digest: str | None = None  # of the pretrained encoder that it started from
    grid: int = 1
    blueprints: Blueprints | None = None
    task_name: str = "classification"

    @property
    def task(self) -> ClassificationWithOod:
        return ROUND_TASKS[self.task_name].with_outputs(self.outputs)

    @property
    def needs_code(self) -> bool:
        """Whether its encoder can be built only from files of the user's or of the hub's."""
        names = parts_of(self.encoder)
        plans = self.blueprints or [None] * len(names)
        return self.learner != "scratch" and any(
            kind_of(name) is not Kind.TIMM and not plan for name, plan in zip(names, plans, strict=True)
        )

    def undecided(self, only: int) -> "Model":
        """For a model that has seen `only` one class, and so cannot tell it from any other: all are about as likely."""
        weight, bias = (self.weights[f"head.linear.{name}"].copy() for name in ("weight", "bias"))
        others = [each for each in range(self.task.classes) if each != only]
        weight[others], bias[others] = weight[only], bias[only] - _LEANING
        return replace(self, weights=self.weights | {"head.linear.weight": weight, "head.linear.bias": bias})

    def network(self, pretrained: Pretrained | None = None) -> Network:
        if self.learner == "scratch":
            network = scratch_network(self.encoder, self.input_size, self.outputs)
        else:
            encoder = make_encoder(self.encoder, self.input_size, pretrained, self.blueprints)
            network = Network(encoder, StagesHead(sum(encoder.widths), self.outputs, self.grid))
        state = {name: torch.tensor(values) for name, values in self.weights.items()}
        if strangers := state.keys() - network.state_dict().keys():
            raise UserError(
                f"{self.encoder} has changed since this model was trained, and has no tensor {min(strangers)} now. "
                "Go back to the code or the release of transformers that it was trained with, or train again."
            )
        network.load_state_dict({**network.encoder.state_dict(prefix="encoder."), **state})
        return network.eval()


@dataclass(frozen=True)
class Outputs:
    """A model's last features and its logits."""

    ids: np.ndarray  # sorted
    features: np.ndarray
    logits: np.ndarray
    lengths: np.ndarray | None = None  # of the features, before they were scaled to unit length

    def rows(self, ids: np.ndarray) -> np.ndarray:
        return positions(self.ids, ids)


def scratch_network(encoder_name: str, size: int, outputs: int) -> Network:
    return make_network(encoder_name, Classification(outputs), size)


def network_weights(network: torch.nn.Module) -> dict[str, np.ndarray]:
    return {name: values.cpu().contiguous().numpy().copy() for name, values in network.state_dict().items()}


def embed(
    model: Model,
    ids: np.ndarray,
    images: Images,
    features: Features | None,
    device: torch.device,
    scratch: Path | None = None,
    pretrained: Pretrained | None = None,
) -> Outputs:
    """The outputs for the sorted `ids`. A probe takes `features` of those same images, and shares their matrix."""
    weight, bias = (torch.tensor(model.weights[f"head.linear.{name}"]).double() for name in ("weight", "bias"))
    if model.learner == "probe":
        assert features is not None and np.array_equal(features.ids, ids)
        matrix, lengths = features.matrix, features.lengths
    else:
        network = model.network(pretrained if model.needs_code else None).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        matrix = new_matrix(len(ids), weight.shape[1], scratch)
        lengths = np.empty(len(ids), np.float32)
        done = 0
        for batch in run_batches(network.features_and_lengths, images, ids, model.input_size, device):
            matrix[done : done + len(batch)] = batch[:, :-1]
            lengths[done : done + len(batch)] = batch[:, -1]
            done += len(batch)
    logits = np.empty((len(ids), model.outputs), np.float32)
    for start in range(0, len(ids), 512):
        logits[start : start + 512] = (torch.tensor(matrix[start : start + 512]).double() @ weight.T + bias).numpy()
    return Outputs(ids, matrix, logits, lengths)
