"""Trained networks as plain records, and what a round's model makes of images."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np
import torch

from diagnose.base.errors import UserError
from diagnose.base.matrices import new_matrix
from diagnose.data.images import Images
from diagnose.imaging.cases.describing import MOST_DECIDING, deciding_parts
from diagnose.imaging.ids import id_list, positions
from diagnose.learning.cases.features import PartCache
from diagnose.learning.cases.network import CaseLayer, CaseNetwork
from diagnose.learning.encoders.architectures import make_encoder
from diagnose.learning.encoders.encoder import Encoder, NoEncoder
from diagnose.learning.encoders.features import Features
from diagnose.learning.encoders.names import Kind, OverParts, Pooling, embeddings_in, kind_of, parts_of
from diagnose.learning.encoders.weights import Blueprints, Pretrained
from diagnose.learning.linear import ABSENT_LOGIT
from diagnose.learning.networks import (
    AllStagesLayer,
    LastStageLayer,
    LinearWeights,
    Network,
    PooledLayer,
    Weights,
    network_weights,
    run_batches,
)

_BLOCK = 512  # images whose logits are computed at once


@dataclass(frozen=True, kw_only=True)
class TrainedNetwork(ABC):
    """A network's weights, with all that it takes to build the network again. The other fields are plain JSON."""

    encoder: str | None
    outputs: int
    weights: Weights = field(default_factory=dict)
    blueprints: Blueprints | None = None

    @abstractmethod
    def network(self, pretrained: Pretrained | None = None) -> Network:
        """Returns the network, ready to run. What `weights` lacks of the encoder comes from `pretrained`."""


@dataclass(frozen=True, kw_only=True)
class Model(TrainedNetwork):
    """An encoder with one linear layer, whose last output is OOD. A probe's weights are only that layer's."""

    learner: str
    encoder: str
    input_size: int
    encoder_digest: str | None = None  # of the pretrained encoder that it started from
    grid: int = 1
    pooling: list[Pooling] = field(default_factory=list)  # of a planned model
    over_parts: list[OverParts] = field(default_factory=list)  # without any, it sees only an item's overview

    @classmethod
    def with_idle_ood(cls, encoder: str, size: int, weights: Weights, layer: LinearWeights) -> Self:
        """Returns the model of a network that was trained on ID images alone. Its OOD output claims no image."""
        weight = np.pad(layer.weight, [(0, 1), (0, 0)]).astype(np.float32)
        bias = np.append(layer.bias, ABSENT_LOGIT).astype(np.float32)
        learner = "finetune" if AllStagesLayer.is_in(weights) else "scratch"
        model = cls(learner=learner, encoder=encoder, input_size=size, outputs=len(bias), weights=weights)
        return model.with_last_layer(LinearWeights(weight, bias))

    @property
    def on_embeddings(self) -> bool:
        """Whether it answers from embeddings that the user gave, and so on no image that they lack."""
        return bool(embeddings_in(self.encoder))

    @property
    def needs_code(self) -> bool:
        """Whether its encoder can be built only from files of the user's or of the hub's."""
        if self.on_embeddings:
            return True
        names = parts_of(self.encoder)
        blueprints = self.blueprints or [None] * len(names)
        return self.learner != "scratch" and any(
            kind_of(name) is not Kind.TIMM and not blueprint for name, blueprint in zip(names, blueprints, strict=True)
        )

    @property
    def last_layer(self) -> LinearWeights:
        return LinearWeights.of(self.weights)

    def with_last_layer(self, layer: LinearWeights) -> Self:
        return replace(self, weights=self.weights | layer.as_weights())

    @property
    def holds_encoder(self) -> bool:
        return any(name.startswith("encoder.") for name in self.weights)

    def has_maps_of(self, other: "Model") -> bool:
        """Returns whether both are probes on the same encoder at the same size, so that one pass serves both."""
        are_probes = self.learner == other.learner == "probe"
        return are_probes and (self.encoder_digest, self.input_size) == (other.encoder_digest, other.input_size)

    def with_encoder(self, weights_dir: Path | None) -> Self:
        """Returns the model with a probe's pretrained encoder among its weights."""
        return self if self.holds_encoder else replace(self, weights=network_weights(self.load(weights_dir)))

    def load(self, weights_dir: Path | None) -> Network:
        """Returns the network, and finds on this machine whatever the model lacks of its encoder."""
        if self.on_embeddings or (self.holds_encoder and not self.needs_code):
            return self.network()
        return self.network(self.find_encoder(weights_dir))

    def find_encoder(self, weights_dir: Path | None) -> Pretrained:
        """Returns the very weights that it was trained on."""
        pretrained = Pretrained.find(self.encoder, self.input_size, weights_dir)
        if pretrained.digest == self.encoder_digest:
            return pretrained
        message = (
            f"{pretrained.path} is not the file that this model was trained on. Name its folder with --weights-dir."
        )
        if self.needs_code:
            message += " If you have edited its code, only a model of all labels can be had."
        raise UserError(message)

    def network(self, pretrained: Pretrained | None = None) -> Network:
        if self.on_embeddings:
            return self.on(NoEncoder(len(self.weights["head.mean"])))
        return self.on(make_encoder(self.encoder, self.input_size, pretrained, self.blueprints))

    def on(self, encoder: Encoder) -> Network:
        """Returns the network of this encoder and the model's weights."""
        if self.learner == "scratch":
            network = Network(encoder, LastStageLayer(encoder.widths[-1], self.outputs))
        elif self.over_parts:
            network = CaseNetwork(encoder, CaseLayer(self.weights, self.over_parts), self.pooling)
        elif self.pooling:
            width = len(self.weights["head.mean"])
            network = Network(encoder, PooledLayer(width, self.outputs, self.pooling, encoder.stage_counts))
        else:
            network = Network(encoder, AllStagesLayer(sum(encoder.widths), self.outputs, self.grid))
        trained = {name: torch.tensor(values) for name, values in self.weights.items()}
        missing, unknown = network.load_state_dict(encoder.state_dict(prefix="encoder.") | trained, strict=False)
        assert not missing
        if unknown:
            raise UserError(
                f"{self.encoder} has changed since this model was trained, and has no tensor {min(unknown)} now. "
                "Go back to the code or the release of transformers that it was trained with, or train again."
            )
        return network.eval()


@dataclass(frozen=True)
class Outputs:
    """A model's last features and its logits."""

    ids: np.ndarray  # sorted
    features: np.ndarray
    logits: np.ndarray
    lengths: np.ndarray | None = None  # of the features, before they were scaled to unit length
    deciding: np.ndarray | None = None  # each item's parts that moved its logits most, filled up with -1

    def rows(self, ids: np.ndarray) -> np.ndarray:
        return positions(self.ids, ids)


def embed(
    model: Model,
    ids: np.ndarray,
    images: Images,
    features: Features | None,
    device: torch.device,
    scratch: Path | None = None,
    pretrained: Pretrained | None = None,
    parts: PartCache | None = None,
) -> Outputs:
    """Returns the outputs for the sorted `ids`. A probe takes `features` of those images, and shares their matrix."""
    if parts:
        return _embed_cases(model, ids, parts)
    weight, bias = (torch.tensor(values).double() for values in model.last_layer)
    if model.learner == "probe":
        assert features is not None and np.array_equal(features.ids, ids)
        own = features.scaled_by(model.weights["head.mean"], model.weights["head.deviation"])  # a taught one's differ
        matrix, lengths = own.matrix, own.lengths
    else:
        network = model.network(pretrained if model.needs_code else None)
        network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        matrix = new_matrix(len(ids), weight.shape[1], scratch)
        lengths = np.empty(len(ids), np.float32)
        done = 0
        for batch in run_batches(network.features_and_lengths, images, ids, model.input_size, device):
            matrix[done : done + len(batch)] = batch[:, :-1]
            lengths[done : done + len(batch)] = batch[:, -1]
            done += len(batch)
    logits = np.empty((len(ids), model.outputs), np.float32)
    for start in range(0, len(ids), _BLOCK):
        block = slice(start, start + _BLOCK)
        logits[block] = (torch.tensor(matrix[block]).double() @ weight.T + bias).numpy()
    return Outputs(ids, matrix, logits, lengths)


@torch.inference_mode()
def _embed_cases(model: Model, ids: np.ndarray, parts: PartCache) -> Outputs:
    """Such a model only answers. The picks and the gate read the features of the pool's model, so it gives none."""
    parts.compute(ids)
    layer = CaseLayer.of(model.weights, model.over_parts)
    logits, deciding = np.empty((len(ids), model.outputs), np.float32), np.full((len(ids), MOST_DECIDING), -1)
    for row, key in enumerate(id_list(ids)):
        logits[row], evidence = (output[0].numpy() for output in layer(torch.from_numpy(parts.of(key).values)[None]))
        numbers = deciding_parts(evidence)
        deciding[row, : len(numbers)] = numbers
    return Outputs(ids, np.zeros((len(ids), 0), np.float32), logits, deciding=deciding)
