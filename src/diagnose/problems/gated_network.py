"""A stored model as torch modules, from uint8 pixels to answers. ONNX traces them."""

import torch
from torch import Tensor, nn

from diagnose.learning.calibration.fitting import Calibration
from diagnose.learning.cases.network import CaseLayer, CaseNetwork
from diagnose.learning.head import Head
from diagnose.learning.networks import LastStageLayer, Network, as_input


class GateOnImages(nn.Module):
    """The gate with the network whose features it reads. From uint8 images of its size, or a larger one, to P(ID)."""

    def __init__(self, network: Network, size: int, gate: nn.Module) -> None:
        super().__init__()
        self.network, self.size, self.gate = network, size, gate

    def forward(self, images: Tensor) -> Tensor:
        inputs = as_input(images)
        if inputs.shape[-1] != self.size:
            inputs = nn.functional.interpolate(inputs, (self.size, self.size), mode="bilinear", antialias=True)
        return self.on_maps(self.network.encoder(inputs))

    def on_maps(self, maps: list[Tensor]) -> Tensor:
        layer = self.network.head
        assert isinstance(layer, LastStageLayer)
        return self.gate(layer.features(maps), layer.lengths(maps))


class GatedNetwork(nn.Module):
    """From uint8 [n, size, size, 3 × pictures] to the head's predictions [n, k] and P(ID) [n]."""

    def __init__(self, network: Network, head: Head, gate: GateOnImages, calibration: Calibration | None) -> None:
        super().__init__()
        self.network, self.gate, self.predictions = network, gate, _Predictions(head, calibration)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        network = self.network
        if isinstance(network, CaseNetwork) or self.gate.network.encoder is not network.encoder:
            return self.predictions(network(as_input(images))), self.gate(images)
        return self.on_maps(network.encoder(as_input(images)))

    def on_maps(self, maps: list[Tensor]) -> tuple[Tensor, Tensor]:
        return self.predictions(self.network.head(maps)), self.gate.on_maps(maps)

    def halves(self) -> tuple[nn.Module, nn.Module]:
        """Returns what describes the pictures of a whole case, and what pools the descriptions into an answer."""
        assert isinstance(self.network, CaseNetwork)
        return _Describing(self.network).eval(), _Pooling(self.network.head, self.predictions).eval()


class _Predictions(nn.Module):
    """The head's predictions, after `Calibration.apply` in a form that ONNX traces."""

    slopes: Tensor | None
    offsets: Tensor | None

    def __init__(self, head: Head, calibration: Calibration | None) -> None:
        super().__init__()
        self.head = head
        self.register_buffer("slopes", torch.tensor(calibration.slopes) if calibration else None)
        self.register_buffer("offsets", torch.tensor(calibration.offsets) if calibration else None)

    def forward(self, logits: Tensor) -> Tensor:
        if self.slopes is not None and self.offsets is not None:
            logits = logits[:, :-1] * self.slopes + self.offsets
        return self.head.predictions(logits)


class _Describing(nn.Module):
    """From uint8 [n, size, size, 3] to [n, width]."""

    def __init__(self, network: CaseNetwork) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: Tensor) -> Tensor:
        return self.network.describe(as_input(images))


class _Pooling(nn.Module):
    """From [n, parts, channels, width] to the predictions [n, k] and the evidence [n, parts, k]."""

    def __init__(self, layer: CaseLayer, predictions: _Predictions) -> None:
        super().__init__()
        self.layer, self.predictions = layer, predictions

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        logits, evidence = self.layer(features)
        return self.predictions(logits), evidence
